"""The 80% interval. Each cause of doubt adds its own width, as independent errors do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llmperf.physics.model import LEAST_SHARE_OF_FIXED, Floats
from llmperf.shipped.centre import Estimates
from llmperf.shipped.table import Table

_LEAST_WIDTH = 0.1
# Of real programs' launches. A guess that gives far less is more often too small than too large.
_USUAL_NS = 1e5


class Sides(NamedTuple):
    """From a time down and up to its interval's ends, in the log."""

    below: Floats
    above: Floats

    def floored(self, estimates: Estimates) -> "Sides":
        room = estimates.log_ns - np.log(LEAST_SHARE_OF_FIXED * estimates.fixed_ns)
        return Sides(np.minimum(self.below, room.clip(_LEAST_WIDTH, None)), self.above)

    def widened(self, width: Floats) -> "Sides":
        return Sides(np.hypot(self.below, width), np.hypot(self.above, width))


def doubts_of(table: Table, estimates: Estimates) -> dict[str, Floats]:
    """How far each cause applies. Work that was guessed too small can hide behind a fixed cost."""
    f, busy = table.figures, estimates.busy_share
    shares = {name: own / estimates.busy_ns * busy for name, own in estimates.resources_ns.items()}
    has_loops = np.minimum(f["made_up_loops"] + f["guessed_limits"], 1)
    long = estimates.log_ns - np.log(_USUAL_NS)
    return {
        "always": np.ones(len(table)),
        "not_streaming": busy - estimates.streaming_share,
        "waiting": shares["latency"] ** 2,
        "atomics": shares["atomics"],
        "data_addresses": f["gathers"] * busy,
        "data_branches": f["made_up_branches"],
        "data_loops": f["made_up_loops"],
        "assumed": np.minimum(f["assumed_scalars"], 1),
        "assumed_many": np.log(f["assumed_scalars"].clip(1, None)),
        "guessed_limits": np.minimum(f["guessed_limits"], 3),
        "short_guess": has_loops * long.clip(None, 0) ** 2,
        "long_guess": has_loops * long.clip(0, None) ** 2,
        "short_branches": f["made_up_branches"] * long.clip(None, 0) ** 2,
        "short_text": f["is_imagined"] * long.clip(None, 0) ** 2,
        "text_alone": f["is_imagined"],
        "text_loops": f["is_imagined"] * np.log1p(f["trips"] * 32 / f["items"]).clip(0, 3),
    }


@dataclass(frozen=True)
class Spread:
    below: Mapping[str, float]  # widths, by cause
    above: Mapping[str, float]

    def sides(self, doubts: Mapping[str, Floats]) -> Sides:
        def side(widths: Mapping[str, float]) -> Floats:
            squares = [width**2 * doubts[name] for name, width in widths.items()]
            return np.asarray(np.sqrt(np.sum(squares, 0)))

        return Sides(side(self.below), side(self.above))
