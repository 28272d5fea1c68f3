"""What one request of a warp costs. Each function takes addresses as [..., lane], idle lanes -1."""

import numpy as np

from llmperf.analysis.running.lanes import Integers

SECTOR_BYTES, LINE_BYTES = 32, 128
_BANK_BYTES = 4


def _is_new(ordered: Integers) -> Integers:
    """In sorted rows, the first of each value."""
    is_new = ordered >= 0
    is_new[..., 1:] &= ordered[..., 1:] != ordered[..., :-1]
    return is_new  # type: ignore[return-value]


def pieces(ordered: Integers, size: Integers, piece_bytes: int) -> Integers:
    """How many aligned pieces, such as sectors, are touched by sorted accesses of `size` bytes."""
    shift = piece_bytes.bit_length() - 1
    first, last = ordered >> shift, (ordered + (size - 1)) >> shift
    first[..., 1:] = np.maximum(first[..., 1:], (last[..., :-1] + 1) * (ordered[..., :-1] >= 0))
    counts: Integers = ((last - first + 1) * (ordered >= 0)).sum(-1)
    return counts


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
