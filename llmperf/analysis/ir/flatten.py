"""One function with every call written in, so that the rest of the analysis sees no calls."""

from dataclasses import replace

from llmperf.analysis.ir.builder import Builder
from llmperf.analysis.ir.library import lower_call
from llmperf.analysis.ir.module import Module
from llmperf.analysis.ir.nodes import NOWHERE, VOID, Function, Instruction, Operand

# A recursive function is followed this many calls deep.
_MAX_RECURSION = 2
_MAX_CALL_DEPTH = 64


class _Flattener:
    def __init__(self, module: Module) -> None:
        self._module, self.out = module, Builder()
        self.same: dict[str, Operand] = {}  # names that stand for another value
        self.recurses = False

    def body(self, stack: tuple[str, ...], prefix: str) -> list[tuple[Operand | None, str]]:
        """Writes the stack's last function in. Gives each return's value and block."""
        out, returns, ends, phis = self.out, [], {}, []
        caller = out.place

        def renamed(operand: Operand) -> Operand:
            is_local = isinstance(operand.value, str) and operand.value[0] == "%"
            return Operand(operand.type, prefix + operand.value) if is_local else operand

        blocks = self._module.function(stack[-1]).blocks
        out.jump(prefix + blocks[0].label)
        for block in blocks:
            out.begin(prefix + block.label)
            for old in block.instructions:
                out.place = old.place if old.place != NOWHERE else out.place
                name, args = old.name and prefix + old.name, list(map(renamed, old.args))
                new = Instruction(old.op, name, old.type, args, old.detail, out.place, old.is_copy)
                if new.op == "ret":
                    returns.append((args[0] if args else None, out.label))
                    out.jump(prefix + "return")
                elif new.op == "call":
                    self._call(new, stack)
                elif new.op != "fence":
                    if new.op in ("br", "switch", "phi"):
                        new.detail = [prefix + label for label in new.detail]
                    phis += [new] * (new.op == "phi")
                    out.add(new)
            ends[prefix + block.label] = out.label
        for phi in phis:
            phi.detail = [ends[label] for label in phi.detail]
        out.begin(prefix + "return")
        out.place = caller
        return returns

    def _call(self, call: Instruction, stack: tuple[str, ...]) -> None:
        callee, align = call.detail
        out, value = self.out, None
        if not self._module.defines(callee):
            value = lower_call(out, replace(call, detail=callee), align)
        elif stack.count(callee) >= _MAX_RECURSION or len(stack) > _MAX_CALL_DEPTH:
            self.recurses = True
            value = out.emit("call", call.type, detail="recursion")
        else:
            prefix = out.fresh()
            parameters = self._module.function(callee).parameters
            self.same |= {prefix + p.value: a for p, a in zip(parameters, call.args, strict=False)}
            returns = [(v, label) for v, label in self.body((*stack, callee), prefix) if v]
            if len(returns) == 1:
                value = returns[0][0]
            elif returns:
                values, labels = zip(*returns, strict=True)
                value = out.emit("phi", call.type, *values, detail=list(labels))
        if call.name:
            self.same[call.name] = value or Operand(call.type, None if call.type.parts else 0)


def flatten(module: Module, symbol: str) -> tuple[Function, bool]:
    """The kernel, and whether recursion was cut short."""
    flattener = _Flattener(module)
    flattener.body((symbol,), "")
    flattener.out.emit("ret", VOID)
    same = flattener.same
    for block in flattener.out.blocks:
        for instruction in block.instructions:
            for i, operand in enumerate(instruction.args):
                while isinstance(operand.value, str) and operand.value in same:
                    operand = instruction.args[i] = same[operand.value]
    return replace(module.function(symbol), blocks=flattener.out.blocks), flattener.recurses
