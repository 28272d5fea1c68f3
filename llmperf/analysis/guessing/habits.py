"""How branches and loops on data usually go, where random contents would say otherwise."""

from collections.abc import Iterator, Mapping

from llmperf.analysis.facts.code import DATA, ORDER, Code, condition
from llmperf.analysis.facts.endings import bare, exit_tests, is_ordered
from llmperf.analysis.facts.induction import Course, Induction
from llmperf.analysis.guessing.forms import is_uniform, reads_data
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import BOOL, Block, Instruction, Operand

# A side of a branch with this share of a kernel's code is what it was launched for.
_MAIN_SHARE, _MAIN_SHARE_OF_ALL = 0.6, 0.45  # the second, if all work-items go one way
_TESTS = ("icmp", "fcmp", "trunc")
_TRIPS_A_LOOP = 8  # to weigh code by
_FRONTIER = 1 / 256
# Trips of a loop that waits; sweeps until nothing changes; probes a table; follows links; is none
# of these, and has no counter to end it.
_WAITING, _SWEEPING, _PROBING, _LINKED, _AIMLESS = 1, 3, 3, 8, 32


def _parts(code: Code, test: Operand, holds: bool) -> Iterator[tuple[Instruction, bool]]:
    """The comparisons that must come out one way for the test to."""
    pending = [test]
    while pending:
        if (found := code.source(pending.pop())) is None:
            continue
        if found.op in ("freeze", "and" if holds else "or"):
            pending += found.args
        elif found.op == "select" and found.args[1 + holds] == Operand(BOOL, int(not holds)):
            pending += [found.args[0], found.args[2 - holds]]
        elif found.op in _TESTS and code.depends(found.result) & (DATA | ORDER) == DATA:
            yield found, holds


def _flag(code: Code, test: Instruction) -> Instruction | None:
    """The load whose value, or some bits of it, the test compares with a constant."""
    found = bare(code, test.args[0])
    if found and found.op == "and":
        found = bare(code, found.args[0])
    is_plain = all(other.name is None for other in test.args[1:])
    return found if found and found.op == "load" and is_plain else None


def _is_equality(test: Instruction) -> bool:
    return test.op == "trunc" or test.detail[-2:] in ("eq", "ne")


def _reports(code: Code, found: Instruction) -> bool:
    """Whether it prints, or counts in one place for the whole launch."""
    if found.op == "atomic":
        return code.space[found] == "global" and is_uniform(code, found.args[0])
    return found.op == "call" and "printf" in found.detail


def _odds(code: Code, test: Instruction, holds: bool, side: Block, is_main: bool) -> float | None:
    """That the test goes the way of `side`."""
    flag = _flag(code, test)
    is_unequal = test.op != "trunc" and test.detail[-2:] == ("ne" if holds else "eq")
    if is_unequal and not flag and any(_reports(code, found) for found in side.instructions):
        return 0  # a check of results, which passes
    if not is_main or not (_is_equality(test) or test.op == "fcmp"):
        return None
    if is_uniform(code, test.result):
        return 1
    if flag is None or not _is_equality(test):
        return None
    stores = (user for user in code.users[flag.args[0].name or ""] if user.op == "store")
    is_cleared = any(code.block_of[s] is side and s.args[1].name is None for s in stores)
    return _FRONTIER if is_cleared and is_unequal else 1


def usual_odds(code: Code) -> dict[Instruction, float]:
    """That each of some comparisons holds."""
    flow, odds = code.flow, {}
    below = {
        block: len(block.instructions) * _TRIPS_A_LOOP ** flow.loop_of[block.label].depth
        for block in code.blocks
    }
    for block in code.blocks[:0:-1]:
        below[flow.dominator[block.label]] += below[block]
    exiting = {block for blocks in code.exiting.values() for block in blocks}
    for block in code.blocks:
        jump, test = block.instructions[-1], condition(block)
        if not test or jump.op != "br" or block in exiting or not code.depends(test) & DATA:
            continue
        for label, holds in zip(jump.detail, (True, False), strict=True):
            side = code.blocks[flow.rank[label]]
            if any(s is not block and not flow.dominates(side, s) for s in flow.sources[label]):
                continue
            share = _MAIN_SHARE if not is_uniform(code, test) else _MAIN_SHARE_OF_ALL
            is_main = below[side] >= share * below[code.blocks[0]]
            for part, way in _parts(code, test, holds):
                if (own := _odds(code, part, way, side, is_main)) is not None:
                    odds[part] = own if way else 1 - own
    return odds


def _is_search(code: Code, induction: Induction, test: Instruction, stays: bool) -> bool:
    """Whether it holds each entry of a table in turn against one key, until that is found."""
    if test.op == "trunc" or test.detail[-2:] == ("eq" if stays else "ne"):
        return False
    key, entry = sorted(test.args, key=induction.course)
    load = bare(code, entry)
    if not (load and load.op == "load" and key.name and not induction.course(key)):
        return False
    return induction.course(load.args[0]) == Course.LINEAR and reads_data(code, load)


def search_odds(code: Code, inductions: Mapping[Loop, Induction]) -> dict[Instruction, float]:
    """A warp's slowest lane searches nearly a whole table, where a random one would end it soon."""
    odds: dict[Instruction, float] = {}
    for loop, induction in inductions.items():
        for block in code.exiting[loop] if induction.exits else ():
            jump, test = block.instructions[-1], condition(block)
            if test and jump.op == "br" and code.flow.loop_of[block.label] is loop:
                parts = _parts(code, test, jump.detail[0] in loop.labels)
                odds |= {part: way for part, way in parts if _is_search(code, induction, part, way)}
    return odds


def _chased(code: Code, loop: Loop, induction: Induction, test: Instruction) -> int | None:
    """The trips of a search through a table or along links that this test ends."""
    load = next((s for s in (bare(code, a) for a in test.args) if s and s.op == "load"), None)
    if load is None or test.op != "icmp" or induction.course(load.args[0]) < Course.FORMULA:
        return None
    is_linked = load in code.feeding([load.args[0]])
    if _flag(code, test) and (_is_equality(test) or is_linked):
        return _LINKED if is_linked else _PROBING
    is_root = is_linked and _is_equality(test) and all(map(induction.course, test.args))
    return _PROBING if is_root else None


def _usual_trips(code: Code, loop: Loop, induction: Induction) -> int | None:
    exits = [test for block in code.exiting[loop] if (test := condition(block))]
    inside = [i for i in code.feeding(exits) if code.block_of[i].label in loop.labels]
    if any(i.op == "atomic" and i.detail == "add" and i.args[1].value for i in inside):
        return None  # it takes work from a queue
    if not set(loop.header.phis).intersection(inside):
        is_waiting = all(isinstance(part, Block) for part in loop.body)
        return _WAITING if is_waiting and not any(i.op == "store" for i in inside) else _SWEEPING
    tests = exit_tests(code, loop)
    chased = [trips for test in tests if (trips := _chased(code, loop, induction, test))]
    is_counted = induction.exits or any(is_ordered(t) and not _flag(code, t) for t in tests)
    if is_counted:
        # A table is probed at most once round, which says nothing of how far it usually is.
        return _PROBING if len(chased) > 1 and max(chased) == _PROBING else None
    # One that only works on what it read at the start, as a random walk does, ends as it should.
    return min(chased, default=_AIMLESS if any(i.op == "load" for i in inside) else None)


def usual_trips(code: Code, inductions: Mapping[Loop, Induction]) -> dict[Loop, int]:
    """The most trips of loops that random data might never end."""
    return {
        loop: trips
        for loop, induction in inductions.items()
        if not (induction.is_solved and any(induction.course(e.test) for e in induction.exits))
        and code.deciding(code.exiting[loop]) & DATA
        and (trips := _usual_trips(code, loop, induction))
    }
