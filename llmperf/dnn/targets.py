"""What a step is predicted on: a known GPU, or a device that its user calibrated."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from llmperf.dnn.model import OperatorModel, shipped_model
from llmperf.dnn.operators import Operator
from llmperf.dnn.roofline import table_of, tensor_gflops
from llmperf.errors import DeviceError, ModelError
from llmperf.files import user_path
from llmperf.gpus import Gpu, find_gpu
from llmperf.physics.model import Floats

# Rules of thumb for the CUDA context and the libraries' buffers, and for the allocator's scraps.
_RESERVED_BYTES, _USABLE_SHARE = 1 << 29, 0.95


def usable_bytes(memory_bytes: int) -> int:
    return int(max(memory_bytes - _RESERVED_BYTES, 0) * _USABLE_SHARE)


@dataclass(frozen=True)
class Costs:
    times_ns: Floats  # of each operator, on the device
    launch_ns: Mapping[str, float]  # of the host, by kind
    width: float  # in logs, half of the 80% interval of the times
    host_factor: float  # how much quicker or slower the host may be
    warnings: tuple[str, ...]


class Target(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def memory_bytes(self) -> int: ...

    def costs(self, operators: Sequence[Operator]) -> Costs: ...


@dataclass(frozen=True)
class KnownGpu:
    gpu: Gpu
    model: OperatorModel

    @property
    def name(self) -> str:
        return self.gpu.name

    @property
    def memory_bytes(self) -> int:
        return self.gpu.memory_bytes

    def costs(self, operators: Sequence[Operator]) -> Costs:
        gpu, model, warnings = self.gpu, self.model, []
        times_ns = model.times_ns(operators, [gpu] * len(operators))
        tables = {table_of(operator, gpu) for operator in operators}
        if missing := sorted(tables - {"unknown"} - model.tables.keys()):
            warnings.append(f"The fit has no table of {', '.join(missing)}: a roofline stands in.")
        for dtype in sorted({operator.dtype for operator in operators} - {"fp32", "fp64"}):
            if not tensor_gflops(gpu, dtype):
                warnings.append(f"{gpu.name} has no tensor cores for {dtype}: it goes as fp32.")
        width = model.step_width
        if not any(gpu.slug in slugs for slugs in model.gpus.values()):
            width = math.hypot(width, model.gpu_width)
        if gpu.vendor != "NVIDIA":
            width *= 2
            warnings.append(f"Few timings are of {gpu.vendor}'s GPUs, so this one is rough.")
        # The slowest of NeuSight's hosts takes 1.7 times as long as the quickest.
        return Costs(times_ns, model.launch_ns, width, 1.7, tuple(warnings))


def find_target(device: Any, fitted: Any = None) -> Target:
    if not isinstance(device, str | os.PathLike):
        raise DeviceError(f"device={device!r:.60} does not say which GPU: name one, as 'A100'.")
    if fitted is not None and not isinstance(fitted, str | os.PathLike):
        raise ModelError(f"fitted={fitted!r:.60} cannot work: give a folder, or None.")
    from llmperf.dnn.calibration.stored import FILE, Calibration  # which needs this module

    if os.path.isfile(user_path(device) / FILE):  # noqa: PTH113, as Path raises on a long name
        return Calibration.read(user_path(device))
    model = shipped_model() if fitted is None else OperatorModel.read(user_path(fitted))
    return KnownGpu(find_gpu(device), model)
