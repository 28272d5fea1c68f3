"""A launch's scalars while they are being chosen: those that have a value, and why."""

import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from llmperf.analysis.assuming.roles import Sweep, roles_of
from llmperf.analysis.filling import largest_fitting
from llmperf.analysis.outline import Interval
from llmperf.analysis.scalars import integer_names
from llmperf.analysis.unit import Kernel
from llmperf.core import Launch

LARGEST = 2**31 - 1024
# A power of two suits strides, stages and masks alike.
SMALL = 4
# Halos, and loops that skip an end, move a solution by a few elements or about this share.
_NEAR = 0.03

Trial = Mapping[str, float]


class Ground(Enum):
    LAUNCH = auto()
    NAME = auto()
    GUESS = auto()


def power_of_two(value: float) -> int:
    return 1 << round(math.log2(max(value, 1)))


class Draft:
    def __init__(self, kernel: Kernel, launch: Launch, given: Trial) -> None:
        self.kernel, self.launch, self.values = kernel, launch, dict(given)
        self.roles, self.names = roles_of(kernel.outline), integer_names(kernel)
        self.open = self.names.keys() - given.keys()
        self.grounds: dict[str, Ground] = {}  # of those that were not given
        self._tried: set[object] = set()

    def settle(self, keys: Iterable[str], value: int, ground: Ground) -> bool:
        for key in list(keys):
            self.values[key], self.grounds[key] = value, ground
            self.open.discard(key)
        return True

    def is_first_try(self, clue: object) -> bool:
        is_new = clue not in self._tried
        self._tried.add(clue)
        return is_new

    def open_in(self, *nodes: int) -> set[str]:
        return {key for node in nodes for key in self.roles.keys[node] & self.open}

    def guessed(self) -> set[str]:
        return {key for key, ground in self.grounds.items() if ground is Ground.GUESS}

    def sure(self) -> dict[str, int]:
        """The integers that were given, or that the launch decides."""
        keys = (key for key in self.names if self.grounds.get(key, Ground.LAUNCH) is Ground.LAUNCH)
        return {key: int(self.values[key]) for key in keys if key not in self.open}

    def ground_of(self, keys: set[str], *nodes: int) -> Ground:
        """The launch decides a scalar only if it is alone, and no guess has a part in it."""
        others = {key for node in nodes for key in self.roles.keys[node]}
        return Ground.GUESS if len(keys) > 1 or others & self.guessed() else Ground.LAUNCH

    def range_of(self, node: int, trial: Trial | None = None, *, first: bool = False) -> Interval:
        values = {**self.values, **(trial or {})}
        return self.kernel.outline.range_of(node, self.launch, values, first=first)

    def size(self, node: int, trial: Trial | None = None) -> float:
        return max(map(abs, self.range_of(node, trial)))

    def trips(self, sweep: Sweep, trial: Trial | None = None) -> float:
        """The first work-item's."""
        distance, step = (self.range_of(node, trial, first=True) for node in sweep[:2])
        length = distance[1] if step[1] > 0 else -distance[0]
        return length / max(abs(step[0]), abs(step[1]), 1)

    def solve(
        self, keys: set[str], measure: Callable[[Trial], float], goal: float, ground: Ground
    ) -> bool:
        """Gives all of `keys` the least value at which a rising `measure` reaches `goal`."""

        def share(value: int) -> float:
            found = measure(dict.fromkeys(keys, value)) / goal * (1 + 1e-12)
            return math.inf if math.isnan(found) else found

        if 1 < share(1) < math.inf:
            return self.settle(keys, 1, ground)
        below = largest_fitting(share, 1, LARGEST if len(keys) == 1 else math.isqrt(LARGEST))
        return below is not None and self.settle(keys, below + 1, ground)

    def round_off(self, keys: set[str]) -> bool:
        """To a size in sight or a power of two, for an odd pitch would misalign every row."""
        value = int(self.values[min(keys)])
        sure = (own for key, own in self.sure().items() if key not in keys)
        sizes = (*sure, *self.launch.gsize, power_of_two(value))
        if value in (
            g // n for g, n in zip(self.launch.gsize, self.launch.lsize or (), strict=False)
        ):
            return True
        near = [own for own in sizes if abs(own - value) <= _NEAR * value + 2 * (value > 12)]
        self.values |= dict.fromkeys(keys, value if value in near or not near else near[0])
        return True
