"""Values for open scalars with which a launch just fills the buffers that the user gave."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, product

from llmperf.analysis.outline import Outline
from llmperf.analysis.scalars import (
    Chosen,
    by_name,
    choose_scalars,
    guards,
    integer_names,
    loop_limits,
    small_range,
)
from llmperf.analysis.unit import Kernel
from llmperf.arguments import Buffer
from llmperf.core import Launch

_LARGEST = 2**31 - 1024
# Every way to give three scalars the sides of a 3-D array.
_MAX_READINGS = 27
# A launch that leaves more of a buffer unused was not sized for it.
_FULL_ENOUGH = 0.5

Values = dict[str, float]


def largest_fitting(fill: Callable[[int], float], least: int, most: int) -> int | None:
    """Where a rising `fill` is last at most 1. None unless it passes 1 between the limits."""
    low, high, at_low, at_high = least, most, fill(least), fill(most)
    if not at_low <= 1 < at_high:
        return None
    steps = 0
    while high - low > 1:
        # An index is about a power of a scalar, so interpolating takes few steps. Halving now and
        # then bounds their number where it is not.
        steps, is_wide = steps + 1, high > 4 * low > 0
        if steps % 4 == 0 or at_low <= 0 or at_high == math.inf:
            share = 0.5
        elif is_wide:
            share = -math.log(at_low) / math.log(at_high / at_low)
        else:
            share = (1 - at_low) / (at_high - at_low)
        guess = low * (high / low) ** share if is_wide else low + share * (high - low)
        middle = min(max(round(guess), low + 1), high - 1)
        if (found := fill(middle)) <= 1:
            low, at_low = middle, found
        else:
            high, at_high = middle, found
    return low


def _scalars_behind(outline: Outline) -> list[frozenset[str]]:
    """For each node. Unlike `Outline.inputs`, these include the scalars that only cap it."""
    found: list[frozenset[str]] = []
    for (operation, *operands), inputs in zip(outline.nodes, outline.inputs, strict=True):
        if len(operands) == 2 and operation not in ("constant", "load"):
            found.append(found[operands[0]] | found[operands[1]])
        else:
            found.append(frozenset(which for kind, which in inputs if kind == "scalar"))
    return found


class _Filler:
    def __init__(
        self, kernel: Kernel, launch: Launch, given: Values, buffers: Mapping[int, Buffer]
    ) -> None:
        self._kernel, self._launch, self._buffers = kernel, launch, buffers
        self._given, outline = given, kernel.outline
        self.found: Values = {}
        self._usual = self._chosen()
        self._loops = loop_limits(outline)
        # Past the launch's own size, these would only fill a buffer by skipping most of it.
        self._capped = {k for b in guards(outline) for k in outline.sources(b.large, "scalar")}
        self._capped -= self._loops
        keys = [
            key
            for key, name in integer_names(kernel).items()
            if key not in given and (key in self._loops or not small_range(name))
        ]
        usual, least = (
            outline.evaluate(launch, self._usual.values | own)
            for own in ({}, dict.fromkeys(keys, 1))
        )
        self._ends: dict[int, list[int]] = {}
        for position, end, _, _ in outline.accesses:
            if position is None or position not in buffers:
                continue
            # An access that overruns whatever the scalars are says nothing of them.
            if min(usual[end][1], least[end][1]) <= buffers[position].size_bytes:
                self._ends.setdefault(position, []).append(end)
        behind = _scalars_behind(outline)
        self._keys = {
            position: [key for key in keys if any(key in behind[end] for end in ends)]
            for position, ends in self._ends.items()
        }

    def _chosen(self) -> Chosen:
        return choose_scalars(self._kernel, self._launch, self._given | self.found, None)

    def _fills(self, positions: Iterable[int], trial: Mapping[str, float]) -> list[float]:
        """The share of each buffer that the launch reaches."""
        ranges = self._kernel.outline.evaluate(self._launch, {**self._usual.values, **trial})
        return [
            max(ranges[end][1] for end in self._ends[p]) / self._buffers[p].size_bytes
            for p in positions
        ]

    def _alone(self, key: str, positions: list[int]) -> Values:
        def fill(value: int) -> float:
            return max(self._fills(positions, {key: value}))

        most = int(self._usual.values[key]) if key in self._capped else _LARGEST
        value = largest_fitting(fill, 1, most)
        return {key: value} if value and fill(value) >= _FULL_ENOUGH else {}

    def _from_shape(self, position: int, keys: list[str]) -> Values:
        """Sides of the array that fill it exactly; of several such, those nearest the launch."""
        shape, usual = self._buffers[position].shape, self._usual
        sides = islice(product(dict.fromkeys(shape), repeat=len(keys)), _MAX_READINGS)
        readings: list[Values] = [dict(zip(keys, own, strict=True)) for own in sides]
        exact = [own for own in readings if len(shape) > 1 and self._fills([position], own) == [1]]

        def distance(own: Values) -> float:
            return sum(abs(math.log(own[k] / usual.values[k])) for k in usual.from_launch & {*own})

        return min(exact, key=distance, default={})

    def _from_launch(self, keys: set[str], positions: list[int]) -> Values:
        """As the launch has them, or smaller in step, for a launch is often rounded up."""
        usual = {key: self._usual.values[key] for key in keys}
        # Intervals over-estimate, so a buffer filled exactly outweighs one that seems overrun.
        if not positions or 1 in self._fills(positions, usual):
            return usual
        most = int(max(usual.values()))

        def scaled(value: int) -> Values:
            return {key: max(round(own * value / most), 1) for key, own in usual.items()}

        value = largest_fitting(lambda v: max(self._fills(positions, scaled(v))), 1, most)
        return scaled(value or most)

    def _evenly(self, position: int, keys: list[str]) -> Values:
        """Nothing tells them apart. The last is left open, to take up what remains."""
        value = largest_fitting(
            lambda v: self._fills([position], dict.fromkeys(keys, v))[0], 1, _LARGEST
        )
        return dict.fromkeys(keys[:-1], value) if value else {}

    def _step(self, pending: dict[int, list[str]]) -> tuple[Values, list[int]]:
        """The surest values that are to be had, and the buffers that were asked for them."""
        position, keys = min(pending.items(), key=lambda pair: len(pair[1]))
        if len(keys) == 1:
            alike = [p for p, own in pending.items() if own == keys]
            return self._alone(keys[0], alike), alike
        for p, own in pending.items():
            if found := self._from_shape(p, own):
                return found, [p]
        if sides := self._usual.from_launch & {key for own in pending.values() for key in own}:
            return self._from_launch(
                sides, [p for p, own in pending.items() if sides >= {*own}]
            ), []
        return self._evenly(position, keys), [position]

    def fill(self) -> Values:
        while pending := {
            position: left
            for position, keys in self._keys.items()
            if (left := [key for key in keys if key not in self.found])
        }:
            found, asked = self._step(pending)
            self.found |= found
            if not found:
                self._keys = {p: keys for p, keys in self._keys.items() if p not in asked}
            elif any(self._usual.values[key] != value for key, value in found.items()):
                self._usual = self._chosen()
        return self.found


def filling_scalars(
    kernel: Kernel, launch: Launch, given: Values, buffers: Mapping[int, Buffer]
) -> Values:
    """Those of the open scalars that `buffers`, by their positions, decide."""
    names = {key: name for key, name in integer_names(kernel).items() if key not in given}
    if not (buffers and names):
        return {}
    found = _Filler(kernel, launch, given, buffers).fill()
    # A scalar that no index or branch uses has only its name to go by.
    outline = kernel.outline
    nodes = [a.end for a in outline.accesses] + [n for b in outline.bounds for n in b[:2]]
    shape = max((buffer.shape for buffer in buffers.values()), key=math.prod)
    for key in names.keys() - {key for node in nodes for key in outline.sources(node, "scalar")}:
        if side := by_name(names[key], launch.gsize) or by_name(names[key], shape[::-1]):
            found.setdefault(key, side)
    return found
