"""The base for a GPU: the shipped fast model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from llmperf.calibration.base import Estimate, Widths, steps
from llmperf.calibration.samples import Sample
from llmperf.gpus import Gpu
from llmperf.physics.figures import Case
from llmperf.physics.hardware import hardware_from_json
from llmperf.shipped.fast import FastGpuModel
from llmperf.units import PROTOCOLS

KIND = "gpu"
_TIMES_NS = (1e3, 1e4, 1e5, 1e6, 1e7)
# How much each kind of ratio is expected to matter, in log time.
_CURVE, _SHARE = 0.04, 0.12
# Two boards of one model differ by their clocks and cooling.
_BOARD_DOUBT = 0.1


def _with_all_given(case: Case) -> Case:
    return case._replace(work=replace(case.work, assumed=()), guessed_limits=0)


@dataclass(frozen=True)
class GpuBase:
    model: FastGpuModel
    gpu: Gpu
    protocol: str

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "GpuBase":
        gpu = hardware_from_json(record["gpu"])
        if not isinstance(gpu, Gpu) or record["protocol"] not in PROTOCOLS:
            raise ValueError("the GPU or its protocol")
        return cls(FastGpuModel.from_json(record["model"]), gpu, record["protocol"])

    def to_json(self) -> dict[str, Any]:
        own = {"kind": KIND, "gpu": asdict(self.gpu), "protocol": self.protocol}
        return own | {"model": self.model.to_json()}

    @property
    def level_doubt(self) -> float:
        unknown = self.model.evidence.width(self.gpu, self.protocol, 0, 0)
        return math.hypot(_BOARD_DOUBT, unknown)

    def as_if_new(self, samples: Sequence[Sample]) -> None:
        return None

    def estimates(self, samples: Sequence[Sample]) -> list[Estimate]:
        cases = [Case(own.work, self.gpu, self.protocol, False, *own.facts) for own in samples]
        times, sides = self.model.estimate(cases)
        whole = given = np.column_stack(sides)  # [row, side]
        if any(case.work.assumed for case in cases):
            given = np.column_stack(self.model.estimate(list(map(_with_all_given, cases)))[1])
        given = np.minimum(given, whole)
        guessed = np.sqrt(whole**2 - given**2)
        learnt = times.log_ns - times.physical_log_ns
        log_fixed = (np.log(times.fixed_ns) + learnt).tolist()
        log_work = (np.log(times.busy_ns + 1e-3) + learnt).tolist()
        total_ns = np.sum([*times.resources_ns.values()], 0) + 1

        def estimate(row: int) -> Estimate:
            ratios = steps("time", math.exp(log_work[row]), _TIMES_NS, _CURVE)
            for name, own_ns in times.resources_ns.items():
                ratios[f"share.{name}"] = _SHARE * own_ns[row] / total_ns[row]
            widths = Widths(*given[row].tolist()), Widths(*guessed[row].tolist())
            return Estimate(log_fixed[row], log_work[row], *widths, times.bound(row), ratios)

        return list(map(estimate, range(len(cases))))
