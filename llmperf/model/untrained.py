"""Answers for a local device that is not in the GPU table: physics, from its micro-benchmarks."""

import math
import threading
from collections.abc import Sequence
from functools import cache

from llmperf.core import PROTOCOL, Prediction
from llmperf.devices import Device
from llmperf.errors import LlmperfError, ModelError, SourceError
from llmperf.gpus import Gpu
from llmperf.model.answering import Question, as_measured, prediction
from llmperf.model.fast import FastModel
from llmperf.model.request import Request
from llmperf.model.targets import target_called
from llmperf.physics import starting
from llmperf.physics.hardware import hardware_of
from llmperf.work import Work

# Holds about 80% of the bundled kernels' times on one CPU, with no constant fitted.
_CPU_HALF_WIDTH = math.log(2)

_lock = threading.Lock()


@cache
def _model_of(query: str) -> FastModel:
    from llmperf.harness.bench import Bench
    from llmperf.harness.microbenchmarks import profile_of

    bench = Bench(query)
    try:
        profile = profile_of(bench)
    finally:
        bench.close()
    return FastModel.unfitted(hardware_of(bench.device, profile), profile)


class Untrained:
    counts = True

    def __init__(self, query: str, device: Device) -> None:
        self._query, self._device = query, device

    def check(self, request: Request, work: Work | None = None) -> None:
        if request.protocol not in (None, PROTOCOL):
            raise ModelError(
                f"The fast model knows {self._device.slug} only by protocol '{PROTOCOL}', "
                f"not {request.protocol!r}: leave protocol out."
            )
        if request.reference and target_called(request.reference.device) != self._device:
            raise ModelError(
                f"The fast model cannot carry a time over from {request.reference.device} to "
                f"{self._device.slug}: leave reference out."
            )
        request.check_fits(self._device, work)
        self._model()

    def _model(self) -> FastModel:
        with _lock:
            return _model_of(self._query)

    def answer(self, questions: Sequence[Question]) -> list[Prediction | LlmperfError]:
        return list(map(self._prediction, as_measured(questions)))

    def _prediction(self, question: Question) -> Prediction | LlmperfError:
        request, work, problem = question
        if work is None:
            return SourceError(problem)
        model, slug = self._model(), self._device.slug
        fast, half_width = model.time(work), _CPU_HALF_WIDTH
        if isinstance(model.hardware, Gpu):
            half_width = starting.gpu_half_width(work)
        caution = (
            f"{slug} is not in the GPU table, so only its micro-benchmarks are known; `llmperf "
            "calibrate` gives a better model of it."
        )
        notes = [*work.warnings, caution]
        return prediction(
            request, fast.log_ns, half_width, fast.log_fixed_ns, slug, fast.bound, notes
        )
