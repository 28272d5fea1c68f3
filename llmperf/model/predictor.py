"""Hand requests to their models, which stay loaded between calls."""

import os
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from llmperf import calibration
from llmperf.analysis.batch import works_of
from llmperf.core import Prediction
from llmperf.errors import LaunchError, LlmperfError, ModelError, first_line
from llmperf.files import user_path
from llmperf.model import card
from llmperf.model.answering import Answerer, Question
from llmperf.model.request import Request, read_request
from llmperf.model.trained import Trained
from llmperf.model.untrained import Untrained
from llmperf.process import cores
from llmperf.work import Work

DEFAULT_FOLDER = Path("outputs/model")
FAST = "fast"
_BATCH = 4096
_LOADED_MODELS = 2

Result = Prediction | LlmperfError
Asked = tuple[Answerer, Request]

_lock = threading.Lock()
_loaded: dict[tuple[Path, int], Answerer] = {}
_untrained = Untrained()


def _opened(described: Path) -> Answerer:
    if described.name == calibration.FILE:
        from llmperf.calibration.answers import Calibrated

        return Calibrated(described.parent)
    return Trained(described.parent)


def _answerer(model: Any) -> Answerer:
    if isinstance(model, str) and model == FAST and not Path(FAST, card.FILE).exists():
        return _untrained
    if model is None and not (DEFAULT_FOLDER / card.FILE).exists():
        raise ModelError(
            "No model was named: set model to 'fast', or to a folder that `python -m "
            "llmperf.finetune` wrote."
        )
    if not isinstance(model, str | os.PathLike | None):
        raise ModelError(f"model is {model!r:.60}: give 'fast', or the folder that finetune wrote.")
    try:
        folder = user_path(DEFAULT_FOLDER if model is None else model).resolve()
        described = folder / card.FILE
        if not described.exists() and (folder / calibration.FILE).exists():
            described = folder / calibration.FILE
        key = folder, described.stat().st_mtime_ns if described.exists() else 0
    except (OSError, RuntimeError, TypeError, ValueError):
        raise ModelError(
            f"model is {model!r:.60}, which cannot be opened as a folder: check the path."
        ) from None
    with _lock:
        _loaded[key] = _loaded.pop(key) if key in _loaded else _opened(described)
        if len(_loaded) > _LOADED_MODELS:
            del _loaded[next(iter(_loaded))]
        return _loaded[key]


def answer_all(requests: Iterable[Any], model: Any) -> list[Result]:
    """A bad request gives its error in its place; a bad `model` raises."""
    if isinstance(requests, Mapping | str) or not isinstance(requests, Iterable):
        raise LaunchError("requests must be a list of dicts, each of predict's arguments.")
    results: list[Result] = []
    pending = iter(requests)
    while batch := list(islice(pending, _BATCH)):
        results += _answer_batch(batch, model)
    return results


def _read(given: Any, usual: Answerer | None) -> Asked | LlmperfError:
    if not isinstance(given, Mapping):
        return LaunchError("A request must be a dict of predict's arguments.")
    given = dict(given)
    own = given.pop("model", None)
    try:
        answerer = usual if usual and own is None else _answerer(own)
        request = read_request(given, answerer.counts)
        answerer.check(request)
    except LlmperfError as error:
        return error
    except ValueError as cause:  # as from an integer that is too long to write out
        return LaunchError(f"The request cannot be read ({first_line(cause)}): check its values.")
    return answerer, request


def _kernel_of(given: Any) -> Hashable:
    """Equal for requests that compile alike. Malformed ones share None."""
    with suppress(AttributeError, TypeError, ValueError):
        return hash(given.get("kernel_src")), repr([given.get("kernel"), given.get("defines")])
    return None


def _read_all(requests: Sequence[Any], usual: Answerer | None) -> dict[int, Asked | LlmperfError]:
    """Different kernels compile side by side, and each only once."""
    kernels: dict[Hashable, list[int]] = {}
    for position, given in enumerate(requests):
        kernels.setdefault(_kernel_of(given), []).append(position)
    stopped = threading.Event()

    def read(positions: list[int]) -> dict[int, Asked | LlmperfError]:
        return {i: _read(requests[i], usual) for i in positions if not stopped.is_set()}

    if len(kernels) == 1:
        return read(*kernels.values())
    with ThreadPoolExecutor(cores()) as pool:
        try:
            return {i: own for part in pool.map(read, kernels.values()) for i, own in part.items()}
        finally:
            stopped.set()


def _question(answerer: Answerer, request: Request, work: Any) -> Question | LlmperfError:
    if not isinstance(work, Work):
        return Question(request, None, str(work))
    try:
        answerer.check(request, work)
    except LlmperfError as error:
        return error
    return Question(request, work, "")


def _answer_batch(requests: Sequence[Any], model: Any) -> list[Result]:
    unnamed = [isinstance(own, Mapping) and own.get("model") is None for own in requests]
    read = _read_all(requests, _answerer(model) if any(unnamed) else None)
    answers: dict[int, Result] = {i: e for i, e in read.items() if isinstance(e, LlmperfError)}
    asked = {i: own for i, own in sorted(read.items()) if not isinstance(own, LlmperfError)}
    jobs = {
        i: request.job
        for i, (answerer, request) in asked.items()
        if answerer.counts and request.job
    }
    works = dict(zip(jobs, works_of(list(jobs.values())), strict=True))
    questions: dict[Answerer, dict[int, Question]] = {}
    for position, (answerer, request) in asked.items():
        question = _question(answerer, request, works.get(position, request.problem))
        if isinstance(question, LlmperfError):
            answers[position] = question
        else:
            questions.setdefault(answerer, {})[position] = question
    for answerer, own in questions.items():
        answers |= zip(own, answerer.answer(list(own.values())), strict=True)
    note = f"No model was named, so {DEFAULT_FOLDER} answered."
    for position, answer in answers.items():
        if model is None and unnamed[position] and isinstance(answer, Prediction):
            answers[position] = replace(answer, warnings=(note, *answer.warnings))
    return [answers[position] for position in range(len(requests))]
