"""A fixed kernel, timed again and again, which shows when the device is not at its usual speed."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from llmperf.harness.bench import Bench

# Far over a launch's fixed cost, and under 1% of a stretch.
_LEAST_NS, _MAX_ROUNDS = 150_000, 1 << 22
# "Usual" is the median of the last few minutes, so a lasting change of speed becomes the rule.
_FIRST_READINGS, _READINGS = 9, 600


class Reading(NamedTuple):
    time_ns: float
    usual_ns: float

    @property
    def departure(self) -> float:
        return math.log(self.time_ns / self.usual_ns)


class Reference:
    def __init__(self, bench: Bench) -> None:
        self._bench, self.rounds = bench, 8
        while self.rounds < _MAX_ROUNDS and (bench.reference_ns(self.rounds) or 0) < _LEAST_NS:
            self.rounds *= 2
        self._times_ns = deque[float](maxlen=_READINGS)
        for _ in range(_FIRST_READINGS):
            self.read()

    def read(self) -> Reading | None:
        if (time_ns := self._bench.reference_ns(self.rounds)) is None:
            return None
        self._times_ns.append(time_ns)
        return Reading(time_ns, median(self._times_ns))
