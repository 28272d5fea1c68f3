"""Types, instructions and blocks."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple


class Type(NamedTuple):
    kind: str  # int, float, ptr, vector, array, struct or void
    size: int = 0  # bytes, with padding
    align: int = 1
    bits: int = 0  # of a scalar; for a pointer, its address space
    parts: tuple["Type", ...] = ()  # a struct's members, or the one type of the elements
    length: int = 1  # of a vector or array
    offsets: tuple[int, ...] = ()  # of a struct's members

    @property
    def scalar(self) -> "Type":
        return self.parts[0] if self.kind == "vector" else self

    @property
    def stored_bytes(self) -> int:
        """Without the padding of a vector of three."""
        return self.parts[0].size * self.length if self.kind == "vector" else self.size

    def members(self) -> list[tuple[int, "Type"]]:
        """Each member or element, with its offset."""
        if self.kind == "struct":
            return list(zip(self.offsets, self.parts, strict=True))
        return [(i * self.parts[0].size, self.parts[0]) for i in range(self.length)]


def _padded(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


@cache
def integer(bits: int) -> Type:
    size = _padded((bits + 7) // 8)
    return Type("int", size, size, bits)


@cache
def floating(bits: int) -> Type:
    return Type("float", bits // 8, bits // 8, bits)


@cache
def pointer(space: int = 0) -> Type:
    return Type("ptr", 8, 8, space)


def vector(element: Type, count: int) -> Type:
    size = _padded(element.size * count)
    return Type("vector", size, size, 0, (element,), count)


def array(element: Type, count: int) -> Type:
    return Type("array", element.size * count, element.align, 0, (element,), count)


def struct(members: list[Type], is_packed: bool = False) -> Type:
    offsets, end = [], 0
    for member in members:
        end += 0 if is_packed else -end % member.align
        offsets.append(end)
        end += member.size
    align = 1 if is_packed else max((member.align for member in members), default=1)
    return Type("struct", end + -end % align, align, 0, tuple(members), 1, tuple(offsets))


VOID, BOOL, I32, I64, F32 = Type("void"), integer(1), integer(32), integer(64), floating(32)


class Operand(NamedTuple):
    type: Type
    # A name ("%x", "@table"), a number, a string's bytes, a tuple of operands, or None for zeros.
    value: Any

    @property
    def name(self) -> str | None:
        return self.value if isinstance(self.value, str) else None


class Place(NamedTuple):
    """A line of the user's source; `file` is empty for the main one."""

    file: str
    line: int


NOWHERE = Place("", 0)


@dataclass(slots=True, eq=False)
class Instruction:
    """What `detail` holds, by `op`:

    icmp, fcmp: the predicate. atomic: the operation. Integer arithmetic: whether it is exact.
    call: the function's name; before flattening, its symbol and its pointers' least alignment.
    gep: a constant offset, and the scale of each index. load, store: the alignment.
    phi, br, switch: labels; a switch's first is its default. alloca: the type.
    extractvalue, insertvalue: the indices. id: what is asked, and of which dimension.
    """

    op: str
    name: str  # empty if it gives no value
    type: Type
    args: list[Operand]
    detail: Any = None
    place: Place = NOWHERE
    is_copy: bool = False  # one of many from one piece of source, as in an unrolled loop

    @property
    def result(self) -> Operand:
        return Operand(self.type, self.name)


@dataclass(slots=True, eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def targets(self) -> list[str]:
        last = self.instructions[-1]
        return list(dict.fromkeys(last.detail)) if last.op in ("br", "switch") else []

    @property
    def phis(self) -> list[Instruction]:
        count = next(i for i, found in enumerate(self.instructions) if found.op != "phi")
        return self.instructions[:count]


@dataclass(frozen=True)
class Function:
    parameters: list[Operand]
    by_value: dict[str, Type]  # the structs that some parameters point to
    blocks: list[Block]


@dataclass(frozen=True)
class Global:
    space: int
    type: Type
    initial: Operand | None  # None where the host or the kernel sets the contents
