"""Complete a launch's arguments: scalars, buffer sizes, and data that keeps indices in range."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from llmperf.analysis.assuming.guesser import Guess, guess_scalars
from llmperf.analysis.filling import filling_scalars
from llmperf.analysis.outline import ANY, Interval, Outline
from llmperf.analysis.scalars import choose_scalars, draw, slots
from llmperf.analysis.unit import Kernel
from llmperf.arguments import FLOAT_RANGE, Argument, Buffer, Parameter
from llmperf.core import Launch
from llmperf.errors import LaunchError

# An index that reaches this far past the launch's own sizes has overflowed or is unknown.
_UNBOUNDED_ELEMENTS = 2**31 - 1024
# The longest mean row of a sparse matrix whose offsets are generated.
_MAX_STEP = 1024
# What an unknown value is taken to be, to size a buffer whose index depends on one.
_HOPED_RANGE = (0, 256)


@dataclass(frozen=True)
class Call:
    """A launch with every argument known."""

    launch: Launch
    arguments: tuple[Argument, ...]
    effort: float  # grows as the run time does, from one launch of a kernel to another
    overruns_array: bool  # the launch may index past an array that the kernel declares
    short_buffers: tuple[tuple[str, int], ...]  # given ones that it may overrun, and bytes needed
    guessed: tuple[int, ...] = ()  # buffers whose reach the outline does not bound
    guessed_limits: tuple[str, ...] = ()  # scalars that loops grow with, and that nothing decided
    stated: tuple[str, ...] = ()  # scalars that were read from the host code


def _integer_max(parameter: Parameter) -> int:
    return min((int(np.iinfo(f.dtype).max) for f in parameter.fields if f.is_integer), default=0)


def _contents(outline: Outline, position: int, launch: Launch, rng: random.Random | None) -> Buffer:
    """A buffer of no size yet, whose integers suit what the kernel does with them."""
    own = [access for access in outline.accesses if access.parameter == position]
    buffer = Buffer(0, read=any(access.reads for access in own) or not outline.complete)
    loops = [
        b for b in outline.bounds if b.is_loop and position in outline.sources(b.large, "load")
    ]
    if any(position in outline.sources(loop.small, "load") for loop in loops):
        return replace(buffer, low=0, step=draw(2, 32, rng))
    if loops:
        return replace(buffer, high=17)
    indexed = [a for a in outline.accesses if position in outline.sources(a.end, "load")]
    if indexed:
        # Eight bytes an element, at most, in an array of bins.
        arrays = [max(access.array_bytes // 8, 1) for access in indexed if access.array_bytes]
        return replace(buffer, low=0, high=min([launch.items, *arrays]))
    return buffer


def _merged(parameter: Parameter, given: Argument | None, made: Buffer) -> Buffer:
    if not isinstance(given, Buffer):
        return made
    if given.data is None:
        return replace(made, size_bytes=given.size_bytes, is_null=given.is_null)
    # Real offsets are summed up by their mean rise, which is the mean trips of their loop.
    rise = (given.high - given.low) * parameter.size_bytes / given.size_bytes
    return replace(given, read=made.read, step=made.step and max(1, math.ceil(rise)))


def _loaded(parameter: Parameter, buffer: Buffer, offset: Interval) -> Interval:
    if not (limit := _integer_max(parameter)):
        return FLOAT_RANGE if buffer.data is None else ANY
    if buffer.step:
        low, high = (end / parameter.size_bytes * buffer.step for end in offset)
        most = limit if buffer.data is None else buffer.high - 1
        return min(max(low, 0), most), min(high + buffer.step - 1, most)
    return buffer.low, min(buffer.high - 1, limit)


def given_scalars(kernel: Kernel, given: Sequence[Argument | None]) -> dict[str, float]:
    values = {}
    for key, _, dtype, position, offset in slots(kernel):
        argument = given[position]
        if isinstance(argument, bytes):
            values[key] = np.frombuffer(argument, dtype, 1, offset).item()
        elif isinstance(argument, int | float):
            values[key] = argument
    return values


def _by_value(kernel: Kernel, position: int, scalars: dict[str, float]) -> Argument:
    parameter = kernel.parameters[position]
    packed = bytearray(parameter.size_bytes)
    for key, name, dtype, owner, offset in slots(kernel):
        if owner != position:
            continue
        if not dtype.startswith("float") and scalars[key] > (limit := int(np.iinfo(dtype).max)):
            if limit >= _UNBOUNDED_ELEMENTS:
                raise LaunchError(
                    f"Argument '{name}' would be {scalars[key]}, which does not fit its type "
                    f"({dtype}): use a smaller gsize, or give the argument."
                )
            scalars[key] = limit
        if parameter.is_scalar:
            return scalars[key]
        np.frombuffer(packed, dtype, 1, offset)[0] = scalars[key]
    return bytes(packed)


def _scalars(
    kernel: Kernel, launch: Launch, given: Sequence[Argument | None], rng: random.Random | None
) -> Guess:
    known = given_scalars(kernel, given)
    sized = {i: a for i, a in enumerate(given) if isinstance(a, Buffer) and a.size_bytes}
    known |= filling_scalars(kernel, launch, known, sized)
    if rng:
        return Guess(choose_scalars(kernel, launch, known, rng).values)
    return guess_scalars(kernel, launch, known, {i: a.size_bytes for i, a in sized.items()})


def _reach(
    outline: Outline, position: int, parameter: Parameter, launch: Launch, ranges: list[Interval]
) -> tuple[int, bool]:
    """How many elements of a buffer are reached, and whether that covers every access."""
    ends = [ranges[a.end][1] for a in outline.accesses if a.parameter == position]
    limit = max(_UNBOUNDED_ELEMENTS, 64 * launch.items) * parameter.size_bytes
    counts = [math.ceil(end / parameter.size_bytes) for end in ends if 0 < end < limit]
    return max([1, *counts]), outline.complete and max(ends, default=0) < limit


def complete(
    kernel: Kernel,
    launch: Launch,
    given: Sequence[Argument | None] | None = None,
    rng: random.Random | None = None,
) -> Call:
    """Fill in what `given` leaves as None: at random with an `rng`, else with likely values."""
    outline, parameters = kernel.outline, kernel.parameters
    arguments = list([None] * len(parameters) if given is None else given)
    scalars, limits, stated = _scalars(kernel, launch, arguments, rng)
    buffers: dict[int, Buffer] = {}
    for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
        if parameter.is_pointer:
            buffers[position] = _merged(
                parameter, argument, _contents(outline, position, launch, rng)
            )
        elif argument is None:
            arguments[position] = _by_value(kernel, position, scalars)

    def load(position: int, offset: Interval) -> Interval:
        return _loaded(parameters[position], buffers[position], offset)

    _fit_indices(outline, parameters, launch, scalars, buffers)
    ranges, short, guessed = outline.evaluate(launch, scalars, load), [], []
    for position, buffer in buffers.items():
        parameter = parameters[position]
        count, is_known = _reach(outline, position, parameter, launch, ranges)
        if not (buffer.size_bytes or is_known or buffer.is_null):
            guessed.append(position)
            hoped = outline.evaluate(launch, scalars, load, unknown=_HOPED_RANGE)
            hoped_count, _ = _reach(outline, position, parameter, launch, hoped)
            count = max(count, hoped_count, _room(parameter, launch, scalars))
        # The reach is an over-estimate, so only a wide miss is worth a word.
        if 0 < 2 * buffer.size_bytes < count * parameter.size_bytes:
            short.append((parameter.name, count * parameter.size_bytes))
        arguments[position] = replace(
            buffer,
            size_bytes=buffer.size_bytes or count * parameter.size_bytes * (not buffer.is_null),
        )

    typical = outline.evaluate(launch, scalars, load, typical=True)
    return Call(
        launch,
        tuple(argument for argument in arguments if argument is not None),
        effort=min(launch.items * (1 + sum(typical[node][1] for node in outline.trips)), 1e30),
        overruns_array=any(0 < a.array_bytes < ranges[a.end][1] < 2**30 for a in outline.accesses),
        short_buffers=tuple(short),
        guessed=tuple(guessed),
        guessed_limits=tuple(dict.fromkeys(n for key, n, *_ in slots(kernel) if key in limits)),
        stated=tuple(dict.fromkeys(n for key, n, *_ in slots(kernel) if key in stated)),
    )


def _room(parameter: Parameter, launch: Launch, scalars: Mapping[str, float]) -> int:
    """Where an index is unknown, twice the largest count in sight is usually enough elements."""
    if parameter.space == "local":
        return 4 * launch.group_items
    counts = [n for n in scalars.values() if isinstance(n, int) and n <= 64 * launch.items]
    return 2 * max([launch.items, *counts]) + 1024


def _fit_indices(
    outline: Outline,
    parameters: Sequence[Parameter],
    launch: Launch,
    scalars: dict[str, float],
    buffers: dict[int, Buffer],
) -> None:
    """Shrink generated indices until they stay inside the buffers whose sizes the user fixed."""
    fixed = [
        a for a in outline.accesses if a.parameter is not None and buffers[a.parameter].size_bytes
    ]
    for source in {s for access in fixed for s in outline.sources(access.end, "load")}:
        if buffers[source].step and buffers[source].data is None:
            buffers[source] = replace(buffers[source], step=_MAX_STEP)  # so as to fill them, too
    for access in fixed:
        assert access.parameter is not None
        room = buffers[access.parameter].size_bytes
        for source in outline.sources(access.end, "load"):
            while (index := buffers[source]).data is None and (index.step or index.high) > 1:
                end = outline.evaluate(
                    launch, scalars, lambda p, offset: _loaded(parameters[p], buffers[p], offset)
                )[access.end][1]
                if not room < end < math.inf:
                    break
                share = min(room / end, 0.99)
                step, high = int(index.step * share), max(int(index.high * share), 1)
                buffers[source] = replace(index, low=0, high=high, step=index.step and max(step, 1))
