"""Arguments as users give them, checked against the kernel's parameters."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from llmperf.analysis.sizing import Call, complete
from llmperf.analysis.unit import Kernel
from llmperf.arguments import Argument, Buffer, Parameter
from llmperf.core import Launch, Sizes, format_sizes
from llmperf.errors import LaunchError

# What drivers tend to choose, and the most that every GPU takes.
_USUAL_GROUP_ITEMS = 256


def _refuse(parameter: Parameter, given: Any, wanted: str) -> LaunchError:
    shown = f"a {given.dtype} array" if isinstance(given, np.ndarray) else f"{given!r:.40}"
    return LaunchError(
        f"Argument '{parameter.name}' ({parameter.type}) got {shown}: give {wanted}."
    )


def _scalar(parameter: Parameter, given: Any) -> int | float:
    field = parameter.fields[0]
    if isinstance(given, np.ndarray | np.generic) and given.size == 1:
        given = given.item()
    if not field.is_integer:
        if not isinstance(given, float) and not (isinstance(given, int) and abs(given) < 1e308):
            raise _refuse(parameter, given, "a number")
        return float(given)
    limits = np.iinfo(field.dtype)
    if not isinstance(given, int | float) or not limits.min <= given <= limits.max or given % 1:
        raise _refuse(parameter, given, f"an integer from {limits.min} to {limits.max}")
    return int(given)


def _packed(parameter: Parameter, given: Any) -> bytes:
    """A vector from its components, or a vector or struct from its bytes."""
    field, packed = parameter.fields[0], given
    if isinstance(given, Mapping) and given.keys() == {"raw"}:
        try:
            packed = bytes.fromhex(given["raw"])
        except (TypeError, ValueError):
            raise _refuse(parameter, given, 'an even number of hex digits as "raw"') from None
    elif isinstance(given, np.ndarray | np.void) and given.dtype.kind == "V":
        packed = given.tobytes()
    elif isinstance(given, list | tuple | np.ndarray) and not field.name and np.ndim(given) == 1:
        components = [_scalar(parameter, component) for component in given]
        if len(components) == 3:
            components.append(0)
        packed = np.array(components, field.dtype).tobytes()
    if not isinstance(packed, bytes | bytearray) or len(packed) != parameter.size_bytes:
        other = "" if field.name else ", or a list of its components"
        raise _refuse(parameter, given, f"its {parameter.size_bytes} bytes{other}")
    return bytes(packed)


def _buffer(parameter: Parameter, given: Any) -> Buffer:
    if isinstance(given, Mapping) and given.keys() == {"bytes"}:
        size = given["bytes"]
        if isinstance(size, int | float | np.integer) and 1 <= size < 2**62 and not size % 1:
            return Buffer(int(size))
    elif isinstance(given, np.ndarray) and given.size and given.dtype.kind in "biufcV":
        field = parameter.fields[0]
        is_plain = len(parameter.fields) == 1 and not field.name and "void" not in parameter.type
        # NumPy's default float64 and int64 would otherwise be read as pairs of 32-bit numbers.
        if is_plain and given.dtype.kind in "iuf" and given.dtype != np.uint8:
            if field.is_integer and given.dtype.kind == "f":
                raise _refuse(parameter, given, f"an array of {field.dtype}")
            given = given.astype(field.dtype, copy=False)
        if parameter.space == "local":
            return Buffer(given.nbytes)
        if given.dtype.kind in "iu":
            return Buffer(
                given.nbytes, int(given.min()), int(given.max()) + 1, data=given.tobytes()
            )
        return Buffer(given.nbytes, data=given.tobytes())
    raise _refuse(parameter, given, 'a NumPy array, or {"bytes": n} with n above zero')


def bind(kernel: Kernel, args: Any) -> list[Argument | None]:
    """One item a parameter, None where the user gave none."""
    names = [parameter.name for parameter in kernel.parameters]
    signature = f"{kernel.name}({', '.join(names)})"
    if args is None:
        args = {}
    if isinstance(args, Mapping):
        if unknown := [name for name in args if name not in names]:
            raise LaunchError(f"{signature} has no argument {unknown[0]!r}: check the name.")
        args = [args.get(name) for name in names]
    if not isinstance(args, list | tuple) or len(args) != len(names):
        raise LaunchError(
            f"{signature} takes {len(names)} arguments: give a list of that length, with None for "
            "those to infer, or a dict by name."
        )
    bound: list[Argument | None] = []
    for parameter, given in zip(kernel.parameters, args, strict=True):
        if given is None or parameter.space == "opaque":
            bound.append(None)
        elif parameter.is_pointer:
            bound.append(_buffer(parameter, given))
        else:
            bound.append((_scalar if parameter.is_scalar else _packed)(parameter, given))
    return bound


def usual_lsize(gsize: Sizes, most_items: int = _USUAL_GROUP_ITEMS) -> Sizes:
    """The largest near-square group that divides `gsize`."""
    lsize, room = [], most_items
    for dimensions_left, size in zip(range(len(gsize), 0, -1), reversed(gsize), strict=True):
        side = 2 ** int(math.log2(room) / dimensions_left) if dimensions_left > 1 else room
        lsize.append(next(n for n in range(side, 0, -1) if size % n == 0))
        room //= lsize[-1]
    return tuple(reversed(lsize))


def _assumptions(kernel: Kernel, given: Sequence[Argument | None], call: Call) -> list[str]:
    assumed = []
    for parameter, own, value in zip(kernel.parameters, given, call.arguments, strict=True):
        if own is None and isinstance(value, Buffer):
            assumed.append(f"{parameter.name}[{value.size_bytes // parameter.size_bytes}]")
        elif own is None and parameter.space != "opaque":
            assumed.append(f"{parameter.name}={'{...}' if isinstance(value, bytes) else value}")
    return [f"Assumed {', '.join(assumed)}; set args to change that."] if assumed else []


def resolve(kernel: Kernel, launch: Launch, args: Any) -> tuple[Call, list[str]]:
    """A user's launch made whole, local size too, and sentences that say what was assumed."""
    given = bind(kernel, args)
    launch = kernel.constrain(launch)
    notes = []
    if launch.lsize is None:
        sizes = (usual_lsize(launch.gsize, _USUAL_GROUP_ITEMS >> i) for i in range(6))
        calls = (complete(kernel, Launch(launch.gsize, lsize), given) for lsize in sizes)
        fitting = next((call.launch for call in calls if not call.overruns_array), None)
        launch = fitting or Launch(launch.gsize, usual_lsize(launch.gsize))
        notes.append(f"Assumed lsize {format_sizes(launch.lsize)}.")
    if len(launch.gsize) < kernel.dimensions:
        notes.append(
            f"{kernel.name} uses {kernel.dimensions} dimensions and gsize has {len(launch.gsize)}."
        )
    call = complete(kernel, launch, given)
    return call, notes + _assumptions(kernel, given, call)
