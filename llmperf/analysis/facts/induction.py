"""Which of a loop's values follow from the number of the trip, and which exits can be solved."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from llmperf.analysis.facts.code import Code, condition, loses_nothing
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import BOOL, Block, Instruction, Operand
from llmperf.analysis.ir.reader import CASTS

_SUMS = {"add", "sub", "fadd", "fsub", "gep"}
_COPIES = (CASTS | {"freeze"}) - {"fptosi", "fptoui", "bitcast"}
_MONOTONE = (*_SUMS, *CASTS, "mul", "fmul", "shl", "icmp", "fcmp", "sqrt", "min", "max", "fma")
_MAX_CHAIN = 64


class Course(IntEnum):
    """How a value goes from trip to trip."""

    FIXED = 0
    LINEAR = 1
    FORMULA = 2  # a function of the trip's number
    UNKNOWN = 3


class Exit(NamedTuple):
    """The loop ends on the first trip on which `test` has the value `when`."""

    test: Operand
    when: bool
    is_linear: bool
    steps: list[Instruction]  # those in the loop that compute it, in order


class Counter(NamedTuple):
    """A phi that grows by the same amount on every trip."""

    following: Operand
    steps: list[Instruction]


class Induction:
    def __init__(self, code: Code, loop: Loop) -> None:
        self._code, self._loop = code, loop
        self._inside = [i for block in code.flow.blocks_of(loop) for i in block.instructions]
        self._order = {found: i for i, found in enumerate(self._inside)}
        stores = (found for found in self._inside if found.op in ("store", "atomic"))
        self._written = {index for found in stores for index in code.regions.of(found.args[0])}
        self.counters: dict[Instruction, Counter] = {}
        self._courses: dict[str, Course] = {}
        self._classify()  # first with no counters, to know which amounts are fixed
        for phi in loop.header.phis:
            if following := self._following(phi, self.carried(phi)):
                self.counters[phi] = Counter(following, self._steps(following))
        self._classify()
        self.exits: list[Exit] = []
        self.smooth = {phi for phi in loop.header.phis if self._is_smooth(phi)}
        self.is_solved = min(map(self._add_exits, dict.fromkeys(code.exiting[loop])), default=False)

    @cached_property
    def turns(self) -> list[Exit]:
        """The linear comparisons in the body, as `j == i` or `j < n / 2`."""
        ends = {own.test for own in self.exits}
        tests = (found for found in self._inside if found.op == "icmp" and not found.type.parts)
        linear = [t.result for t in tests if max(map(self.course, t.args)) == Course.LINEAR]
        return [Exit(test, True, True, self._steps(test)) for test in linear if test not in ends]

    def _is_smooth(self, phi: Instruction) -> bool:
        """Whether it only ever has amounts added to it, with no reset or choice on the way."""
        code, seen, pending = self._code, {phi}, [self.carried(phi)]
        while pending:
            found = code.source(operand := pending.pop())
            if not found or found in seen or found in self.counters or not self.course(operand):
                continue
            seen.add(found)
            pending += found.args
            deciders = code.flow.deciders(code.block_of[found]) if found.op == "phi" else []
            if code.deciding(deciders) & code.loop_bit[self._loop]:
                return False
            if found.op not in _SUMS | _COPIES | {"phi"}:
                return False
        return True

    def carried(self, phi: Instruction) -> Operand:
        assert self._loop.latch
        return phi.args[int(phi.detail.index(self._loop.latch.label))]

    def course(self, operand: Operand) -> Course:
        return self._courses.get(operand.value, Course.FIXED) if operand.name else Course.FIXED

    def _classify(self) -> None:
        for found in self._inside:
            if found.name:
                self._courses[found.name] = self._course_of(found)

    def _course_of(self, found: Instruction) -> Course:
        if found.op == "phi":
            return Course.LINEAR if found in self.counters else Course.UNKNOWN
        courses = [self.course(operand) for operand in found.args]
        worst = max(courses, default=Course.FIXED)
        if found.op == "load":
            regions = self._code.regions
            changes = any(
                regions.all[i].is_scratch for i in regions.of(found.args[0]) & self._written
            )
            return Course.UNKNOWN if worst or changes else Course.FIXED
        if found.op == "atomic":
            return Course.UNKNOWN
        if worst != Course.LINEAR or found.op in _SUMS or found.op in _COPIES:
            return worst
        is_scaled = found.op in ("mul", "fmul") and min(courses) == Course.FIXED
        is_shifted = found.op == "shl" or loses_nothing(found)
        stays = is_scaled or (is_shifted and courses[1] == Course.FIXED)
        return Course.LINEAR if stays else Course.FORMULA

    def _following(self, phi: Instruction, value: Operand) -> Operand | None:
        """`value`, if it is `phi` plus fixed amounts."""
        merge = self._code.source(value)
        if merge and merge.op == "phi" and merge is not phi and merge in self._order:
            # The compiler may repeat `i + 1` on each way round the loop.
            sources = [self._code.source(operand) for operand in merge.args]
            forms = {(s.op, *s.args, s.detail) if s and s.op in _SUMS else None for s in sources}
            value = merge.args[0] if len(forms) == 1 and None not in forms else value
        link = value
        for _ in range(_MAX_CHAIN):
            found = self._code.source(link)
            if found is phi:
                return value
            if found and (narrow := self._widened(found)):
                link = narrow
                continue
            if found is None or found.op not in _SUMS | _COPIES or found.type.parts:
                return None
            moving = [i for i, operand in enumerate(found.args) if self.course(operand)]
            if moving not in ([0], [1]) or (moving == [1] and found.op not in ("add", "fadd")):
                return None
            link = found.args[moving[0]]
        return None

    def _widened(self, found: Instruction) -> Operand | None:
        """The int that this mask or pair of shifts widens, as in `i += get_global_size(0)`."""
        if found.op == "and" and found.args[1].value == 0xFFFFFFFF:
            return found.args[0]
        up = self._code.source(found.args[0]) if found.op == "ashr" else None
        is_pair = up and up.op == "shl" and up.args[1].value == found.args[1].value == 32
        return up.args[0] if up and is_pair else None

    def _steps(self, value: Operand) -> list[Instruction]:
        steps, pending = set(), [value]
        while pending:
            found = self._code.source(pending.pop())
            if found in self._order and found and found not in steps and found.op != "phi":
                steps.add(found)
                pending += found.args
        return sorted(steps, key=self._order.__getitem__)

    def _add_exits(self, block: Block) -> bool:
        """Whether all the ways out of the loop at this block can be solved."""
        flow, jump, test = self._code.flow, block.instructions[-1], condition(block)
        assert self._loop.latch
        is_own = flow.loop_of[block.label] is self._loop
        if not (test and jump.op == "br" and is_own and flow.dominates(block, self._loop.latch)):
            return False
        return self._add_tests(test, when=jump.detail[0] not in self._loop.labels)

    def _add_tests(self, test: Operand, when: bool, depth: int = 0) -> bool:
        found = self._code.source(test)
        if found and found in self._order and depth < 8:
            # Leaving on `a or b`, or on `not (a and b)`, is two exits.
            parts = found.args if found.op == ("or" if when else "and") else []
            if found.op == "select" and found.args[1 if when else 2] == Operand(BOOL, int(when)):
                parts = [found.args[0], found.args[2 if when else 1]]
            if found.op == "freeze":
                parts = found.args
            if parts:
                return min(self._add_tests(part, when, depth + 1) for part in parts)
        is_comparison = found is not None and found.op in ("icmp", "fcmp")
        sides = max(map(self.course, found.args if found and is_comparison else [test]))
        # A formula is searched by halving, which would miss an equal value or a remainder.
        is_ordered = is_comparison and found and found.detail[-2:] not in ("eq", "ne")
        moving = (step for step in self._steps(test) if self.course(step.result))
        is_ordered = is_ordered and all(
            step.op in _MONOTONE or step.detail in _MONOTONE for step in moving
        )
        if sides <= Course.LINEAR or (sides == Course.FORMULA and is_ordered):
            is_linear = is_comparison and sides == Course.LINEAR
            self.exits.append(Exit(test, when, is_linear, self._steps(test)))
            return True
        return False
