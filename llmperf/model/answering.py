"""What every kind of model must do for `predict`."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from llmperf.core import Prediction
from llmperf.errors import LlmperfError
from llmperf.model.request import Request
from llmperf.work import Work

# Two timings of one launch differ by about this much in log time.
_REPEAT_HALF_WIDTH = 0.2


class Question(NamedTuple):
    request: Request
    work: Work | None
    problem: str  # why there is no work


class Answerer(Protocol):
    @property
    def counts(self) -> bool:
        """Whether it uses a launch's `Work`."""

    def check(self, request: Request) -> None:
        """Raises if the request is not one that this model can answer."""

    def answer(self, questions: Sequence[Question]) -> Sequence[Prediction | LlmperfError]: ...


def prediction(
    request: Request, log_ns: float, half_width: float, device: str, bound: str, notes: list[str]
) -> Prediction:
    """A request's reference, if it has one, must be of `device`."""
    time_ns = math.exp(log_ns)
    if request.reference:
        time_ns, half_width = request.reference.time_ns, _REPEAT_HALF_WIDTH
        notes = ["The reference is of this very device, so its time is the answer.", *notes]
    factor = math.exp(half_width)
    return Prediction(time_ns, time_ns / factor, time_ns * factor, device, bound, tuple(notes))
