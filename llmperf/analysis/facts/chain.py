"""The dependent chain: how much of each block a warp must wait through, whatever else runs."""

from typing import NamedTuple

from llmperf.analysis.facts.code import Code, condition
from llmperf.analysis.facts.costs import Cost
from llmperf.analysis.facts.induction import Induction
from llmperf.analysis.facts.requests import Request
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Block, Instruction

# Usual latencies in cycles. They only decide which path is the longest.
_OPERATION, _LOCAL_LOAD, _GLOBAL_LOAD = 4, 24, 400
# A GPU's compiler unrolls a small counted loop this far, which lets its trips overlap.
_UNROLL, _MAX_UNROLLED = 4, 80
_MAX_CARRIED = 16


class Path(NamedTuple):
    cycles: float = 0
    operations: float = 0
    local_loads: float = 0
    global_loads: float = 0
    float_operations: float = 0  # among the operations

    def plus(self, other: "Path", times: float = 1) -> "Path":
        return Path(*(a + b * times for a, b in zip(self, other, strict=True)))


class Chains:
    """`of_block` is what a block adds to the chain, and `carried` a loop's recurrence."""

    def __init__(
        self,
        code: Code,
        costs: dict[Instruction, Cost],
        requests: dict[Instruction, Request],
        inductions: dict[Loop, Induction],
    ) -> None:
        self._code, self._costs, self._requests = code, costs, requests
        self.of_block: dict[Block, Path] = {}
        self.carried: dict[Loop, Path] = {}
        for loop in (code.flow.root, *code.flow.loops):
            self._walk(loop)
            if loop in inductions:
                self.carried[loop] = self._recurrence(loop, inductions[loop])
                self._overlap(loop, inductions[loop])

    def _latency(self, found: Instruction) -> Path:
        space = self._requests[found].space if found in self._requests else ""
        if found.op == "store" or space in ("", "register"):
            depth = self._costs[found].depth
            return Path(
                depth * _OPERATION,
                depth,
                float_operations=depth * (found.type.scalar.kind == "float"),
            )
        is_far = space in ("global", "image")
        return Path(_GLOBAL_LOAD, global_loads=1) if is_far else Path(_LOCAL_LOAD, local_loads=1)

    def _walk(self, loop: Loop) -> None:
        """A value is ready once its operands are, and the branches and stores before it."""
        ready: dict[str, Path] = {}
        stored: dict[str, Path] = {}
        end = start = Path()
        for block in loop.body:
            if isinstance(block, Loop):
                start = end
                continue
            before = end
            for found in block.instructions:
                space = self._requests[found].space if found in self._requests else ""
                waits = [ready[arg.value] for arg in found.args if arg.name in ready]
                if found.op == "load":
                    waits.append(stored.get(space, start))
                is_unused = found.op == "atomic" and not self._code.users[found.name]
                done = max([start, *waits])
                done = ready[found.name] = done if is_unused else done.plus(self._latency(found))
                if found.op in ("store", "atomic"):
                    stored[space] = max(done, stored.get(space, done))
                end = max(end, done)
                if found.op == "barrier":
                    start = end = end.plus(Path(_LOCAL_LOAD, local_loads=1))
            if test := condition(block):
                start = max(start, ready.get(test.value, start))
            self.of_block[block] = end.plus(before, -1)

    def _recurrence(self, loop: Loop, induction: Induction) -> Path:
        """The longest way from a value to itself on the next trip."""
        longest = Path(_OPERATION, 1)
        inside = [i for block in loop.body if isinstance(block, Block) for i in block.instructions]
        carried = [p for p in loop.header.phis if p not in induction.counters]
        for phi in carried[:_MAX_CARRIED]:
            ready = {phi.name: Path()}
            for found in inside[len(loop.header.phis) :]:
                if waits := [ready[arg.value] for arg in found.args if arg.name in ready]:
                    ready[found.name] = max(waits).plus(self._latency(found))
            longest = max(longest, ready.get(induction.carried(phi).name or "", longest))
        return longest

    def _overlap(self, loop: Loop, induction: Induction) -> None:
        inside = loop.header.instructions
        ops = {(i.op, self._requests[i].space if i in self._requests else "") for i in inside}
        is_ordered = any(("store", s) in ops and ("load", s) in ops for s in ("global", "local"))
        is_small = len(loop.body) == 1 and len(inside) <= _MAX_UNROLLED
        if is_small and induction.is_solved and not is_ordered and ("barrier", "") not in ops:
            one = self.of_block[loop.header]
            unrolled = one.plus(self.carried[loop], _UNROLL - 1)
            self.of_block[loop.header] = min(one, Path().plus(unrolled, 1 / _UNROLL))
