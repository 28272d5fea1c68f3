"""A kernel's static costs as matrices, to be multiplied by how often each block runs."""

from collections import defaultdict
from typing import Any

import numpy as np

from llmperf.analysis.counting.nodes import Floats
from llmperf.analysis.counting.patterns import Pattern
from llmperf.analysis.counting.visits import ITEMS, WARPS
from llmperf.analysis.counting.warps import LINE_BYTES, SECTOR_BYTES
from llmperf.analysis.facts.code import WRAPS, Code
from llmperf.analysis.facts.costs import Cost
from llmperf.analysis.facts.requests import Request
from llmperf.analysis.ir.nodes import Instruction, Place
from llmperf.work import Line

_BY_KIND = ("operations", "instructions", "carried", "packed", "calls", "accessed")
_REQUEST_COLUMNS = (
    *("global_requests", "global_sectors", "global_store_sectors", "global_lines"),
    *("local_requests", "local_passes", "bank_conflicts"),
    *("atomic_requests", "atomic_turns", "irregular_requests"),
)


def usual_pattern(request: Request, lanes: float) -> Pattern:
    """For an access that no probe reached: its lanes are taken to be in a row."""
    size = request.width_bytes * lanes
    lines = max(size / LINE_BYTES, 1)
    return Pattern(max(size / SECTOR_BYTES, 1), lines, lines, lines, 1, 1)


def _request_row(
    found: Instruction, request: Request, pattern: Pattern, wraps: bool
) -> list[float]:
    sectors, lines, passes, least_passes, alike, in_a_row = pattern
    is_atomic = found.op == "atomic"
    if is_atomic and request.space == "local" and found.type.kind == "float":
        # A loop round a compare-and-swap: one lane wins each round, and all the others try again.
        alike *= (alike + 1) / 2 * found.type.size / 4
    either = [is_atomic, is_atomic * alike, 1 if wraps else 1 - in_a_row]
    if request.space == "local":
        return [0, 0, 0, 0, 1, passes, passes - least_passes, *either]
    return [1, sectors, sectors * (found.op != "load"), lines, 0, 0, 0, *either]


class Ledger:
    """Its entries are the pieces of code that share a block and a line."""

    def __init__(
        self, code: Code, costs: dict[Instruction, Cost], requests: dict[Instruction, Request]
    ) -> None:
        entries: dict[tuple[int, Place], Cost] = defaultdict(Cost)
        self.block_of = {found: code.flow.rank[code.block_of[found].label] for found in costs}
        for found, cost in costs.items():
            if cost.items or cost.warps:
                entry = entries[self.block_of[found], found.place]
                entry.items.update(cost.items)
                entry.warps.update(cost.warps)
        self._places = sorted({place for _, place in entries})
        line_of = {place: i for i, place in enumerate(self._places)}
        self._blocks = np.array([block for block, _ in entries], np.int64)
        self._lines = np.array([line_of[place] for _, place in entries], np.int64)
        by_item = sorted({name for cost in entries.values() for name in +cost.items})
        by_warp = sorted({name for cost in entries.values() for name in +cost.warps})
        self._columns = [name.partition(".") for name in (*by_item, *by_warp, *_REQUEST_COLUMNS)]
        self._kinds = np.array([ITEMS] * len(by_item) + [WARPS] * len(by_warp), np.int64)
        rows = [
            [c.items[n] for n in by_item] + [c.warps[n] for n in by_warp] for c in entries.values()
        ]
        self._costs = np.array(rows, np.float64).reshape(len(entries), len(self._kinds))
        self.instructions = np.zeros(len(code.blocks))  # in each block
        np.add.at(self.instructions, self._blocks, self._costs[:, len(by_item) :].sum(1))
        self._requests = {
            found: request for found, request in requests.items() if request.has_pattern
        }
        self._wrapping = {a for a in self._requests if code.depends(a.args[0]) & WRAPS}
        self._request_lines = np.array([line_of[a.place] for a in self._requests], np.int64)
        self._request_blocks = np.array([self.block_of[a] for a in self._requests], np.int64)
        self.requests = np.bincount(self._request_blocks, minlength=len(code.blocks)).astype(float)

    def _named(self, row: list[float]) -> dict[str, Any]:
        counts: dict[str, Any] = {name: {} for name in _BY_KIND}
        for (name, _, key), count in zip(self._columns, row, strict=True):
            if count >= 0.5:
                (counts[name] if key else counts)[key or name] = round(count)
        return counts

    def counts(
        self, totals: Floats, patterns: dict[Instruction, Pattern]
    ) -> tuple[dict[str, Any], tuple[Line, ...]]:
        """The fields of `Counts` for the launch, and the lines that do anything."""
        table = np.zeros((len(self._places), len(self._columns)))
        static = len(self._kinds)
        np.add.at(
            table[:, :static], self._lines, self._costs * totals[self._blocks][:, self._kinds]
        )
        visits = totals[self._request_blocks]
        rows = [
            _request_row(
                a,
                r,
                patterns.get(a) or usual_pattern(r, own[ITEMS] / max(own[WARPS], 1)),
                a in self._wrapping,
            )
            for (a, r), own in zip(self._requests.items(), visits, strict=True)
        ]
        if rows:
            np.add.at(table[:, static:], self._request_lines, rows * visits[:, WARPS, None])
        lines = (
            Line(file=place.file, number=place.line, **self._named(row))
            for place, row in zip(self._places, table.tolist(), strict=True)
            if any(row)
        )
        return self._named(table.sum(0).tolist()), tuple(lines)
