"""Values in a run: a NumPy scalar where all work-items agree, else an array; a vector is a tuple.

An array's last axis is the work-item within its group, and the one before it the group. Each loop
whose trips are run side by side adds an axis in front. Integers are signed, of the IR's own width.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from llmperf.analysis.ir.nodes import Operand, Type

Value = Any
TRUE = np.True_
_SIGNED = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64}
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_FLOATS = {2: np.float16, 4: np.float32, 8: np.float64}


def dtype_of(type_: Type) -> Any:
    type_ = type_.scalar
    if type_.kind == "float":
        return _FLOATS[type_.size]
    return (
        np.bool_ if type_.kind == "int" and type_.bits == 1 else _SIGNED.get(type_.size, np.int64)
    )


def is_compound(type_: Type) -> bool:
    return type_.kind in ("vector", "array", "struct")


def constant(operand: Operand) -> Value:
    type_, value = operand
    if is_compound(type_):
        parts = [Operand(member, None) for _, member in type_.members()]
        return tuple(map(constant, value if isinstance(value, tuple) else parts))
    if type_.kind == "float":
        with np.errstate(over="ignore"):
            return dtype_of(type_)(value or 0)
    return np.uint64((value if isinstance(value, int) else 0) % 2**64).astype(dtype_of(type_))


def unsigned(value: Value) -> Value:
    return value.view(_UNSIGNED[value.itemsize])


def signed(value: Value) -> Value:
    return value.view(_SIGNED[value.itemsize])


def where(mask: Value, chosen: Value, other: Value) -> Value:
    if isinstance(chosen, tuple):
        masks = mask if isinstance(mask, tuple) else (mask,) * len(chosen)
        return tuple(map(where, masks, chosen, other))
    if mask.ndim == 0 or chosen is other:
        return chosen if mask.ndim or mask else other
    return np.where(mask, chosen, other)


def each(function: Callable[..., Value], *values: Value) -> Value:
    """`function` of each component; a scalar goes with all of a vector's."""
    count = next((len(value) for value in values if isinstance(value, tuple)), None)
    if count is None:
        return function(*values)
    columns = [value if isinstance(value, tuple) else (value,) * count for value in values]
    return tuple(each(function, *row) for row in zip(*columns, strict=False))


def scrambled(value: Value) -> Value:
    """31 random-looking bits for each 64-bit integer (the constants are SplitMix64's)."""
    mixed = unsigned(value) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return signed(mixed >> np.uint64(33))
