"""Clang's types as sizes and scalar fields."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from clang.cindex import CursorKind, TypeKind

from llmperf.arguments import Field, Parameter

DTYPES = {
    TypeKind.BOOL: "uint8",
    TypeKind.CHAR_S: "int8",
    TypeKind.SCHAR: "int8",
    TypeKind.CHAR_U: "uint8",
    TypeKind.UCHAR: "uint8",
    TypeKind.SHORT: "int16",
    TypeKind.USHORT: "uint16",
    TypeKind.INT: "int32",
    TypeKind.UINT: "uint32",
    TypeKind.ENUM: "int32",
    TypeKind.LONG: "int64",
    TypeKind.ULONG: "uint64",
    TypeKind.HALF: "float16",
    TypeKind.FLOAT: "float32",
    TypeKind.DOUBLE: "float64",
}
# Clang's numbers for the address spaces.
SPACES = {1: "global", 2: "local", 3: "constant"}
# Members past this many, as in a long array of structs, are left zero.
_MAX_FIELDS = 1024


def _fields(type_: Any, name: str, offset: int) -> Iterator[Field]:
    type_ = type_.get_canonical()
    if type_.kind in DTYPES:
        yield Field(name, offset, DTYPES[type_.kind], 1)
    elif type_.kind == TypeKind.ATOMIC:
        kind = "float" if "float" in type_.spelling or "double" in type_.spelling else "int"
        yield Field(name, offset, f"{kind}{type_.get_size() * 8}", 1)
    elif type_.kind in (TypeKind.EXTVECTOR, TypeKind.VECTOR, TypeKind.CONSTANTARRAY):
        element = type_.element_type.get_canonical()
        if element.kind in DTYPES:
            # By size, since a vector of three takes the room of four.
            yield Field(name, offset, DTYPES[element.kind], type_.get_size() // element.get_size())
        else:
            for i in range(min(type_.element_count, _MAX_FIELDS)):
                yield from _fields(element, f"{name}[{i}]", offset + i * element.get_size())
    elif type_.kind == TypeKind.RECORD:
        members = list(type_.get_fields())
        is_union = type_.get_declaration().kind == CursorKind.UNION_DECL
        for member in members[:1] if is_union else members:
            path = f"{name}.{member.spelling}".lstrip(".")
            yield from _fields(member.type, path, offset + member.get_field_offsetof() // 8)


def read_parameter(cursor: Any, position: int) -> Parameter:
    type_ = cursor.type.get_canonical()
    space = "private"
    if type_.kind in (TypeKind.POINTER, TypeKind.INCOMPLETEARRAY, TypeKind.CONSTANTARRAY):
        type_ = type_.get_pointee() if type_.kind == TypeKind.POINTER else type_.element_type
        words = cursor.type.get_canonical().spelling.split()
        space = next((s for s in SPACES.values() if f"__{s}" in words), "global")
    fields = tuple(islice(_fields(type_, "", 0), _MAX_FIELDS))
    if space == "private" and not fields:
        space = "opaque"
    size = type_.get_size()
    if size < 1 or (not fields and space != "opaque"):  # void, or a struct with no known members
        size, fields = max(size, 1), (Field("", 0, "uint8", max(size, 1)),)
    spelling = " ".join(cursor.type.spelling.replace("__private", "").split())
    return Parameter(cursor.spelling or f"arg{position}", spelling, space, size, fields)
