"""What each instruction amounts to on a GPU: operations, flops, and instructions by pipe."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from llmperf.analysis.facts.addresses import Addresses
from llmperf.analysis.facts.code import Code, loses_nothing
from llmperf.analysis.facts.expansions import expansion
from llmperf.analysis.facts.requests import Request, kept_in_registers
from llmperf.analysis.ir.nodes import Instruction, Operand, Type
from llmperf.analysis.running.lanes import is_collective

_FREE = {"phi", "freeze", "alloca", "image", "ret", "unreachable", "fneg", "bitcast", "trunc"}
_FREE |= {"zext", "sext", "ptrtoint", "ptrtoaddr", "inttoptr", "addrspacecast", "shufflevector"}
_FREE |= {"extractelement", "insertelement", "extractvalue", "insertvalue"}
_CONVERSIONS = {"fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
_ARITHMETIC = {"fadd": "add", "fsub": "add", "fmul": "mul"}
_FLOPS = {"add": 1, "mul": 1, "fma": 2}
# Built-ins by their basic operations on each component; "other" is a compare, select or the like.
_SIMPLE: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("abs", "uabs", "free_cos", "saturate", "canonicalize"), ()),
    **dict.fromkeys(("min", "max", "umin", "umax", "copysign", "select", "bitselect"), ("other",)),
    **dict.fromkeys(("clamp", "uclamp", "step", "sign"), ("other", "other")),
    **dict.fromkeys(("degrees", "radians", "fmul", "dmul"), ("mul",)),
    **dict.fromkeys(("fadd", "dadd", "fsub", "dsub", "fract"), ("add",)),
    **dict.fromkeys(("fma", "fmaf"), ("fma",)),
    "mix": ("add", "fma"),
    "cross": ("mul", "fma"),
    "smoothstep": ("add", "add", "div", "fma", "mul", "mul"),
}
# The kinds of operation that functions are counted as. The rest are "function".
_FAMILIES = {
    "mul": "i(div|rem)_const",
    "other": "floor|ceil|trunc|rint|round|fdim|ldexp|frexp|modf",
    "div": "(fast_|ftz_)?(div|rcp|div_const|idiv|irem)",
    "sqrt": "(fast_)?r?sqrt",
    "fast": "fast_.*",
    "exp": "exp(2|10|m1)?|tanh",
    "log": "log(2|10|1p)?",
    "pow": "powi?",
    "trig": "(sin|cos|tan|sincos)(pi)?",
}
_FLUSHING = {"div_const": "mul", "div": "ftz_div", "rcp": "ftz_rcp"}
_HAVE_FAST_FORMS = {"div", "div_const", "rcp", "sqrt", "exp", "exp10", "log", "log2", "log10"}
_HAVE_FAST_FORMS |= {"pow", "sin", "cos", "tan", "sincos", "tanh"}
# What is left of a power without its logarithm.
_POWER_OF_FIXED_BASE = 0.4
_GEOMETRIC = ("dot", "length", "distance", "normalize")
_MULTIPLYING = ("mul", "mul24", "umul24", "mad24", "mul_hi", "umul_hi", "mad_hi")
_FUSED_INTO = {"fmul": ("fadd", "fsub"), "mul": ("add", "sub"), "shl": ("add", "gep")}


@dataclass
class Cost:
    """Of one instruction, for each work-item that runs it and for each warp."""

    items: Counter[str] = field(default_factory=Counter)
    warps: Counter[str] = field(default_factory=Counter)
    depth: float = 0  # dependent instructions from its operands to its result
    fast_math: bool = False

    def issue(self, pipe: str, count: int = 1) -> None:
        self.warps[f"instructions.{pipe}"] += count

    def operate(self, kind: str, type_: Type, count: int) -> None:
        """`kind` is a basic operation or a function's name."""
        bits = type_.scalar.bits
        precision = f"fp{bits}" if type_.scalar.kind == "float" else "int"
        if self.fast_math and bits != 64 and kind in _HAVE_FAST_FORMS:
            kind = _FLUSHING.get(kind, f"fast_{kind}")
        if kind in ("add", "mul", "fma", "other"):
            self.items[f"operations.{precision}_{kind}"] += count
            self.items[f"{precision}_flops"] += (
                0 if precision == "int" else _FLOPS.get(kind, 0) * count
            )
            self.issue(precision, math.ceil(count / 2) if precision == "fp16" else count)
            self.depth += 1
            return
        own = expansion(kind, bits)
        family = next(
            (name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, kind)), "function"
        )
        self.items[f"operations.{precision}_{family}"] += count
        self.items.update(fp32_flops=own.flops32 * count, fp64_flops=own.flops64 * count)
        pipes = {"fp32": own.fp32, "fp64": own.fp64, "special": own.special, "int": own.other}
        for pipe, instructions in pipes.items():
            self.issue(pipe, instructions * count)
        self.depth += own.depth

    def shorten(self, share: float) -> None:
        """The same operations, in fewer instructions."""
        for counts in (self.items, self.warps):
            for name in (
                name for name in counts if not name.startswith(("operations.", "packed.", "calls."))
            ):
                counts[name] = round(counts[name] * share)

    def convert(self, source: Type, target: Type, count: int) -> None:
        floats = [type_.scalar.bits for type_ in (source, target) if type_.scalar.kind == "float"]
        if floats:
            self.items[f"operations.fp{max(floats)}_convert"] += count
            self.issue("special" if min(floats) > 16 else "fp16", count)
            self.depth += 3


def _number(operand: Operand) -> float | None:
    """A constant's value, or the first of a constant vector's."""
    value = operand.value[0].value if isinstance(operand.value, tuple) else operand.value
    return value if isinstance(value, int | float) else None


def _fusions(code: Code) -> tuple[set[Instruction], set[Instruction]]:
    """The sums that take a product in, and the products that need no instruction of their own."""
    sums: set[Instruction] = set()
    products: set[Instruction] = set()
    candidates = [found for found in code.instructions if found.op in _FUSED_INTO]
    for found in sorted(candidates, key=lambda product: len(code.users[product.name])):
        users, block = code.users[found.name], code.block_of[found]
        near = (user for user in users if code.block_of[user] is block and user not in sums)
        free = {user for user in near if user.op in _FUSED_INTO[found.op]}
        if len(free) == len(users):
            products.add(found)
        # A float product is fused wherever it can be, even if it is also needed by itself.
        if found.op == "fmul" or (found.op == "mul" and found in products):
            sums |= free
    return sums, products


def _is_extension(found: Instruction) -> bool:
    """A half of the pair of shifts, or the mask, by which the optimiser widens an int."""
    is_up = found.op == "shl" and (_number(found.args[1]) or 0) >= 32
    return found.type.bits == 64 and (is_up or loses_nothing(found))


def _access(cost: Cost, found: Instruction, request: Request) -> None:
    space, size, width = request
    if space == "register":
        return
    value = found.args[1].type if found.op == "store" else found.type
    length = f"x{value.length}" * (value.kind == "vector")
    cost.items[f"accessed.{value.scalar.kind}{8 * value.scalar.size}{length}"] += 1
    if found.op == "atomic":
        cost.items[f"{'local' if space == 'local' else 'global'}_atomics"] += 1
        if space == "local" and found.type.kind == "float":  # a loop round a compare-and-swap
            cost.operate("add", found.type, 1)
    elif space in ("global", "local"):
        cost.items[f"{space}_{found.op}_bytes"] += size
    else:
        cost.items[f"{space}_bytes"] += size
    if width:
        is_float = found.op == "atomic" and found.type.scalar.kind == "float"
        cost.items[f"operations.{'float_' * is_float}{found.op}"] += -(-width // 16)
        cost.issue("memory", -(-width // 16))


def _geometric(cost: Cost, name: str, type_: Type, prefix: str) -> None:
    cost.operate("add", type_, type_.length * (name == "distance"))
    cost.operate("mul", type_, 1 + type_.length * (name == "normalize"))
    cost.operate("fma", type_, type_.length - 1)
    if name != "dot":
        cost.operate("rsqrt" if name == "normalize" else f"{prefix}sqrt", type_, 1)
    cost.depth += type_.length - 2


def _call(cost: Cost, found: Instruction) -> None:
    name, type_, args = found.detail, found.type, found.args
    plain = name.removeprefix("fast_")
    cost.items[f"calls.{name}"] += max(own.length for own in (type_, *(a.type for a in args)))
    worked_on = next(
        (t for t in (type_, *(a.type for a in args)) if t.scalar.kind == "float"), type_
    )
    if is_collective(name):
        steps = 5 if "reduce" in name or "scan" in name else 1
        cost.items["operations.shuffle"] += steps
        cost.issue("memory" if name.startswith("shfl") or steps > 1 else "int", steps)
        cost.depth += 6 * steps
    elif name == "__llmperf_tensor":
        cost.items["tensor_flops"] += int(_number(args[0]) or 0)
        cost.issue("tensor")
        cost.depth += 8
    elif args and re.search(r"convert|(float|double|int|ll)2[a-z]|^fpto", name):
        cost.convert(args[0].type, type_, type_.length)
    elif worked_on.scalar.kind != "float" or name == "asm" or name.startswith("is"):
        kind = "mul" if plain in _MULTIPLYING else "other"
        for _ in range(1 + ("clamp" in name)):
            cost.operate(kind, Type("int"), type_.length)
    elif plain in _GEOMETRIC:
        _geometric(cost, plain, args[0].type, name.removesuffix(plain))
    else:
        for kind in _SIMPLE.get(plain, (name,)):
            cost.operate(
                kind, worked_on, min(worked_on.length, 3) if plain == "cross" else worked_on.length
            )


def _division(found: Instruction) -> str:
    divisor = _number(found.args[1])
    is_shift = bool(divisor) and math.frexp(abs(divisor or 1))[0] == 0.5
    if found.op == "frem":
        return "fmod"
    if found.op == "fdiv":
        is_reciprocal = _number(found.args[0]) in (1, -1)
        return "mul" if is_shift else "div_const" if divisor else "rcp" if is_reciprocal else "div"
    return "other" if is_shift else f"i{found.op[1:]}" + "_const" * bool(divisor)


def _cost(found: Instruction, is_fused: bool, fast_math: bool) -> Cost:
    cost, op, type_ = Cost(fast_math=fast_math), found.op, found.type
    if op in ("br", "switch", "barrier"):
        cost.issue("control", op == "barrier" or len(found.args[:4]))
        cost.items["barriers"] += op == "barrier"
        cost.items["branches"] += op != "barrier" and bool(found.args)
    elif op == "call":
        _call(cost, found)
    elif op in _CONVERSIONS:
        cost.convert(found.args[0].type, type_, type_.length)
    elif op[1:] in ("div", "rem"):
        cost.operate(_division(found), type_, type_.length)
    elif op in _ARITHMETIC:
        cost.operate("fma" if is_fused else _ARITHMETIC[op], type_, type_.length)
    elif op == "fcmp":
        cost.operate("other", found.args[0].type, type_.length)
    elif op in ("gep", "pixel"):
        cost.operate("add", Type("int"), len(found.args) - 1)
        cost.depth = len(found.args) - 1
    elif op == "id":
        cost.operate("other", Type("int"), int(found.detail[0].endswith(("id", "rank", "lane"))))
    elif op not in _FREE and not _is_extension(found):
        kind = "mul" if is_fused or op == "mul" else "add" if op in ("add", "sub") else "other"
        cost.operate(kind, Type("int"), type_.length)
    for name, count in list(cost.items.items()) if type_.kind == "vector" else ():
        if name.startswith("operations."):
            cost.items[name.replace("operations", "packed")] = (
                count * (type_.length - 1) // type_.length
            )
    return cost


def _is_stored_sign(code: Code, found: Instruction) -> bool:
    """A change of sign is free as part of other arithmetic, and else is an addition."""
    is_sign = found.op == "fneg" or (found.detail == "abs" and found.type.scalar.kind == "float")
    return is_sign and any(user.op == "store" for user in code.users[found.name])


def _has_fixed_base(code: Code, found: Instruction) -> bool:
    """Whether it is a power whose logarithm the compiler takes once, or before the loop."""
    if found.op != "call" or found.detail not in ("pow", "powi"):
        return False
    source, loop = code.source(found.args[0]), code.flow.loop_of[code.block_of[found].label]
    is_outside = not source or code.block_of[source].label not in loop.labels
    return not found.args[0].name or (loop.parent is not None and is_outside)


def find_costs(
    addresses: Addresses, requests: dict[Instruction, Request], fast_math: bool
) -> dict[Instruction, Cost]:
    code = addresses.code
    sums, products = _fusions(code)
    costs = {}
    folded: set[str] = set()  # functions of constants, which a GPU's compiler works out
    for found in code.instructions:
        is_pure = found.name and found.args and found.op not in ("phi", "load", "atomic")
        is_pure = is_pure and not (found.op == "call" and is_collective(found.detail))
        if is_pure and all(arg.name is None or arg.name in folded for arg in found.args):
            folded.add(found.name)
            costs[found] = Cost()
        elif found in addresses.spare:
            costs[found] = Cost()
        elif found in requests:
            _access(costs.setdefault(found, Cost()), found, requests[found])
        elif _is_stored_sign(code, found):
            costs.setdefault(found, Cost()).operate("add", found.type, found.type.length)
        else:
            costs[found] = Cost() if found in products else _cost(found, found in sums, fast_math)
        if found.is_copy:
            own = (n for name, n in costs[found].items.items() if name.startswith("operations."))
            costs[found].items["unrolled_operations"] = sum(own)
        if _has_fixed_base(code, found):
            costs[found].shorten(_POWER_OF_FIXED_BASE)
    for loop in code.flow.loops:
        costs[loop.header.instructions[-1]].items["loop_trips"] += 1
        for store, first in kept_in_registers(code, loop):  # asked for, though no request is made
            costs[store].items["global_load_bytes"] += requests[store].size_bytes
            if first:
                del costs[first].items["global_load_bytes"]
    return costs
