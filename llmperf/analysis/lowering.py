"""A kernel's statements to an `Outline`: one pass, with branches joined and loops summarised."""

from collections.abc import Iterator, Sequence
from typing import Any

from clang.cindex import CursorKind, TypeKind

from llmperf.analysis.expressions import Expressions, Pointer, TooLarge, Value
from llmperf.analysis.outline import UNKNOWN_TRIPS, Bound, Outline
from llmperf.analysis.syntax import bare, operator_of, variable_of, walk
from llmperf.arguments import Parameter

_LOOPS = (CursorKind.FOR_STMT, CursorKind.WHILE_STMT, CursorKind.DO_STMT)
_JUMPS = (CursorKind.RETURN_STMT, CursorKind.BREAK_STMT, CursorKind.CONTINUE_STMT)
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "!=": "==", "==": "!="}
_STEPS = {"x++": "+=", "++x": "+=", "x--": "-=", "--x": "-="}

Update = tuple[str, Any]  # an assignment operator and its right side; None for a step of one


def _jumps(statement: Any) -> bool:
    children = list(statement.get_children())
    if statement.kind == CursorKind.COMPOUND_STMT and children:
        return _jumps(children[-1])
    return statement.kind in _JUMPS


def _comparisons(condition: Any, holds: bool) -> Iterator[tuple[Any, str, Any]]:
    """What follows from the condition, each as `left < right`, `<=` or `==`."""
    condition = bare(condition)
    symbol, operands = operator_of(condition), list(condition.get_children())
    if symbol == "!":
        yield from _comparisons(operands[0], not holds)
    elif symbol == ("&&" if holds else "||"):
        for operand in operands:
            yield from _comparisons(operand, holds)
    elif symbol in _NEGATED:
        symbol = symbol if holds else _NEGATED[symbol]
        if symbol in (">", ">="):
            yield operands[1], symbol.replace(">", "<"), operands[0]
        elif symbol != "!=":
            yield operands[0], symbol, operands[1]


def _exit_tests(condition: Any) -> Iterator[tuple[Any, Any, bool]]:
    """Each possible counter, the limit that it runs to (None for zero), and whether it rises."""
    pairs = [(left, right) for left, _, right in _comparisons(condition, True)]
    if operator_of(bare(condition)) == "!=":
        left, right = bare(condition).get_children()
        pairs = [(left, right), (right, left)]
    for small, large in pairs or [(None, condition)]:  # as in `while (n--)`
        for counter, limit, rises in ((small, large, True), (large, small, False)):
            if counter is not None:
                is_stepped = operator_of(bare(counter)) in _STEPS
                yield next(bare(counter).get_children()) if is_stepped else counter, limit, rises


def _updates(parts: Sequence[Any]) -> dict[int, list[Update]]:
    """How each variable is assigned within `parts`."""
    found: dict[int, list[Update]] = {}
    for cursor in (cursor for part in parts for cursor in walk(part)):
        symbol = operator_of(cursor)
        if symbol not in _STEPS and (not symbol.endswith("=") or symbol in _NEGATED):
            continue
        target, right = (*cursor.get_children(), None)[:2]
        if (variable := variable_of(target)) is None:
            continue
        if symbol == "=" and bare(right).kind == CursorKind.BINARY_OPERATOR:
            first, second = bare(right).get_children()
            if variable_of(first) == variable:
                symbol, right = operator_of(bare(right)) + "=", second
        found.setdefault(variable, []).append((_STEPS.get(symbol, symbol), right))
    return found


def _loop_parts(loop: Any) -> tuple[list[Any], Any, list[Any]]:
    """What runs once, the condition if there is one, and what repeats."""
    children = list(loop.get_children())
    if loop.kind == CursorKind.DO_STMT:
        return [], children[1], children[:1]
    *header, body = children
    if loop.kind == CursorKind.WHILE_STMT:
        return [], header[0], [body]
    if len(header) == 3:
        return header[:1], header[1], [body, header[2]]
    # Libclang leaves out the empty parts of a header without saying which they were.
    for i, part in enumerate(header):
        if operator_of(bare(part)) in (*_NEGATED, "&&", "||"):
            return header[:i], part, [body, *header[i + 1 :]]
    once = [p for p in header[:1] if p.kind == CursorKind.DECL_STMT or operator_of(p) == "="]
    return once, None, [body, *header[len(once) :]]


class _Lowering(Expressions):
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__(parameters)
        self.bounds: list[Bound] = []
        self.trips: list[int] = []
        self._enclosing_trips = self.constant(1)
        self._returned: list[Value] = []

    def run(self, function: Any, arguments: Sequence[Value]) -> Value:
        outer = self.variables, self._returned
        names = (parameter.hash for parameter in function.get_arguments())
        self.variables, self._returned = dict(zip(names, arguments, strict=False)), []
        self._statement(list(function.get_children())[-1])
        result = self.join(self._returned)
        self.variables, self._returned = outer
        return result

    def assume(self, condition: Any, holds: bool, *, is_loop: bool = False) -> None:
        for left, symbol, right in _comparisons(condition, holds):
            small, large = self.peek(left), self.peek(right)
            if symbol != "==" and not is_loop:
                self.bounds.append(Bound(small, large, False))
            is_integer = left.type.get_canonical().kind not in (TypeKind.FLOAT, TypeKind.DOUBLE)
            gap = self.constant(int(symbol == "<" and is_integer))
            self._narrow(left, "at_most", self.node("-", large, gap))
            self._narrow(right, "at_least", self.node("+", small, gap))
            if symbol == "==":
                self._narrow(left, "at_least", large)

    def _narrow(self, expression: Any, operation: str, limit: int) -> None:
        variable = variable_of(expression)
        if variable is not None and isinstance(value := self.variables.get(variable), int):
            self.variables[variable] = self.node(operation, value, limit)

    def _statement(self, cursor: Any) -> None:
        children = list(cursor.get_children())
        if cursor.kind.is_expression():
            self.value(cursor)
        elif cursor.kind == CursorKind.VAR_DECL:
            self.declare(cursor)
        elif cursor.kind == CursorKind.IF_STMT:
            self._branch(*children)
        elif cursor.kind in _LOOPS:
            self._loop(cursor)
        elif cursor.kind == CursorKind.RETURN_STMT:
            self._returned += [self.value(child) for child in children]
        elif cursor.kind == CursorKind.SWITCH_STMT:
            self.value(children[0])
            for case in children[-1].get_children():
                before = dict(self.variables)
                self._statement(case)
                self._merge([before, self.variables])
        elif cursor.kind.is_statement():
            self.complete &= cursor.kind != CursorKind.GOTO_STMT
            for child in children:
                self._statement(child)

    def _branch(self, condition: Any, then: Any, otherwise: Any = None) -> None:
        self.value(condition)
        before, after = self.variables, []
        for holds, arm in ((True, then), (False, otherwise)):
            self.variables = dict(before)
            recorded = len(self.bounds)
            self.assume(condition, holds)
            # An arm that only leaves, or is not there, is not the path that does the work.
            if _jumps(arm) if arm is not None else not _jumps(then):
                del self.bounds[recorded:]
            if arm is not None:
                self._statement(arm)
            if arm is None or not _jumps(arm):
                after.append(self.variables)
        self._merge(after or [before])

    def _merge(self, paths: list[dict[int, Value]]) -> None:
        self.variables = {
            name: self.join([p[name] for p in paths if name in p]) for name in paths[0]
        }

    def _loop(self, loop: Any) -> None:
        once, condition, repeated = _loop_parts(loop)
        for part in once:
            self._statement(part)
        updates = _updates(repeated if condition is None else [condition, *repeated])
        start = {name: self.variables[name] for name in updates if name in self.variables}
        for name, value in start.items():
            self.variables[name] = self._drift(value, updates[name], None)
        trips = self._count_trips(condition, start, updates)
        outer = self._enclosing_trips
        counted = self.node("or_else", trips, self.constant(UNKNOWN_TRIPS))
        self._enclosing_trips = self.node("*", outer, self.node("max", counted, self.constant(1)))
        self.trips.append(self._enclosing_trips)
        for name, value in start.items():
            self.variables[name] = self._drift(value, updates[name], trips)
        throughout = dict(self.variables)
        if condition is not None:
            self.assume(condition, True, is_loop=True)
            self.value(condition)
        for part in repeated:
            self._statement(part)
        self.variables, self._enclosing_trips = throughout, outer

    def _count_trips(
        self, condition: Any, start: dict[int, Value], updates: dict[int, list[Update]]
    ) -> int:
        """An upper bound on the trips, from a counter that the condition tests."""
        trips = self.unknown
        for counter, other, rises in () if condition is None else _exit_tests(condition):
            if (name := variable_of(counter)) is None or isinstance(start.get(name, {}), dict):
                continue
            first, limit = start[name], self.constant(0) if other is None else self.peek(other)
            symbol, written = updates[name][0]
            step = self._step(written)
            if isinstance(first, Pointer):
                step = self.scaled(step, first)
                first = first.offset
            small, large = (self.number(first), limit)[:: 1 if rises else -1]
            if symbol == ("+=" if rises else "-="):
                count = self.node(
                    "+", self.node("//", self.node("-", large, small), step), self.constant(1)
                )
            elif symbol in (("*=", "<<=") if rises else ("/=", ">>=")):
                count = self.node("log2", large, large)
            else:
                continue
            self.bounds.append(Bound(small, large, True))
            trips = self.node("min", count, trips)
        return self.node("max", trips, self.constant(0))

    def _step(self, step: Any) -> int:
        return self.constant(1) if step is None else self.peek(step)

    def _drift(self, start: Value, updates: list[Update], trips: int | None) -> Value:
        """All that a variable may hold during a loop."""
        if isinstance(start, Pointer):
            offset = self._drift(start.offset, updates, trips and self.scaled(trips, start))
            return start._replace(offset=self.number(offset))
        symbols = {symbol for symbol, _ in updates}
        if not isinstance(start, int):
            return self.unknown
        if symbols <= {"-=", "/=", ">>=", "&=", "%="}:
            return self.node("either", start, self.constant(0))
        if symbols == {"+="} and trips is not None:
            end = start
            for _, step in updates:
                end = self.node("+", end, self.node("*", self._step(step), trips))
            return self.node("either", start, end)
        if symbols <= {"+=", "*=", "<<="}:
            return self.node("+", start, self.node("max", self.unknown, self.constant(0)))
        return self.unknown


def outline_of(kernel: Any, parameters: Sequence[Parameter]) -> Outline:
    """Empty, and so incomplete, for a kernel too large or too deep to follow."""
    lowering = _Lowering(parameters)
    try:
        lowering.run(kernel, [lowering.parameter(i) for i in range(len(parameters))])
    except (TooLarge, RecursionError):
        return Outline()
    return Outline(
        tuple(lowering.nodes),
        tuple(dict.fromkeys(lowering.accesses)),
        tuple(dict.fromkeys(lowering.bounds)),
        tuple(lowering.trips),
        lowering.complete,
    )
