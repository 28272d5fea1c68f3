"""Append instructions and blocks to a function that is being made."""

from collections.abc import Callable
from typing import Any

from llmperf.analysis.ir.nodes import (
    BOOL,
    I32,
    I64,
    NOWHERE,
    VOID,
    Block,
    Instruction,
    Operand,
    Type,
)
from llmperf.analysis.ir.reader import Unsupported

MAX_INSTRUCTIONS = 200_000


def long(value: int) -> Operand:
    return Operand(I64, value)


class Builder:
    def __init__(self) -> None:
        self.blocks = [Block("start")]
        self.place = NOWHERE
        self._count = 0

    @property
    def label(self) -> str:
        return self.blocks[-1].label

    def fresh(self) -> str:
        self._count += 1
        return f"%new {self._count}"

    def begin(self, label: str) -> None:
        self.blocks.append(Block(label))

    def add(self, instruction: Instruction) -> Operand:
        self._count += 1
        if self._count > MAX_INSTRUCTIONS:
            raise Unsupported(f"it has over {MAX_INSTRUCTIONS} instructions once inlined")
        self.blocks[-1].instructions.append(instruction)
        return instruction.result

    def emit(self, op: str, type_: Type, *args: Operand, detail: Any = None) -> Operand:
        name = "" if type_ == VOID else self.fresh()
        return self.add(Instruction(op, name, type_, list(args), detail, self.place))

    def jump(self, label: str) -> None:
        self.emit("br", VOID, detail=[label])

    def offset(self, base: Operand, index: Operand, scale: int) -> Operand:
        if isinstance(index.value, int):
            return self.emit("gep", base.type, base, detail=(index.value * scale, ()))
        return self.emit("gep", base.type, base, index, detail=(0, (scale,)))

    def widened(self, value: Operand) -> Operand:
        if isinstance(value.value, int):
            return long(value.value)
        return value if value.type == I64 else self.emit("zext", I64, value)

    def ask(self, what: str, dimension: int = 0) -> Operand:
        return self.emit("id", I32, detail=(what, dimension))

    def loop(
        self, start: Operand, end: Operand, step: Operand, body: Callable[[Operand], Any]
    ) -> None:
        """for (i = start; i < end; i += step) body(i), with a body of one block."""
        before, inside, after = self.label, self.fresh(), self.fresh()
        enters = self.emit("icmp", BOOL, start, end, detail="slt")
        self.emit("br", VOID, enters, detail=[inside, after])
        self.begin(inside)
        phi = Instruction("phi", self.fresh(), I64, [start], [before, inside], self.place)
        body(self.add(phi))
        phi.args.append(self.emit("add", I64, phi.result, step))
        goes_on = self.emit("icmp", BOOL, phi.args[1], end, detail="slt")
        self.emit("br", VOID, goes_on, detail=[inside, after])
        self.begin(after)
