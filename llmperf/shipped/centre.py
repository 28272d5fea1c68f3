"""The fast estimate of a time: the physical model, and the trees that correct it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llmperf.physics.model import Floats, bound_of
from llmperf.shipped.constants import Constants
from llmperf.shipped.table import Flags, Ints, Table
from llmperf.shipped.traits import traits_of
from llmperf.shipped.trees import Trees

# Waiting is named only if it clearly passes the busiest part, which no tuning gets round.
_MARGINS = {"latency": 1.25, "dispatch": 1.25}


class Estimates(NamedTuple):
    """The parts are the physical model's, before any correction."""

    log_ns: Floats
    fixed_ns: Floats
    busy_ns: Floats
    resources_ns: dict[str, Floats]

    @property
    def physical_log_ns(self) -> Floats:
        return np.log(self.fixed_ns + self.busy_ns)

    @property
    def busy_share(self) -> Floats:
        return self.busy_ns / (self.fixed_ns + self.busy_ns)

    @property
    def streaming_share(self) -> Floats:
        return np.minimum(self.resources_ns["memory"] / self.busy_ns, 1) * self.busy_share

    def bound(self, row: int) -> str:
        if self.log_ns[row] < np.log(2 * self.fixed_ns[row]):
            return "launch"
        own = {k: v[row] / _MARGINS.get(k, 1) for k, v in self.resources_ns.items()}
        return bound_of(max(own, key=own.__getitem__))

    def take(self, chosen: Ints | Flags) -> "Estimates":
        resources = {name: own[chosen] for name, own in self.resources_ns.items()}
        return Estimates(
            self.log_ns[chosen], self.fixed_ns[chosen], self.busy_ns[chosen], resources
        )


@dataclass(frozen=True)
class Centre:
    constants: Constants
    trees: Trees

    def estimate(self, table: Table) -> Estimates:
        times = self.constants.times(table)
        log_ns = np.log(times.fixed_ns + times.busy_ns) + self.trees(traits_of(table, times))
        return Estimates(log_ns, times.fixed_ns, times.busy_ns, times.resources_ns)
