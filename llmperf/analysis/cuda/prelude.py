"""What goes before the cut source: only the headers that it names something from."""

import re
from collections.abc import Collection, Iterable

from llmperf.analysis.cuda.cut import VECTOR_TYPE
from llmperf.analysis.cuda.toolchain import OWN_HEADERS, nvidia_folders

# Each of our headers, and the names that call for it. It includes the others that it needs.
_PARTS = {
    "vectors.h": rf"(make_)?{VECTOR_TYPE.pattern}",
    "math.h": (
        r"(__)?(a?(sin|cos|tan)h?|atan2|(sin|cos|sincos)(pi)?|exp(2|10|m1)?|log(2|10|1p|b)?|ilogb"
        r"|r?(sqrt|cbrt|hypot|norm[34]d)|powi?|erfc?(inv|x)?|[lt]gamma|normcdf(inv)?|[jy][01n]"
        r"|cyl_bessel_i[01]|f(abs|min|max|ma|mod|dim|divide)|l?l?(abs|round|rint)|floor|ceil|trunc"
        r"|nearbyint|copysign|remainder|remquo|nextafter|ldexp|scalbl?n|frexp|modf|nan|saturate"
        r"|u?(ll)?(min|max)|is(nan|inf|finite)|finite|signbit)f?|__[fd]\w+_r[nzud]"
    ),
    "intrinsics.h": (
        r"__(popc|clz|ffs|brev|fns|byte_perm|funnelshift_|u?mul(24|hi|64hi)|u?sad|u?r?hadd|dp[24]a"
        r"|v[a-z]+[24]|v[a-z3]+_[su](16x2|32)|\w+_as_|\w+2\w+_r[nzud]|double2(hi|lo)int|hiloint2|(ld|st)(g|c[agsv]|lu|w[bt])"
        r"|is(Global|Shared|Constant|Local)|cvta_|nanosleep|pipeline_)\w*|clock(64)?|clock_t"
    ),
    "warp.h": r"__(shfl|ballot|any|all|uni|activemask|match_|reduce_)\w*",
    "atomics.h": r"atomic[A-Z]\w*",
    "fp16.h": r"(__)?(nv_)?half2?|make_half2|__\w*half\w*",
    "bf16.h": r"(__|nv_|make_)\w*bfloat16\w*",
    "fp8.h": r"__nv_fp8\w*",
    "textures.h": r"(tex|surf)(\dD|Cubemap)\w*|cuda(Texture|Surface)Object_t",
    "runtime.h": r"cuda[A-Z]\w*|CU[a-z]+|FILE",
    "groups.h": r"cooperative_groups",
    "random.h": r"curand\w*",
    "complex.h": r"(make_)?cu(Float|Double)?Complex|cuC[a-z]+",
    "wmma.h": r"nvcuda",
    "collectives.h": r"cub",
}
_TRIGGERS = {header: re.compile(pattern) for header, pattern in _PARTS.items()}
_VARIABLE_NAMED_HALF = re.compile(r"\b(?:int|unsigned|size_t|float|double) (half)\b")
# These are written out one by one, since many programs define some of them differently.
_TYPEDEFS = {
    **{f"{u}int{kind}{bits}_t": f"__{u.upper()}INT{kind.upper()}{bits}_TYPE__"
       for u in ("", "u") for kind in ("", "_least") for bits in (8, 16, 32, 64)},
    **{f"{u}int_fast{bits}_t": f"__{u.upper()}INT{8 if bits == 8 else 64}_TYPE__"
       for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"u_int{bits}_t": f"__UINT{bits}_TYPE__" for bits in (8, 16, 32, 64)},
    **{u + name: f"unsigned {name}" for u in ("u", "u_") for name in ("short", "int", "long")},
    **dict.fromkeys(("size_t", "uintptr_t", "uintmax_t"), "unsigned long"),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t", "intmax_t", "off_t", "time_t"), "long"),
    **{"u_char": "unsigned char", "float_t": "float", "double_t": "double"},
}  # fmt: skip
# The standard headers, each of which takes tenths of a second, and the names that call for them.
_STANDARD = {
    "type_traits": (
        r"is_\w+|(enable_if|conditional|decay|common_type|underlying_type|invoke_result|void"
        r"|aligned_storage|(remove|add)_\w+|make_(un)?signed|alignment_of|extent|rank)(_t|_v)?"
        r"|(integral|bool)_constant|(true|false)_type|(con|dis)junction(_v)?|negation(_v)?"
    ),
    "limits": r"numeric_limits",
    "utility": r"pair|make_pair|move|forward|declval|exchange|(make_)?(index|integer)_sequence\w*",
    "tuple": r"tuple\w*|make_tuple|tie|get|apply",
    "array": r"array",
    "functional": r"plus|minus|multiplies|divides|negate|(less|greater)(_equal)?|equal_to|function",
    "algorithm": r"clamp|minmax|(min|max)_element|(lower|upper)_bound|sort|fill|copy",
    "iterator": r"iterator_traits|\w+_iterator_tag|distance|advance",
    "cstddef": r"byte|nullptr_t|max_align_t",
    "memory": r"(shared|unique)_ptr",
    "bit": r"bit_cast|popcount|count[lr]_zero",
    **{name: name for name in ("initializer_list", "vector", "string", "map", "set", "list")},
    **{name: name for name in ("unordered_map", "unordered_set", "optional", "atomic", "ratio")},
}
_STANDARD_TRIGGERS = {header: re.compile(pattern) for header, pattern in _STANDARD.items()}


def _own(header: str) -> str:
    return f'#include "{OWN_HEADERS / header}"'


def _called_for(triggers: dict[str, re.Pattern[str]], names: Collection[str]) -> list[str]:
    return [header for header, pattern in triggers.items() if any(map(pattern.fullmatch, names))]


def _from_std(text: str, declared: Collection[str]) -> set[str]:
    """The names that `text` takes from the standard library, or from one that mirrors it."""
    names = set(re.findall(r"\b(?:std|thrust)\s*::\s*(\w+)", text))
    if re.search(r"\busing\s+namespace\s+(?:std|thrust)\s*;", text):
        unqualified = re.findall(r"\b(\w+)<|\b(swap|string|make_pair|make_tuple)\b", text)
        names |= {a or b for a, b in unqualified}.difference(declared)
    return names


def _typedefs(names: Collection[str], declared: Collection[str]) -> Iterable[str]:
    for name, meaning in _TYPEDEFS.items():
        if name in names:
            yield f"namespace std {{ typedef {meaning} {name}; }}"
            if name not in declared:
                yield f"typedef {meaning} {name};"


def own_prelude(text: str, names: set[str], declared: set[str]) -> str:
    """For a source that uses `names`, and itself defines the types and variables `declared`."""
    from_std = _from_std(text, declared)
    standard = _called_for(_STANDARD_TRIGGERS, from_std)
    # The cut has `uint3` in every list of names, and core.h defines it.
    ignored = {"uint3", *_VARIABLE_NAMED_HALF.findall(text)}
    parts = _called_for(_TRIGGERS, names - declared - ignored)
    if "std" in names and "math.h" in parts:
        parts.append("std_math.h")
    if from_std & {"min", "max", "swap"}:
        if standard:
            standard.append("algorithm")
        else:
            parts.append("std_algorithm.h")
    if "complex" in from_std:
        parts.append("std_complex.h")
    lines = [_own("core.h"), *(f"#include <{header}>" for header in standard), *map(_own, parts)]
    if "textures.h" in parts and re.search(r"\btexture\s*<", text):
        lines.append("#define texture __device__ __llmperf_reference")
    if names & {"thrust", "cuda"} - declared:
        lines.append(_own("std_mirrors.h"))
    return "\n".join([*lines, *_typedefs(names, declared), ""])


def nvidia_prelude(text: str, names: set[str], declared: set[str], absent: Iterable[str]) -> str:
    """NVIDIA's headers, with those of them that the source includes. `text` may be empty."""
    folders = nvidia_folders()
    # CUB and Thrust take seconds to read, and often serve only the host code.
    unused = tuple(f"{library}/" for library in ("cub", "thrust") if library not in names)
    theirs = [h for h in absent if any((folder / h).is_file() for folder in folders)]
    theirs = [h for h in theirs if not h.startswith(unused)]
    from_std = _from_std(text, declared)
    standard = _called_for(_STANDARD_TRIGGERS, from_std) + sorted(from_std & {"complex"})
    standard += ["algorithm"] if from_std & {"min", "max", "swap"} else []
    lines = [_own("nvidia.h"), *(f"#include <{header}>" for header in [*standard, *theirs])]
    if "random.h" in _called_for(_TRIGGERS, names - declared):
        lines.append(_own("random.h"))
    return "\n".join([*lines, *_typedefs(names, declared), ""])
