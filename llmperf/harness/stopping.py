"""When a launch has been timed often enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

# The median's standard error is 1.253 sigma / sqrt(n), and sigma is 1.483 median deviations.
_ERROR_PER_DEVIATION = 1.253 * 1.483


def noise(samples_ns: Sequence[int]) -> float:
    """The median's standard error, as a share of the median."""
    middle = median(samples_ns)
    deviation = median(abs(sample - middle) for sample in samples_ns)
    return _ERROR_PER_DEVIATION * deviation / middle / math.sqrt(len(samples_ns))


@dataclass(frozen=True)
class StoppingRule:
    noise: float = 0.02
    # Neighbouring samples share the machine's state, so a short burst only looks steady.
    min_s: float = 0.01
    budget_s: float = 0.1
    min_samples: int = 5
    max_samples: int = 200

    def verdict(self, samples_ns: Sequence[int], elapsed_s: float) -> str:
        """`steady`, `budget` or `count`; empty to go on."""
        count = len(samples_ns)
        if count < self.min_samples:
            return ""
        if elapsed_s >= self.min_s and noise(samples_ns) <= self.noise:
            return "steady"
        if elapsed_s >= self.budget_s:
            return "budget"
        return "count" if count >= self.max_samples else ""
