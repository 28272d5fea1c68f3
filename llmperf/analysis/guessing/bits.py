"""Unknown integers that are taken apart into digits, as keys and random states are."""

from collections.abc import Hashable, Iterator, Mapping

from llmperf.analysis.facts.code import Code
from llmperf.analysis.guessing.forms import is_uniform
from llmperf.analysis.ir.nodes import Instruction

_COPIES = ("zext", "sext", "freeze", "phi")


def _users(code: Code, found: Instruction) -> Iterator[Instruction]:
    """Of the value and of its copies."""
    pending, seen = [found], {found}
    while pending:
        for user in code.users[pending.pop().name]:
            if user.op not in _COPIES:
                yield user
            elif user not in seen:
                seen.add(user)
                pending.append(user)


def _takes_a_digit(code: Code, user: Instruction) -> bool:
    is_shift = user.op in ("lshr", "ashr")
    return is_shift and any(own.op in ("and", "trunc", "xor") for own in _users(code, user))


def random_loads(code: Code, members: Mapping[Instruction, Hashable]) -> list[Instruction]:
    """Those whose high bits matter, and the other loads of the same members."""
    random = {
        member
        for load, member in members.items()
        if not is_uniform(code, load.args[0])
        and any(_takes_a_digit(code, user) for user in _users(code, load))
    }
    return [load for load, member in members.items() if member in random]
