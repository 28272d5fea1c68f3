"""What a calibration needs of the model that it corrects."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from llmperf.calibration.samples import Sample


class Widths(NamedTuple):
    """From a time down and up to the ends of its 80% interval, in the log."""

    below: float
    above: float


class Estimate(NamedTuple):
    """time = fixed + work"""

    log_fixed_ns: float
    log_work_ns: float
    widths: Widths  # if every argument were given
    guess_widths: Widths  # what assumed ones add, which no calibration takes away
    bound: str
    # What the work's correction may depend on. Each is scaled so that a weight of one is as much
    # as it is expected to get. One that is left out is zero.
    ratios: Mapping[str, float]


class Base(Protocol):
    @property
    def level_doubt(self) -> float:
        """How far off all its times are expected to be, in the log."""

    def estimates(self, samples: Sequence[Sample]) -> list[Estimate]: ...

    def as_if_new(self, samples: Sequence[Sample]) -> list[Estimate] | None:
        """Without what it learnt from the samples' own families. None if it cannot tell."""

    def to_json(self) -> dict[str, Any]:
        """All of it, so that a later release's model does not take its place."""


def steps(name: str, value: float, knots: Sequence[float], scale: float) -> dict[str, float]:
    """Ratios for a curve over the log of `value`, straight between `knots` and level beyond."""
    logs = [math.log(knot) for knot in knots]
    found = {}
    for i in range(len(knots) - 1):
        part = (math.log(max(value, 1)) - logs[i]) / (logs[i + 1] - logs[i])
        found[f"{name}.{i}"] = scale * (min(max(part, 0), 1) - 0.5)
    return found
