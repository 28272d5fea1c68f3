"""The launch that Kernel Tuner makes of a configuration."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from llmperf.core import Launch, checked_defines
from llmperf.errors import LaunchError
from llmperf.tuning.expressions import Expression
from llmperf.tuning.problem import Formula, without_zero_unrolling
from llmperf.tuning.space import Config, Restriction

BLOCK_NAMES = ("block_size_x", "block_size_y", "block_size_z")
_GRID_NAMES = ("grid_size_x", "grid_size_y", "grid_size_z")
# Of every GPU. Kernel Tuner too leaves larger blocks out of its space.
_MOST_BLOCK_ITEMS = 1024
# Parameters that set the device's clocks, power or share, and not the kernel.
DEVICE_SETTING = re.compile(r"nvml_\w+|tegra_\w+|cuda_sm_percentage")


class Grid(NamedTuple):
    """In three dimensions."""

    groups: Sequence[int]
    block: Sequence[int]

    def launch(self) -> Launch:
        gsize = [int(g) * int(n) for g, n in zip(self.groups, self.block, strict=True)]
        used = max((i + 1 for i, size in enumerate(gsize) if size != 1), default=1)
        return Launch.of(gsize[:used], self.block[:used])


def _whole(size: Expression, config: Config) -> int:
    try:
        value = size(config)
    except ZeroDivisionError:
        value = "a division by zero"
    if not isinstance(value, int | float) or not 1 <= value < 2**64:
        raise LaunchError(f"The size {size.text!r:.80} comes to {value!r:.40}: restrict it.")
    return int(value)


@dataclass(frozen=True)
class Sizing:
    """For each of three dimensions. The groups are the total over its divisors, rounded up."""

    totals: Sequence[Expression]
    divisors: Sequence[Sequence[Expression]]
    block: Sequence[Expression]

    def __str__(self) -> str:
        return " x ".join(total.text for total in self.totals)

    def _groups(self, axis: int, config: Config) -> int:
        divisor = math.prod(_whole(own, config) for own in self.divisors[axis])
        return -(-_whole(self.totals[axis], config) // divisor)

    def _block(self, config: Config) -> list[int]:
        return [_whole(own, config) for own in self.block]

    def __call__(self, config: Config) -> Grid:
        return Grid([self._groups(axis, config) for axis in range(3)], self._block(config))

    def restrictions(self) -> list[Restriction]:
        """To what can be launched. They are several, so that each reads few parameters."""

        def rule(sizes: Sequence[Expression], test: Formula, advice: str) -> Restriction:
            def allows(config: Config) -> Any:
                with suppress(LaunchError):
                    return test(config)

            return Restriction(frozenset().union(*(own.names for own in sizes)), allows, advice)

        fits = rule(
            self.block,
            lambda config: math.prod(self._block(config)) <= _MOST_BLOCK_ITEMS,
            f"allow a block of 1 to {_MOST_BLOCK_ITEMS} threads",
        )
        positive = "make every size and divisor at least 1"
        return [fits] + [
            rule([self.totals[axis], *self.divisors[axis]], partial(self._groups, axis), positive)
            for axis in range(3)
        ]


def listed_sizes(text: str | None) -> list[str]:
    """Split at the commas that no bracket encloses."""
    return re.split(r",(?![^()]*\))", text) if text else []


def in_three(sizes: Sequence[Any], names: Sequence[str]) -> list[Expression]:
    if len(sizes) > 3:
        raise LaunchError(f"The size {list(sizes)!r:.60} has over three dimensions: mend it.")
    return [Expression(str(size), names) for size in [*sizes, 1, 1, 1][:3]]


def block_name(axis: int, names: Sequence[str]) -> str | None:
    return next((name for name in names if name.lower() == BLOCK_NAMES[axis]), None)


@lru_cache(16)
def _words_of(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", source))


@dataclass(frozen=True)
class Recipe:
    kernel: str  # which may have parameters as a template's arguments
    language: str
    source: Callable[[Config], str]  # with its headers written in
    grid: Callable[[Config], Grid]
    fixed: Mapping[str, str]  # the macros of the compiler's options
    args: Formula = lambda _: None
    local_bytes: Formula = lambda _: 0  # CUDA's dynamic memory, or OpenCL's __local arguments
    size: str = ""  # tells problems of one kernel apart
    block_names: Sequence[str] = BLOCK_NAMES
    # In place of the parameters and Kernel Tuner's own macros.
    defines: Callable[[Config], Mapping[str, Any]] | None = None

    def _macros(self, config: Config, grid: Grid, source: str) -> Mapping[str, Any]:
        if self.defines:
            return self.defines(config)
        sizes = zip((*_GRID_NAMES, *self.block_names), (*grid.groups, *grid.block), strict=False)
        implied = {"kernel_tuner": 1, **dict(sizes)}
        return {name: n for name, n in implied.items() if name in _words_of(source)} | config

    def request_of(self, config: Config) -> dict[str, Any]:
        grid, source = self.grid(config), self.source(config)
        macros = self._macros(config, grid, source)
        return {
            "kernel_src": without_zero_unrolling(source, macros),
            "kernel": re.sub(r"\w+", lambda word: str(config.get(word[0], word[0])), self.kernel),
            "language": self.language,
            **vars(grid.launch()),
            "defines": checked_defines({**self.fixed, **macros}),
            "args": self.args(config),
            "local_bytes": self.local_bytes(config) if self.language == "cuda" else 0,
        }
