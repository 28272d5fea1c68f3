"""The fast model: the physical model with fitted constants, corrected. It needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from llmperf.device_profile import Profile
from llmperf.model.costs import Costs, table_of
from llmperf.model.residual import Residual, ratios_of
from llmperf.model.traits import amounts_of, traits_of
from llmperf.physics import starting
from llmperf.physics.hardware import Hardware, hardware_from_json, loads_of
from llmperf.physics.model import Physics
from llmperf.work import Work


class FastTime(NamedTuple):
    """time = fixed + work"""

    log_fixed_ns: float
    log_work_ns: float
    physical_ns: float  # without the correction
    bound: str

    @property
    def log_ns(self) -> float:
        return float(np.logaddexp(self.log_fixed_ns, self.log_work_ns))


@dataclass(frozen=True)
class FastModel:
    hardware: Hardware
    physics: Physics
    residual: Residual
    costs: Costs | None = None  # in place of the residual, where there were families enough

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "FastModel":
        return cls(
            hardware_from_json(record["hardware"]),
            Physics.from_json(record["physics"]),
            Residual.from_json(record["residual"]),
            Costs.from_json(record["costs"]) if record.get("costs") else None,
        )

    @classmethod
    def unfitted(cls, hardware: Hardware, profile: Profile | None) -> "FastModel":
        return cls(hardware, starting.physics(hardware, profile), Residual({}))

    @property
    def log_fixed_ns(self) -> float:
        return math.log((self.costs or self.physics).fixed_ns)

    def time(self, work: Work) -> FastTime:
        return self.times([work])[0]

    def times(self, works: Sequence[Work]) -> list[FastTime]:
        physics, costs = self.physics, self.costs
        loads = [loads_of(work, self.hardware) for work in works]
        estimates = list(map(physics.estimate, loads))
        if costs:
            traits = table_of(list(map(traits_of, works, estimates)), list(costs.traits))
            amounts = list(map(amounts_of, works, map(physics.scaled, loads)))
            learnt = costs.log_work(traits, table_of(amounts, list(costs.amounts)))
            busy_ns = np.array([own.busy_ns for own in estimates])
            log_works = costs.blended(learnt, physics.fixed_ns, busy_ns).tolist()
        else:
            log_works = [
                math.log(own.busy_ns) + self.residual.of(ratios_of(work, own))
                for work, own in zip(works, estimates, strict=True)
            ]
        return [
            FastTime(self.log_fixed_ns, log_work, physics.fixed_ns + own.busy_ns, own.bound)
            for log_work, own in zip(log_works, estimates, strict=True)
        ]
