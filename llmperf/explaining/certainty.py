"""How far a predicted ratio of two launches' times may be off.

Similar versions of a kernel are misjudged alike. The less the busy times of their resources differ,
the more of their errors cancels.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from llmperf.physics.model import Floats

# The error of the ratio's log follows Student's t with two degrees of freedom, whose tails suit
# the rare pair that is far off. 80% of it lies within this many scales.
_ENDS = 0.8 * math.sqrt(2 / (1 - 0.8**2))


class Doubt(NamedTuple):
    """`scripts/check_comparing.py` fits these to measured pairs."""

    least: float = 0.04  # the scale that is left where the model sees no change
    share: float = 1.0  # times the two intervals, where nothing is alike
    power: float = 0.56  # of the unlikeness

    def scale(self, unlikeness: Floats, half_widths: Floats) -> Floats:
        """`half_widths` is the hypotenuse of the two intervals' own, in the log."""
        return np.hypot(self.least, self.share * unlikeness**self.power * half_widths)


def unlikeness(old_ns: Mapping[str, Floats], new_ns: Mapping[str, Floats]) -> Floats:
    """From 0, where each resource is as busy as before, to 1."""
    old, new = (np.array([own[name] for name in old_ns]) for own in (old_ns, new_ns))
    return np.asarray(np.abs(old - new).sum(0) / (old + new).sum(0))


def chance_above_zero(log_ratio: Floats, scale: Floats) -> Floats:
    return np.asarray(0.5 + log_ratio / (2 * np.sqrt(2 * scale**2 + log_ratio**2)))


def half_width(scale: Floats) -> Floats:
    """Of the 80% interval of the ratio's log."""
    return _ENDS * scale
