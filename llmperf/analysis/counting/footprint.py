"""The distinct memory that a group and a launch touch.

One group's addresses at one trip are repeated along each loop and each dimension of the grid, at
the steps that the probes saw. Where a step is uneven, as in a gather, each copy is taken to be new,
up to the range of addresses that was seen.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from llmperf.analysis.counting.patterns import Track
from llmperf.analysis.counting.spans import Span, union_bytes
from llmperf.analysis.counting.warps import SECTOR_BYTES
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.memory import region_at

Moves = tuple[tuple[int | None, int], ...]  # a step in bytes, and how many are taken
# Addresses that were seen this many times further apart than the steps explain have jumped.
_JUMP = 1.5


class Use(NamedTuple):
    """What the rest of the analysis knows of an access."""

    size_bytes: int
    wraps: bool  # its address may stop rising
    groups: list[int]  # that make it, along each dimension
    asked_bytes: float  # by the whole launch, in whole sectors
    accesses: float  # by work-items


class Footprint(NamedTuple):
    group_bytes: float = 0
    total_bytes: float = 0
    read_bytes: float = 0
    written_bytes: float = 0


def _repeated(span: Span, moves: Moves) -> Span:
    for step, count in sorted(moves, key=lambda move: abs(move[0] or 0)):
        span = (
            replace(span, scale=span.scale * count)
            if step is None
            else span.repeated(abs(step), count)
        )
    return span


def _origin(track: Track, counts: list[int]) -> int:
    """How far the track's addresses lie beyond the lowest copy of them."""
    shifts = zip(track.steps, track.positions, counts, strict=True)
    return sum(step * at - min(step, 0) * (count - 1) for step, at, count in shifts if step)


def _extents(
    tracks: list[Track], moves: Moves, use: Callable[[Instruction], Use], grain: int
) -> list[tuple[Span, float]]:
    """Of a group and of the launch."""
    uses, counts = [use(track.access) for track in tracks], [count for _, count in moves]
    lows = [track.addresses - _origin(track, counts) for track in tracks]
    ends = np.concatenate([low + own.size_bytes for low, own in zip(lows, uses, strict=True)])
    span = Span.of(np.concatenate(lows), ends, grain)
    most = int(span.ends[-1] - span.starts[0]) + sum(abs(s or 0) * (n - 1) for s, n in moves)
    if any(own.wraps for own in uses) or any(step is None for step, _ in moves):
        seen = max(t.high for t in tracks) - min(t.low for t in tracks) + uses[0].size_bytes
        if seen > _JUMP * most:
            # As in `a[i / n]`: the next group stands still, and one further on jumps.
            moves = (*moves[:-3], *((step or None, count) for step, count in moves[-3:]))
        most = seen
    asked = {track.access: own.asked_bytes for track, own in zip(tracks, uses, strict=True)}
    limit = sum(asked.values())
    if all(track.is_typical for track in tracks):
        limit = min(limit, most + -most % grain)
    for step, count in moves[:-3]:
        # Each lane walks along a row, however long its own is.
        if step and abs(step) < grain:
            walked = {track.access: own.accesses for track, own in zip(tracks, uses, strict=True)}
            limit = min(
                limit,
                sum(walked.values()) * (max(abs(step), uses[0].size_bytes) + 2 * grain / count),
            )
    group = _repeated(span, moves[:-3])
    return [(own, min(own.size_bytes, limit)) for own in (group, _repeated(group, moves[-3:]))]


def footprints(
    tracks: list[Track], use: Callable[[Instruction], Use], grain: int = SECTOR_BYTES
) -> dict[int, Footprint]:
    """By region, in whole grains."""
    kinds: dict[tuple[int, str, Moves], list[Track]] = defaultdict(list)
    for track in tracks:
        moves = tuple(zip(track.steps, track.trips + use(track.access).groups, strict=True))
        kinds[region_at(track.low), track.access.op, moves].append(track)
    regions: dict[int, list[tuple[str, list[tuple[Span, float]]]]] = defaultdict(list)
    for (region, op, moves), own in kinds.items():
        regions[region].append((op, _extents(own, moves, use, grain)))
    found = {}
    for region, parts in regions.items():
        group, total = (union_bytes([extents[i] for _, extents in parts]) for i in (0, 1))
        read, written = ([e[1] for op, e in parts if op != other] for other in ("store", "load"))
        sizes = (total if len(own) == len(parts) else union_bytes(own) for own in (read, written))
        found[region] = Footprint(group, total, *sizes)
    return found
