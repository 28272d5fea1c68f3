"""From the probes' addresses to what each access costs a warp, and how it moves."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from llmperf.analysis.counting.probes import FIRST_MOVED, TYPICAL, Probes
from llmperf.analysis.counting.warps import (
    LINE_BYTES,
    SECTOR_BYTES,
    bank_passes,
    most_alike,
    pieces,
)
from llmperf.analysis.facts.requests import Request
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.lanes import Integers

# An access moves evenly if this share of its lanes move alike; the rest may be clamped at an edge.
_AGREEING = 0.7


class Pattern(NamedTuple):
    """Means over an access's requests."""

    sectors: float
    lines: float
    passes: float  # through the banks of local memory
    least_passes: float
    alike: float  # the most lanes that name one address, for an atomic
    in_a_row: float  # the share in which neighbouring lanes name one element, or neighbouring ones


class Track(NamedTuple):
    """One visit to an access."""

    access: Instruction
    addresses: Integers  # of one group
    low: int  # the least and greatest in any row
    high: int
    # Bytes moved by a trip of each loop, then by a group in each dimension; None if uneven.
    steps: list[int | None]
    trips: list[int]
    positions: list[int]  # the trips and the group that the addresses belong to


def _stacked(arrays: list[Integers], shape: tuple[int, ...], dtype: type) -> Integers:
    whole: Integers = np.empty((len(arrays), *shape), dtype)
    for i, array in enumerate(arrays):
        whole[i] = array
    return whole


class Patterns:
    def __init__(self, probes: Probes, requests: Mapping[Instruction, Request]) -> None:
        self._probes, self._requests = probes, requests
        self.of: dict[Instruction, Pattern] = {}
        self.tracks: list[Track] = []
        if not (sightings := probes.sightings):
            return
        shape = probes.lanes.shape
        self._addresses = _stacked([s.address for s in sightings], shape, np.int64)
        self._is_active = _stacked([s.weight > 0 for s in sightings], shape, np.bool_)
        self._is_active &= self._addresses >= 0
        populations = self._is_active.sum(-1)
        self._rows = np.where(populations[:, TYPICAL] > 0, TYPICAL, populations.argmax(1))
        each = np.arange(len(sightings))
        self._own, self._own_active = (
            a[each, self._rows] for a in (self._addresses, self._is_active)
        )
        self._find_costs()
        self._find_tracks()

    def _find_costs(self) -> None:
        sightings, grid = self._probes.sightings, self._probes.lanes.grid
        requests = [self._requests[s.access] for s in sightings]
        ordered = np.where(self._own_active, self._own, -1).reshape(-1, grid.warps, grid.warp)
        ordered.sort()
        sizes = np.array([request.width_bytes or 1 for request in requests])[:, None, None]
        is_local = np.array([request.space == "local" for request in requests])
        is_atomic = np.array([s.access.op == "atomic" for s in sightings])
        costs = np.zeros((len(sightings), len(Pattern._fields) + 1))
        if (far := ~is_local).any():
            for i, piece_bytes in enumerate((SECTOR_BYTES, LINE_BYTES)):
                costs[far, i] = pieces(ordered[far], sizes[far], piece_bytes).sum(1)
        if is_local.any():
            costs[is_local, 2:4] = np.sum(bank_passes(ordered[is_local], sizes[is_local]), 2).T
        if is_atomic.any():
            costs[is_atomic, 4] = most_alike(ordered[is_atomic]).sum(1)
        costs[:, -1] = (ordered[..., -1] >= 0).sum(1)
        lane = min(2, grid.width - 1)  # clear of an edge, and in the group's first row
        step = np.abs(self._own[:, lane] - self._own[:, max(lane - 1, 0)])
        costs[:, 5] = costs[:, -1] * ((step == 0) | (step == sizes[:, 0, 0]))
        sums: dict[Instruction, Any] = {}
        for sighting, own in zip(sightings, costs, strict=True):
            stands_for = sighting.levels[-1].trips if sighting.levels else 1
            sums[sighting.access] = sums.get(sighting.access, 0) + own * stands_for
        self.of = {a: Pattern(*(own[:-1] / own[-1]).tolist()) for a, own in sums.items() if own[-1]}

    def _steps(self, chosen: list[int]) -> list[list[int | None]]:
        """By how much each moved row differs from the typical one."""
        addresses, is_active = self._addresses[chosen], self._is_active[chosen]
        moves = addresses[:, FIRST_MOVED:] - addresses[:, TYPICAL, None]
        typical = is_active[:, TYPICAL, None]
        counted = is_active[:, FIRST_MOVED:] & typical
        counted |= typical & ~counted.any(-1, keepdims=True)
        running = counted.cumsum(-1)
        middle = (2 * running > running[..., -1:]).argmax(-1)
        steps = np.take_along_axis(moves, middle[..., None], -1)
        is_even = ((moves == steps) & counted).sum(-1) > _AGREEING * running[..., -1]
        pairs = zip(steps[..., 0].tolist(), is_even.tolist(), strict=True)
        return [[step if even else None for step, even in zip(*row, strict=True)] for row in pairs]

    def _find_tracks(self) -> None:
        probes = self._probes
        lows = (
            np.where(self._is_active, self._addresses, np.iinfo(np.int64).max).min((1, 2)).tolist()
        )
        highs = (self._addresses * self._is_active).max((1, 2)).tolist()
        seen = [i for i, high in enumerate(highs) if high]
        for i, steps in zip(seen, self._steps(seen) if seen else (), strict=True):
            access, _, _, levels = probes.sightings[i]
            by_trip = [*steps[len(probes.moves) :], *[None] * len(levels)][: len(levels)]
            by_group: list[int | None] = [0, 0, 0]
            for (dimension, way), step in zip(probes.moves.items(), steps, strict=False):
                by_group[dimension] = step and step * way
            self.tracks.append(
                Track(
                    access,
                    self._own[i][self._own_active[i]],
                    lows[i],
                    highs[i],
                    by_trip + by_group,
                    [level.trips for level in levels],
                    [level.trip for level in levels] + probes.typical.tolist(),
                )
            )
