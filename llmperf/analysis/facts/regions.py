"""The pieces of memory that a kernel uses, and which of them each pointer may point into."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from llmperf.analysis.ir.library import IMAGE_SPACE
from llmperf.analysis.ir.module import Module
from llmperf.analysis.ir.nodes import Function, Instruction, Operand, Type

ACCESSES = ("load", "store", "atomic")
# NVPTX's numbers. A pointer of space 0 may point anywhere.
_SPACES = {1: "global", 3: "local", 4: "constant", 5: "private", IMAGE_SPACE: "image"}
_CARRIERS = {"phi", "select", "freeze", "bitcast", "addrspacecast", "ptrtoint", "inttoptr"}
_CARRIERS |= {"add", "sub", "and", "or", "insertvalue", "extractvalue"}
_NONE: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Region:
    name: str
    space: str  # global, constant, local, private, image, or argument for a struct passed by value
    size_bytes: int = 0  # zero where the launch decides
    parameter: int | None = None
    member_offset: int | None = None  # of the pointer to it, in a struct that is the parameter
    initial: Operand | None = None

    @property
    def is_scratch(self) -> bool:
        """Whether it holds only what the kernel itself stores."""
        return self.space in ("local", "private")

    @property
    def is_dynamic(self) -> bool:
        """Whether it is CUDA's `extern __shared__`."""
        return self.space == "local" and self.parameter is None and not self.size_bytes

    @property
    def holds_data(self) -> bool:
        return self.space in ("global", "constant", "image") and self.initial is None


def _pointers(type_: Type, start: int = 0) -> Iterator[int]:
    if type_.kind == "ptr":
        yield start
    elif type_.kind == "struct" or (type_.kind == "array" and type_.length <= 256):
        for offset, member in type_.members():
            yield from _pointers(member, start + offset)


class Regions:
    def __init__(self, module: Module, function: Function, code: list[Instruction]) -> None:
        self.all = [Region("nothing", "global")]  # where null and stray pointers point
        self.named: dict[str, int] = {}  # the values that are a region's start
        self.loaded: dict[str, int] = {}  # where a pointer read from unknown data is taken to point
        for position, (type_, name) in enumerate(function.parameters):
            if struct := function.by_value.get(name):
                self.named[name] = self._add(Region(name[1:], "argument", struct.size, position))
                for offset in _pointers(struct):
                    self._add(Region(f"{name[1:]}+{offset}", "global", 0, position, offset))
            elif type_.kind == "ptr":
                space = _SPACES.get(type_.bits, "global")
                self.named[name] = self._add(Region(name[1:], space, 0, position))
        images: dict[Operand, int] = {}
        for found in code:
            if found.op == "alloca":
                region = Region(found.name[1:], "private", found.detail.size)
                self.named[found.name] = self._add(region)
            elif found.op == "image":
                if found.args[0] not in images:
                    images[found.args[0]] = self._add(Region("image", "image"))
                self.named[found.name] = images[found.args[0]]
            elif found.op == "load" and found.type.kind == "ptr":
                self.loaded[found.name] = self._add(Region("indirect", "global"))
            for operand in found.args:
                self._add_variable(module, operand.name or "%")
        self._origins = {name: frozenset({index}) for name, index in self.named.items()}
        while self._spread(code):
            pass

    def _add(self, region: Region) -> int:
        self.all.append(region)
        return len(self.all) - 1

    def _add_variable(self, module: Module, name: str) -> None:
        if name[0] == "@" and name not in self.named and (found := module.variable(name)):
            space = _SPACES.get(found.space, "constant" if found.initial else "global")
            region = Region(name[1:], space, found.type.size, initial=found.initial)
            self.named[name] = self._add(region)

    def _spread(self, code: list[Instruction]) -> bool:
        origins, grew = self._origins, False
        held: dict[int, frozenset[int]] = defaultdict(frozenset)
        for found in code:
            if found.op == "store" and (stored := self.of(found.args[1])):
                for index in self.of(found.args[0]):
                    held[index] |= stored
        for found in code:
            if found.op in ("gep", "pixel"):
                new = self.of(found.args[0])
            elif found.op in _CARRIERS and found.type.size >= 8:
                new = _NONE.union(*map(self.of, found.args))
            elif found.op == "load" and found.type.kind == "ptr":
                new = _NONE.union(*(held[index] for index in self.of(found.args[0])))
            else:
                continue
            if new - origins.get(found.name, _NONE):
                origins[found.name], grew = new | origins.get(found.name, _NONE), True
        return grew

    def of(self, pointer: Operand) -> frozenset[int]:
        """Empty for a pointer that was read from global memory or from a struct."""
        return self._origins.get(pointer.value, _NONE) if pointer.name else _NONE

    def space(self, pointer: Operand) -> str:
        spaces = {self.all[index].space for index in self.of(pointer)}
        if len(spaces) == 1:
            return spaces.pop()
        return _SPACES.get(pointer.type.bits) or min(spaces, default="global", key="global".__ne__)
