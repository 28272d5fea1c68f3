"""The part of a kernel that a run needs, as steps that are ready to call."""

from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from llmperf.analysis.facts.code import GROUP, LANE, ORDER, WRAPS, Code, condition
from llmperf.analysis.facts.endings import races
from llmperf.analysis.facts.induction import Exit, Induction
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Block, Instruction, Operand
from llmperf.analysis.running.fills import chance
from llmperf.analysis.running.functions import call_of
from llmperf.analysis.running.lanes import is_collective
from llmperf.analysis.running.memory import start_of
from llmperf.analysis.running.operations import function_of
from llmperf.analysis.running.values import Value, constant, dtype_of, each

if TYPE_CHECKING:
    from llmperf.analysis.running.machine import Machine

Values = dict[Hashable, Value]
Step = Callable[[Values, "Machine"], Any]


class Bound(NamedTuple):
    """A comparison whose sides move smoothly with the group."""

    name: str
    first: Hashable
    second: Hashable
    is_unsigned: bool
    dimensions: int  # a bit for each


@dataclass(frozen=True)
class BlockPlan:
    number: int
    phis: list[tuple[str, dict[str, Hashable]]]  # each one's value by the block that leads here
    steps: list[Step]
    test: Hashable | None
    cases: list[Value]  # of a switch
    targets: list[str]


@dataclass(frozen=True)
class LoopPlan:
    induction: Induction
    phis: list[Instruction]
    results: list[str]  # made inside and used after
    unset: Values  # zeros for the results, since a trip may skip the blocks that make them
    exits: list[tuple[str, str]]  # from and to
    stores: bool  # to memory that the run reads back
    tests_last: bool  # its one exit is at its end
    is_steady: bool  # its trips all take the same way
    is_periodic: bool  # a branch may come and go with the trip, as `i % 100 == 0` does
    varies_by_lane: bool
    turns: list[Exit]  # comparisons that a counter crosses on its way, and that end nothing
    races: list[tuple[Hashable, Hashable]]  # the sides of exits such as `i < n`, if unsolved
    height: int  # of the nest of unsteady loops that it heads

    @property
    def carries(self) -> bool:
        """Whether a trip needs what the one before left, beyond counters."""
        return self.stores or any(phi not in self.induction.counters for phi in self.phis)


def _guessed(test: Instruction, step: Step) -> Step:
    def guessed(values: Values, run: "Machine") -> None:
        if (odds := run.guesses.odds.get(test)) is None:
            step(values, run)
        elif 0 < odds < 1:
            values[test.name] = chance(run.lanes.ask("rank", 0)) < odds
        else:
            values[test.name] = np.bool_(odds)

    return guessed


class Program:
    """Runs what decides the branches, and the addresses of `watched`."""

    def __init__(
        self,
        code: Code,
        inductions: dict[Loop, Induction],
        watched: set[Instruction],
        guessable: Container[Instruction] = (),
    ) -> None:
        self.code, self._watched = code, watched
        self.constants: Values = {}
        self._numbers: dict[Operand, int] = {}
        roots = [test for block in code.blocks if (test := condition(block))]
        self.needed = code.feeding(roots + [found.args[0] for found in watched])
        self.steps = {found: self._step(found) for found in self.needed if found.op != "phi"}
        self.steps |= {i: _guessed(i, step) for i, step in self.steps.items() if i in guessable}
        self.blocks = {block: self._block(i, block) for i, block in enumerate(code.blocks)}
        self.bounds = [bound for found in code.instructions if (bound := self._bound(found))]
        self.loops: dict[Loop, LoopPlan] = {}
        for loop in reversed(code.flow.loops):
            self.loops[loop] = self._loop(loop, inductions[loop])

    def key(self, operand: Operand) -> Hashable:
        """Where a run keeps the operand's value."""
        if operand.name is None:
            # By number, since an operand is slow to hash.
            key = self._numbers.setdefault(operand, len(self._numbers))
            if key not in self.constants:
                self.constants[key] = constant(operand)
            return key
        if operand.name[0] == "@":
            self.constants[operand.name] = self._start(operand.name)
        return operand.name

    def _bound(self, found: Instruction) -> Bound | None:
        bits = self.code.depends(found.result) if found in self.needed else 0
        if not bits & GROUP or bits & ~(GROUP | LANE | WRAPS) or found.type.parts:
            return None
        if found.op == "call" and found.detail == "abs":
            zero = self.key(Operand(found.type, 0))
            return Bound(found.name, self.key(found.args[0]), zero, False, bits & GROUP)
        if found.op not in ("icmp", "fcmp"):
            return None
        first, second = map(self.key, found.args)
        is_unsigned = found.op == "icmp" and found.detail[0] == "u"
        return Bound(found.name, first, second, is_unsigned, bits & GROUP)

    def _start(self, name: str) -> Value:
        return np.int64(start_of(self.code.regions.named.get(name, 0)))

    def _step(self, found: Instruction) -> Step:
        name, keys = found.name, [self.key(operand) for operand in found.args]
        if action := self._action(found):
            return lambda values, run: values.__setitem__(name, action(run, *map(values.get, keys)))
        function = call_of(found) if found.op == "call" else function_of(found)
        if len(keys) < 2:
            return lambda values, _: values.__setitem__(name, function(*map(values.get, keys)))
        get = itemgetter(*keys)
        return lambda values, _: values.__setitem__(name, function(*get(values)))

    def _action(self, found: Instruction) -> Callable[..., Value] | None:
        """For an instruction that needs the run itself."""
        op, type_, detail = found.op, found.type, found.detail
        if op == "id":
            return lambda run: run.lanes.ask(*detail).astype(dtype_of(type_), copy=False)
        if op in ("alloca", "image"):
            start = self._start(found.name)
            return lambda *_: start
        if op == "pixel":
            return lambda run, *args: run.lanes.pixel(detail, *args)
        if op == "load":
            return lambda run, address: run.memory.load(found, address, type_)
        if op == "store":
            stored = found.args[1].type
            return lambda run, at, value: run.memory.store(found, at, value, run.mask, stored)
        if op == "atomic":
            return lambda run, *args: run.memory.atomic(found, run.mask, *args)
        if op == "call" and is_collective(detail) and type_.kind != "struct":
            return lambda run, *args: each(
                lambda part: part.astype(dtype_of(type_)),
                run.lanes.collective(detail, run.mask, *args),
            )
        return None

    def _watch(self, found: Instruction) -> Step:
        key = self.key(found.args[0])
        return lambda values, run: run.observer.access(found, values[key], run.mask, run.weight)

    def _block(self, number: int, block: Block) -> BlockPlan:
        phis = [
            (phi.name, dict(zip(phi.detail, map(self.key, phi.args), strict=True)))
            for phi in block.phis
            if phi in self.needed
        ]
        steps = []
        for found in block.instructions:
            steps += [self._watch(found)] if found in self._watched else []
            steps += [self.steps[found]] if found in self.steps else []
        last, test = block.instructions[-1], condition(block)
        cases = [constant(case) for case in last.args[1:]] if last.op == "switch" else []
        targets = last.detail if last.op in ("br", "switch") else []
        return BlockPlan(number, phis, steps, self.key(test) if test else None, cases, targets)

    def _loop(self, loop: Loop, induction: Induction) -> LoopPlan:
        code = self.code
        blocks, exits = code.flow.blocks_of(loop), code.flow.exits(loop)
        inside = [found for block in blocks for found in block.instructions if found in self.needed]
        results = [
            found
            for found in inside
            if found.name
            and any(code.block_of[u].label not in loop.labels for u in code.users[found.name])
        ]
        phis = [phi for phi in loop.header.phis if phi in self.needed]
        tests_last = [block for block, _ in exits] == [loop.latch]
        bits = code.deciding(block for block in blocks if block is not loop.latch)
        is_steady = tests_last and not bits & (code.loop_bit[loop] | ORDER)
        inner = max(
            (self.loops[part].height for part in loop.body if isinstance(part, Loop)), default=0
        )
        tests = [] if induction.is_solved else races(code, loop)
        return LoopPlan(
            induction,
            phis,
            [found.name for found in results],
            {r.name: constant(Operand(r.type, None)) for r in results if r not in phis},
            [(block.label, label) for block, label in exits],
            stores=any(found.op in ("store", "atomic") for found in inside),
            tests_last=tests_last,
            is_steady=is_steady,
            is_periodic=bool(bits & WRAPS),
            varies_by_lane=bool(bits & (GROUP | LANE)),
            turns=[own for own in induction.turns if code.source(own.test) in self.needed],
            races=[(self.key(t.args[0]), self.key(t.args[1])) for t in tests],
            height=inner + (not is_steady),
        )
