"""The comparisons on which a loop's end depends, whether or not they can be solved."""

from collections.abc import Iterator
from typing import NamedTuple

from llmperf.analysis.facts.code import Code, condition, loses_nothing
from llmperf.analysis.facts.induction import Induction
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import BOOL, Instruction, Operand
from llmperf.analysis.ir.reader import CASTS

_MAX_LINKS = 8


class Limit(NamedTuple):
    """A loop goes on until `counter`, with the `addends`, reaches `value`."""

    counter: Instruction
    addends: list[Operand]
    value: Operand


def bare(code: Code, operand: Operand) -> Instruction | None:
    """What makes a value, before any change of its type."""
    found = code.source(operand)
    while found and (found.op in CASTS or found.op == "freeze" or loses_nothing(found)):
        found = code.source(found.args[0])
    return found


def is_ordered(test: Instruction) -> bool:
    return test.op == "icmp" and test.detail not in ("eq", "ne") and not test.type.parts


def _is_vote(found: Instruction | None) -> bool:
    return found is not None and found.op == "call" and found.detail.endswith(("any", "all"))


def exit_tests(code: Code, loop: Loop) -> list[Instruction]:
    tests: list[Instruction] = []
    seen: set[Instruction] = set()
    pending = [test for block in code.exiting[loop] if (test := condition(block))]
    while pending:
        found = bare(code, pending.pop())
        if found is None or found in seen or code.block_of[found].label not in loop.labels:
            continue
        seen.add(found)
        if found.op in ("icmp", "fcmp") and not _is_vote(bare(code, found.args[0])):
            tests.append(found)
        elif found.type == BOOL or _is_vote(found):
            pending += found.args
    return tests


def _is_race(test: Instruction) -> bool:
    is_real = test.op == "fcmp" and test.detail[1:] in ("lt", "le", "gt", "ge")
    return is_ordered(test) or (is_real and not test.type.parts)


def races(code: Code, loop: Loop) -> list[Instruction]:
    """The exits such as `i < n` that are worked out afresh on each trip."""
    flow, last = code.flow, loop.latch or loop.header
    tests = ((t, code.block_of[t]) for t in exit_tests(code, loop) if _is_race(t))
    return [t for t, at in tests if flow.loop_of[at.label] is loop and flow.dominates(at, last)]


def limits(code: Code, loop: Loop, induction: Induction) -> Iterator[Limit]:
    counters = induction.counters.keys() | induction.smooth
    for test in exit_tests(code, loop):
        for side, other in (test.args, test.args[::-1]) if test.op == "icmp" else ():
            addends: list[Operand] = []
            for _ in range(_MAX_LINKS):
                if (found := bare(code, side)) and found in counters:
                    yield Limit(found, addends, other)
                if found is None or found.op not in ("add", "or", "gep"):
                    break
                side, *rest = sorted(found.args, key=induction.course, reverse=True)
                addends = addends + rest * (found.op != "gep")
