"""The order of a function's blocks, their dominators, and their loops."""

from dataclasses import dataclass, field

from llmperf.analysis.ir.nodes import VOID, Block, Instruction
from llmperf.analysis.ir.reader import Unsupported

_MAX_NESTING = 24


@dataclass(eq=False)
class Loop:
    """A natural loop with one latch, or with no latch the whole function."""

    header: Block
    latch: Block | None
    labels: set[str]  # of its blocks, those of inner loops too
    parent: "Loop | None" = None
    body: list["Block | Loop"] = field(default_factory=list)  # each after all that leads to it

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


def _reverse_postorder(blocks: list[Block]) -> list[Block]:
    by_label, order = {block.label: block for block in blocks}, []
    seen, stack = {blocks[0].label}, [(blocks[0], reversed(blocks[0].targets))]
    while stack:
        label = next((label for label in stack[-1][1] if label not in seen), None)
        if label is None:
            order.append(stack.pop()[0])
        else:
            seen.add(label)
            stack.append((by_label[label], reversed(by_label[label].targets)))
    return order[::-1]


def _join_latches(header: Block, latches: list[Block]) -> Block:
    joined = Block(f"{header.label} latch")
    labels = {latch.label for latch in latches}
    for phi in header.phis:
        pairs = list(zip(phi.args, phi.detail, strict=True))
        back = [pair for pair in pairs if pair[1] in labels]
        value = back[0][0]
        if any(other != value for other, _ in back):
            args, sources = map(list, zip(*back, strict=True))
            merged = Instruction("phi", f"{phi.name} latch", phi.type, args, sources, phi.place)
            joined.instructions.append(merged)
            value = merged.result
        pairs = [pair for pair in pairs if pair[1] not in labels] + [(value, joined.label)]
        phi.args, phi.detail = map(list, zip(*pairs, strict=True))
    for latch in latches:
        jump = latch.instructions[-1]
        jump.detail = [joined.label if label == header.label else label for label in jump.detail]
    joined.instructions.append(Instruction("br", "", VOID, [], [header.label], jump.place))
    return joined


class Flow:
    blocks: list[Block]
    rank: dict[str, int]

    def __init__(self, blocks: list[Block]) -> None:
        self._order(blocks)
        joined = [_join_latches(b, own) for b in self.blocks if len(own := self._latches(b)) > 1]
        if joined:
            self._order(self.blocks + joined)
        self.root = Loop(self.blocks[0], None, set(self.rank))
        self.loops: list[Loop] = []  # outer ones first
        self.loop_of = dict.fromkeys(self.rank, self.root)  # a block's innermost
        for block in self.blocks:
            for latch in self._latches(block):
                self._add_loop(block, latch)
            self.loop_of[block.label].body.append(block)
        # Only now is each loop's place known: after all of its blocks' ways in.
        self.blocks = list(self._walk(self.root))
        self.rank = {block.label: i for i, block in enumerate(self.blocks)}

    def _order(self, blocks: list[Block]) -> None:
        self.blocks = _reverse_postorder(blocks)
        self.rank = {block.label: i for i, block in enumerate(self.blocks)}
        self.sources: dict[str, list[Block]] = {label: [] for label in self.rank}
        for block in self.blocks:
            for label in block.targets:
                self.sources[label].append(block)
        # Without edges into the middle of a loop, one pass in this order finds the dominators.
        self.dominator: dict[str, Block] = {}
        for block in self.blocks[1:]:
            rank = self.rank[block.label]
            first, *rest = (s for s in self.sources[block.label] if self.rank[s.label] < rank)
            for other in rest:
                while first is not other:
                    if self.rank[first.label] > self.rank[other.label]:
                        first = self.dominator[first.label]
                    else:
                        other = self.dominator[other.label]
            self.dominator[block.label] = first

    def dominates(self, first: Block, second: Block) -> bool:
        while self.rank[second.label] > self.rank[first.label]:
            second = self.dominator[second.label]
        return first is second

    def _latches(self, header: Block) -> list[Block]:
        rank = self.rank[header.label]
        latches = [block for block in self.sources[header.label] if self.rank[block.label] >= rank]
        if not all(self.dominates(header, latch) for latch in latches):
            raise Unsupported("it jumps into the middle of a loop")
        return latches

    def _add_loop(self, header: Block, latch: Block) -> None:
        labels, pending = {header.label}, [latch]
        while pending:
            if (block := pending.pop()).label not in labels:
                labels.add(block.label)
                pending += self.sources[block.label]
        parent = self.loop_of[header.label]
        loop = Loop(header, latch, labels, parent)
        if loop.depth > _MAX_NESTING:
            raise Unsupported(f"its loops are nested over {_MAX_NESTING} deep")
        parent.body.append(loop)
        self.loops.append(loop)
        self.loop_of |= dict.fromkeys(labels, loop)

    def _walk(self, loop: Loop) -> list[Block]:
        return [
            b
            for part in loop.body
            for b in ([part] if isinstance(part, Block) else self._walk(part))
        ]

    def blocks_of(self, loop: Loop) -> list[Block]:
        first = self.rank[loop.header.label]
        return self.blocks[first : first + len(loop.labels)]

    def exits(self, loop: Loop) -> list[tuple[Block, str]]:
        inside = self.blocks_of(loop)
        return [(b, label) for b in inside for label in b.targets if label not in loop.labels]

    def deciders(self, block: Block) -> list[Block]:
        """The blocks whose branches choose the way by which `block` is reached."""
        top, rank = self.dominator[block.label], self.rank[block.label]
        found: dict[str, Block] = {}
        pending = [source for source in self.sources[block.label] if self.rank[source.label] < rank]
        while len(pending) > 1 or (pending and found):
            if (source := pending.pop()).label not in found:
                found[source.label] = source
                pending += [] if source is top else self.sources[source.label]
        return [source for source in found.values() if source.instructions[-1].args]
