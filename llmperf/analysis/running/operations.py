"""LLVM's instructions as NumPy functions."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from llmperf.analysis.ir.nodes import Instruction, Type
from llmperf.analysis.ir.reader import CASTS
from llmperf.analysis.running.values import (
    Value,
    constant,
    dtype_of,
    each,
    is_compound,
    signed,
    unsigned,
    where,
)

Function = Callable[..., Value]


def as_unsigned(function: Function) -> Function:
    return lambda *values: signed(function(*map(unsigned, values)))


def _quotient(a: Value, b: Value) -> Value:
    """Towards zero, as in C."""
    return (a - np.fmod(a, b)) // b if np.any((a | b) < 0) else a // b


_BINARY: dict[str, Function] = {
    **dict.fromkeys(("add", "fadd"), operator.add),
    **dict.fromkeys(("sub", "fsub"), operator.sub),
    **dict.fromkeys(("mul", "fmul"), operator.mul),
    "fdiv": operator.truediv,
    "frem": np.fmod,
    "sdiv": _quotient,
    "srem": lambda a, b: a - _quotient(a, b) * b,
    "udiv": as_unsigned(operator.floordiv),
    "urem": as_unsigned(lambda a, b: a - a // b * b),
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "lshr": as_unsigned(operator.rshift),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "fneg": operator.neg,
    "freeze": lambda a: a,
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


def _comparison(op: str, predicate: str) -> Function:
    if predicate in ("ord", "uno", "true", "false"):
        is_wanted = predicate in ("ord", "true")
        return lambda a, b: ((a == a) & (b == b)) == is_wanted
    relation = _RELATIONS[predicate[-2:]]
    if predicate[0] != "u":
        return relation  # type: ignore[no-any-return]
    if op == "icmp":
        return lambda a, b: relation(unsigned(a), unsigned(b))
    opposite = _RELATIONS[OPPOSITE[predicate[1:]]]
    return lambda a, b: ~opposite(a, b)


def _cast(op: str, source: Type, target: Type) -> Function:
    dtype = dtype_of(target)
    if dtype is np.bool_:
        return lambda a: (a.astype(np.int64) & 1).astype(dtype)
    if source.kind == "int" and source.bits == 1:
        sign = dtype(-1 if op in ("sext", "sitofp") else 1)
        return lambda a: a.astype(dtype) * sign
    if op in ("zext", "uitofp", "inttoptr"):
        return lambda a: unsigned(a).astype(dtype)
    if op == "fptoui":
        return lambda a: a.astype(np.int64).astype(dtype)
    return lambda a: a.astype(dtype, copy=False)


def _bitcast(source: Type, target: Type) -> Function:
    dtype, width, own = dtype_of(target), target.scalar.bits, source.scalar.bits
    if source.length == target.length:
        return partial(each, lambda a: a.view(dtype))

    def regrouped(value: Value) -> Value:
        words = [unsigned(a).astype(np.uint64) for a in (value if source.parts else [value])]
        parts = []
        for first in range(0, width * target.length, width):
            pieces = words[first // own : max((first + width) // own, first // own + 1)]
            whole = sum(piece << np.uint64(i * own) for i, piece in enumerate(pieces))
            whole = whole >> np.uint64(first % own) & np.uint64(2 ** min(width, 64) - 1)
            parts.append(whole.astype(f"u{np.dtype(dtype).itemsize}").view(dtype))
        return tuple(parts) if target.parts else parts[0]

    return regrouped


def _replaced(whole: Value, part: Value, indices: list[int]) -> Value:
    if not indices:
        return part
    at = indices[0]
    return (*whole[:at], _replaced(whole[at], part, indices[1:]), *whole[at + 1 :])


def _member(whole: Value, indices: list[int]) -> Value:
    for index in indices:
        whole = whole[index]
    return whole


def element(vector: Value, index: Value) -> Value:
    if index.ndim == 0:
        return vector[int(index) % len(vector)]
    chosen = vector[0]
    for i, part in enumerate(vector):
        chosen = where(index == i, part, chosen)
    return chosen


def _address(offset: int, scales: tuple[int, ...]) -> Function:
    shift, factors = np.int64(offset), [np.int64(scale) for scale in scales]

    def address(base: Value, *indices: Value) -> Value:
        base = base + shift if offset else base
        for index, factor in zip(indices, factors, strict=True):
            base = base + index * factor
        return base

    return address


def _narrowed(function: Function, type_: Type) -> Function:
    """The optimiser makes integers of odd widths, such as i33, which are held without a sign."""
    type_ = type_.scalar
    if type_.kind != "int" or type_.bits in (1, 8, 16, 32) or type_.bits >= 64:
        return function
    mask = dtype_of(type_)(2**type_.bits - 1)
    return lambda *values: function(*values) & mask


def function_of(found: Instruction) -> Function:
    """For an instruction that needs nothing but its operands."""
    op, type_ = found.op, found.type
    if op == "gep":
        return _address(*found.detail)
    if op == "select":
        return where
    if op == "bitcast":
        return _bitcast(found.args[0].type, type_)
    if op == "extractelement":
        return element
    if op == "insertelement":
        return lambda v, new, at: tuple(where(at == i, new, old) for i, old in enumerate(v))
    if op == "shufflevector":
        picks = [int(pick) for pick in constant(found.args[2])]
        return lambda a, b, _: tuple((*a, *b)[pick] for pick in picks)
    if op == "extractvalue":
        return partial(_member, indices=found.detail)
    if op == "insertvalue":
        return partial(_replaced, indices=found.detail)
    if op in CASTS:
        function = _cast(op, found.args[0].type.scalar, type_.scalar)
    elif op in ("icmp", "fcmp"):
        function = _comparison(op, found.detail)
    else:
        is_bit = dtype_of(type_) is np.bool_ and op in ("add", "sub")
        function = _BINARY["xor" if is_bit else op]
    function = _narrowed(function, type_)
    return partial(each, function) if is_compound(type_) else function
