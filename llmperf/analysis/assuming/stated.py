"""Scalars that the host code states, as far as they agree with the launch that was asked for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from llmperf.analysis.host.formulas import DEFAULT, Number, Site, ancestry, operands_of
from llmperf.analysis.scalars import slots
from llmperf.analysis.unit import Kernel
from llmperf.core import Launch

_SIZES = 6  # the sides of a block and of a grid
_LARGEST = 2**40
# Constants up to this are in every formula, as in `n + block - 1`, and tie nothing together.
_TRIVIAL = 4


class Stated(NamedTuple):
    values: dict[str, Number]  # by their names in the outline
    doubtful: set[str]  # defaults, first trips, and those on which launches differ
    confirmed: set[str]  # the source's own grid is, or was solved to be, the launch's
    is_resized: bool = False  # the source's grid or block is another


class _Fit:
    """A site whose unknowns are solved for, so that its nodes reach their `goals`."""

    def __init__(self, site: Site, goals: list[tuple[int, Number]]) -> None:
        self.site, self.pins = site, dict[int, Number | None]()
        self.values = site.evaluate({})
        self.matched = {node for node, goal in goals if self.values[node] == goal}
        self.is_exact = all(self.values[node] == goal for node, goal in goals[:_SIZES])
        held = ancestry(site.nodes, self.matched)
        self.defaults = {i for i, node in enumerate(site.nodes) if node[0] == DEFAULT} - held
        for node, goal in goals:
            if self.values[node] not in (None, goal):
                self._pin(dict.fromkeys(self.defaults & ancestry(site.nodes, [node])))
        for node, goal in goals * 2:  # one that is solved may leave a single unknown in another
            if self.values[node] is None:
                self._solve(node, goal)
        self.missed = [node for node, goal in goals if self.values[node] not in (None, goal)]
        self.is_resized = any(node in self.missed for node, _ in goals[:_SIZES])

    def _pin(self, pins: Mapping[int, Number | None]) -> None:
        self.pins |= pins
        self.values = self.site.evaluate(self.pins)

    def _open_in(self, node: int) -> int:
        """The deepest node by which alone the unknowns reach this one."""
        found, front = node, {node}
        while front:
            own = max(front)
            found = own if len(front) == 1 else found
            inputs = {i for i in operands_of(self.site.nodes[own]) if self.values[i] is None}
            if own in self.pins or not inputs:
                break
            front = front - {own} | inputs
        return found

    def _solve(self, node: int, goal: Number) -> None:
        unknown = self._open_in(node)
        if unknown == node:
            self._pin({node: goal})
            return

        def least(above: Number) -> int:
            low, high = 1, _LARGEST
            while low < high:
                middle = (low + high) // 2
                value = self.site.evaluate({**self.pins, unknown: middle})[node]
                low, high = (low, middle) if (value or 0) > above else (middle + 1, high)
            return low

        low, high = least(goal - 1), least(goal) - 1
        # A grid that is capped says nothing of the size.
        if low <= high < _LARGEST - 1:
            shift = ((low - 1) ^ high).bit_length() - 1
            roundest = high >> shift << shift
            if self.site.evaluate({**self.pins, unknown: roundest})[node] == goal:
                self._pin({unknown: roundest})

    def stated(self) -> Stated:
        nodes = self.site.nodes
        sources = ancestry(nodes, self.missed)
        spoilt = {i for i in sources if nodes[i][0] != "constant" or nodes[i][1] > _TRIVIAL}
        spoilt = {i for i in spoilt if abs(self.values[i] or 0) > _TRIVIAL}
        # A grid that was solved for counts blocks of the source's own size.
        if not set(self.site.sizes[: _SIZES // 2]).isdisjoint(self.missed):
            spoilt |= self.pins.keys()
        found = Stated({}, set(), set(), self.is_resized)
        for key, node in self.site.arguments.items():
            if (value := self.values[node]) is None or (own := ancestry(nodes, [node])) & spoilt:
                continue
            found.values[key] = value
            if own & (self.defaults - self.pins.keys()):
                found.doubtful.add(key)
            if self.is_exact or own & self.pins.keys():
                found.confirmed.add(key)
        return found


def _typed(kernel: Kernel, values: Mapping[str, Number]) -> Iterator[tuple[str, Number]]:
    for key, _, dtype, _, _ in slots(kernel):
        if key not in values:
            continue
        if dtype.startswith("float"):
            if abs(values[key]) <= float(np.finfo(dtype).max):
                yield key, float(values[key])
        elif np.iinfo(dtype).min <= values[key] <= np.iinfo(dtype).max:
            yield key, int(values[key])


def stated_scalars(kernel: Kernel, launch: Launch, given: Mapping[str, float]) -> Stated:
    """From the first of the launches in the source that are most like this one."""
    if not kernel.sites or launch.lsize is None:
        return Stated({}, set(), set())
    grid = (g // n for g, n in zip(launch.gsize, launch.lsize, strict=True))
    sizes = [*(*launch.lsize, 1, 1)[:3], *(*grid, 1, 1)[:3]]
    whole = {key: value for key, value in given.items() if isinstance(value, int)}
    fits = []
    for site in kernel.sites:
        goals: list[tuple[int, Number]] = [*zip(site.sizes, sizes, strict=True)]
        goals += [(site.arguments[key], whole[key]) for key in whole if key in site.arguments]
        fits.append(_Fit(site, goals))
    best = min((len(fit.missed), not fit.is_exact) for fit in fits)
    first, *others = (fit.stated() for fit in fits if (len(fit.missed), not fit.is_exact) == best)
    values = {key: value for key, value in _typed(kernel, first.values) if key not in given}
    differing = {k for k in values for own in others if own.values.get(k) != first.values[k]}
    return first._replace(values=values, doubtful=first.doubtful | differing)
