"""A launch's footprints and its atomics' contention, from the census and the probes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from llmperf.analysis.counting.census import Census
from llmperf.analysis.counting.footprint import Footprint, Use, footprints
from llmperf.analysis.counting.ledger import usual_pattern
from llmperf.analysis.counting.patterns import Patterns, Track
from llmperf.analysis.counting.visits import ITEMS, WARPS
from llmperf.analysis.counting.warps import SECTOR_BYTES
from llmperf.analysis.facts.code import GROUP, WRAPS, Code
from llmperf.analysis.facts.requests import Request
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.memory import region_at

_NAMES = ("group_footprint", "footprint", "read_footprint", "write_footprint")


class Extents:
    def __init__(
        self,
        code: Code,
        requests: Mapping[Instruction, Request],
        census: Census,
        patterns: Patterns,
    ) -> None:
        self._code, self._requests, self._census, self._patterns = code, requests, census, patterns
        self._use = cache(self._use_of)

    def _block(self, found: Instruction) -> int:
        return self._code.flow.rank[self._code.block_of[found].label]

    def _use_of(self, found: Instruction) -> Use:
        census, block, request = self._census, self._block(found), self._requests[found]
        return Use(
            request.width_bytes,
            bool(self._code.depends(found.args[0]) & WRAPS) or request.space == "image",
            [max(round(count), 1) for count in census.active_groups[block].tolist()],
            float(census.totals[block, WARPS]) * self._patterns.of[found].sectors * SECTOR_BYTES,
            float(census.totals[block, ITEMS]),
        )

    def fields(self, sizes_bytes: Sequence[int]) -> dict[str, float]:
        """Of `Work`. A region's size, where it is not zero, limits its footprint."""
        tracks = [t for t in self._patterns.tracks if self._requests[t.access].space != "local"]
        found, sums = footprints(tracks, self._use), [0.0] * len(_NAMES)
        for index, own in self._unseen():
            found[index] = Footprint(*map(max, found.get(index, Footprint()), own))
        for index, sizes in found.items():
            size = sizes_bytes[index] if 0 <= index < len(sizes_bytes) else 0
            most = size + -size % SECTOR_BYTES or float("inf")
            sums = [total + min(own, most) for total, own in zip(sums, sizes, strict=True)]
        fields = {f"{name}_bytes": round(size) for name, size in zip(_NAMES, sums, strict=True)}
        return fields | {"atomic_contention": self._contention(tracks)}

    def _unseen(self) -> Iterator[tuple[int, Footprint]]:
        """Accesses that no probe reached are taken to touch new memory each time."""
        for found, request in self._requests.items():
            if request.space != "global" or not request.width_bytes or found in self._patterns.of:
                continue
            items, warps, groups = self._census.totals[block := self._block(found)].tolist()
            if items:
                total = warps * usual_pattern(request, items / warps).sectors * SECTOR_BYTES
                group = total / min(groups, self._census.active_groups[block].prod())
                total = total if self._code.depends(found.args[0]) & GROUP else group
                read, written = (total * (found.op != other) for other in ("store", "load"))
                region = min(self._code.regions.of(found.args[0]), default=0)
                yield region, Footprint(group, total, read, written)

    def _contention(self, tracks: list[Track]) -> float:
        """Atomics for each address, in the region where there are most."""
        if not (tracks := [track for track in tracks if track.access.op == "atomic"]):
            return 0.0
        grain = min(self._use(track.access).size_bytes for track in tracks)
        sizes = footprints(tracks, self._use, grain)
        counts = dict.fromkeys(sizes, 0.0)
        for region, found in {(region_at(track.low), track.access) for track in tracks}:
            counts[region] += self._use(found).accesses
        each = (counts[i] * grain / max(own.total_bytes, grain) for i, own in sizes.items())
        return max(1.0, *each)
