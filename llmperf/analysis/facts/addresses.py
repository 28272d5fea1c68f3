"""Addresses as a GPU's compiler leaves them: a register, plus a constant in the instruction.

Its back end pulls the constants out of every index. Unrolled accesses then share one register, the
arithmetic that told them apart is gone, and those that turn out to be equal are made once.
"""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from llmperf.analysis.facts.code import Code, loses_nothing
from llmperf.analysis.ir.nodes import Block, Instruction, Operand

Terms = frozenset[tuple[str, int]]  # values, each with its factor

_VIEWS = ("zext", "sext", "trunc", "addrspacecast", "freeze")
# Longer sums are rare in addresses, and would make a long chain of additions cost its square.
_MOST_TERMS = 8


class Sum(NamedTuple):
    terms: Terms
    offset: int


def _sum(parts: list[tuple[Sum, int]], offset: int = 0) -> Sum:
    factors: Counter[str] = Counter()
    for own, scale in parts:
        factors.update({name: factor * scale for name, factor in own.terms})
        offset += own.offset * scale
    return Sum(frozenset(term for term in factors.items() if term[1]), offset)


class Addresses:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._sums: dict[str, Sum] = {}
        for found in code.instructions:
            # Narrower integers are meant to wrap.
            is_wide = found.type.kind in ("ptr", "int") and found.type.size >= 4
            if is_wide and (own := self._made(found)) and len(own.terms) <= _MOST_TERMS:
                self._sums[found.name] = own

    def of(self, operand: Operand) -> Sum:
        if isinstance(operand.value, int):
            return Sum(frozenset(), operand.value)
        name = str(operand.value)
        return self._sums.get(name) or Sum(frozenset({(name, 1)}), 0)

    def _made(self, found: Instruction) -> Sum | None:
        op = found.op
        if op in _VIEWS or (op == "and" and loses_nothing(found)):
            return self.of(found.args[0])
        if op == "gep":
            offset, scales = found.detail
            return _sum(list(zip(map(self.of, found.args), [1, *scales], strict=True)), offset)
        if op not in ("add", "sub", "mul", "shl", "ashr"):
            return None
        left, right = map(self.of, found.args)
        if op in ("add", "sub"):
            return _sum([(left, 1), (right, 1 if op == "add" else -1)])
        if right.terms or not (op == "mul" or 0 <= right.offset < 64):
            return None
        if op != "ashr":
            return _sum([(left, right.offset if op == "mul" else 1 << right.offset)])
        step = 1 << right.offset
        if any(number % step for number in (left.offset, *dict(left.terms).values())):
            return None
        return Sum(frozenset((k, v // step) for k, v in left.terms), left.offset // step)

    @cached_property
    def repeats(self) -> set[Instruction]:
        """The loads of what their block has loaded already, with no change between."""
        repeats = set()
        for block in self.code.blocks:
            loaded: dict[str, set[tuple[Sum, int]]] = defaultdict(set)
            for found in block.instructions:
                if found.op == "load":
                    own = loaded[self.code.space[found]]
                    if (key := (self.of(found.args[0]), found.type.size)) in own:
                        repeats.add(found)
                    own.add(key)
                elif found.op == "barrier":
                    loaded.clear()
                elif found.op in ("store", "atomic"):
                    loaded.pop(self.code.space[found], None)
        return repeats

    @cached_property
    def spare(self) -> set[Instruction]:
        """The arithmetic that only makes addresses at a constant from an earlier one."""
        code, followers, spare = self.code, set[Instruction](), set[Instruction]()
        leaders: dict[Terms, Block] = {}
        for found in code.accesses:
            terms, block = self.of(found.args[0]).terms, code.block_of[found]
            if terms in leaders and code.flow.dominates(leaders[terms], block):
                followers.add(found)
            else:
                leaders[terms] = block
        for found in reversed(code.instructions):
            if found.name in self._sums and all(
                user in spare or (user in followers and found.result not in user.args[1:])
                for user in code.users[found.name]
            ):
                spare.add(found)
        return spare
