"""A kernel's structure, before it has types, arithmetic or names. It decides the family."""

import hashlib
import random
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

_Choice = TypeVar("_Choice")

# Each table gives its choices' weights.
_READS = {"contiguous": 10, "strided": 2, "stencil": 3, "gathered": 2, "broadcast": 2}
_READS |= {"reversed": 1, "coarse": 1, "hashed": 1}
_GRID_READS = {"transposed": 2, "by_row": 1, "by_column": 1}
_LOOP_READS = {"row": 3, "column": 3, "window": 3, "table": 4, "indirect": 1}
_GRID_LOOP_READS = {"left_matrix": 3, "right_matrix": 3, "patch": 3}
_LOOPS = {"counted": 10, "fixed": 4, "uneven": 2, "sparse": 2, "converging": 1, "halving": 1}
_BRANCHES = {"lane": 2, "group": 1, "data": 3, "border": 1}
_SHARING = {"exchange": 2, "tree": 2, "scan": 1, "tiles": 2}
_OUTPUTS = {"contiguous": 12, "in_place": 3, "several": 2, "strided": 1, "histogram": 1, "count": 1}
_MAX_LOOPS = 3


class Stage(NamedTuple):
    kind: str  # read, loop, branch, share, sort or compute
    form: str = ""
    body: tuple["Stage", ...] = ()


class Skeleton(NamedTuple):
    dimensions: int
    body: tuple[Stage, ...]
    output: str

    @property
    def family(self) -> str:
        return "gen_" + hashlib.sha256(repr(self).encode()).hexdigest()[:10]

    @property
    def shares(self) -> bool:
        """Whether it has barriers, which every work-item must reach."""
        return any(stage.kind == "share" for stage in self.body)


def pick(rng: random.Random, weights: Mapping[_Choice, float]) -> _Choice:
    return rng.choices(list(weights), list(weights.values()))[0]


class _Composer:
    def __init__(self, rng: random.Random, dimensions: int) -> None:
        self._rng, self._is_grid, self._loops = rng, dimensions > 1, 0

    def _reads(self, in_loop: bool) -> list[Stage]:
        table, more = (_LOOP_READS, _GRID_LOOP_READS) if in_loop else (_READS, _GRID_READS)
        count = pick(self._rng, {0: 2, 1: 5, 2: 4} if in_loop else {1: 5, 2: 4, 3: 2, 4: 1})
        forms = (pick(self._rng, table | more if self._is_grid else table) for _ in range(count))
        return [Stage("read", form) for form in sorted(forms)]

    def _loop(self, depth: int) -> Stage:
        self._loops += 1
        form = pick(self._rng, _LOOPS)
        # A sparse row's entries are its own reads, and its counter is no use as an index.
        return Stage("loop", form, () if form == "sparse" else self.body(depth + 1, in_loop=True))

    def body(self, depth: int, in_loop: bool) -> tuple[Stage, ...]:
        rng = self._rng
        stages = self._reads(in_loop) if in_loop or not depth or rng.random() < 0.4 else []
        for _ in range(pick(rng, {0: 3, 1: 5, 2: 2} if not depth else {0: 7, 1: 3 * (depth < 3)})):
            kinds = {"loop": 6 * (self._loops < _MAX_LOOPS), "branch": 2}
            kind = pick(rng, kinds if depth else kinds | {"share": 2, "sort": 0.3})
            if kind == "loop":
                stages.append(self._loop(depth))
            elif kind == "branch":
                stages.append(Stage(kind, pick(rng, _BRANCHES), self.body(depth + 1, in_loop)))
            else:
                stages.append(Stage(kind, pick(rng, _SHARING) if kind == "share" else ""))
        return (*stages, Stage("compute", pick(rng, {"inline": 4, "helper": 1})))


def compose(rng: random.Random) -> Skeleton:
    dimensions = pick(rng, {1: 6, 2: 3, 3: 1})
    outputs = _OUTPUTS | ({"transposed": 2} if dimensions > 1 else {})
    return Skeleton(dimensions, _Composer(rng, dimensions).body(0, False), pick(rng, outputs))
