"""A table's arguments, fitted to the kernel that the compiler found."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from llmperf.analysis.binding import bind
from llmperf.analysis.unit import Kernel, Unit
from llmperf.arguments import Argument, Parameter
from llmperf.data.importing.timing import Given
from llmperf.errors import LaunchError, SourceError


def _takes(kernel: Kernel, args: Sequence[Given]) -> bool:
    stated = [(given.name, given.is_buffer) for given in args]
    return stated == [(parameter.name, parameter.is_pointer) for parameter in kernel.parameters]


def kernel_of(unit: Unit, name: str, args: Sequence[Given] | None) -> Kernel:
    if name or len(unit.kernels) < 2:
        return unit.select(name or None)
    found = [kernel for kernel in unit.kernels if args is not None and _takes(kernel, args)]
    if len(found) != 1:
        raise SourceError(
            f"{len(found)} of the source's {len(unit.kernels)} kernels take these arguments: "
            "name the one that was timed in a kernel column."
        )
    return found[0]


def _stated(parameter: Parameter, amount: str) -> Any:
    try:
        parts = [part.strip() for part in amount.strip("{}").split(",")]
        values = [int(part) if part.lstrip("-").isdigit() else float(part) for part in parts]
        is_number = all(map(math.isfinite, values))
    except (OverflowError, ValueError):
        values, is_number = [], False
    if is_number and not parameter.is_pointer:
        return values if len(values) > 1 else values[0]
    if is_number and len(values) == 1 and values[0] >= 1 and not values[0] % 1:
        return {"bytes": int(values[0]) * parameter.size_bytes}
    wanted = "a positive count of elements" if parameter.is_pointer else "a finite number"
    raise LaunchError(f"Argument '{parameter.name}' is given as {amount[:40]!r}: give {wanted}.")


def _by_default(parameter: Parameter, items: int) -> Any:
    """cldrive's own choice: the global size, cast as C casts it, for each length and value."""
    if parameter.is_pointer:
        return {"bytes": items * parameter.size_bytes}
    if [field.name for field in parameter.fields] != [""]:
        raise LaunchError(
            f"Argument '{parameter.name}' is {parameter.type}, which cldrive cannot make: check "
            "that this is the source that was timed."
        )
    field = parameter.fields[0]
    value = np.array(items).astype(field.dtype).item() if field.is_integer else float(items)
    return value if parameter.is_scalar else [value] * field.count


def arguments_of(kernel: Kernel, args: Sequence[Given] | None, items: int) -> list[Argument]:
    parameters = kernel.parameters
    if args is None:
        values = [_by_default(parameter, items) for parameter in parameters]
    elif _takes(kernel, args):
        values = [_stated(p, given.amount) for p, given in zip(parameters, args, strict=True)]
    else:
        taken = ", ".join("*" * p.is_pointer + p.name for p in parameters)
        stated = ", ".join("*" * given.is_buffer + given.name for given in args)
        raise LaunchError(
            f"{kernel.name} takes ({taken}) and the table gives ({stated[:300]}): check that this "
            "is the source that was timed."
        )
    return [argument for argument in bind(kernel, values) if argument is not None]
