"""What every kind of model must do for `predict`."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from llmperf.analysis.batch import works_of
from llmperf.core import Prediction
from llmperf.errors import LlmperfError
from llmperf.model.request import Request
from llmperf.physics.model import LEAST_SHARE_OF_FIXED
from llmperf.work import Work

# Two timings of one launch differ by about this much in log time.
_REPEAT_HALF_WIDTH = 0.2
# A loop's guessed limit is the middle of 4 to 256, a factor of 8 from either end.
GUESS_HALF_WIDTH = math.log(8)


class Question(NamedTuple):
    request: Request
    work: Work | None
    problem: str  # why there is no work


class Answerer(Protocol):
    @property
    def counts(self) -> bool:
        """Whether it uses a launch's `Work`."""

    def check(self, request: Request, work: Work | None = None) -> None:
        """Raises if the request, or what was counted of it, is not for this model to answer."""

    def answer(self, questions: Sequence[Question]) -> Sequence[Prediction | LlmperfError]: ...


def as_measured(questions: Sequence[Question]) -> list[Question]:
    """Counted on the harness's data, for a model that learnt from launches that were so timed."""
    jobs = {
        i: request.job.as_measured()
        for i, (request, work, _) in enumerate(questions)
        if request.job and work and (work.data_branches or work.data_loops or work.data_addresses)
    }
    works = dict(zip(jobs, works_of(list(jobs.values())), strict=True))
    return [
        own._replace(work=work) if isinstance(work := works.get(i), Work) else own
        for i, own in enumerate(questions)
    ]


def prediction(
    request: Request,
    log_ns: float,
    half_width: float,
    log_fixed_ns: float,
    device: str,
    bound: str,
    notes: list[str],
) -> Prediction:
    """A request's reference, if it has one, must be of `device`."""
    if request.reference:
        return repeated(request.reference.time_ns, device, bound, notes)
    if request.job:
        guesses = len(request.job.call.guessed_limits)
        half_width = math.hypot(half_width, *[GUESS_HALF_WIDTH] * guesses)
    time_ns, factor = math.exp(log_ns), math.exp(half_width)
    low_ns = max(time_ns / factor, LEAST_SHARE_OF_FIXED * math.exp(log_fixed_ns))
    return Prediction(time_ns, low_ns, time_ns * factor, device, bound, tuple(notes))


def repeated(time_ns: float, device: str, bound: str, notes: list[str]) -> Prediction:
    factor = math.exp(_REPEAT_HALF_WIDTH)
    note = "The reference is of this very device, so its time is the answer."
    return Prediction(time_ns, time_ns / factor, time_ns * factor, device, bound, (note, *notes))
