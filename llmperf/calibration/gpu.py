"""The base for a GPU: the shipped fast model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from llmperf.calibration.base import Estimate, steps
from llmperf.calibration.samples import Sample
from llmperf.gpus import Gpu
from llmperf.model.fast import FastModel
from llmperf.physics import starting
from llmperf.physics.hardware import loads_of

KIND = "gpu"
_TIMES_NS = (1e3, 1e4, 1e5, 1e6, 1e7)
_CURVE, _SHARE = 0.08, 0.2


@dataclass(frozen=True)
class GpuBase:
    model: FastModel
    gpu: Gpu

    @classmethod
    def shipped(cls, gpu: Gpu, protocol: str) -> "GpuBase":
        return cls(FastModel.unfitted(gpu, None), gpu)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "GpuBase":
        model = FastModel.from_json(record["model"])
        if not isinstance(model.hardware, Gpu):
            raise ValueError("the GPU")
        return cls(model, model.hardware)

    def to_json(self) -> dict[str, Any]:
        return {"kind": KIND, "model": asdict(self.model)}

    @property
    def level_doubt(self) -> float:
        return 0.2

    def estimates(self, samples: Sequence[Sample]) -> list[Estimate]:
        found = []
        for sample in samples:
            time = self.model.time(sample.work)
            busy = self.model.physics.estimate(loads_of(sample.work, self.gpu)).resources_ns
            ratios = steps("time", math.exp(time.log_work_ns), _TIMES_NS, _CURVE)
            ratios |= {f"share.{k}": _SHARE * v / (sum(busy.values()) + 1) for k, v in busy.items()}
            width = starting.gpu_half_width(sample.work)
            found.append(Estimate(time.log_fixed_ns, time.log_work_ns, width, time.bound, ratios))
        return found
