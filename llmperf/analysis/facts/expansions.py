"""The instructions that a GPU's compiler makes of division and of math functions.

Profilers count compiled instructions (add + multiply + 2 x fused multiply-add), so one `a / b` or
`exp(x)` in the source is several flops.

The figures come from one-function kernels compiled by nvcc 13.0 for sm_80 with default options (no
fast math). Their machine code was stepped through in an emulator, leaving out what a copy kernel
also does and instructions that are predicated off. Each is the rounded mean over eight ordinary
arguments: 0.7 to 1.4, or 0.1 to 0.9 for asin, acos, atanh, erfinv and normcdfinv, and 1.2 to 1.9
for acosh. Quotients in fmod and remainder are 2 to 5, and integer operands fit in 32 bits. The slow
paths for denormals, huge angles and NaN are thus left out. None was read from a GPU's counters.
"""

from typing import NamedTuple


class Expansion(NamedTuple):
    flops32: int  # FADD + FMUL + 2 x FFMA
    flops64: int  # DADD + DMUL + 2 x DFMA
    fp32: int  # instructions on that pipe, with compares, min/max and selects
    fp64: int
    special: int  # MUFU, and the conversions and roundings that run at its rate
    other: int  # integer, logic, moves, branches
    depth: int  # instructions on the longest dependent path


_Row = tuple[int, int, int, int, int, int, int]

# The fields of Expansion, for 32 bits and for 64.
_PRECISE: dict[str, tuple[_Row, _Row]] = {
    "div": ((10, 0, 6, 0, 1, 1, 6), (2, 15, 3, 8, 1, 2, 9)),
    "div_const": ((10, 0, 6, 0, 0, 3, 3), (2, 15, 3, 8, 1, 4, 3)),
    "rcp": ((5, 0, 3, 0, 1, 4, 4), (0, 10, 1, 5, 1, 2, 6)),
    "sqrt": ((6, 0, 4, 0, 1, 3, 4), (0, 13, 0, 8, 1, 7, 8)),
    "rsqrt": ((0, 0, 1, 0, 1, 0, 1), (0, 8, 0, 5, 1, 6, 5)),
    "cbrt": ((10, 0, 13, 0, 2, 0, 11), (2, 15, 4, 12, 7, 18, 24)),
    "rcbrt": ((10, 0, 13, 0, 2, 0, 9), (2, 18, 4, 13, 6, 17, 21)),
    "hypot": ((14, 0, 14, 0, 1, 8, 13), (0, 17, 3, 15, 1, 20, 19)),
    "rhypot": ((8, 0, 10, 0, 1, 4, 10), (0, 16, 0, 12, 1, 16, 15)),
    "exp": ((10, 0, 6, 0, 1, 3, 7), (0, 29, 1, 15, 0, 11, 16)),
    "exp2": ((0, 0, 1, 0, 1, 0, 1), (0, 28, 1, 16, 0, 9, 17)),
    "exp10": ((10, 0, 6, 0, 1, 3, 7), (0, 32, 1, 17, 0, 11, 18)),
    "expm1": ((20, 0, 22, 0, 2, 1, 14), (0, 34, 6, 19, 0, 20, 22)),
    "log": ((24, 0, 17, 0, 1, 9, 16), (0, 44, 0, 28, 1, 22, 23)),
    "log2": ((26, 0, 19, 0, 1, 9, 18), (0, 47, 0, 30, 1, 22, 25)),
    "log10": ((25, 0, 18, 0, 1, 9, 17), (0, 47, 0, 30, 1, 22, 25)),
    "log1p": ((26, 0, 15, 0, 1, 12, 17), (0, 45, 2, 29, 1, 24, 24)),
    "logb": ((1, 0, 1, 0, 1, 9, 5), (0, 1, 0, 4, 1, 15, 3)),
    "pow": ((61, 0, 57, 0, 5, 19, 30), (0, 123, 5, 86, 1, 48, 65)),
    "powi": ((61, 0, 56, 0, 6, 20, 30), (0, 123, 5, 85, 2, 63, 66)),
    "sin": ((18, 0, 14, 0, 2, 7, 11), (0, 24, 2, 15, 2, 16, 14)),
    "cos": ((18, 0, 14, 0, 2, 7, 11), (0, 24, 2, 15, 2, 17, 15)),
    "sincos": ((24, 0, 18, 0, 2, 8, 13), (0, 36, 0, 21, 2, 18, 16)),
    "tan": ((21, 0, 14, 0, 3, 4, 14), (0, 52, 0, 30, 3, 12, 29)),
    "sinpi": ((15, 0, 14, 0, 3, 9, 10), (0, 23, 2, 13, 3, 17, 14)),
    "cospi": ((15, 0, 14, 0, 2, 11, 10), (0, 23, 2, 12, 2, 21, 16)),
    "sincospi": ((24, 0, 18, 0, 3, 11, 10), (0, 35, 0, 20, 3, 24, 18)),
    "asin": ((22, 0, 19, 0, 1, 4, 17), (0, 35, 3, 20, 0, 10, 16)),
    "acos": ((24, 0, 20, 0, 1, 4, 18), (0, 35, 0, 20, 0, 13, 16)),
    "atan": ((19, 0, 15, 0, 1, 7, 15), (0, 46, 3, 27, 1, 11, 29)),
    "atan2": ((29, 0, 24, 0, 1, 12, 20), (2, 61, 15, 39, 1, 12, 38)),
    "sinh": ((20, 0, 16, 0, 3, 5, 10), (1, 39, 6, 22, 1, 22, 25)),
    "cosh": ((11, 0, 10, 0, 3, 3, 12), (0, 38, 0, 20, 1, 15, 24)),
    "tanh": ((13, 0, 11, 0, 2, 3, 7), (1, 36, 3, 21, 6, 15, 27)),
    "asinh": ((33, 0, 23, 0, 3, 13, 26), (0, 67, 6, 42, 3, 31, 41)),
    "acosh": ((36, 0, 25, 0, 2, 13, 25), (0, 63, 8, 40, 2, 30, 38)),
    "atanh": ((30, 0, 21, 0, 2, 14, 23), (3, 61, 6, 38, 2, 23, 36)),
    "erf": ((16, 0, 19, 0, 1, 12, 11), (1, 78, 3, 42, 5, 5, 44)),
    "erfc": ((53, 0, 38, 0, 4, 5, 24), (0, 112, 4, 62, 2, 26, 42)),
    "erfcx": ((39, 0, 25, 0, 2, 8, 22), (0, 75, 1, 41, 2, 15, 38)),
    "erfinv": ((21, 0, 12, 0, 1, 6, 12), (0, 89, 1, 49, 1, 19, 50)),
    "erfcinv": ((22, 0, 14, 0, 1, 6, 13), (0, 90, 0, 52, 1, 17, 51)),
    "normcdf": ((61, 0, 47, 0, 4, 11, 32), (0, 119, 6, 68, 2, 29, 49)),
    "normcdfinv": ((25, 0, 16, 0, 1, 6, 15), (0, 95, 0, 56, 1, 17, 55)),
    "lgamma": ((22, 0, 16, 0, 0, 11, 13), (0, 45, 0, 25, 0, 27, 27)),
    "tgamma": ((20, 0, 19, 0, 2, 9, 15), (2, 47, 12, 26, 1, 20, 31)),
    "fmod": ((10, 0, 15, 0, 2, 10, 8), (0, 1, 0, 3, 0, 84, 30)),
    "remainder": ((12, 0, 17, 0, 3, 13, 9), (0, 3, 0, 7, 0, 86, 31)),
    "round": ((1, 0, 1, 0, 1, 2, 3), (0, 1, 0, 1, 1, 3, 3)),
    "rint": ((0, 0, 0, 0, 1, 0, 1), (0, 0, 0, 0, 1, 0, 1)),
    "floor": ((0, 0, 0, 0, 1, 0, 1), (0, 0, 0, 0, 1, 0, 1)),
    "ceil": ((0, 0, 0, 0, 1, 0, 1), (0, 0, 0, 0, 1, 0, 1)),
    "trunc": ((0, 0, 0, 0, 1, 0, 1), (0, 0, 0, 0, 1, 0, 1)),
    "ldexp": ((4, 0, 4, 0, 0, 11, 10), (0, 4, 0, 4, 0, 13, 10)),
    "frexp": ((1, 0, 5, 0, 0, 11, 8), (0, 0, 0, 1, 0, 13, 6)),
    "modf": ((1, 0, 2, 0, 1, 1, 3), (0, 1, 0, 2, 1, 4, 3)),
    "fmin": ((0, 0, 1, 0, 0, 0, 1), (0, 0, 1, 1, 0, 5, 3)),
    "fdim": ((1, 0, 3, 0, 0, 0, 2), (0, 1, 2, 2, 0, 0, 2)),
    "copysign": ((0, 0, 0, 0, 0, 1, 1), (0, 0, 0, 0, 0, 1, 1)),
    "nextafter": ((0, 0, 10, 0, 0, 13, 6), (0, 0, 0, 8, 0, 20, 6)),
    "idiv": ((0, 0, 0, 0, 3, 17, 9), (0, 0, 0, 0, 3, 20, 9)),
    "irem": ((0, 0, 0, 0, 3, 15, 10), (0, 0, 0, 0, 3, 20, 10)),
    "idiv_const": ((0, 0, 0, 0, 0, 4, 3), (0, 0, 0, 0, 0, 16, 10)),
    "irem_const": ((0, 0, 0, 0, 0, 5, 4), (0, 0, 0, 0, 0, 19, 12)),
}

# __expf and its kin, or PTX's `.approx` instruction where CUDA has no such intrinsic.
_FAST: dict[str, _Row] = {
    "fast_div": (2, 0, 4, 0, 1, 0, 4),
    "fast_rcp": (1, 0, 3, 0, 1, 1, 3),
    "ftz_div": (1, 0, 1, 0, 1, 0, 2),  # under fast math, which has no denormals to scale
    "ftz_rcp": (0, 0, 0, 0, 1, 0, 1),
    "fast_sqrt": (0, 0, 1, 0, 1, 0, 1),
    "fast_rsqrt": (0, 0, 1, 0, 1, 0, 1),
    "fast_exp": (1, 0, 2, 0, 1, 0, 2),
    "fast_exp2": (0, 0, 1, 0, 1, 0, 1),
    "fast_exp10": (1, 0, 2, 0, 1, 0, 2),
    "fast_log": (1, 0, 2, 0, 1, 0, 2),
    "fast_log2": (0, 0, 1, 0, 1, 0, 1),
    "fast_log10": (1, 0, 2, 0, 1, 0, 2),
    "fast_pow": (1, 0, 3, 0, 2, 0, 3),
    "fast_sin": (1, 0, 1, 0, 1, 0, 2),
    "fast_cos": (1, 0, 1, 0, 1, 0, 2),
    "fast_tan": (2, 0, 3, 0, 3, 0, 4),
    "fast_sincos": (1, 0, 1, 0, 2, 0, 2),
    "fast_tanh": (0, 0, 0, 0, 1, 0, 1),
}

_SAME_AS = {"fmax": "fmin", "nearbyint": "rint", "scalbn": "ldexp"}

# Near the median of the transcendental functions in both precisions.
_MIDDLING = "log"


def expansion(name: str, bits: int) -> Expansion:
    """What one call costs. `name` is the C name without a suffix; half is costed as 32 bits.

    `powi` of 32 bits is `powf(x, n)`. C++ promotes `pow(float, int)` to the `pow` of 64 bits.
    """
    if name in _FAST and bits != 64:
        return Expansion(*_FAST[name])
    name = name.removeprefix("fast_")  # doubles have no fast forms
    single, double = _PRECISE.get(_SAME_AS.get(name, name), _PRECISE[_MIDDLING])
    return Expansion(*(double if bits == 64 else single))
