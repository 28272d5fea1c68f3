"""Which sizes to launch: the paper's three occupancy bands, and a ladder beyond them."""

import math
import random
from collections.abc import Iterator

from llmperf.core import Launch, Sizes

# In groups per compute unit: partly used from 1, saturated from 20, and the paper's end.
_BAND_ENDS = (1, 20, 1000)
# The paper gives the idle and the saturated band 7 of 49 launches each.
_OUTER_SHARE = 1 / 7
# Ids are ints in most kernels, and get multiplied by small factors.
MAX_ITEMS = 2**28


def _spread(low: float, high: float, count: int, rng: random.Random) -> list[int]:
    """One draw from each of `count` equal parts of [low, high), on a log scale."""
    return [int(low * (high / low) ** ((i + rng.random()) / count)) for i in range(count)]


def band_groups(compute_units: int, count: int, rng: random.Random) -> list[int]:
    """`count` group counts: idle, partly used and saturated in the proportion 1 : 5 : 1."""
    outer = max(1, round(count * _OUTER_SHARE))
    partly, saturated, end = (compute_units * factor for factor in _BAND_ENDS)
    return [
        *_spread(1, partly, outer, rng),
        *_spread(partly, saturated, count - 2 * outer, rng),
        *_spread(saturated, end, outer, rng),
    ]


def ladder_items(start_items: int, growth: float, rng: random.Random) -> Iterator[int]:
    """Totals of work-items that rise by `growth` on average."""
    rung = float(start_items)
    while (items := int(rung * growth ** rng.random())) <= MAX_ITEMS:
        yield items
        rung *= growth


def arrange(groups: int, lsize: Sizes, equal_sides: bool, rng: random.Random) -> Launch:
    """A launch of about `groups` groups, whose sides are equal or within a few times so."""
    items = groups * math.prod(lsize)
    if equal_sides:
        unit = math.lcm(*lsize)
        return Launch((unit * max(1, round(items ** (1 / len(lsize)) / unit)),) * len(lsize), lsize)
    counts: list[int] = []
    for dimension in range(len(lsize) - 1, 0, -1):
        side = (groups * math.prod(lsize[: dimension + 1])) ** (1 / (dimension + 1))
        counts.insert(
            0, min(groups, max(1, round(side * rng.uniform(0.6, 1.2) / lsize[dimension])))
        )
        groups //= counts[0]
    return Launch(tuple(n * size for n, size in zip([groups, *counts], lsize, strict=True)), lsize)
