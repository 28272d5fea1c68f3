"""What one request of a warp costs. Each function takes addresses as [..., lane], idle lanes -1."""

import numpy as np

from llmperf.analysis.counting.nodes import Floats
from llmperf.analysis.running.lanes import Integers

SECTOR_BYTES, LINE_BYTES = 32, 128
_BANK_BYTES = 4


def _is_new(ordered: Integers) -> Integers:
    """In sorted rows, the first of each value."""
    is_new = ordered >= 0
    is_new[..., 1:] &= ordered[..., 1:] != ordered[..., :-1]
    return is_new  # type: ignore[return-value]


def pieces(ordered: Integers, size: Integers, piece_bytes: int, aligned: Integers) -> Floats:
    """How many pieces, such as sectors, are touched by sorted accesses of `size` bytes.

    It is the mean over all shifts of the accesses by a multiple of `aligned`, a power of two.
    """
    cell = np.minimum(aligned, piece_bytes)
    first, last = ordered & -cell, (ordered + (size - 1)) & -cell
    # From the end of one access to the end of the next, each byte may start a new piece.
    before, is_active = last[..., :-1], ordered >= 0
    within = last - first
    apart = np.clip(first[..., 1:] - before, -within[..., 1:], piece_bytes)
    starts = (within * is_active).sum(-1) + (apart * is_active[..., :-1]).sum(-1)
    return np.asarray(is_active[..., -1] + starts / piece_bytes)


def bank_passes(ordered: Integers, size: Integers) -> tuple[Integers, Integers]:
    """The passes through 32 banks that a request takes, and would take without conflicts."""
    width = np.clip(size, _BANK_BYTES, 16)
    words = ordered // width
    is_new = _is_new(words)
    rows = np.arange(ordered[..., 0].size).reshape(*ordered.shape[:-1], 1)
    slots = rows * 32 + (words & (LINE_BYTES // width - 1))
    loads = np.bincount(slots[is_new], minlength=rows.size * 32).reshape(*rows.shape[:-1], 32)
    parts = -(-size[..., 0] // 16)
    return loads.max(-1) * parts, -(-is_new.sum(-1) * width[..., 0] // LINE_BYTES) * parts


def most_alike(ordered: Integers) -> Integers:
    """The most lanes that name one address."""
    lane = np.arange(ordered.shape[-1])
    run_start = np.maximum.accumulate(_is_new(ordered) * lane, axis=-1)
    counts: Integers = ((lane - run_start + 1) * (ordered >= 0)).max(-1)
    return counts
