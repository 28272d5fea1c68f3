"""Along one dimension of a grid: which groups to run, and how many each stands for."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Where in the interior the first groups lie, by the number of dimensions that matter.
_INNER = ((), (0.28, 0.5, 0.77), (0.5,), (0.5,))
MAX_PIECES = 16
# A block's count is noise, and no step, if it changes between this share of a fine grid's nodes.
_NOISY = 0.1


def rough_step(least: int) -> int:
    """With no small factor, so that it falls on every phase of a periodic pattern."""
    return next(step for step in range(least, least + 11) if math.gcd(step, 2 * 3 * 5 * 7) == 1)


def first_nodes(count: int, dimensions: int) -> list[int]:
    inner = (int(count * share) // 2 * 2 + i % 2 for i, share in enumerate(_INNER[dimensions]))
    return sorted({n for n in (0, 1, *inner, count - 2, count - 1) if 0 <= n < count})


def spread_nodes(count: int, wanted: int, phase: float = 0.5) -> list[int]:
    step = rough_step(round(count / wanted)) if count > 2.5 * wanted else 1
    nodes = {0, 1, *range(int(step * phase), count, step), count - 2, count - 1}
    return sorted(node for node in nodes if 0 <= node < count)


def weights_of(nodes: list[int], count: int) -> Floats:
    if len(nodes) == 1:
        return np.array([float(count)])
    ends = np.array([-1, *nodes, count])
    return np.asarray((ends[2:] - ends[:-2]) / 2)


def doubts_of(
    nodes: list[int], counts: Floats, sides: Floats, totals: Floats, is_fine: bool
) -> Floats:
    """For each gap, the most by which it may make a block's total wrong, as a share of it.

    `counts` is [node, block], and `sides` says for each node which side of each bound it is on.
    """
    gaps, changes = np.diff(nodes)[:, None], np.diff(counts, axis=0)
    # Groups either side of `i == n` do the same work, and something else lies between.
    is_hidden = (np.abs(np.diff(sides, axis=0)) > 1e-9).any(1) & ~changes.any(1)
    if is_fine and len(nodes) > MAX_PIECES:  # new nodes would only unbalance an even sample
        changes = changes * ((changes != 0).mean(0) < _NOISY)
    slopes = changes / gaps
    # A gap whose slope goes on into a neighbour lies on a straight line.
    bends = np.abs(np.diff(slopes, axis=0, prepend=np.inf, append=np.inf))
    change = np.minimum(np.abs(slopes), np.minimum(bends[:-1], bends[1:])) * gaps
    doubts = (change * (gaps - 1) / 2 / np.maximum(totals, 1)).max(1)
    return np.where(is_hidden & (gaps[:, 0] > 1), 1.0, doubts)


def split(low: int, high: int, pieces: int) -> set[int]:
    return {low + (high - low) * k // pieces for k in range(1, pieces)}
