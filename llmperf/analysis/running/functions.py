"""Built-in functions as NumPy functions. An unknown one gives arbitrary, repeatable values."""

import operator
from functools import partial, reduce

import numpy as np

from llmperf.analysis.ir.nodes import Instruction, Operand
from llmperf.analysis.running.operations import Function, as_unsigned, element
from llmperf.analysis.running.values import (
    Value,
    constant,
    dtype_of,
    each,
    scrambled,
    signed,
    unsigned,
    where,
)

_SAME_IN_NUMPY = {"sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin"}
_SAME_IN_NUMPY |= {"cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "rint", "abs"}
_SAME_IN_NUMPY |= {"hypot", "fmod", "copysign", "ldexp", "sign", "isnan", "isinf", "isfinite"}


_CHECKED = ("umul", "smul", "uadd", "sadd", "usub", "ssub")


def _bit_length(a: Value) -> Value:
    return np.frexp(unsigned(a).astype(np.float64))[1]


def _high_half(a: Value, b: Value) -> Value:
    if a.itemsize == 8:
        return a.astype(np.float64) * b.astype(np.float64) / 2.0**64
    return a.astype(np.int64) * b.astype(np.int64) >> 8 * a.itemsize


def _funnel(high: Value, low: Value, by: Value) -> Value:
    bits = 8 * high.itemsize
    by = unsigned(by) % bits
    return signed(unsigned(high) << by | unsigned(low) >> bits - by)


def _reversed(a: Value, piece: int) -> Value:
    bits, a = 8 * a.itemsize, unsigned(a)
    return sum((a >> i & 2**piece - 1) << bits - piece - i for i in range(0, bits, piece))


def _clamp(a: Value, low: Value, high: Value) -> Value:
    return np.minimum(np.maximum(a, low), high)


def _is_of_class(a: Value, classes: Value) -> Value:
    """llvm.is.fpclass: two bits for NaN, then eight that run from -inf to +inf."""
    size = 1 * (a != 0) + (np.abs(a) >= np.finfo(a.dtype).tiny) + np.isinf(a)
    bit = np.where(np.isnan(a), 1, np.where(np.signbit(a), 5 - size, 6 + size))
    return classes >> bit & 1


_ELEMENTWISE: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2")},
    **dict.fromkeys(("fma", "mad24"), lambda a, b, c: a * b + c),
    **dict.fromkeys(("mul24", "umul24"), operator.mul),
    **dict.fromkeys(("pow", "powi"), np.float_power),
    "rotate": lambda a, by: _funnel(a, a, by),
    "abs": lambda a, *_: np.abs(a),
    "uabs": lambda a: a,
    "min": np.fmin,
    "max": np.fmax,
    "umin": as_unsigned(np.minimum),
    "umax": as_unsigned(np.maximum),
    "clamp": _clamp,
    "uclamp": as_unsigned(_clamp),
    "saturate": lambda a: _clamp(a, 0, 1),
    "div": operator.truediv,
    "rcp": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "exp10": lambda a: 10.0**a,
    "round": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "fract": lambda a, *_: a - np.floor(a),
    "sincos": np.sin,
    "free_cos": np.cos,
    "mix": lambda a, b, t: a + (b - a) * t,
    "step": lambda edge, a: a >= edge,
    "abs_diff": lambda a, b: np.abs(a - b),
    "hadd": lambda a, b: a + b >> 1,
    "add_sat": operator.add,
    "sub_sat": operator.sub,
    **dict.fromkeys(("usub", "usub_sat"), as_unsigned(lambda a, b: np.maximum(a, b) - b)),
    "mul_hi": _high_half,
    "umul_hi": lambda a, b: _high_half(unsigned(a), unsigned(b)),
    "popcount": lambda a: np.bitwise_count(unsigned(a)),
    "clz": lambda a, *_: 8 * a.itemsize - _bit_length(a),
    "ctz": lambda a, *_: np.bitwise_count(unsigned((a & -a) - 1)),
    "fshl": _funnel,
    "fshr": lambda high, low, by: where(by == 0, low, _funnel(high, low, -by)),
    "bswap": partial(_reversed, piece=8),
    "bitreverse": partial(_reversed, piece=1),
    "bitselect": lambda a, b, c: (signed(a) & ~signed(c) | signed(b) & signed(c)).view(a.dtype),
    "is": _is_of_class,
    "isequal": operator.eq,
    "isnotequal": operator.ne,
    "isgreater": operator.gt,
    "isgreaterequal": operator.ge,
    "isless": operator.lt,
    "islessequal": operator.le,
}


def _parts(value: Value) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else (value,)


def _dot(a: Value, b: Value) -> Value:
    return sum(_parts(each(operator.mul, a, b)))


def _length(a: Value) -> Value:
    return np.sqrt(_dot(a, a))


def _cross(a: Value, b: Value) -> Value:
    return (*(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)), *(0 * w for w in a[3:]))


_OF_VECTORS: dict[str, Function] = {
    "dot": _dot,
    "length": _length,
    "distance": lambda a, b: _length(each(operator.sub, a, b)),
    "normalize": lambda a: each(operator.truediv, a, _length(a)),
    "cross": lambda a, b: (*_cross(a[:3], b[:3]), *a[3:]),
    "any": lambda a: reduce(operator.or_, _parts(a)) < 0,
    "all": lambda a: reduce(operator.and_, _parts(a)) < 0,
    "select": lambda a, b, c: where(
        each(lambda m: m < 0, c) if isinstance(c, tuple) else c != 0, b, a
    ),
    "shuffle": lambda a, picks: tuple(element(a, pick) for pick in picks),
}


def _arbitrary(*values: Value) -> Value:
    """Between zero and two, so that an integer result is 0 or 1."""
    parts = (part for value in values for part in _parts(value) if not isinstance(part, tuple))
    seed = sum((signed(part).astype(np.int64) for part in parts), np.int64(1))
    return scrambled(seed) / 2.0**30


def _conversion(name: str, bits: int) -> Function:
    """convert, then perhaps _sat or _usat, then perhaps a rounding; from unsigned after a u."""
    rounding = (
        getattr(np, name.rpartition("_")[2]) if name.endswith(("rint", "ceil", "floor")) else None
    )
    low = 0 if "_usat" in name else -(2 ** (bits - 1))

    def convert(a: Value) -> Value:
        a = unsigned(a) if name[0] == "u" else rounding(a) if rounding else a
        if "sat" in name and bits < 64:
            return np.clip(a.astype(np.float64), low, low + 2**bits - 1).astype(np.int64)
        return a

    return convert


def is_known(name: str) -> bool:
    name = name.removeprefix("fast_")
    return "convert" in name or name in _ELEMENTWISE or name in _OF_VECTORS or name in _CHECKED


def call_of(found: Instruction) -> Function:
    name, type_ = found.detail.removeprefix("fast_"), found.type
    zero = constant(Operand(type_, None))
    if type_.kind in ("struct", "array"):
        # Of LLVM's sums and products with an overflow flag, the product is the common one.
        first = operator.mul if "mul" in name else operator.sub if "sub" in name else operator.add
        return lambda *values: (first(*values), *zero[1:]) if name in _CHECKED else zero
    function = _OF_VECTORS.get(name) or partial(each, _ELEMENTWISE.get(name, _arbitrary))
    if name.startswith(("convert", "uconvert")):
        function = partial(each, _conversion(name, type_.scalar.bits))
    # A true comparison of vectors has all bits set.
    dtype, sign = dtype_of(type_), -1 if name.startswith("is") and type_.parts else 1

    def call(*values: Value) -> Value:
        try:
            result = function(*values)
        except (TypeError, ValueError):  # the user's own function, by a built-in's name
            result = _arbitrary(*values)
        if len(_parts(result)) != len(_parts(zero)) or not type_.parts:
            result = _parts(result)[0]
        return each(
            lambda part, _: np.asarray(part * sign if sign < 0 else part).astype(dtype)[()],
            result,
            zero,
        )

    return call
