"""On which trip a loop's exit test comes true, for each lane."""

from collections.abc import Callable

import numpy as np

from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.operations import OPPOSITE
from llmperf.analysis.running.values import Value, where

NEVER = np.int64(2**53)
# Beyond this many trips a formula's arithmetic has overflowed.
_SEARCH_BITS = 33


def _wraps_after(value: Value, rise: Value, modulus: int) -> Value:
    room = where(rise < 0, value, modulus - 1 - value)
    return where(rise != 0, room // np.abs(rise) + 1, NEVER)


def solve_linear(test: Instruction, when: bool, first: list[Value], second: list[Value]) -> Value:
    """From the two sides of a comparison on the first trip and on the second."""
    relation = test.detail[-2:] if test.detail[-2:] in OPPOSITE else "eq"
    relation = relation if when else OPPOSITE[relation]
    (a, b), (next_a, next_b) = first, second
    if test.op == "fcmp":
        gap = a.astype(np.float64) - b
        return _solve(relation, gap, next_a.astype(np.float64) - next_b - gap, 0)
    modulus = 2 ** min(8 * a.itemsize, 62)
    rise_a, rise_b = (next_a - a).astype(np.int64), (next_b - b).astype(np.int64)
    a, b, slope = a.astype(np.int64), b.astype(np.int64), rise_a - rise_b
    if test.detail[0] != "u":
        return _solve(relation, a - b, slope, modulus * (modulus < 2**62))
    a, b = a % modulus, b % modulus
    trip = _solve(relation, a - b, slope, 0)
    wrap = np.minimum(_wraps_after(a, rise_a, modulus), _wraps_after(b, rise_b, modulus))
    if not (trip >= wrap).any():
        return trip
    # An unsigned side passes zero first, as in `for (uint i = n - 1; i < n; i--)`.
    gap = (a + rise_a * wrap) % modulus - (b + rise_b * wrap) % modulus
    return where(trip < wrap, trip, np.minimum(wrap + _solve(relation, gap, slope, 0), NEVER))


def _solve(relation: str, gap: Value, slope: Value, modulus: int) -> Value:
    """The first trip on which `gap + slope * trip` has this relation to zero."""
    if relation == "ne":
        return where(gap != 0, np.int64(0), where(slope != 0, np.int64(1), NEVER))
    if relation == "eq":
        distance = -gap * np.sign(slope)
        if modulus:  # a counter may wrap round to its end
            distance = distance % modulus
        hits = (distance >= 0) & (slope != 0) & (distance % abs(slope) == 0)
        trip = where(hits, (distance // abs(slope)).astype(np.int64), NEVER)
        return where(gap == 0, np.int64(0), trip)
    if relation[0] == "l":
        gap, slope = -gap, -slope
    is_strict = relation[1] == "t"
    trip = -gap // slope + 1 if is_strict else -(gap // slope)
    trip = where(slope > 0, np.minimum(trip, NEVER).astype(np.int64), NEVER)
    return where(gap > 0 if is_strict else gap >= 0, np.int64(0), trip)


def search(is_over: Callable[[Value], Value], mask: Value, is_fixed: bool) -> Value:
    """By doubling and then halving, for a test that stays true once it is."""
    low, high = np.int64(0), NEVER  # it is false before `low`, and true at `high`
    for power in range(1 if is_fixed else _SEARCH_BITS):
        trip = np.int64(2**power - 1)
        is_open, is_true = high == NEVER, is_over(trip)
        high, low = where(is_open & is_true, trip, high), where(is_open & ~is_true, trip + 1, low)
        if not ((high == NEVER) & mask).any():
            break
    while (is_open := (low < high) & (high < NEVER) & mask).any():
        middle = (low + high) // 2
        is_true = is_over(middle)
        high, low = where(is_open & is_true, middle, high), where(~is_true, middle + 1, low)
    return high
