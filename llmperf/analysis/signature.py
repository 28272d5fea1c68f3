"""The kernels of a parsed source: their parameters, attributes and the code they reach."""

import re
from collections.abc import Iterator
from typing import Any

from clang import cindex
from clang.cindex import CursorKind

from llmperf.analysis.layout import SPACES, read_parameter
from llmperf.analysis.lowering import outline_of
from llmperf.analysis.outline import GEOMETRY
from llmperf.analysis.syntax import constant_of, walk
from llmperf.analysis.unit import Kernel
from llmperf.core import Sizes

_PRINTED = (
    CursorKind.FUNCTION_DECL,
    CursorKind.VAR_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.UNION_DECL,
    CursorKind.TYPEDEF_DECL,
)


def _printed(cursor: Any) -> str:
    return str(cursor.pretty_printed(cindex.PrintingPolicy.create(cursor)))


def _is_kernel(cursor: Any) -> bool:
    if cursor.kind != CursorKind.FUNCTION_DECL or not cursor.is_definition():
        return False
    return "device_kernel" in cursor.type.get_canonical().spelling


def _reach(kernel: Any, builtin_headers: str) -> tuple[list[Any], list[Any]]:
    """The user's top-level declarations that the kernel needs, itself first; and all within."""
    found, cursors = {kernel.hash: kernel}, []
    pending = [kernel]
    while pending:
        for cursor in walk(pending.pop()):
            cursors.append(cursor)
            if cursor.kind not in (CursorKind.DECL_REF_EXPR, CursorKind.TYPE_REF):
                continue
            target = cursor.get_definition()
            if target is None or target.kind not in _PRINTED or target.hash in found:
                continue
            file, parent = target.location.file, target.semantic_parent
            is_users = file is not None and not file.name.startswith(builtin_headers)
            if is_users and parent is not None and parent.kind == CursorKind.TRANSLATION_UNIT:
                found[target.hash] = target
                pending.append(target)
    return list(found.values()), cursors


def _declaration_text(cursor: Any) -> str:
    if cursor.kind == CursorKind.TYPEDEF_DECL:
        # Clang prints only the name of a struct that the typedef itself defines.
        for child in cursor.get_children():
            if child.kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL):
                return f"typedef {_printed(child)} {cursor.spelling};"
    return _printed(cursor) + ("" if cursor.kind == CursorKind.FUNCTION_DECL else ";")


def _required_lsize(kernel: Any) -> Sizes | None:
    """Libclang shows attributes only as text, so clang is asked again for the values."""
    declarations = (_printed(c).split("{")[0] for c in (kernel, kernel.canonical))
    found = re.search(r"reqd_work_group_size\((.*?)\)\)\)(\s|$)", " ".join(declarations))
    if not found:
        return None
    enums = "".join(
        _printed(c) + ";"
        for c in kernel.translation_unit.cursor.get_children()
        if c.kind == CursorKind.ENUM_DECL and c.location.file == kernel.location.file
    )
    text = f"{enums} int sizes[] = {{{found[1]}}};"
    parsed = cindex.Index.create().parse("sizes.c", [], [("sizes.c", text)])
    lists = [c for c in walk(parsed.cursor) if c.kind == CursorKind.INIT_LIST_EXPR]
    sizes = [constant_of(item) for item in lists[-1].get_children()] if lists else []
    return tuple(int(n) for n in sizes if n) if len(sizes) == 3 and all(sizes) else None


def _dimensions(cursors: list[Any], required: Sizes | None) -> int:
    used = [dimension for dimension, size in enumerate(required or ()) if size > 1]
    for cursor in cursors:
        if cursor.kind == CursorKind.CALL_EXPR and cursor.spelling in GEOMETRY:
            used += [int(constant_of(argument) or 0) for argument in cursor.get_arguments()]
    return min(max([0, *used]) + 1, 3)


def read_kernels(parsed: Any, builtin_headers: str) -> Iterator[Kernel]:
    for kernel in filter(_is_kernel, parsed.cursor.get_children()):
        declarations, cursors = _reach(kernel, builtin_headers)
        parameters = tuple(read_parameter(c, i) for i, c in enumerate(kernel.get_arguments()))
        required = _required_lsize(kernel)
        variables = (c.type for c in cursors if c.kind == CursorKind.VAR_DECL)
        local = (t.get_size() for t in variables if SPACES.get(t.get_address_space()) == "local")
        yield Kernel(
            name=kernel.spelling,
            parameters=parameters,
            required_lsize=required,
            dimensions=_dimensions(cursors, required),
            static_local_bytes=sum(local),
            excerpt="\n".join(map(_declaration_text, reversed(declarations))),
            outline=outline_of(kernel, parameters),
        )
