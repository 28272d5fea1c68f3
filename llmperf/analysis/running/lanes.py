"""The work-items of a run: their ids, and the calls by which they talk to each other."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmperf.analysis.running.values import TRUE, Value, each, where
from llmperf.core import Launch

WARP = 32
Integers = NDArray[np.int64]
_COLLECTIVES = ("shfl_", "vote_", "activemask", "sub_group_", "work_group_")
_COMBINE: dict[str, Any] = {"min": np.minimum, "max": np.maximum}


def is_collective(name: str) -> bool:
    return name.startswith(_COLLECTIVES)


class Grid:
    """A launch in three dimensions. A group is padded with idle lanes to whole warps."""

    def __init__(self, launch: Launch) -> None:
        self.dimensions = len(launch.gsize)
        self.gsize = (*launch.gsize, 1, 1)[:3]
        self.lsize = (*(launch.lsize or ()), 1, 1, 1)[:3]
        self.groups = tuple(g // n for g, n in zip(self.gsize, self.lsize, strict=True))
        self.group_items = math.prod(self.lsize)
        self.warp = min(WARP, self.group_items)
        self.warps = -(-self.group_items // self.warp)
        self.width = self.warps * self.warp
        self.local_rank = np.arange(self.width, dtype=np.int32)[None]
        self.present = self.local_rank < self.group_items if self.width > self.group_items else TRUE

    @cached_property
    def local_ids(self) -> list[Value]:
        x, y, _ = self.lsize
        ids = self.local_rank % x, self.local_rank // x % y, self.local_rank // (x * y)
        return [own if n > 1 else np.int32(0) for own, n in zip(ids, self.lsize, strict=True)]


class Lanes:
    """Some whole groups of a grid; `groups` has a row of three ids for each."""

    def __init__(self, grid: Grid, groups: Integers) -> None:
        self.grid, self.groups, self.shape = grid, groups, (len(groups), grid.width)

    def ask(self, what: str, dimension: int) -> Value:
        grid = self.grid
        if what == "local_id":
            return grid.local_ids[dimension]
        if what == "group_id":
            ids = self.groups[:, dimension : dimension + 1]
            return ids if grid.groups[dimension] > 1 and len(ids) > 1 else ids[0, 0]
        if what == "rank":
            x, y, _ = grid.groups
            return (self.groups @ [1, x, x * y])[:, None] * grid.group_items + grid.local_rank
        if what in ("local_rank", "lane", "warp"):
            return {"lane": grid.local_rank % WARP, "warp": grid.local_rank // WARP}.get(
                what, grid.local_rank
            )
        sizes = {"local_size": grid.lsize, "groups": grid.groups, "global_size": grid.gsize}
        if what in sizes:
            return np.int64(sizes[what][dimension])
        return np.int64(WARP if what == "warp_size" else getattr(grid, what))

    def pixel(self, size: int, base: Value, *where_: Value) -> Value:
        """The address of a pixel of an image as large as the launch."""
        coordinates = where_[0] if isinstance(where_[0], tuple) else where_
        for coordinate, side in zip(coordinates, self.grid.gsize, strict=False):
            index = coordinate.astype(np.int64)
            base = base + (np.clip(index, 0, side - 1) if side > 1 else 0 * index) * size
            size *= side
        return base

    def _in_teams(self, size: int, function: Callable[..., Value], *values: Value) -> Value:
        """`function` of arrays whose last axis is a warp or a group."""
        shape = np.broadcast_shapes((1, self.grid.width), *(value.shape for value in values))
        teams = [np.broadcast_to(value, shape).reshape(-1, size) for value in values]
        return np.broadcast_to(function(*teams), teams[0].shape).reshape(shape)

    def _shuffle(self, kind: str, value: Value, by: Value, packed: Value) -> Value:
        lane = np.arange(self.grid.warp)
        width = max(WARP - (int(packed.flat[0]) >> 8 & 31), 1)
        first = lane - lane % width

        def moved(values: Value, by: Value) -> Value:
            sources = {"up": lane - by, "down": lane + by, "bfly": lane ^ by}
            source = sources.get(kind, first + by % width)
            is_inside = (first <= source) & (source < np.minimum(first + width, len(lane)))
            return np.take_along_axis(values, np.where(is_inside, source, lane), 1)

        return self._in_teams(len(lane), moved, value, by) if value.ndim else value

    def collective(self, name: str, mask: Value, *args: Value) -> Value:
        """Idle lanes take no part."""
        kind = name.rpartition("_")[2]
        size = self.grid.width if name.startswith("work_group") else self.grid.warp
        if name.startswith("shfl"):
            return self._shuffle(kind, *args)
        if kind in ("ballot", "activemask"):
            votes = (args[0] != 0) & mask if args else mask
            return self._in_teams(size, lambda v: (v @ (1 << np.arange(size)))[:, None], votes)
        if kind == "all":
            return self._in_teams(size, lambda v: v.all(1, keepdims=True), (args[0] != 0) | ~mask)
        if kind == "any":
            return self._in_teams(size, lambda v: v.any(1, keepdims=True), (args[0] != 0) & mask)
        if "reduce" not in name and "scan" not in name:
            return each(lambda v: self._in_teams(size, lambda own: own[:, :1], v), args[0])
        combine = _COMBINE.get(kind, np.add)

        def combined(values: Value) -> Value:
            running = combine.accumulate(values, 1)
            if "reduce" in name:
                return running[:, -1:]
            return running - values if "exclusive" in name and kind == "add" else running

        idle = args[0] if kind in _COMBINE else args[0].dtype.type(0)
        return self._in_teams(size, combined, where(mask, args[0], idle))
