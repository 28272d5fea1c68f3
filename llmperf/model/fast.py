"""The fast model: the physical model with fitted constants, and a residual. It needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from llmperf.device_profile import Profile
from llmperf.model.residual import Residual, ratios_of
from llmperf.physics import starting
from llmperf.physics.hardware import Hardware, hardware_from_json, loads_of
from llmperf.physics.model import Physics
from llmperf.work import Work


class FastTime(NamedTuple):
    """time = fixed + work"""

    log_fixed_ns: float
    log_work_ns: float
    physical_ns: float  # without the residual
    bound: str

    @property
    def log_ns(self) -> float:
        return float(np.logaddexp(self.log_fixed_ns, self.log_work_ns))


@dataclass(frozen=True)
class FastModel:
    hardware: Hardware
    physics: Physics
    residual: Residual

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "FastModel":
        hardware, physics = (
            hardware_from_json(record["hardware"]),
            Physics.from_json(record["physics"]),
        )
        return cls(hardware, physics, Residual.from_json(record["residual"]))

    @classmethod
    def unfitted(cls, hardware: Hardware, profile: Profile | None) -> "FastModel":
        return cls(hardware, starting.physics(hardware, profile), Residual({}))

    def time(self, work: Work) -> FastTime:
        estimate, fixed_ns = (
            self.physics.estimate(loads_of(work, self.hardware)),
            self.physics.fixed_ns,
        )
        log_work = math.log(estimate.busy_ns) + self.residual.of(ratios_of(work, estimate))
        return FastTime(math.log(fixed_ns), log_work, fixed_ns + estimate.busy_ns, estimate.bound)

    def times(self, works: Sequence[Work]) -> list[FastTime]:
        return list(map(self.time, works))

    def steady_log_ns(self, time: FastTime) -> float:
        return time.log_ns
