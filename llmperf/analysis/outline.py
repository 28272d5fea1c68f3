"""A kernel reduced to the arithmetic of its indices, evaluated over intervals.

The outline is built once for a kernel and evaluated for each launch, to tell how far each buffer
is reached. It over-estimates where it can and says "unbounded" where it cannot; the harness's
guard zones catch what it gets wrong.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from llmperf.core import Launch

Interval = tuple[float, float]
# An operation, then its operands: earlier nodes' numbers, or for a leaf its constants.
Node = tuple[Any, ...]
ANY: Interval = (-math.inf, math.inf)

IDS = ("get_global_id", "get_group_id", "get_local_id")
GEOMETRY = (*IDS, "get_global_size", "get_num_groups", "get_local_size")
# Stands in for the trips of a loop that ends on data. Only ratios between launches matter.
UNKNOWN_TRIPS = 16
_LEAVES = ("constant", "scalar", "any", *GEOMETRY)


class Access(NamedTuple):
    parameter: int | None  # None for an array that the kernel declares
    end: int  # node: the byte offset just past the access
    reads: bool
    array_bytes: int  # of a declared array; 0 for dynamic shared memory


class Bound(NamedTuple):
    """On the kernel's working path, node `small` stays below node `large`."""

    small: int
    large: int
    is_loop: bool


def _corners(combine: Callable[[float, float], float], a: Interval, b: Interval) -> Interval:
    values = [combine(x, y) for x in a for y in b]
    values = [0.0 if math.isnan(value) else value for value in values]  # 0 x inf, inf / inf
    return min(values), max(values)


def _whole(value: float) -> float:
    return float(math.trunc(value)) if math.isfinite(value) else value


def _divide(a: Interval, b: Interval) -> Interval:
    return ANY if b[0] <= 0 <= b[1] else _corners(lambda x, y: x / y, a, b)


def _quotient(a: Interval, b: Interval) -> Interval:
    low, high = _divide(a, (max(b[0], 1), b[1]) if b[1] >= 1 else b)
    return _whole(low), _whole(high)


def _power(b: Interval) -> Interval:
    return 2 ** min(max(b[0], 0), 63), 2 ** min(max(b[1], 0), 63)


def _below(a: Interval, *limits: float) -> Interval:
    return 0, max(0, min([*limits, a[1]] if a[0] >= 0 else limits))


def _either_bit(a: Interval, b: Interval) -> Interval:
    if min(a[0], b[0]) < 0 or not math.isfinite(a[1] + b[1]):
        return ANY
    return 0, min(a[1] + b[1], 2 ** int(max(a[1], b[1])).bit_length() - 1)


_OPERATIONS: dict[str, Callable[[Interval, Interval], Interval]] = {
    "+": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "-": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "*": lambda a, b: _corners(lambda x, y: x * y, a, b),
    "/": _divide,
    "//": _quotient,
    "%": lambda a, b: _below(a, max(abs(b[0]), abs(b[1])) - 1),
    "<<": lambda a, b: _corners(lambda x, y: x * y, a, _power(b)),
    ">>": lambda a, b: _quotient(a, _power(b)),
    "&": lambda a, b: _below(a, b[1] if b[0] >= 0 else math.inf),
    "|": _either_bit,
    "^": _either_bit,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "either": lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    # The first operand, given that it is at most, or at least, the second.
    "at_most": lambda a, b: (min(a[0], b[1]), min(a[1], b[1])),
    "at_least": lambda a, b: (min(max(a[0], b[0]), a[1]), a[1]),
    # Converted to the integer type whose range is the second operand.
    "convert": lambda a, b: b if a[1] > b[1] else (_whole(max(a[0], b[0])), _whole(a[1])),
    "log2": lambda a, _: (0, math.log2(max(a[1], 1)) + 1),
    # The first operand's greatest value, or the second where it has none.
    "or_else": lambda a, b: (a[1], a[1]) if a[1] < 2**31 - 2 else b,
}


@dataclass(frozen=True)
class Outline:
    nodes: tuple[Node, ...] = ()
    accesses: tuple[Access, ...] = ()
    bounds: tuple[Bound, ...] = ()
    trips: tuple[int, ...] = ()  # nodes: each loop's trips, times those of the loops round it
    complete: bool = False  # False if some access may be missing

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Outline":
        return cls(
            tuple(map(tuple, record["nodes"])),
            tuple(Access(*access) for access in record["accesses"]),
            tuple(Bound(*bound) for bound in record["bounds"]),
            tuple(record["trips"]),
            record["complete"],
        )

    @cached_property
    def inputs(self) -> list[frozenset[Node]]:
        """For each node, the ids, scalars and loaded buffers that its value comes from."""
        found: list[frozenset[Node]] = []
        for operation, *operands in self.nodes:
            if operation in ("load", "scalar", *IDS):
                found.append(frozenset({(operation, operands[0])}))
            elif operation in _LEAVES:
                found.append(frozenset())
            elif operation in ("at_most", "at_least"):
                found.append(found[operands[0]])
            else:
                found.append(found[operands[0]] | found[operands[1]])
        return found

    def sources(self, node: int, *operations: str) -> set[Any]:
        """The dimensions, scalars' names or buffers' positions among a node's inputs."""
        return {which for operation, which in self.inputs[node] if operation in operations}

    def evaluate(
        self,
        launch: Launch,
        scalars: Mapping[str, float],
        load: Callable[[int, Interval], Interval] = lambda parameter, offset: ANY,
        *,
        typical: bool = False,
        unknown: Interval = ANY,
    ) -> list[Interval]:
        """Each node's range over all work-items, or with `typical` for the middle one alone."""
        share = 0.5 if typical else None
        return list(_ranges(enumerate(self.nodes), launch, scalars, share, load, unknown).values())

    @cached_property
    def _parts(self) -> dict[int, list[tuple[int, Node]]]:
        return {}

    def parts(self, node: int) -> list[tuple[int, Node]]:
        """A node and those that it is computed from, in order and with their numbers."""
        if node not in self._parts:
            found, pending = set(), [node]
            while pending:
                if (own := pending.pop()) not in found:
                    found.add(own)
                    operation, *operands = self.nodes[own]
                    pending += [] if operation in _LEAVES else operands[operation == "load" :]
            self._parts[node] = [(own, self.nodes[own]) for own in sorted(found)]
        return self._parts[node]

    def range_of(
        self, node: int, launch: Launch, scalars: Mapping[str, float], *, first: bool = False
    ) -> Interval:
        """One node's range over all work-items, or with `first` for the first one alone."""
        share = 0 if first else None
        return _ranges(self.parts(node), launch, scalars, share, lambda *_: ANY, ANY)[node]


def _ranges(
    nodes: Iterable[tuple[int, Node]],
    launch: Launch,
    scalars: Mapping[str, float],
    share: float | None,
    load: Callable[[int, Interval], Interval],
    unknown: Interval,
) -> dict[int, Interval]:
    """A `share` picks the one work-item that lies so far along each dimension."""
    gsize = (*launch.gsize, 1, 1)
    lsize = (*(launch.lsize or ()), 1, 1, 1)
    values: dict[int, Interval] = {}
    for number, (operation, *operands) in nodes:
        if operation in GEOMETRY:
            total, group = gsize[operands[0]], lsize[operands[0]]
            size = (total, total // group, group)[GEOMETRY.index(operation) % 3]
            ids = (0, size - 1) if share is None else (int(size * share), int(size * share))
            value: Interval = ids if operation in IDS else (size, size)
        elif operation == "constant":
            value = operands[0], operands[1]
        elif operation == "scalar" and operands[0] in scalars:
            value = (scalars[operands[0]],) * 2
        elif operation == "load":
            value = load(operands[0], values[operands[1]])
        elif operation in _OPERATIONS:
            value = _OPERATIONS[operation](values[operands[0]], values[operands[1]])
        else:
            value = unknown
        low, high = float(value[0]), float(value[1])
        values[number] = ANY if math.isnan(low) or math.isnan(high) else (low, high)
    return values
