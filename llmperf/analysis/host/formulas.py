"""The sizes and arguments of launches, as formulas in constants and unknowns."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

# ("constant", number), ("unknown",), or an operation and the earlier nodes that it works on.
Node = tuple[Any, ...]
Number = int | float
# A value that may be replaced: a default of the command line, or that of a loop's first trip.
DEFAULT = "default"
_LIMIT = 2**64


def _divide(a: Number, b: Number) -> Number:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "ceil": lambda a: float(math.ceil(a)),
    "floor": lambda a: float(math.floor(a)),
    "sqrt": math.sqrt,
    "log2": math.log2,
    "pow": math.pow,
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * _divide(a, b),
    "<<": lambda a, b: a << min(b, 65),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
    "?": lambda test, a, b: a if test else b,
    "int": int,
    "float": float,
    "bool": bool,
    DEFAULT: lambda a: a,
}


def computed(operation: str, operands: list[Number | None]) -> Number | None:
    if None in operands:
        return None
    try:
        value: Number = _OPERATIONS[operation](*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return value + 0 if abs(value) < _LIMIT else None


def operands_of(node: Node) -> tuple[int, ...]:
    return () if node[0] == "constant" else node[1:]


def ancestry(nodes: list[Node] | tuple[Node, ...], roots: Iterable[int]) -> set[int]:
    """The roots, and all that they are computed from."""
    found, pending = set(), list(roots)
    while pending:
        if (own := pending.pop()) not in found:
            found.add(own)
            pending += operands_of(nodes[own])
    return found


class Site(NamedTuple):
    """One way in which the program comes to launch the kernel."""

    nodes: tuple[Node, ...]
    sizes: tuple[int, ...]  # the nodes of the block's three sides, then the grid's
    arguments: dict[str, int]  # by their names in the outline

    @classmethod
    def of(cls, nodes: list[Node], sizes: list[int], arguments: Mapping[str, int]) -> "Site":
        """With only the nodes that it needs, and the arguments that could get a value."""
        computable = (node for node in arguments.values() if nodes[node][0] != "unknown")
        order = sorted(ancestry(nodes, [*sizes, *computable]))
        new = {old: i for i, old in enumerate(order)}
        kept = (nodes[old] for old in order)
        return cls(
            tuple((n[0], *(new[i] for i in n[1:])) if operands_of(n) else n for n in kept),
            tuple(new[size] for size in sizes),
            {key: new[node] for key, node in arguments.items() if node in new},
        )

    @classmethod
    def from_json(cls, record: list[Any]) -> "Site":
        nodes, sizes, arguments = record
        return cls(tuple(map(tuple, nodes)), tuple(sizes), arguments)

    def evaluate(self, pins: Mapping[int, Number | None]) -> list[Number | None]:
        values: list[Number | None] = []
        for i, (operation, *operands) in enumerate(self.nodes):
            if i in pins or operation == "unknown":
                values.append(pins.get(i))
            elif operation == "constant":
                values.append(operands[0])
            else:
                values.append(computed(operation, [values[own] for own in operands]))
        return values
