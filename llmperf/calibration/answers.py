"""Answers from a folder that calibrate wrote."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from llmperf.calibration.gpu import GpuBase
from llmperf.calibration.samples import Sample
from llmperf.calibration.stored import Calibration, Time, damaged
from llmperf.core import Prediction
from llmperf.errors import DeviceError, LlmperfError, ModelError, SourceError
from llmperf.gpus import Gpu, find_gpu
from llmperf.model.answering import Question, as_measured, prediction
from llmperf.model.request import Request
from llmperf.refusals import check_launch
from llmperf.work import Work


class Calibrated:
    counts = True

    def __init__(self, folder: Path) -> None:
        self._folder, self._calibration = folder, Calibration.read(folder)
        base = self._calibration.base
        self._gpu: Gpu | None = base.gpu if isinstance(base, GpuBase) else None

    def _is_called(self, name: str) -> bool:
        with suppress(DeviceError):
            if self._gpu and find_gpu(name).slug == self._gpu.slug:
                return True
        return self._calibration.device.answers_to(name)

    def _cautions(self, request: Request, work: Work | None) -> list[str]:
        """Raises if the device would refuse the launch."""
        if self._gpu is None:
            request.check_fits(self._calibration.device, work)
            return []
        return check_launch(self._gpu, request.job, request.launch, request.local_bytes, work)

    def check(self, request: Request, work: Work | None = None) -> None:
        own, reference = self._calibration, request.reference
        names = {"device": request.device, "the reference's device": reference and reference.device}
        for role, name in names.items():
            if name is not None and not self._is_called(str(name)):
                raise ModelError(
                    f"This calibration is of {own.device.slug}, and {role} is {name!r}: leave it "
                    "out, or leave model out for the shipped one."
                )
        for protocol in (request.protocol, reference and reference.protocol):
            if protocol is not None and str(protocol).strip().lower() != own.protocol:
                raise ModelError(
                    f"This calibration is of times by protocol '{own.protocol}', not "
                    f"{protocol!r:.40}: leave it out, or leave model out for the shipped one."
                )
        self._cautions(request, work)

    def answer(self, questions: Sequence[Question]) -> list[Prediction | LlmperfError]:
        questions = as_measured(questions)
        samples = [Sample.of(own.job, work) for own, work, _ in questions if own.job and work]
        try:
            times = iter(self._calibration.times(samples) if samples else [])
        except (LookupError, OverflowError, TypeError, ValueError) as cause:
            raise damaged(self._folder, cause) from cause
        return [
            self._prediction(request, work, next(times))
            if request.job and work
            else SourceError(problem)
            for request, work, problem in questions
        ]

    def _prediction(self, request: Request, work: Work, time: Time) -> Prediction:
        slug = self._calibration.device.slug
        notes = [*work.warnings, *self._cautions(request, work)]
        if request.reference:
            return prediction(request, 0, 0, 0, slug, time.bound, notes)
        return Prediction(time.time_ns, time.low_ns, time.high_ns, slug, time.bound, tuple(notes))
