"""A kernel's parameters, the values that a launch gives them, and their JSON forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# Generated floats stay near 1: no zeros, no denormals, and slow to overflow in a long product.
FLOAT_RANGE = (0.5, 1.5)


@dataclass(frozen=True)
class Field:
    """`count` adjacent scalars within a value: a struct's member, or all of a vector."""

    name: str
    offset: int
    dtype: str  # NumPy's name
    count: int

    @property
    def is_integer(self) -> bool:
        return not self.dtype.startswith("float")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    space: str  # private (by value), global, constant, local, or opaque (image, sampler, pipe)
    size_bytes: int  # of the value, or of what the pointer points to
    fields: tuple[Field, ...]

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Parameter":
        fields = tuple(
            Field(f["name"], int(f["offset"]), f["dtype"], int(f["count"]))
            for f in record["fields"]
        )
        return cls(
            record["name"], record["type"], record["space"], int(record["size_bytes"]), fields
        )

    @property
    def is_pointer(self) -> bool:
        return self.space in ("global", "constant", "local")

    @property
    def is_scalar(self) -> bool:
        return self.space == "private" and [(f.name, f.count) for f in self.fields] == [("", 1)]


@dataclass(frozen=True)
class Buffer:
    """What a pointer points to. Without `data` it is filled from the launch's seed."""

    size_bytes: int
    low: int = 1  # integers lie in [low, high); not zero, for they may be divisors
    high: int = 256
    step: int = 0  # if set, integers rise by this much on average, as a CSR matrix's offsets do
    read: bool = True  # the kernel may read it, so what it overwrites must be put back
    data: bytes | None = field(default=None, repr=False, compare=False)
    is_null: bool = False  # which can be analysed, but not timed
    shape: tuple[int, ...] = field(default=(), repr=False, compare=False)  # of a given array


# A scalar, the bytes of a vector or struct, or a buffer.
Argument = int | float | bytes | Buffer


def to_json(argument: Argument | None, *, contents: bool = False) -> Any:
    """The form in a data set's `args` column; with `contents`, the fuller one in a plan."""
    if isinstance(argument, bytes):
        return {"raw": argument.hex()}
    if not isinstance(argument, Buffer):
        return argument
    fill = {"low": argument.low, "high": argument.high, "step": argument.step}
    fill |= {"null": True} if argument.is_null else {}
    return {"bytes": argument.size_bytes} | ({**fill, "read": argument.read} if contents else {})


def from_json(record: Any) -> Argument:
    if not isinstance(record, dict):
        if not isinstance(record, int | float):
            raise TypeError(f"{record!r:.40} is not an argument")
        return record
    if "raw" in record:
        return bytes.fromhex(record["raw"])
    fill: dict[str, Any] = {
        key: int(record[key]) for key in ("low", "high", "step") if key in record
    }
    return Buffer(
        int(record["bytes"]), read=bool(record.get("read", True)), is_null="null" in record, **fill
    )


def buffer_bytes(
    parameters: Sequence[Parameter], arguments: Sequence[Argument], *spaces: str
) -> list[int]:
    """The sizes of the buffers in the given address spaces."""
    return [
        argument.size_bytes
        for parameter, argument in zip(parameters, arguments, strict=True)
        if isinstance(argument, Buffer) and parameter.space in spaces
    ]
