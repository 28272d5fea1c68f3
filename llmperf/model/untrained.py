"""Answers for `model="fast"`: the physical model, for a GPU of the table or a local device."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from llmperf.core import PROTOCOL, Prediction
from llmperf.devices import Device
from llmperf.errors import DeviceError, LlmperfError, ModelError, SourceError
from llmperf.gpus import Gpu, find_gpu
from llmperf.model.answering import Question, prediction
from llmperf.model.fast import FastModel
from llmperf.model.request import Request
from llmperf.physics import starting
from llmperf.physics.hardware import hardware_of
from llmperf.work import Work

DEFAULT_GPU = "A100"
# Holds about 80% of the bundled kernels' times on one CPU, with no constant fitted.
_LOCAL_HALF_WIDTH = math.log(2)

_lock = threading.Lock()


@dataclass(frozen=True)
class _Entry:
    device: Device
    model: FastModel
    protocol: str


def _local(query: str, unlisted: DeviceError) -> _Entry:
    from llmperf.harness.bench import Bench
    from llmperf.harness.microbenchmarks import profile_of

    try:
        bench = Bench(query)
    except DeviceError as absent:
        raise (absent if query.lower() in ("cpu", "gpu") else unlisted) from None
    try:
        profile = profile_of(bench)
    finally:
        bench.close()
    hardware = hardware_of(bench.device, profile)
    return _Entry(
        bench.device,
        FastModel.unfitted(hardware, profile),
        PROTOCOL,
    )


@cache
def _found(query: str) -> _Entry | DeviceError:
    try:
        try:
            gpu = find_gpu(query)
        except DeviceError as unlisted:
            return _local(query, unlisted)
    except DeviceError as error:
        return error
    return _Entry(gpu.as_device(gpu.slug), FastModel.unfitted(gpu, None), "profiler")


def _entry(query: str | None) -> _Entry:
    with _lock:
        found = _found(DEFAULT_GPU if query is None else query)
    if isinstance(found, DeviceError):
        raise DeviceError(str(found))
    return found


class Untrained:
    counts = True

    def check(self, request: Request, work: Work | None = None) -> None:
        entry = _entry(request.device)
        if request.protocol not in (None, entry.protocol):
            raise ModelError(
                f"The fast model knows {entry.device.slug} only by protocol '{entry.protocol}', "
                f"not {request.protocol!r}: leave protocol out."
            )
        if request.reference and _entry(request.reference.device).device != entry.device:
            raise ModelError(
                f"The fast model cannot carry a time over from {request.reference.device}: leave "
                "reference out."
            )
        request.check_fits(entry.device, work)

    def answer(self, questions: Sequence[Question]) -> list[Prediction | LlmperfError]:
        return list(map(self._prediction, questions))

    def _prediction(self, question: Question) -> Prediction | LlmperfError:
        request, work, problem = question
        if work is None:
            return SourceError(problem)
        entry, notes = _entry(request.device), list(work.warnings)
        fast, half_width = entry.model.time(work), _LOCAL_HALF_WIDTH
        if isinstance(entry.model.hardware, Gpu):
            half_width = starting.gpu_half_width(work)
        if request.device is None:
            notes.insert(0, f"No device was named, so this is for {entry.device.slug}.")
        return prediction(
            request,
            fast.log_ns,
            half_width,
            fast.log_fixed_ns,
            entry.device.slug,
            fast.bound,
            notes,
        )
