"""The base for a CPU: the prior's times, moved as the two CPUs' micro-benchmarks differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np

from llmperf.calibration.base import Estimate, Widths, steps
from llmperf.calibration.prior import Prior
from llmperf.calibration.samples import Sample
from llmperf.model.answering import GUESS_HALF_WIDTH
from llmperf.model.costs import Costs, table_of
from llmperf.model.traits import amounts_of, traits_of
from llmperf.physics.cpu import Cpu
from llmperf.physics.hardware import hardware_from_json, loads_of

KIND = "cpu"
# The prior's is a factor of 1.7 on realistic kernels, out of fold, and another CPU adds to it.
_WIDTHS = Widths(math.log(2), math.log(2))
_TIMES_NS = (1e3, 4e3, 16e3, 64e3, 1e6, 16e6)
_FOOTPRINTS_BYTES = (1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 26)
# How much each kind of ratio is expected to matter, in log time. Traits are some hundreds.
_CURVE, _SHARE, _MOVED, _TRAIT = 0.2, 0.25, 0.3, 0.012


@dataclass(frozen=True)
class CpuBase:
    prior: Prior
    cpu: Cpu
    level_doubt = 0.4

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "CpuBase":
        if not isinstance(cpu := hardware_from_json(record["cpu"]), Cpu):
            raise ValueError("the CPU")
        return cls(Prior.from_json(record["prior"]), cpu)

    def to_json(self) -> dict[str, Any]:
        return {"kind": KIND, "cpu": asdict(self.cpu), "prior": self.prior.to_json()}

    def estimates(self, samples: Sequence[Sample]) -> list[Estimate]:
        return self._estimates(samples, self.prior.costs)

    def as_if_new(self, samples: Sequence[Sample]) -> list[Estimate]:
        return [
            estimate
            for family, own in groupby(samples, lambda sample: sample.family)
            for estimate in self._estimates(list(own), self.prior.without(family))
        ]

    def _estimates(self, samples: Sequence[Sample], costs: Costs) -> list[Estimate]:
        model, works = self.prior.model, [sample.work for sample in samples]
        physics = model.physics
        loads = [loads_of(work, model.hardware) for work in works]
        there = list(map(physics.estimate, loads))
        traits = table_of(list(map(traits_of, works, there)), list(costs.traits))
        amounts = list(map(amounts_of, works, map(physics.scaled, loads)))
        learnt = costs.log_work(traits, table_of(amounts, list(costs.amounts)))
        busy_ns = np.array([estimate.busy_ns for estimate in there])
        log_works = costs.blended(learnt, physics.fixed_ns, busy_ns).tolist()
        standard = (dict(zip(costs.traits, own, strict=True)) for own in costs.standardise(traits))
        return list(map(self._moved, samples, busy_ns.tolist(), log_works, standard))

    def _moved(
        self, sample: Sample, busy_ns: float, log_work: float, traits: Mapping[str, float]
    ) -> Estimate:
        """From the physical and the learnt time on the prior's CPU, to this one."""
        physics, footprint = self.prior.model.physics, sample.work.footprint_bytes
        loads = loads_of(sample.work, self.cpu)
        here, scaled = physics.estimate(loads), physics.scaled(loads)
        total_ns = sum(scaled.values()) + 1
        moved = math.log((physics.fixed_ns + here.busy_ns) / (physics.fixed_ns + busy_ns))
        streamed = (scaled["cache.streamed"] + scaled["memory.streamed"]) / total_ns
        ratios = {
            **steps("time", math.exp(log_work + moved), _TIMES_NS, _CURVE),
            **steps("footprint", footprint, _FOOTPRINTS_BYTES, _CURVE / 2),
            **steps("streamed", footprint, _FOOTPRINTS_BYTES, _CURVE * streamed),
            **{f"share.{name}": _SHARE * load / total_ns for name, load in scaled.items()},
            **{f"trait.{name}": _TRAIT * float(value) for name, value in traits.items()},
            "moved": _MOVED * moved,  # as micro-benchmarks can be disturbed
        }
        fixed, guess = self.prior.model.log_fixed_ns, GUESS_HALF_WIDTH * math.sqrt(sample.guessed)
        return Estimate(fixed, log_work + moved, _WIDTHS, Widths(guess, guess), here.bound, ratios)
