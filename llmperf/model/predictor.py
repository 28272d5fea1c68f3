"""Answer requests from model folders, which stay loaded between calls."""

import math
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from llmperf.core import Prediction
from llmperf.errors import LaunchError, LlmperfError, ModelError
from llmperf.files import user_path
from llmperf.model import card
from llmperf.model.card import Card
from llmperf.model.request import Question, question

DEFAULT_FOLDER = Path("outputs/model")
# Without arguments or a clean excerpt less is known. A judgement, not a calibration.
_TEXT_ONLY_WIDENING = 1.5
# Two timings of one launch differ by about this much in log time.
_REPEAT_HALF_WIDTH = 0.2
_BATCH = 4096
_LOADED_MODELS = 2

_lock = threading.Lock()
_loaded: dict[tuple[Path, int], "Predictor"] = {}


class Predictor:
    def __init__(self, folder: Path) -> None:
        self._folder, self.card = folder, Card.read(folder)
        self._network: Any = None

    def answer(self, questions: Sequence[Question], notes: tuple[str, ...]) -> list[Prediction]:
        # Only now, so that a bad request is refused without waiting for torch.
        from llmperf.model.base import enough_memory
        from llmperf.model.weights import read_network

        with _lock, enough_memory():
            if self._network is None:
                self._network = read_network(self._folder, self.card)
            prompts = [asked.prompt for asked in questions]
            found = zip(
                questions, *self.card.finish(prompts, self._network.log_work(prompts)), strict=True
            )
        return [self._prediction(asked, log_ns, width, notes) for asked, log_ns, width in found]

    def _prediction(
        self, asked: Question, log_ns: float, half_width: float, notes: tuple[str, ...]
    ) -> Prediction:
        half_width *= _TEXT_ONLY_WIDENING if asked.is_text_only else 1
        time_ns = math.exp(log_ns)
        if asked.known_ns is not None:
            time_ns, half_width = asked.known_ns, _REPEAT_HALF_WIDTH
            notes = (*notes, "The reference is of this very device, so its time is the answer.")
        factor = math.exp(half_width)
        is_mostly_fixed = time_ns < 2 * math.exp(self.card.regression.log_fixed_ns)
        return Prediction(
            time_ns,
            time_ns / factor,
            time_ns * factor,
            self.card.device.slug,
            "launch" if is_mostly_fixed else "unknown",
            (*notes, *asked.warnings),
        )


def _predictor(model: Any) -> Predictor:
    if model is None and not (DEFAULT_FOLDER / card.FILE).exists():
        raise ModelError(
            "This release ships no model: run `python -m llmperf.collect` and `python -m "
            "llmperf.finetune`, or set model to a folder that finetune wrote."
        )
    if not isinstance(model, str | os.PathLike | None):
        raise ModelError(f"model is {model!r:.60}: give the folder that finetune wrote.")
    folder = user_path(DEFAULT_FOLDER if model is None else model).resolve()
    described = folder / card.FILE
    key = folder, described.stat().st_mtime_ns if described.exists() else 0
    with _lock:
        _loaded[key] = _loaded.pop(key) if key in _loaded else Predictor(folder)
        if len(_loaded) > _LOADED_MODELS:
            del _loaded[next(iter(_loaded))]
        return _loaded[key]


def answer_all(requests: Iterable[Any], model: Any) -> list[Prediction | LlmperfError]:
    """A bad request gives its error in its place; a bad `model` raises."""
    if isinstance(requests, Mapping | str) or not isinstance(requests, Iterable):
        raise LaunchError("requests must be a list of dicts, each of predict's arguments.")
    results: list[Prediction | LlmperfError] = []
    pending = iter(requests)
    while batch := list(islice(pending, _BATCH)):
        results += _answer_batch(batch, model)
    return results


def _answer_batch(requests: Sequence[Any], model: Any) -> list[Prediction | LlmperfError]:
    results: dict[int, Prediction | LlmperfError] = {}
    asked: dict[tuple[Predictor, bool], dict[int, Question]] = {}
    for position, request in enumerate(requests):
        if not isinstance(request, Mapping):
            results[position] = LaunchError("A request must be a dict of predict's arguments.")
            continue
        request = dict(request)
        own = request.pop("model", None)
        predictor = _predictor(model) if own is None else None
        try:
            predictor = predictor or _predictor(own)
            found = question(predictor.card, request)
        except LlmperfError as error:
            results[position] = error
        else:
            asked.setdefault((predictor, own is None and model is None), {})[position] = found
    for (predictor, is_default), questions in asked.items():
        notes = (f"No model was named, so {DEFAULT_FOLDER} answered.",) if is_default else ()
        results |= zip(questions, predictor.answer(list(questions.values()), notes), strict=True)
    return [results[position] for position in range(len(requests))]
