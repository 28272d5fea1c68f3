"""A kernel as one function, with what each of its values depends on."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from llmperf.analysis.facts.regions import ACCESSES, Regions
from llmperf.analysis.ir.flatten import flatten
from llmperf.analysis.ir.flow import Flow, Loop
from llmperf.analysis.ir.module import Module
from llmperf.analysis.ir.nodes import BOOL, Block, Instruction, Operand

# The bits of a dependence. The first three are the group's id in each dimension.
GROUP, LANE, DATA = 7, 8, 16
WRAPS = 32  # passed through a division, mask or table, so that a steady rise may not go on
ORDER = 64  # the result of an atomic
ERRATIC = 128  # may change between groups in ways that their neighbours do not show
_FIRST_LOOP = 256
_ERRATIC = {"udiv", "sdiv", "urem", "srem", "and", "xor", "or", "lshr", "ashr", "call", "load"}
_MONOTONE = ("min", "max", "umin", "umax", "mul24", "mad24", "clamp", "fma", "convert", "abs")
_WRAPPING = {"udiv", "sdiv", "urem", "srem", "and", "xor", "or", "select", "call", "load"}
_WRAPPING |= {"lshr", "ashr"}
_ID_BITS = {"local_id": LANE, "local_rank": LANE, "lane": LANE, "warp": LANE, "rank": GROUP | LANE}


def condition(block: Block) -> Operand | None:
    last = block.instructions[-1]
    return last.args[0] if last.op in ("br", "switch") and last.args else None


def loses_nothing(found: Instruction) -> bool:
    """Whether it is the mask by which the optimiser widens an int, or an exact shift."""
    if found.op == "and" and isinstance(mask := found.args[1].value, int):
        return mask > 0 and mask >> (mask & -mask).bit_length() - 1 == 0xFFFFFFFF
    return found.op in ("ashr", "lshr") and bool(found.detail)


def _is_erratic(found: Instruction) -> bool:
    is_smooth = loses_nothing(found) or found.detail in _MONOTONE
    return found.op in _ERRATIC and found.type != BOOL and not is_smooth


class Code:
    def __init__(self, module: Module, symbol: str) -> None:
        self.function, self.recurses = flatten(module, symbol)
        self.flow = Flow(self.function.blocks)
        self.blocks = self.flow.blocks
        self.instructions = [found for block in self.blocks for found in block.instructions]
        self.made_by = {found.name: found for found in self.instructions if found.name}
        self.block_of = {found: block for block in self.blocks for found in block.instructions}
        self.regions = Regions(module, self.function, self.instructions)
        self.accesses = [found for found in self.instructions if found.op in ACCESSES]
        self.space = {found: self.regions.space(found.args[0]) for found in self.accesses}
        self.loop_bit = {loop: _FIRST_LOOP << i for i, loop in enumerate(self.flow.loops)}
        self._bits: dict[str, int] = defaultdict(int)
        self._stored_bits: dict[int, int] = defaultdict(int)
        self._find_dependences()

    def source(self, operand: Operand) -> Instruction | None:
        return self.made_by.get(operand.value) if operand.name else None

    def depends(self, operand: Operand | None) -> int:
        return self._bits[operand.value] if operand and operand.name else 0

    def deciding(self, blocks: Iterable[Block]) -> int:
        """What the branches at the ends of these blocks depend on."""
        bits = 0
        for block in blocks:
            bits |= self.depends(condition(block))
        return bits

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        found: dict[str, list[Instruction]] = defaultdict(list)
        for user in self.instructions:
            for operand in user.args:
                if operand.name:
                    found[operand.value].append(user)
        return found

    @cached_property
    def exiting(self) -> dict[Loop, list[Block]]:
        return {loop: [block for block, _ in self.flow.exits(loop)] for loop in self.flow.loops}

    def _controls(self, found: Instruction) -> list[Block]:
        """The branches that choose a value without being among its operands."""
        block = self.block_of[found]
        blocks = self.flow.deciders(block) if found.op == "phi" else []
        for operand in found.args if self.flow.loops else ():
            # A value that leaves a loop depends on when the loop ends.
            if source := self.source(operand):
                loop = self.flow.loop_of[self.block_of[source].label]
                while loop.parent and block.label not in loop.labels:
                    blocks, loop = blocks + self.exiting[loop], loop.parent
        return blocks

    def _own_bits(self, found: Instruction) -> int:
        if found.op == "id":
            what, dimension = found.detail
            return 1 << dimension if what == "group_id" else _ID_BITS.get(what, 0)
        if found.op == "atomic":
            return ORDER | DATA | GROUP | LANE
        if found.op == "phi":
            loop = self.flow.loop_of[self.block_of[found].label]
            return self.loop_bit[loop] if loop.header is self.block_of[found] else WRAPS
        if found.op == "load":
            regions = [self.regions.all[index] for index in self.regions.of(found.args[0])]
            return WRAPS | DATA * (not regions or any(region.holds_data for region in regions))
        is_shared = found.op == "call" and found.detail.startswith(("shfl", "vote", "sub_group"))
        return WRAPS * (found.op in _WRAPPING and not loses_nothing(found)) | LANE * is_shared

    def _find_dependences(self) -> None:
        steps = [(i, self._own_bits(i), self._controls(i)) for i in self.instructions if i.name]
        stores = [i for i in self.accesses if i.op != "load"]
        stores = [i for i in stores if self.space[i] in ("local", "private")]
        bits, changed = self._bits, True
        while changed:
            changed = False
            for found, new, controls in steps:
                for operand in found.args:
                    new |= self.depends(operand)
                if new == WRAPS:  # a constant of the launch
                    new = 0
                if new & GROUP and _is_erratic(found):
                    new |= ERRATIC
                new |= self.deciding(controls)
                for index in self.regions.of(found.args[0]) if found.op == "load" else ():
                    new |= self._stored_bits[index]
                if new & ~bits[found.name]:
                    bits[found.name] |= new
                    changed = bool(self.flow.loops or stores)
            for found in stores:
                new = self.depends(found.args[0]) | self.depends(found.args[-1]) | LANE
                for index in self.regions.of(found.args[0]):
                    changed |= bool(new & ~self._stored_bits[index])
                    self._stored_bits[index] |= new

    def feeding(self, roots: Iterable[Operand]) -> set[Instruction]:
        """The instructions that must run for the roots to have their values."""
        needed: set[Instruction] = set()
        kept: set[int] = set()
        pending = list(roots)
        while pending:
            if (found := self.source(pending.pop())) is None or found in needed:
                continue
            needed.add(found)
            pending += found.args
            for index in self.regions.of(found.args[0]) - kept if found.op == "load" else ():
                kept.add(index)
                for store in self.accesses if self.regions.all[index].is_scratch else ():
                    if store.op != "load" and index in self.regions.of(store.args[0]):
                        needed.add(store)
                        pending += store.args
        return needed
