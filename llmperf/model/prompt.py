"""What the model is told of a launch: the source, a short suffix, and the same sizes as numbers."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from llmperf.analysis.sizing import Call
from llmperf.analysis.unit import Kernel
from llmperf.arguments import Buffer, buffer_bytes
from llmperf.core import Launch
from llmperf.data.codes import code_of, compact

# Base-2 logarithms all. The first six are the launch's sizes; the last five need its arguments.
NUMBERS = (
    *("items", "gsize_y", "gsize_z", "group_items", "lsize_y", "lsize_z"),
    "source_symbols",
    *("bytes_per_item", "buffers", "local_bytes", "loop_trips", "free_scalars"),
)
# A model takes so many of them: without the analysis's estimate of the trips, the scalars instead.
TAKEN = 11
SIZES, WITH_TRIPS, WITHOUT_TRIPS = tuple(range(6)), tuple(range(11)), (*range(10), 11)
# Where the rows say nothing else, time is in proportion to these.
PROPORTIONAL = ("items", "loop_trips")
# A larger integer is seldom a loop's length, but a size, a mask or a seed.
_LARGEST_FREE = 1024
# So many trips cost about as much as the code outside the loops; the best of 1 to 16 out of fold.
_TRIPS_A_BODY = 4


@dataclass(frozen=True)
class Prompt:
    source: str  # the same for all of a kernel's launches
    suffix: str
    numbers: tuple[float, ...]  # NaN where unknown
    code: str = ""  # a digest of the kernel, whatever its name, file, layout and comments


def _rounded(value: float) -> str:
    """Two or three digits: the exact size reaches the network as a number."""
    for unit, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if scale <= abs(value) < 1e15:
            return f"{value / scale:.0f}{unit}"
    return f"{value:.3g}"


@lru_cache(64)
def _symbols(source: str) -> int:
    """The code's length, whatever its names: on unseen kernels the most telling number but size."""
    return len(re.findall(r"[^\w\s]", source))


@lru_cache(64)
def _has_loop(source: str) -> bool:
    return bool(re.search(r"\b(for|while)\b", source))


def _without_arguments(source: str, launch: Launch) -> tuple[str, list[float]]:
    gsize, lsize = (*launch.gsize, 1, 1), (*(launch.lsize or (1,)), 1, 1)
    total, group = ("x".join(map(_rounded, sizes)) for sizes in (launch.gsize, launch.lsize or ()))
    numbers = [launch.items, *gsize[1:3], launch.group_items, *lsize[1:3], 1 + _symbols(source)]
    return f" global {total} local {group}\n", [math.log2(number) for number in numbers]


def text_prompt(source: str, launch: Launch) -> Prompt:
    """For source that does not compile, and whose arguments are therefore unknown."""
    source = compact(source)
    sizes, numbers = _without_arguments(source, launch)
    unknown = [math.nan] * (len(NUMBERS) - len(numbers))
    return Prompt(source, f"\nargs{sizes}", (*numbers, *unknown))


def _free_scalars(kernel: Kernel, call: Call) -> int:
    """The product of the small integer arguments that are not just the launch's sizes again."""
    sizes = {*call.launch.gsize, call.launch.items}
    return math.prod(
        int(value)
        for parameter, value in zip(kernel.parameters, call.arguments, strict=True)
        if isinstance(value, int | float) and parameter.fields and parameter.fields[0].is_integer
        if 1 < value <= _LARGEST_FREE and not any(0.8 * size <= value <= size for size in sizes)
    )


def launch_prompt(kernel: Kernel, call: Call) -> Prompt:
    """Buffers are told by their length in elements."""
    source, launch, words = compact(kernel.excerpt), call.launch, []
    for parameter, argument in zip(kernel.parameters, call.arguments, strict=True):
        if isinstance(argument, Buffer):
            words.append(_rounded(argument.size_bytes // parameter.size_bytes))
        elif isinstance(argument, bytes) or not parameter.fields:
            words.append("_")
        else:
            words.append(_rounded(argument))
    sizes, numbers = _without_arguments(source, launch)
    buffers = buffer_bytes(kernel.parameters, call.arguments, "global", "constant")
    local = kernel.static_local_bytes + sum(
        buffer_bytes(kernel.parameters, call.arguments, "local")
    )
    numbers += [math.log2(1 + n) for n in (sum(buffers) / launch.items, len(buffers), local)]
    numbers.append(math.log2(1 + (call.effort / launch.items - 1) / _TRIPS_A_BODY))
    numbers.append(math.log2(_free_scalars(kernel, call)) if _has_loop(source) else 0.0)
    suffix = f"\nargs {','.join(words)}{sizes}"
    return Prompt(source, suffix, tuple(numbers), code_of(kernel.excerpt, kernel.name))
