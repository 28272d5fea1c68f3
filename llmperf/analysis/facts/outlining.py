"""A kernel's IR to an `Outline`, for C++, whose syntax is too rich to follow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from llmperf.analysis.facts.code import Code, condition
from llmperf.analysis.facts.induction import Course, Induction
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import BOOL, Block, Instruction, Operand
from llmperf.analysis.ir.reader import CASTS
from llmperf.analysis.outline import UNKNOWN_TRIPS, Access, Bound, Node, Outline
from llmperf.analysis.running.operations import OPPOSITE

_MAX_NODES = 20_000
_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "sdiv": "//", "udiv": "//", "srem": "%", "urem": "%"},
    **{"shl": "<<", "lshr": ">>", "ashr": ">>", "and": "&", "or": "|", "xor": "^"},
    **{"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"},
    **{"min": "min", "umin": "min", "max": "max", "umax": "max"},
}
_GEOMETRY = {name: f"get_{name}" for name in ("local_id", "group_id", "local_size")}
_GEOMETRY["groups"] = "get_num_groups"

Comparison = tuple[Operand, Operand, bool]  # the smaller, the larger, and whether strictly


class _TooLarge(Exception):
    pass


@dataclass
class _Scope:
    """The comparisons that hold in a block, and the values' nodes under them."""

    facts: list[Comparison] = field(default_factory=list)
    nodes: dict[str, int] = field(default_factory=dict)


def _reaches_limit(test: Instruction, when: bool, phi: Instruction, is_last: bool) -> bool:
    """Whether a trip is made with the counter at its limit, as with `i <= n`."""
    staying = OPPOSITE.get(test.detail[-2:]) if when else test.detail[-2:]
    return staying in ("le", "ge") or (is_last and phi.result in test.args)


class _Outliner:
    def __init__(self, code: Code, scalars: Mapping[tuple[int, int], str]) -> None:
        self._code, self._scalars = code, scalars
        self.nodes: dict[Node, int] = {}
        self.bounds: list[Bound] = []
        self.trips: dict[Loop, int] = {}
        self._unknown = self._node("any")
        self._fixed: dict[str, int] = {}  # parameters, and the phis of loops
        for position, (_, name) in enumerate(code.function.parameters):
            self._fixed[name] = self._scalar(position, 0)
        self._fixed |= dict.fromkeys(code.regions.named, self._constant(0))
        self._plain = _Scope()

    def _node(self, *parts: Any) -> int:
        if len(self.nodes) > _MAX_NODES:
            raise _TooLarge
        return self.nodes.setdefault(parts, len(self.nodes))

    def _constant(self, value: float) -> int:
        return self._node("constant", value, value)

    def _scalar(self, position: int, offset: int) -> int:
        key = self._scalars.get((position, offset))
        return self._unknown if key is None else self._node("scalar", key)

    def _bare(self, operand: Operand) -> Operand:
        while (found := self._code.source(operand)) and found.op in (*CASTS, "freeze"):
            operand = found.args[0]
        return operand

    def value(self, operand: Operand, scope: _Scope) -> int:
        operand = self._bare(operand)
        if not (name := operand.name):
            is_number = isinstance(operand.value, int | float)
            return self._constant(operand.value) if is_number else self._unknown
        if name not in scope.nodes:
            found = self._code.source(operand)
            scope.nodes[name] = self._unknown  # in case it comes from itself
            node = self._fixed[name] if name in self._fixed else self._made(found, scope)
            for small, large, is_strict in scope.facts:
                gap = self._constant(int(is_strict))
                if small.name == name:
                    limit = self._node("-", self.value(large, self._plain), gap)
                    node = self._node("at_most", node, limit)
                elif large.name == name and isinstance(small.value, int):
                    node = self._node("at_least", node, self._constant(small.value + is_strict))
            scope.nodes[name] = node
        return scope.nodes[name]

    def _made(self, found: Instruction | None, scope: _Scope) -> int:
        if found is None or found.type.parts:
            return self._unknown
        if found.op == "id":
            what = _GEOMETRY.get(found.detail[0])
            return self._node(what, found.detail[1]) if what else self._node("constant", 0, 32)
        if found.op == "load":
            return self._loaded(found, scope)
        args = [self.value(arg, scope) for arg in found.args[found.op == "select" :]]
        if found.op == "gep":
            node = self._node("+", args[0], self._constant(found.detail[0]))
            for index, scale in zip(args[1:], found.detail[1], strict=True):
                node = self._node("+", node, self._node("*", index, self._constant(scale)))
            return node
        if found.op in ("phi", "select"):
            for other in args[1:]:
                args[0] = self._node("either", args[0], other)
            return args[0]
        if found.op == "xor" and found.args[1].value == -1:
            return self._node("-", self._constant(-1), args[0])
        if found.op == "and" and isinstance(mask := found.args[1].value, int) and mask < 0:
            return args[0]  # it rounds down
        if found.op == "sub" and (divisor := self._divisor(*found.args)):
            return self._node("%", args[0], self.value(divisor, scope))
        if found.type == BOOL:
            return self._node("constant", 0, 1)
        symbol = _SYMBOLS.get(found.detail if found.op == "call" else found.op)
        return self._node(symbol, *args) if symbol and len(args) == 2 else self._unknown

    def _divisor(self, whole: Operand, part: Operand) -> Operand | None:
        """The `b` of `a - a / b * b`, which is how the compiler writes a remainder."""
        product = self._code.source(self._bare(part))
        factors = [*map(self._bare, product.args)] if product and product.op == "mul" else []
        for quotient, divisor in zip(factors, factors[::-1], strict=True):
            found = self._code.source(quotient)
            divided = found.args if found and found.op in ("sdiv", "udiv") else []
            if [*map(self._bare, divided)] == [self._bare(whole), divisor]:
                return divisor
        return None

    def _loaded(self, found: Instruction, scope: _Scope) -> int:
        regions = [self._code.regions.all[i] for i in self._code.regions.of(found.args[0])]
        if len(regions) != 1 or (position := regions[0].parameter) is None:
            return self._unknown
        if regions[0].space != "argument":
            return self._node("load", position, self.value(found.args[0], scope))
        step = self._code.source(self._bare(found.args[0]))
        is_member = step is None or (step.op == "gep" and len(step.args) == 1)
        return self._scalar(position, step.detail[0] if step else 0) if is_member else self._unknown

    def _comparisons(self, test: Operand, holds: bool, depth: int = 0) -> Iterator[Comparison]:
        if (found := self._code.source(self._bare(test))) is None or depth > 16:
            return
        parts = found.args if found.op == ("and" if holds else "or") else []
        if found.op == "select" and found.args[2 if holds else 1] == Operand(BOOL, int(not holds)):
            parts = [found.args[0], found.args[1 if holds else 2]]
        for part in parts:
            yield from self._comparisons(part, holds, depth + 1)
        if found.op == "icmp" and len(found.detail) == 3:
            relation = found.detail[1:] if holds else OPPOSITE[found.detail[1:]]
            small, large = map(self._bare, found.args[:: 1 if relation[0] == "l" else -1])
            yield small, large, relation[1] == "t"

    def scope_of(self, block: Block, outer: _Scope) -> _Scope:
        flow = self._code.flow
        sources = [s for s in flow.sources[block.label] if not flow.dominates(block, s)]
        test = condition(sources[0]) if len(sources) == 1 else None
        if not test or (jump := sources[0].instructions[-1]).op != "br":
            return outer
        if flow.loop_of[sources[0].label].latch is sources[0]:
            return outer
        facts = list(self._comparisons(test, jump.detail[0] == block.label))
        for small, large, _ in facts:
            sides = (self.value(side, self._plain) for side in (small, large))
            self.bounds.append(Bound(next(sides), next(sides), False))
        return _Scope(outer.facts + facts) if facts else outer

    def enter(self, loop: Loop, induction: Induction, scope: _Scope) -> None:
        """Gives each counter the range that it sweeps."""
        phis = loop.header.phis
        self._fixed |= {phi.name: self._unknown for phi in phis}
        starts, steps, rising = {}, {}, {}
        for phi, counter in induction.counters.items():
            entry = next(arg for arg in phi.args if arg != induction.carried(phi))
            starts[phi] = self.value(entry, scope)
            steps[phi] = self.value(counter.following, _Scope([], {phi.name: self._constant(0)}))
            last = counter.steps[-1] if counter.steps else phi
            amount = last.detail[0] if last.op == "gep" else last.args[-1].value
            rising[phi] = last.op != "sub" and not (isinstance(amount, int) and amount < 0)
        trips, limits = self._unknown, {}
        for exit_ in induction.exits:
            test = self._code.source(exit_.test)
            used = {arg.name for step in exit_.steps for arg in step.args}
            tested = [phi for phi in starts if phi.name in used]
            fixed = [a for a in test.args if induction.course(a) == Course.FIXED] if test else []
            if exit_.is_linear and tested and fixed:
                phi = tested[0]
                limits[phi] = self.value(fixed[0], scope)
                if test and _reaches_limit(
                    test, exit_.when, phi, self._code.block_of.get(test) is loop.latch
                ):
                    past = self._constant(1 if rising[phi] else -1)
                    limits[phi] = self._node("+", limits[phi], past)
                distance = self._node("-", limits[phi], starts[phi])
                trips = self._node("min", trips, self._node("/", distance, steps[phi]))
                ends = (starts[phi], limits[phi])[:: 1 if rising[phi] else -1]
                self.bounds.append(Bound(ends[0], ends[1], True))
        repeats = self._node("max", self._node("-", trips, self._constant(1)), self._constant(0))
        for phi, start in starts.items():
            end = self._node("+", start, self._node("*", steps[phi], repeats))
            if phi in limits:
                end = self._node("-", limits[phi], self._constant(1 if rising[phi] else -1))
            self._fixed[phi.name] = self._node("either", start, end)
        counted = self._node("or_else", trips, self._constant(UNKNOWN_TRIPS))
        outer = self.trips.get(loop.parent or loop, self._constant(1))
        self.trips[loop] = self._node("*", outer, self._node("max", counted, self._constant(1)))

    def accesses(self, found: Instruction, scope: _Scope) -> Iterator[Access]:
        size = (found.type if found.op == "load" else found.args[1].type).size
        for index in self._code.regions.of(found.args[0]):
            region = self._code.regions.all[index]
            is_bounded = region.parameter is not None or region.size_bytes or region.is_dynamic
            if region.space != "argument" and is_bounded:
                end = self._node("+", self.value(found.args[0], scope), self._constant(size))
                yield Access(region.parameter, end, found.op != "store", region.size_bytes)


def outline_of(
    code: Code, inductions: dict[Loop, Induction], scalars: Mapping[tuple[int, int], str]
) -> Outline:
    """`scalars` names what is passed by value, by its parameter and offset."""
    outliner, flow = _Outliner(code, scalars), code.flow
    accesses: list[Access] = []
    scopes = {code.blocks[0]: _Scope()}
    try:
        for block in code.blocks[1:]:
            scope = scopes[block] = outliner.scope_of(block, scopes[flow.dominator[block.label]])
            if (loop := flow.loop_of[block.label]).header is block:
                outliner.enter(loop, inductions[loop], scope)
            for found in block.instructions:
                accesses += outliner.accesses(found, scope) if found in code.space else ()
    except (_TooLarge, RecursionError):
        return Outline()
    return Outline(
        tuple(outliner.nodes),
        tuple(dict.fromkeys(accesses)),
        tuple(dict.fromkeys(outliner.bounds)),
        tuple(outliner.trips.values()),
        complete=True,
    )
