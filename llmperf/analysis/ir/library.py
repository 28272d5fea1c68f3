"""Calls of OpenCL's, CUDA's and LLVM's built-in functions, in one vocabulary.

Those that touch memory become loads, stores and atomics. Ids become `id`, and barriers `barrier`.
The rest stay calls, under the plain name of the C function, with `u` before an unsigned one.
"""

import re

from llmperf.analysis.ir.builder import Builder, long
from llmperf.analysis.ir.nodes import (
    F32,
    I32,
    I64,
    VOID,
    Instruction,
    Operand,
    Type,
    floating,
    integer,
    pointer,
    vector,
)

# Not one of NVPTX's own: images and textures, which are read through a cache of their own.
IMAGE_SPACE = 9
_IGNORED = re.compile(
    r"llvm\.(lifetime|dbg|assume|experimental\.noalias|invariant|trap|prefetch|nvvm\.membar"
    r"|nvvm\.bar\.warp|nvvm\.fence|stack)|((read_|write_)?mem_fence|atomic_work_item_fence"
    r"|prefetch|sub_group_barrier)$"
)
_BARRIERS = re.compile(r"llvm\.nvvm\.bar|(barrier|work_group_barrier|wait_group_events)$")
_REGISTERS = {"tid": "local_id", "ntid": "local_size", "ctaid": "group_id", "nctaid": "groups"}
_IDS = {
    **dict.fromkeys(("laneid", "get_sub_group_local_id"), "lane"),
    **dict.fromkeys(("warpid", "get_sub_group_id"), "warp"),
    **dict.fromkeys(("warpsize", "get_sub_group_size", "get_max_sub_group_size"), "warp_size"),
    "get_num_sub_groups": "warps",
    "get_work_dim": "dimensions",
    "get_local_linear_id": "local_rank",
    "get_global_linear_id": "rank",
}
_IMAGE_SIDES = ("get_image_width", "get_image_height", "get_image_depth")
_SYNONYMS = {
    **{"fmuladd": "fma", "mad": "fma", "minnum": "min", "maxnum": "max", "fmin": "min"},
    **{"fmax": "max", "minimumnum": "min", "maximumnum": "max", "minimum": "min"},
    **{"maximum": "max", "smin": "min", "smax": "max", "fabs": "abs", "ctpop": "popcount"},
    **{"popc": "popcount", "ctlz": "clz", "cttz": "ctz", "powr": "pow", "pown": "powi"},
    **{"divide": "div", "fdivide": "div", "recip": "rcp", "nearbyint": "rint", "ex2": "exp2"},
    **{"roundeven": "rint", "lg2": "log2", "mulhi": "mul_hi", "umulhi": "umul_hi", "fdiv": "div"},
    **{"frcp": "rcp", "drcp": "rcp", "ddiv": "div", "fsqrt": "sqrt", "dsqrt": "sqrt"},
    **{"frsqrt": "fast_rsqrt", "scalbn": "ldexp", "lrint": "rint", "llrint": "rint"},
    **{"lround": "round", "llround": "round"},
}
_UNSIGNED = ("min", "max", "clamp", "abs", "mul_hi")
_ROUNDINGS = {"_rte": "_rint", "_rtp": "_ceil", "_rtn": "_floor"}
_ENDS_IN_F = ("erf", "modf", "normcdf")
# The format of an image is the host's secret; four bytes a pixel is the commonest.
_PIXEL_BYTES = 4
_MAX_UNROLLED_COPIES = 32


def plain_name(symbol: str) -> str:
    if mangled := re.match(r"_Z(\d+)", symbol):
        end = mangled.end() + int(mangled[1])
        name = re.sub(r"^(native|half)_", "fast_", symbol[mangled.end() : end])
        if name.startswith("convert_"):
            rounding = (
                _ROUNDINGS.get(name[-4:], "") if re.match(r"(Dv\d+_)?[fd]", symbol[end:]) else ""
            )
            is_whole = not re.match(r"convert_(float|double|half)", name)
            saturation = ("_usat" if name[8] == "u" else "_sat") * ("_sat" in name)
            name = "convert" + saturation + rounding * is_whole
        if (name in _UNSIGNED or name.startswith("convert")) and re.match(
            r"(Dv\d+_)?[htjm]", symbol[end:]
        ):
            name = "u" + name
    elif symbol.startswith("llvm."):
        name = symbol.removeprefix("llvm.").removeprefix("nvvm.").split(".")[0]
        name = f"fast_{name}" if ".approx" in symbol else name
    else:
        name = re.sub(r"_r[nzud]$", "", symbol.removeprefix("__nv_"))
        name = name if name in _ENDS_IN_F else name.removesuffix("f")
    prefix = "fast_" * name.startswith("fast_")
    return prefix + _SYNONYMS.get(name.removeprefix(prefix), name.removeprefix(prefix))


def _unit(size: int) -> Type:
    return integer(8 * size) if size <= 4 else vector(I32, size // 4)


def _copy(out: Builder, target: Operand, source: Operand | None, size: Operand, align: int) -> None:
    """memcpy, or memset without a source, in the widest pieces that the alignment allows."""
    known = size.value if isinstance(size.value, int) else 0
    width = next(n for n in (16, 8, 4, 2, 1) if align % n == known % n == 0)
    unit = _unit(width)

    def piece(at: Operand) -> None:
        value = Operand(unit, None if unit.parts else 0)
        if source:
            value = out.emit("load", unit, out.offset(source, at, 1), detail=width)
        out.emit("store", VOID, out.offset(target, at, 1), value, detail=width)

    if 0 < known <= width * _MAX_UNROLLED_COPIES:
        for at in range(0, known, width):
            piece(long(at))
    else:
        out.loop(long(0), out.widened(size), long(width), piece)


def _group_copy(out: Builder, symbol: str, args: list[Operand]) -> None:
    """async_work_group_copy: the group's work-items take the elements in turn."""
    element = re.search(r"AS\d(?:Dv(\d+)_)?(Dh|\w)", symbol)
    count, code = (int(element[1] or 1), element[2]) if element else (1, "f")
    scalar = {"c": 8, "h": 8, "s": 16, "t": 16, "Dh": 16, "l": 64, "m": 64, "d": 64}.get(code, 32)
    unit = _unit(vector(integer(scalar), count).size)

    def piece(index: Operand) -> None:
        apart = out.emit("mul", I64, index, args[3]) if "strided" in symbol else index
        target, source = (
            out.offset(p, index if p.type.bits == 3 else apart, unit.size) for p in args[:2]
        )
        value = out.emit("load", unit, source, detail=unit.size)
        out.emit("store", VOID, target, value, detail=unit.size)

    first, step = (out.widened(out.ask(what)) for what in ("local_rank", "group_items"))
    out.loop(first, args[2], step, piece)


def _vector_access(out: Builder, name: str, call: Instruction) -> Operand:
    is_load = name.startswith("vload")
    type_ = call.type if is_load else call.args[0].type
    stored = type_
    if "_half" in name:
        stored = vector(floating(16), type_.length) if type_.parts else floating(16)
    stride = stored.size if "a_half" in name else stored.stored_bytes
    address = out.offset(call.args[-1], call.args[-2], stride)
    if is_load:
        value = out.emit("load", stored, address, detail=stored.scalar.size)
        return value if stored == type_ else out.emit("fpext", type_, value)
    value = call.args[0] if stored == type_ else out.emit("fptrunc", stored, call.args[0])
    return out.emit("store", VOID, address, value, detail=stored.scalar.size)


def _atomic(out: Builder, name: str, call: Instruction) -> Operand:
    operation = re.sub(r"^atom(ic)?_(fetch_)?|_explicit$", "", name)
    address, *rest = call.args
    if operation == "load":
        return out.emit("load", call.type, address, detail=call.type.size)
    if operation in ("store", "init"):
        return out.emit("store", VOID, address, rest[0], detail=rest[0].type.size)
    if operation in ("inc", "dec"):
        operation, rest = "add" if operation == "inc" else "sub", [Operand(call.type, 1)]
    if operation.startswith("compare_exchange"):
        out.emit("atomic", rest[1].type, address, rest[1], rest[1], detail="cmpxchg")
        return Operand(call.type, 1)
    return out.emit("atomic", call.type, address, *(rest or [Operand(I32, 1)]), detail=operation)


def _pixel(out: Builder, image: Operand, coordinates: list[Operand], size: int) -> Operand:
    """An image is taken to be as large as the launch."""
    base = out.emit("image", pointer(IMAGE_SPACE), image)
    return out.emit("pixel", base.type, base, *coordinates, detail=size)


def _image_access(out: Builder, name: str, call: Instruction) -> Operand:
    if name.startswith("__llmperf"):
        size = call.args[1].value if isinstance(call.args[1].value, int) else _PIXEL_BYTES
        address = _pixel(out, call.args[0], call.args[2:5], size)
        if name != "__llmperf_texture":
            return out.emit("store", VOID, address, call.args[-1], detail=size)
        return out.emit("load", F32, address, detail=size)
    where = next(arg for arg in call.args[1:] if arg.type.kind != "ptr")
    address = _pixel(out, call.args[0], [where], _PIXEL_BYTES)
    if name.startswith("read"):
        return out.emit("load", call.type, address, detail=_PIXEL_BYTES)
    return out.emit("store", VOID, address, call.args[-1], detail=_PIXEL_BYTES)


def _assembly(out: Builder, call: Instruction) -> Operand:
    """Inline PTX counts as one instruction, unless it is a lane's id or a plain access."""
    text, args = call.detail, call.args
    if "%laneid" in text and call.type == I32:
        return out.ask("lane")
    if re.search(r"\bbar(rier)?\.sync", text):
        return out.emit("barrier", VOID)
    if args and args[0].type.size == 8 and (access := re.search(r"\b(ld|st)\.(?!shared)", text)):
        address = out.emit("inttoptr", pointer(), args[0])
        if access[1] == "ld" and call.type != VOID:
            return out.emit("load", call.type, address, detail=call.type.size)
        if len(args) > 1:
            unit = _unit(sum(arg.type.size for arg in args[1:]))
            value = Operand(unit, None if unit.parts else 0)
            return out.emit("store", VOID, address, value, detail=unit.size)
    return out.emit("call", call.type, *args, detail="asm")


def _query(out: Builder, symbol: str, name: str, type_: Type) -> Operand | None:
    register, _, axis = symbol.removeprefix("llvm.nvvm.read.ptx.sreg.").partition(".")
    if register in _REGISTERS:
        return out.ask(_REGISTERS[register], "xyz".index(axis))
    if what := _IDS.get(register) or _IDS.get(name):
        return out.emit("id", type_, detail=(what, 0))
    if name in _IMAGE_SIDES:
        return out.ask("global_size", _IMAGE_SIDES.index(name))
    if name == "get_image_dim":
        sides = Operand(type_, None)
        for axis_ in range(min(type_.length, 3)):
            sides = out.emit(
                "insertelement", type_, sides, out.ask("global_size", axis_), long(axis_)
            )
        return sides
    return None


def _warp_call(out: Builder, symbol: str, call: Instruction) -> Operand:
    """Shuffles as (value, lane or distance, packed width), and votes as (predicate)."""
    words = symbol.split(".")
    args = call.args[1:] if "sync" in words else call.args
    return out.emit(
        "call", call.type, *args, detail=f"{words[2]}_{words[3 + (words[3] == 'sync')]}"
    )


def lower_call(out: Builder, call: Instruction, align: int) -> Operand | None:
    """Emits what stands for the call, and returns its value. `align` is that of its pointers."""
    symbol, args = call.detail, call.args
    if symbol.startswith("asm "):
        return _assembly(out, call)
    name = plain_name(symbol)
    if _IGNORED.match(symbol) or _IGNORED.match(name):
        return Operand(call.type, 0)
    if found := _query(out, symbol, name, call.type):
        return found
    if _BARRIERS.match(symbol) or _BARRIERS.match(name):
        out.emit("barrier", VOID)
        if call.type == VOID:
            return None
        vote = "reduce_add" if "popc" in symbol else "all" if "and" in symbol else "any"
        predicate = out.emit("zext", I32, args[-1]) if args[-1].type != I32 else args[-1]
        return out.emit("call", call.type, predicate, detail=f"work_group_{vote}")
    if redux := re.match(r"llvm\.nvvm\.redux\.sync\.u?(\w+)", symbol):
        return out.emit("call", call.type, args[0], detail=f"sub_group_reduce_{redux[1]}")
    if re.match(r"llvm\.nvvm\.(shfl|vote)\.", symbol):
        return _warp_call(out, symbol, call)
    if name in ("memcpy", "memmove", "memset") and len(args) > 2:
        _copy(out, args[0], None if name == "memset" else args[1], args[2], align)
        return args[0]
    if name.startswith("async_work_group"):
        _group_copy(out, symbol, args)
        return Operand(call.type, 0)
    if re.match(r"v(load|store)(\d|a?_half)", name):
        return _vector_access(out, name, call)
    if name in ("ldg", "ldu"):
        return out.emit("load", call.type, args[0], detail=call.type.size)
    if re.match(r"atom(ic)?_", name) and args and args[0].type.kind == "ptr":
        return _atomic(out, name, call)
    if re.match(r"(read|write)_image|__llmperf_(texture|surface)", name):
        return _image_access(out, name, call)
    if name in ("to_global", "to_local", "__to_global", "__to_local", "expect", "threadlocal"):
        return args[0]
    if "sincos" in name and args[-1].type.kind == "ptr":
        sine = out.emit("call", args[0].type, args[0], detail=name)
        cosine = out.emit("call", args[0].type, args[0], detail="free_cos")
        for target, value in zip(args[:0:-1], (cosine, sine), strict=False):
            out.emit("store", VOID, target, value, detail=value.type.size)
        return sine
    return out.emit("call", call.type, *args, detail=name)
