"""From the probes' addresses to what each access costs a warp, and how it moves."""

import math
from collections.abc import Container, Mapping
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
    is_typical: bool  # or else the typical row did not make the access


def _stacked(arrays: list[Integers], shape: tuple[int, ...], dtype: type) -> Integers:
    whole: Integers = np.empty((len(arrays), *shape), dtype)
    for i, array in enumerate(arrays):
        whole[i] = array
    return whole


class Patterns:
    def __init__(
        self,
        probes: Probes,
        requests: Mapping[Instruction, Request],
        gathers: Container[Instruction],
    ) -> None:
        self._probes, self._requests, self._gathers = probes, requests, gathers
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
        self._find_costs(self._find_tracks())

    def add(self, other: "Patterns") -> None:
        """Takes from another run the accesses that only its typical group makes."""
        new = {track.access for track in other.tracks if track.is_typical}
        new -= {track.access for track in self.tracks if track.is_typical}
        kept = [track for track in self.tracks if track.access not in new]
        self.tracks = kept + [track for track in other.tracks if track.access in new]
        self.of |= {access: other.of[access] for access in new}

    def _find_costs(self, tracks: dict[int, Track]) -> None:
        """From the typical row, or from all rows for an access that does not move evenly."""
        sightings, grid = self._probes.sightings, self._probes.lanes.grid
        all_rows = range(len(self._probes.lanes.groups))
        uneven = {i for i, t in tracks.items() if None in t.steps or t.access in self._gathers}
        chosen = [
            (i, row)
            for i, t in tracks.items()
            for row in (all_rows if i in uneven else [self._rows[i]])
        ]
        if not chosen:
            return
        which, rows = map(list, zip(*chosen, strict=True))
        addresses, accesses = self._addresses[which, rows], [sightings[i].access for i in which]
        ordered = np.where(self._is_active[which, rows], addresses, -1).reshape(
            -1, grid.warps, grid.warp
        )
        ordered.sort()
        sizes = np.array([self._requests[own].width_bytes for own in accesses])[:, None, None]
        aligned = np.array([math.gcd(LINE_BYTES, *filter(None, tracks[i].steps)) for i in which])
        is_local = np.array([self._requests[own].space == "local" for own in accesses])
        is_atomic = np.array([own.op == "atomic" for own in accesses])
        sectors, lines, passes, least_passes, alike = np.zeros((5, len(which)))
        if (far := ~is_local).any():
            for counts, piece_bytes in ((sectors, SECTOR_BYTES), (lines, LINE_BYTES)):
                counts[far] = pieces(
                    ordered[far], sizes[far], piece_bytes, aligned[far, None, None]
                ).sum(1)
        if is_local.any():
            passes[is_local], least_passes[is_local] = np.sum(
                bank_passes(ordered[is_local], sizes[is_local]), 2
            )
        if is_atomic.any():
            alike[is_atomic] = most_alike(ordered[is_atomic]).sum(1)
        requests = (ordered[..., -1] >= 0).sum(1)
        lane = min(2, grid.width - 1)  # clear of an edge, and in the group's first row
        step = np.abs(addresses[:, lane] - addresses[:, max(lane - 1, 0)])
        in_a_row = requests * ((step == 0) | (step == sizes[:, 0, 0]))
        costs = np.array([sectors, lines, passes, least_passes, alike, in_a_row, requests]).T
        sums: dict[Instruction, Any] = {}
        for i, access, own in zip(which, accesses, costs, strict=True):
            stands_for = math.prod(tracks[i].trips[-1:]) / (len(all_rows) if i in uneven else 1)
            sums[access] = sums.get(access, 0) + own * stands_for
        self.of = {a: Pattern(*(own[:-1] / own[-1]).tolist()) for a, own in sums.items() if own[-1]}

    def _steps(self, chosen: list[int]) -> list[list[int | None]]:
        """By how much each moved row differs from the typical one."""
        addresses, is_active = self._addresses[chosen], self._is_active[chosen]
        moved = slice(FIRST_MOVED, self._probes.first_scattered)
        moves = addresses[:, moved] - addresses[:, TYPICAL, None]
        typical = is_active[:, TYPICAL, None]
        counted = is_active[:, moved] & typical
        counted |= typical & ~counted.any(-1, keepdims=True)
        running = counted.cumsum(-1)
        middle = (2 * running > running[..., -1:]).argmax(-1)
        steps = np.take_along_axis(moves, middle[..., None], -1)
        is_even = ((moves == steps) & counted).sum(-1) > _AGREEING * running[..., -1]
        pairs = zip(steps[..., 0].tolist(), is_even.tolist(), strict=True)
        return [[step if even else None for step, even in zip(*row, strict=True)] for row in pairs]

    def _find_tracks(self) -> dict[int, Track]:
        """By the number of their sighting."""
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
                    self._rows[i] == TYPICAL,
                )
            )
        return dict(zip(seen, self.tracks, strict=True))
