"""Values that GPU programs' usual names for scalars suggest. Names are in snake case."""

import re
from collections.abc import Collection

from llmperf.analysis.scalars import by_name
from llmperf.core import Launch

_AXIS = r"_?([hwdtxyz]|size|width|height|depth|rows|cols|len|length|dim)"
# These overrule use: a radius is compared with the global id, yet is small.
_FIRM = (
    (r"(\w+_)?(offset|off|start|begin|base|first)(_\w+)?|[xyzijk]_?0", 0),
    (r"inc_?[a-z]?|[a-z]_inc|dilation\w*", 1),
    (r"(\w+_)?(radius|halo|border|margin)(_\w+)?", 2),
    (r"(\w+_)?(pad|padding)(_\w+)?", 1),
    (r"pool(ing)?" + _AXIS, 2),
    (r"(k|ksize|kernel|filter|mask|window)(?!_?[xyzdt]$)" + _AXIS + r"|(ksize|kernel)_\w", 3),
    (r"n_?dims?|(\w+_)dims(_size)?", 3),
    (r"(\w+_)?(log2?|lg)(_\w+|[a-z])", 10),
    (r"(\w+_)?flags?|mode|(use|do|enable|with)_\w+", 0),
)
# A window's stride, in a kernel that pools, pads or dilates. Elsewhere a stride is an array's.
_WINDOW_STRIDE = r"stride_?[hwdtxyz]?|[hvwxy]_?stride"
_WINDOWED = ((r"pool\w*", 2), (r"(\w+_)?(pad|padding)(_\w+)?|dilation\w*", 1))
_COUNT = r"(n|num|number_of|total)_?"
_TRIPS = (
    (r"(\w+_)?head_?(size|dim)|size_per_head", 64),
    (_COUNT + r"heads?|heads?(_num)?|(top_?k|topk)(_\w+)?", 8),
    (r"\w*(bins|buckets)\w*", 256),
)
_SIDES = re.compile(r"width|height|depth|rows|cols|columns|(?<=\w)[a-z0-9]$|^[hwmnk]$")


def firm_value(name: str, others: Collection[str]) -> int | None:
    for pattern, stride in _WINDOWED if re.fullmatch(_WINDOW_STRIDE, name) else ():
        if any(re.fullmatch(pattern, own) for own in others):
            return stride
    return next((value for pattern, value in _FIRM if re.fullmatch(pattern, name)), None)


def usual_value(name: str) -> int | None:
    """For a scalar that the launch does not decide."""
    return next((value for pattern, value in _TRIPS if re.fullmatch(pattern, name)), None)


def launch_value(name: str, launch: Launch) -> int | None:
    """The size of the launch that is called so."""
    if re.fullmatch(r"(block|group|local|wg)_?(size|dim)|threads_per_block", name):
        return launch.group_items
    if re.fullmatch(_COUNT + r"(blocks|groups)|\w*block_count", name):
        return launch.items // launch.group_items
    return by_name(name, launch.gsize)


def is_step(name: str) -> bool:
    """A small count of elements, stages or bits, rather than a side of an array."""
    return bool(re.search(r"strid|step|inc|stage|pass|shift|level|bit", name))


def are_alike(name: str, other: str) -> bool:
    """As `width` and `height` are, or `nx` and `nz`: two sides of one thing."""
    return _SIDES.sub("*", name, 1) == _SIDES.sub("*", other, 1)
