"""How often each block is run, in each group of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from llmperf.analysis.counting.nodes import rough_step
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.ir.reader import Unsupported
from llmperf.analysis.running.lanes import Grid
from llmperf.analysis.running.program import LoopPlan
from llmperf.analysis.running.values import Value

# A visit is counted for each work-item, for each warp, and once for the group.
ITEMS, WARPS, GROUPS = range(3)
# The most elements in an array of trips by lanes, and the most trips of one loop.
_ROOM, _MAX_TRIPS = 2**17, 64
_UNIFORM_ROOM, _MAX_UNIFORM_TRIPS = 2**20, 256
_MAX_PERIODIC_TRIPS = 2**14
_LEAST_TRIPS = 4
# In a deep nest, inner loops get by on three trips from here on, and then memory would run out.
_CROWDED, _MAX_ELEMENTS = 2**19, 2**22
# A sample of trips holds each remainder by this equally often, so that `i % 4 == 0` counts right.
_PERIOD = 8


class Visits:
    counts_trips = True

    def __init__(self, grid: Grid, groups: int, blocks: int, patience: int, budget: int) -> None:
        self.patience, self.budget = patience, budget
        self.counts = np.zeros((blocks, 3, groups))
        self._grid, self._elements = grid, groups * grid.width
        self._last: tuple[Value, Value, Value] = None, None, None

    def visit(self, block: int, mask: Value, weight: Value) -> None:
        if mask is not self._last[0] or weight is not self._last[1]:
            self._last = mask, weight, self._count(mask, weight)
        self.counts[block] += self._last[2]

    def access(self, found: Instruction, address: Value, mask: Value, weight: Value) -> None:
        """Addresses are another run's concern."""

    def _count(self, mask: Value, weight: Value) -> Value:
        grid = self._grid
        if weight.shape[-1:] == (grid.width,):
            mask, weight = mask * weight, np.float64(1)
        if mask.shape[-1:] == (grid.width,):
            warps = mask.reshape(*mask.shape[:-1], grid.warps, grid.warp).max(-1)
            each = np.stack([mask.sum(-1), warps.sum(-1), warps.max(-1)], -1) * weight
        else:
            each = mask * weight * np.array([[grid.group_items, grid.warps, 1]])
        return each.reshape(-1, *each.shape[-2:]).sum(0).T

    def _edges(self, plan: LoopPlan, most: int, is_wide: bool) -> tuple[Value, int]:
        """Where the stretches begin and end, and the period within each that is balanced."""
        if self._elements > _MAX_ELEMENTS:
            raise Unsupported("its loops are too deeply nested to follow")
        is_periodic = plan.is_periodic and plan.height == 1
        room = _ROOM if is_wide else _UNIFORM_ROOM
        limit = (
            _MAX_TRIPS if is_wide else _MAX_PERIODIC_TRIPS if is_periodic else _MAX_UNIFORM_TRIPS
        )
        count = min(max(int((room / self._elements) ** (1 / plan.height)), _LEAST_TRIPS), limit)
        count = 1 if self._elements > _CROWDED else count
        if most <= count + 1:
            return np.arange(most + 1), 1
        if is_periodic and count >= _MAX_TRIPS:
            return np.array([0, *range(1, most, rough_step(-(-most // count))), most]), 1
        count -= count % _PERIOD * (count > _PERIOD)
        return np.array([0, *(1 + (most - 1) * i // count for i in range(count + 1))]), _PERIOD

    @contextmanager
    def sampling(
        self, plan: LoopPlan, trips: Value, turns: Callable[[], list[Value]], ndim: int
    ) -> Iterator[tuple[Value, Value]]:
        """The first and the last trip stand for themselves, and one from each stretch between."""
        before_last = trips - 1
        if plan.is_steady or not (most := int(before_last.max())):
            yield before_last, trips.astype(np.float64)
            return
        edges, longest = self._edges(plan, most, plan.varies_by_lane or trips.ndim > 0)
        edges = edges.reshape(-1, *[1] * (ndim - 1))
        if len(edges) <= most and self._elements <= _CROWDED and (own := turns()):
            shape = np.broadcast_shapes(edges.shape[1:], *(turn.shape for turn in own))
            own = [np.broadcast_to(turn, (1, *shape)) for turn in own]
            edges = np.sort(np.concatenate([np.broadcast_to(edges, (len(edges), *shape)), *own]), 0)
        low, lengths = edges[:-1], np.diff(np.minimum(edges, before_last), axis=0)
        period = np.clip(lengths, 1, longest)
        first = low + np.maximum(lengths - period, 0) // 2
        phase = np.arange(len(low)).reshape(-1, *[1] * (ndim - 1))
        chosen = np.minimum(first + (phase - first) % period, before_last)
        last = np.broadcast_to(before_last, (1, *chosen.shape[1:]))
        self._elements *= len(edges)
        yield np.concatenate([chosen, last]), np.concatenate([lengths, np.ones(last.shape)])
        self._elements //= len(edges)
