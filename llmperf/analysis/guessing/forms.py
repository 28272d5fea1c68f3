"""Values at a launch's last work-item and last trips, and how they move with their sources."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from llmperf.analysis.facts.code import DATA, ERRATIC, WRAPS, Code, loses_nothing
from llmperf.analysis.facts.endings import Limit
from llmperf.analysis.facts.induction import Induction
from llmperf.analysis.facts.requests import split_address
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Instruction, Operand
from llmperf.analysis.ir.reader import CASTS
from llmperf.analysis.running.lanes import Grid, Lanes
from llmperf.analysis.running.memory import Contents
from llmperf.analysis.running.program import Values

_MAX_DEPTH, _MAX_SLOPES, _LARGEST = 100, 32, 2.0**62
# A mask this wide strips flags from an index, where a narrower one picks a digit.
_WIDE_MASK = 0xFFFFF
_MOVING_IDS = ("local_id", "group_id", "rank", "local_rank", "lane", "warp")
_PASSING = ("shfl", "sub_group_broadcast", "convert", "floor", "ceil", "rint", "round", "abs")


class Form(NamedTuple):
    value: float = 0.0  # for a pointer, bytes into its region
    # By each load of unknown data. Any other key is a position: an id, a counter or a quotient.
    slopes: Mapping[Hashable, float] = {}

    def plus(self, other: "Form", times: float = 1) -> "Form":
        slopes = dict(self.slopes)
        for key, slope in other.slopes.items():
            slopes[key] = slopes.get(key, 0) + slope * times
        return Form(self.value + other.value * times, {k: s for k, s in slopes.items() if s})

    def times(self, other: "Form") -> "Form":
        slopes = Form().plus(self, other.value).plus(other, self.value).slopes
        return Form(self.value * other.value, slopes)

    @property
    def loads(self) -> dict[Instruction, float]:
        return {key: s for key, s in self.slopes.items() if isinstance(key, Instruction)}

    @property
    def positions(self) -> list[float]:
        return [s for key, s in self.slopes.items() if not isinstance(key, Instruction)]


def is_uniform(code: Code, operand: Operand) -> bool:
    """Whether it is the same for all work-items and trips."""
    return not code.depends(operand) & ~(DATA | WRAPS | ERRATIC)


def reads_data(code: Code, load: Instruction) -> bool:
    return all(code.regions.all[index].holds_data for index in code.regions.of(load.args[0]))


class Setting(NamedTuple):
    """A kernel and a launch of it."""

    code: Code
    inductions: Mapping[Loop, Induction]
    limits: Mapping[Instruction, list[Limit]]  # by counter
    steps: list[Instruction]  # those that decide branches and addresses, in order
    grid: Grid
    parameters: Values
    contents: Contents


class Forms:
    """`assumed` has a value for each load of unknown data that is to be followed."""

    def __init__(self, setting: Setting, assumed: Mapping[Instruction, float]) -> None:
        self._setting, self._code, self._assumed = setting, setting.code, assumed
        self._last = Lanes(setting.grid, np.array([setting.grid.groups]) - 1)
        self._forms: dict[str, Form] = dict.fromkeys(self._code.regions.named, Form())
        self._stored: dict[Hashable, Form] = {}
        self._depth = 0
        self.spans: list[Form] = []  # how far each loop's counter has to go
        for found in setting.steps:
            if found.op == "store":
                stored, cell = self.of(found.args[1]), self._cell(found)
                self._stored[cell] = _larger(stored, self._stored.get(cell, stored))
            elif found.name:
                self.of(found.result)

    def _cell(self, found: Instruction) -> Hashable:
        (_, *indices), offset = split_address(self._code, found.args[0])
        return self._code.regions.of(found.args[0]), None if indices else offset

    def of(self, operand: Operand) -> Form:
        if (name := operand.name) is None:
            return Form(operand.value) if isinstance(operand.value, int | float) else Form()
        if name not in self._forms:
            self._forms[name] = Form()  # in case it comes from itself
            found, given = self._code.source(operand), self._setting.parameters.get(name)
            if isinstance(given, np.generic):
                self._forms[name] = Form(float(given.item()))
            elif found and not found.type.parts and self._depth < _MAX_DEPTH:
                self._depth += 1
                form = self._made(found)
                self._depth -= 1
                if abs(form.value) < _LARGEST and len(form.slopes) <= _MAX_SLOPES:
                    self._forms[name] = form
        return self._forms[name]

    def _made(self, found: Instruction) -> Form:
        op = found.detail if found.op == "call" else found.op
        if op == "id":
            slopes = {found.detail: 1.0} if found.detail[0] in _MOVING_IDS else {}
            return Form(float(np.max(self._last.ask(*found.detail))), slopes)
        if op == "load":
            return self._loaded(found)
        if op == "phi":
            return self._merged(found)
        if op == "atomic":
            return Form(0, {found.name: 1})
        a, b, *rest = *map(self.of, found.args), Form(), Form()
        if op == "gep":
            a = a.plus(Form(found.detail[0]))
            for index, scale in zip((b, *rest), found.detail[1], strict=False):
                a = a.plus(index, scale)
            return a
        if op in CASTS or op == "freeze" or op.startswith(_PASSING):
            return a
        if op == "select":
            return _larger(b, rest[0])
        if op in ("min", "umin", "max", "umax", "clamp"):
            is_least = op.endswith("min") and not (a.loads or b.loads)
            return min(a, b, key=lambda form: form.value) if is_least else _larger(a, b)
        if op in ("add", "fadd", "or", "sub", "fsub"):
            return a.plus(b, -1 if op.endswith("sub") else 1)
        if op in ("mul", "fmul", "mul24", "umul24", "mad24", "fma"):
            return a.times(b).plus(rest[0])
        if op == "xor" and b.value == -1:
            return b.plus(a, -1)
        return self._narrowed(found, op, a, b)

    def _narrowed(self, found: Instruction, op: str, a: Form, b: Form) -> Form:
        if op in ("shl", "lshr", "ashr"):
            b = Form(2.0 ** min(max(b.value, 0), 62))
        if op == "shl":
            return a.times(b)
        if op == "and" and not b.slopes and not 0 <= b.value < _WIDE_MASK:
            return a
        # A quotient or remainder of ids is a coordinate in its own right.
        own: dict[Hashable, float] = {found.name: 1} if a.positions else {}
        if op in ("lshr", "ashr", "sdiv", "udiv", "fdiv") and b.value:
            exact = Form().plus(a, 1 / b.value)
            is_exact = op == "fdiv" or loses_nothing(found)
            return exact if is_exact else Form(exact.value, own | dict(exact.loads.items()))
        if op in ("and", "urem", "srem"):
            most = b.value - (op != "and")
            return Form(most if a.loads else min(a.value, most), own)
        return Form()

    def _loaded(self, found: Instruction) -> Form:
        if found in self._assumed:
            return Form(self._assumed[found], {found: 1})
        contents, address = self._setting.contents, found.args[0]
        index = min(self._code.regions.of(address), default=0)
        if index not in contents.known or found.type.kind == "ptr":
            return self._stored.get(self._cell(found), Form(float(found.type.kind == "float")))
        value = float(contents.read(index, np.int64(self.of(address).value), found.type, 0))
        slopes: dict[Hashable, float] = {} if is_uniform(self._code, address) else {found.name: 1}
        return Form(value if math.isfinite(value) else 0, slopes)

    def _merged(self, phi: Instruction) -> Form:
        block = self._code.block_of[phi]
        loop = self._code.flow.loop_of[block.label]
        sources = zip(phi.args, phi.detail, strict=True)
        start = _larger(
            *(self.of(a) for a, by in sources if loop.header is not block or by not in loop.labels)
        )
        if phi not in self._setting.limits:
            return start
        self._forms[phi.name] = start
        is_falling = self.of(self._setting.inductions[loop].carried(phi)).value < start.value
        spans = []
        for _, addends, value in self._setting.limits[phi]:
            span = self.of(value).plus(start, -1)
            for addend in addends:
                span = span.plus(self.of(addend), -1)
            spans.append(Form().plus(span, -1) if is_falling else span)
        self.spans += spans
        self._forget(loop, phi)
        last = start if is_falling else start.plus(_larger(*spans))
        return last.plus(Form(0, {phi.name: 1}))

    def _forget(self, loop: Loop, phi: Instruction) -> None:
        """What was worked out from the counter's first value."""
        pending = [phi]
        while pending:
            for user in self._code.users[pending.pop().name]:
                is_inside = self._code.block_of[user].label in loop.labels
                if is_inside and user.op != "phi" and user.name in self._forms:
                    del self._forms[user.name]
                    pending.append(user)


def _larger(*forms: Form) -> Form:
    """One that follows unknown data comes first, for its value is only a stand-in."""
    return max(forms, key=lambda form: (bool(form.loads), form.value), default=Form())
