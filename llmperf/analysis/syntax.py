"""What libclang's Python bindings do not tell of a syntax tree."""

import ctypes
from collections.abc import Iterator
from typing import Any

from clang import cindex
from clang.cindex import CursorKind

# CXUnaryOperatorKind, in order.
_UNARY = ("", "x++", "x--", "++x", "--x", "&", "*", "+", "-", "~", "!")
_WRAPPERS = (CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR)


def _bind(name: str, argument: Any, result: Any) -> Any:
    function = getattr(cindex.conf.lib, name)
    function.argtypes, function.restype = [argument], result
    return function


_unary_kind = _bind("clang_getCursorUnaryOperatorKind", cindex.Cursor, ctypes.c_int)
_evaluate = _bind("clang_Cursor_Evaluate", cindex.Cursor, ctypes.c_void_p)
_result_kind = _bind("clang_EvalResult_getKind", ctypes.c_void_p, ctypes.c_int)
_as_integer = _bind("clang_EvalResult_getAsLongLong", ctypes.c_void_p, ctypes.c_longlong)
_as_float = _bind("clang_EvalResult_getAsDouble", ctypes.c_void_p, ctypes.c_double)
_dispose = _bind("clang_EvalResult_dispose", ctypes.c_void_p, None)


def operator_of(cursor: Any) -> str:
    """The operator's symbol; empty if the cursor is no operator."""
    if cursor.kind == CursorKind.UNARY_OPERATOR:
        kind = _unary_kind(cursor)
        return _UNARY[kind] if kind < len(_UNARY) else ""
    binary = (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR)
    return str(cursor.spelling) if cursor.kind in binary else ""


def constant_of(cursor: Any) -> float | None:
    """The value of an expression that clang can fold."""
    result = _evaluate(cursor)
    if not result:
        return None
    read = {1: _as_integer, 2: _as_float}.get(_result_kind(result))
    value: float | None = read(result) if read else None
    _dispose(result)
    return value


def component_of(cursor: Any) -> str:
    """The `x` of a vector's `v.x`, which libclang shows as it does an implicit cast."""
    children = list(cursor.get_children())
    if cursor.kind != CursorKind.UNEXPOSED_EXPR or len(children) != 1:
        return ""
    if children[0].type.get_canonical().kind != cindex.TypeKind.EXTVECTOR:
        return ""
    if children[0].extent == cursor.extent:
        return ""
    tokens = list(cursor.get_tokens())
    return str(tokens[-1].spelling) if tokens else "?"


def bare(cursor: Any) -> Any:
    """The expression inside any parentheses and implicit casts."""
    while cursor.kind in _WRAPPERS and not component_of(cursor):
        children = list(cursor.get_children())
        if len(children) != 1:
            break
        cursor = children[0]
    return cursor


def variable_of(cursor: Any) -> int | None:
    """An identity for the variable that the expression merely names."""
    cursor = bare(cursor)
    return cursor.referenced.hash if cursor.kind == CursorKind.DECL_REF_EXPR else None


def walk(cursor: Any) -> Iterator[Any]:
    """In preorder, at a cost that does not grow with the depth."""
    pending = [cursor]
    while pending:
        yield (cursor := pending.pop())
        pending += reversed(list(cursor.get_children()))
