"""The addresses that a few groups use, chosen to show how they move with the group and the trip.

The rows of the run are: a typical group at a middle trip of each loop; the first group at the
first trips; the last at the last; then the typical one again, moved on by one group in each
dimension in turn, and by one trip of each loop in turn. Any further rows are scattered at large.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from llmperf.analysis.counting.census import Census
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.lanes import Grid, Integers, Lanes
from llmperf.analysis.running.program import LoopPlan
from llmperf.analysis.running.values import Value

TYPICAL, FIRST, LAST, FIRST_MOVED = range(4)
_MAX_LEVELS = 6
# Their multiples fall evenly between zero and one, and independently of each other.
_IRRATIONALS = np.array([0.6180, 0.4142, 0.7321])
_MAX_VISITS_OF_ONE = 32
_MAX_ELEMENTS = 2**22


class Level(NamedTuple):
    """A loop round an access."""

    trips: int  # the most that a lane makes
    trip: int  # the one that the typical row shows


class Sighting(NamedTuple):
    access: Instruction
    address: Value
    weight: Value  # zero for a lane that does not make the access
    levels: tuple[Level, ...]


def _first_trips(value: Value) -> Value:
    return value[(0,) * (value.ndim - 2)] if value.ndim > 2 else value


class Probes:
    patience, budget, counts_trips = 24, 4_000, False

    def __init__(
        self, grid: Grid, census: Census, typical: Integers, depth: int, scattered: int
    ) -> None:
        # For each dimension with several groups, the way that its row is moved.
        self.moves = {
            d: 1 if typical[d] + 1 < grid.groups[d] else -1 for d in range(3) if grid.groups[d] > 1
        }
        self.typical = typical
        moved = [typical + way * (np.arange(3) == d) for d, way in self.moves.items()]
        rows = [typical, census.first, census.last, *moved]
        self.first_level = len(rows)
        rows += [typical] * min(depth, _MAX_LEVELS)
        self.first_scattered = len(rows)
        shares = (np.arange(scattered)[:, None] + 0.5) * _IRRATIONALS % 1
        rows += list(census.first + (shares * (census.last - census.first + 1)).astype(np.int64))
        self.lanes = Lanes(grid, np.array(rows))
        self.sightings: list[Sighting] = []
        self._levels: tuple[Level, ...] = ()
        self._seen: Counter[Instruction] = Counter()
        self._room = _MAX_ELEMENTS // (len(self.lanes.groups) * grid.width)
        self._last: tuple[Value, Value, Value] = None, None, None

    def visit(self, block: int, mask: Value, weight: Value) -> None:
        """Counts are the census's concern."""

    def access(self, found: Instruction, address: Value, mask: Value, weight: Value) -> None:
        self._seen[found] += 1
        if self._seen[found] <= _MAX_VISITS_OF_ONE and len(self.sightings) < self._room:
            if mask is not self._last[0] or weight is not self._last[1]:
                self._last = mask, weight, _first_trips(mask) * _first_trips(weight)
            self.sightings.append(
                Sighting(found, _first_trips(address), self._last[2], self._levels)
            )

    @contextmanager
    def sampling(
        self, plan: LoopPlan, trips: Value, turns: Callable[[], list[Value]], ndim: int
    ) -> Iterator[tuple[Value, Value]]:
        own, rows = _first_trips(trips), len(self.lanes.groups)
        # A loop that tests first makes no access on its last trip.
        working = own if plan.tests_last else np.maximum(own - 1, 1)
        usual = working[TYPICAL] if working.ndim and working[TYPICAL].max() > 1 else working
        middle = (int(usual.sum() / max(np.count_nonzero(usual > 1), 1)) - 1) // 2
        middle = min(middle, int(usual.max()) - 2) if usual.max() > 1 else 0
        chosen = np.full((rows, 1), middle)
        chosen[FIRST] = 0
        chosen[self.first_level + len(self._levels) : self.first_scattered][:1] += 1
        for row in range(self.first_scattered, rows):
            chosen[row] = row * _IRRATIONALS[len(self._levels) % 3] % 1 * (2 * middle + 1)
        if working.ndim:
            chosen = np.where(np.arange(rows)[:, None] == LAST, working - 1, chosen)
        else:
            chosen[LAST] = working - 1
        weights = (chosen < working) * float(2 * middle + 1)
        chosen = np.minimum(chosen, trips - 1)
        if plan.results or len(plan.exits) > 1:
            both = np.broadcast_arrays(chosen, trips - 1, np.zeros((1,) * (ndim - 1), np.int64))
            chosen = np.stack(both[:2])
        before = self._levels
        self._levels = (*before, Level(int(working.max()), middle))
        yield chosen, weights
        self._levels = before
