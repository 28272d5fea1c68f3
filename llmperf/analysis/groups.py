"""Local sizes that suit a kernel."""

import math

from llmperf.analysis.sizing import complete
from llmperf.analysis.unit import Kernel
from llmperf.core import Launch, Sizes
from llmperf.errors import LaunchError

# What drivers tend to choose, and the most that every GPU takes.
USUAL_ITEMS = 256


def group_shape(items: int, dimensions: int) -> Sizes:
    """`items` work-items as a near-square group, widest in the first dimension."""
    shape = [items] + [1] * (dimensions - 1)
    for dimension in range(dimensions - 1, 0, -1):
        side = 2 ** int(math.log2(shape[0]) / (dimension + 1))
        shape[dimension] = math.gcd(side, shape[0])
        shape[0] //= shape[dimension]
    return tuple(shape)


def usual_lsize(gsize: Sizes, most_items: int = USUAL_ITEMS) -> Sizes:
    """The largest near-square group that divides `gsize`."""
    lsize, room = [], most_items
    for dimensions_left, size in zip(range(len(gsize), 0, -1), reversed(gsize), strict=True):
        side = 2 ** int(math.log2(room) / dimensions_left) if dimensions_left > 1 else room
        lsize.append(next(n for n in range(side, 0, -1) if size % n == 0))
        room //= lsize[-1]
    return tuple(reversed(lsize))


def sole_lsize(kernel: Kernel) -> Sizes | None:
    """The one local size that the kernel is written for, if there is just one.

    A kernel with a fixed local tile that never asks for its group's size means to fill the tile.
    """
    if kernel.required_lsize:
        return kernel.required_lsize[: kernel.dimensions]
    asks = any(node[0] == "get_local_size" for node in kernel.outline.nodes)
    for items in () if asks or not kernel.static_local_bytes else (2048 >> i for i in range(10)):
        lsize = group_shape(items, kernel.dimensions)
        try:
            if not complete(kernel, Launch(tuple(4 * n for n in lsize), lsize)).overruns_array:
                return lsize if items < 2048 else None  # no group is too large for its arrays
        except LaunchError:
            continue
    return None
