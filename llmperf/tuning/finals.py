"""Time the best few again, in turns, so that a device's drift falls on all of them alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np
from scipy.special import stdtrit

from llmperf.core import Measurement
from llmperf.errors import LlmperfError

Timed = dict[int, Measurement | LlmperfError]

ROUNDS, _FINALISTS = 7, 5
# One timing on a shared device can be off by this factor.
_IN_REACH = 1.5
# Closer than this, two times do not keep their order from one day to the next.
SAME = 1.01


def finalists(times_ns: Mapping[int, float]) -> list[int]:
    order = sorted(times_ns, key=times_ns.__getitem__)
    return [row for row in order[:_FINALISTS] if times_ns[row] <= _IN_REACH * times_ns[order[0]]]


def is_tie(rounds_ns: Sequence[float], best_ns: Sequence[float]) -> bool:
    """Unless a paired t-test at 95% finds it slower by over `SAME`."""
    gaps = np.log(rounds_ns) - np.log(best_ns)
    margin = stdtrit(len(gaps) - 1, 0.95) * gaps.std(ddof=1) / math.sqrt(len(gaps))
    return bool(gaps.mean() - margin <= math.log(SAME))


def retimed(
    time: Callable[[int], Measurement | LlmperfError],
    rows: Sequence[int],
    on_round: Callable[[], None],
) -> tuple[Timed, set[int]]:
    """Each row's median over the rounds, and the rows that tie for first."""
    results: Timed = {}
    rounds: dict[int, list[Measurement]] = {row: [] for row in rows}
    for turn in range(ROUNDS):
        for row in (row for row in np.roll(rows, turn).tolist() if row in rounds):
            if isinstance(found := time(row), Measurement):
                rounds[row].append(found)
            else:
                results[row] = found
                del rounds[row]
        on_round()
    times = {row: [own.time_ns for own in found] for row, found in rounds.items()}
    for row, taken in rounds.items():
        samples = tuple(sample for own in taken for sample in own.samples_ns)
        results[row] = replace(taken[0], time_ns=median(times[row]), samples_ns=samples)
    best = min(times.values(), key=median, default=[])
    return results, {row for row, own in times.items() if is_tie(own, best)}
