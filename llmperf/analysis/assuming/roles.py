"""What a kernel does with its scalars, whatever the launch: loops, guards, terms of indices."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from llmperf.analysis.outline import GEOMETRY, IDS, Bound, Outline
from llmperf.analysis.scalars import GLOBAL_IDS

_NARROWINGS = ("at_most", "at_least")
_VARYING = (*IDS, "load", "any", "either")
# An index of more terms than this is a hash, and unrolled code repeats its few patterns.
_MAX_TERMS, _MAX_INDICES, _MAX_DEPTH = 16, 96, 48
# A constant step from half a warp up shares a range out; smaller ones come from unrolling.
_WIDE_STEP = 16

Keys = frozenset[str]


class Sweep(NamedTuple):
    """A loop whose counter covers the node `distance` in steps of the node `step`."""

    distance: int
    step: int
    ends: tuple[int, int]
    keys: Keys  # the scalars in its distance
    outer: tuple[Keys, ...]  # and in those of the loops round it
    ids: frozenset[str]  # the kinds of id by which work-items share its range out

    @property
    def spans_grid(self) -> bool:
        return not self.ids.isdisjoint(GLOBAL_IDS)


class Term(NamedTuple):
    """Part of an index: a node that varies, times a number and nodes that do not."""

    variable: int
    scale: float = 1
    factors: tuple[int, ...] = ()
    is_count: bool = False  # the variable runs from zero to that node
    lead: float = 1  # the part of `scale` that comes before any factor with a scalar in it


class Roles:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.keys: list[Keys] = []  # for each node, the scalars that it is computed from
        self._varies: list[bool] = []
        for operation, *operands in outline.nodes:
            parts = [] if operation in ("constant", "load") or len(operands) != 2 else operands
            parts = parts[:1] if self._is_guarded(operation, parts) else parts
            own = operands if operation == "scalar" else ()
            self.keys.append(frozenset(own).union(*(self.keys[part] for part in parts)))
            self._varies.append(operation in _VARYING or any(self._varies[p] for p in parts))
        roots = [*(access.end for access in outline.accesses), *outline.trips]
        roots += [side for bound in outline.bounds for side in bound[:2]]
        self.used = frozenset[str]().union(*(self.keys[root] for root in roots))
        shifts = (own[2] for own in outline.nodes if own[0] in ("<<", ">>"))
        self.shifts = frozenset[str]().union(*(self.keys[amount] for amount in shifts))
        self._terms: dict[int, tuple[Term, ...]] = {}
        self.sweeps = list(dict.fromkeys(self._sweeps()))
        self.limits = frozenset[str]().union(*(sweep.keys for sweep in self.sweeps))
        # A loop that strides from an id covers any length, though a guard stands before it.
        self.swept = frozenset[str]().union(*(sweep.keys for sweep in self.sweeps if sweep.ids))
        self.spanned = frozenset[str]().union(*(s.keys for s in self.sweeps if s.spans_grid))
        self.guards = sorted(
            filter(self._is_guard, dict.fromkeys((*outline.bounds, *self._clamps()))),
            key=lambda bound: len(outline.inputs[bound.small]),
        )
        indices = (self._expanded(access.end) for access in outline.accesses)
        self.indices = sorted(dict.fromkeys(filter(None, indices)), key=len)[:_MAX_INDICES]
        divisions = (own[1:] for own in outline.nodes if own[0] in ("//", "%"))
        self.divisions = [(whole, part) for whole, part in divisions if self.keys[part]]

    def _is_guarded(self, operation: str, parts: list[int]) -> bool:
        """Whether a branch narrows the value, rather than a loop's test its counter."""
        return operation in _NARROWINGS and self.outline.nodes[parts[0]][0] != "either"

    def dimensions(self, node: int) -> frozenset[int]:
        """Those of the launch along which the node's value moves from group to group."""
        return frozenset(self.outline.sources(node, *GLOBAL_IDS))

    def is_counter(self, term: Term) -> bool:
        return term.is_count or self.outline.nodes[term.variable][0] in ("either", *_NARROWINGS)

    def divisors(self, node: int) -> set[str]:
        parts = (part for _, part in self.outline.parts(node) if part[0] in ("//", "%", ">>"))
        return {key for part in parts for key in self.keys[part[2]]}

    def _is_guard(self, bound: Bound) -> bool:
        small, large = ({kind for kind, _ in self.outline.inputs[side]} for side in bound[:2])
        is_id = "load" not in small and not small.isdisjoint(IDS)
        return is_id and large == {"scalar"} and not bound.is_loop

    def _clamps(self) -> Iterator[Bound]:
        """`min(id, n)` and `n - id` bound an id as a branch does."""
        for operation, *operands in self.outline.nodes:
            orders = {"min": (operands, operands[::-1]), "-": (operands[::-1],)}.get(operation, ())
            yield from (Bound(a, b, False) for a, b in orders if self.dimensions(a))

    def _is_wide(self, step: int) -> bool:
        return any(
            operation in ("scalar", *GEOMETRY)
            or (operation == "constant" and abs(operands[0]) >= _WIDE_STEP)
            for _, (operation, *operands) in self.outline.parts(step)
        )

    def _quotients(self, count: int) -> Iterator[tuple[int, int]]:
        """The distance and the step of each exit behind a loop's count of trips."""
        operation, *operands = self.outline.nodes[count]
        if operation in ("/", "//") and self.outline.nodes[operands[0]][0] == "-":
            yield operands[0], operands[1]
        elif operation in ("min", "max", "or_else", "+"):
            for operand in operands:
                yield from self._quotients(operand)

    def _sweeps(self) -> Iterator[Sweep]:
        nests: dict[int, tuple[Keys, ...]] = {}
        for trips in self.outline.trips:
            _, enclosing, count = self.outline.nodes[trips]
            outer, keys = nests.get(enclosing, ()), frozenset[str]()
            for distance, step in self._quotients(count):
                ends = self.outline.nodes[distance][1:]
                a, b = ({own for own in self.outline.inputs[end] if own[0] in IDS} for end in ends)
                ids = frozenset(kind for kind, _ in a ^ b if self._is_wide(step))
                keys |= self.keys[distance]
                if self.keys[distance] or self.keys[step]:
                    yield Sweep(distance, step, ends, self.keys[distance], outer, ids)
            nests[trips] = (*outer, keys)

    def _expanded(self, node: int, depth: int = 0) -> tuple[Term, ...]:
        """A sum of products, without the terms that are the same throughout the launch."""
        if node not in self._terms:
            terms = self._expand(node, depth + 1) if self._varies[node] else ()
            self._terms[node] = terms if len(terms) <= _MAX_TERMS else (Term(node),)
        return self._terms[node]

    def _scaled(self, term: Term, by: float) -> Term:
        leads = not any(self.keys[factor] for factor in term.factors)
        return term._replace(scale=term.scale * by, lead=term.lead * (by if leads else 1))

    def _expand(self, node: int, depth: int) -> tuple[Term, ...]:
        nodes = self.outline.nodes
        operation, *operands = nodes[node]
        if len(operands) != 2 or operation == "load" or depth > _MAX_DEPTH:
            return (Term(node),)
        left, right = operands
        if operation in ("+", "-"):
            return self._expanded(left, depth) + self._expanded(right, depth)
        if self._is_guarded(operation, operands):
            return self._expanded(left, depth)
        if operation == "<<" and nodes[right][0] == "constant" and 0 <= nodes[right][1] < 64:
            terms = self._expanded(left, depth)
            return tuple(self._scaled(own, 2 ** nodes[right][1]) for own in terms)
        if operation == "*" and self._varies[left] != self._varies[right]:
            moving, factor = (left, right) if self._varies[left] else (right, left)
            terms = self._expanded(moving, depth)
            return tuple(own._replace(factors=(*own.factors, factor)) for own in terms)
        # What a loop adds a step to on each trip.
        if operation == "either" and nodes[right][:2] == ("+", left):
            operation, *operands = nodes[nodes[right][2]]
            if operation == "*" and not self._varies[operands[0]]:
                return (*self._expanded(left, depth), Term(operands[1], 1, (operands[0],), True))
        return (Term(node),)


roles_of = lru_cache(32)(Roles)
