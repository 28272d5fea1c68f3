"""Run blocks in order, each under a mask of the lanes that reach it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Block, Instruction
from llmperf.analysis.ir.reader import Unsupported
from llmperf.analysis.running.lanes import Lanes
from llmperf.analysis.running.loops import LoopRun
from llmperf.analysis.running.memory import Contents, Memory
from llmperf.analysis.running.program import BlockPlan, LoopPlan, Program, Values
from llmperf.analysis.running.values import TRUE, Value, where

# For each block, the lanes that are on their way to it, by the block that they come from.
Arrivals = dict[str, dict[str, Value]]

# Effort is counted in NumPy calls on small arrays, some microseconds each, so that a result does
# not depend on the machine's speed. No real kernel has come near this.
MAX_EFFORT = 3_000_000
_LANES_A_CALL = 4096
_CALLS_A_BLOCK = 8


class Observer(Protocol):
    """Watches a run, and chooses which trips of its loops stand for the rest."""

    patience: int  # the most trips to run one by one, of a loop whose end cannot be solved
    budget: int  # the effort after which such loops are cut short
    counts_trips: bool  # or only wants to see some

    def visit(self, block: int, mask: Value, weight: Value) -> None: ...

    def access(self, found: Instruction, address: Value, mask: Value, weight: Value) -> None: ...

    def sampling(
        self, plan: LoopPlan, trips: Value, turns: Callable[[], list[Value]], ndim: int
    ) -> AbstractContextManager[tuple[Value, Value]]:
        """Trips along a new first axis, the last being each lane's last, and their weights."""


class Machine:
    def __init__(
        self,
        program: Program,
        parameters: Values,
        contents: Contents,
        lanes: Lanes,
        observer: Observer,
    ) -> None:
        self.program, self.lanes, self.observer = program, lanes, observer
        self.values = program.constants | parameters
        self.memory = Memory(program.code, contents, lanes)
        self.guesses = contents.guesses
        self.mask: Value = lanes.grid.present
        self.weight: Value = TRUE * 1.0  # how many trips each lane's present one stands for
        self.ndim = 2
        self.effort = 0.0
        self.cut_short: set[Loop] = set()  # loops whose trips had to be guessed

    def run(self) -> None:
        self.run_body(self.program.code.flow.root, self.mask)

    def run_body(self, loop: Loop, mask: Value) -> Arrivals:
        """One trip, the header's phis being set. Gives the lanes that leave or come round."""
        arrivals: Arrivals = defaultdict(dict)
        self._run_block(loop.header, mask, arrivals)
        for part in loop.body[1:]:
            block = part if isinstance(part, Block) else part.header
            if sources := arrivals.pop(block.label, None):
                mask = self._enter(self.program.blocks[block], sources)
                if isinstance(part, Block):
                    self._run_block(part, mask, arrivals)
                else:
                    for (source, target), leaving in LoopRun(self, part).run(mask).items():
                        arrivals[target][source] = leaving
        return arrivals

    def _enter(self, plan: BlockPlan, sources: dict[str, Value]) -> Value:
        (first, mask), *others = sources.items()
        values, chosen = self.values, []
        for name, keys in plan.phis:
            value = values[keys[first]]
            for source, own in others:
                value = where(own, values[keys[source]], value)
            chosen.append((name, value))
        values.update(chosen)
        for _, own in others:
            mask = mask | own
        return TRUE if others and mask.all() else mask

    def _run_block(self, block: Block, mask: Value, arrivals: Arrivals) -> None:
        plan, values = self.program.blocks[block], self.values
        self.mask = mask
        self.observer.visit(plan.number, mask, self.weight)
        for step in plan.steps:
            step(values, self)
        test = None if plan.test is None else values[plan.test]
        size = 1 if test is None else max(test.size, mask.size)
        self.effort += (len(plan.steps) + _CALLS_A_BLOCK) * (1 + size / _LANES_A_CALL)
        if self.effort > MAX_EFFORT:
            raise Unsupported("its loops are too deeply nested to follow")
        for label, own in _ways(plan, test, mask):
            earlier = arrivals[label].get(block.label)
            arrivals[label][block.label] = own if earlier is None else own | earlier


def _ways(plan: BlockPlan, test: Value, mask: Value) -> list[tuple[str, Value]]:
    """The targets that some lane takes. A mask that does not split stays the same object."""
    if test is None:
        return [(label, mask) for label in plan.targets]
    if plan.cases or test.dtype != bool:
        takes = [test == case for case in plan.cases]
        takes.insert(0, sum(takes, 0 * test) == 0)
    else:
        takes = [test, ~test]
    if test.ndim == 0:
        return [(label, mask) for label, own in zip(plan.targets, takes, strict=True) if own]
    masks = takes if mask is TRUE else [mask & own for own in takes]
    ways = [(label, own) for label, own in zip(plan.targets, masks, strict=True) if own.any()]
    return [(ways[0][0], mask)] if len(ways) == 1 else ways
