"""Answers from a folder that finetune wrote."""

import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from llmperf.core import Prediction
from llmperf.errors import ModelError
from llmperf.model.answering import Question, as_measured, prediction
from llmperf.model.card import Card
from llmperf.model.prompt import Prompt, launch_prompt, text_prompt
from llmperf.model.regression import Floats
from llmperf.model.request import Request
from llmperf.work import Work

# Without arguments or a clean excerpt less is known. A judgement, not a calibration.
_TEXT_ONLY_WIDENING = 1.5
# Launches this many times beyond those of training get a warning.
_FAR = 4

_lock = threading.Lock()


def _readable(question: Question) -> Question:
    """CUDA that was not counted is left with its text, since the network knows no CUDA args."""
    request, work, problem = question
    if work or not request.job or request.job.subject.language == "opencl":
        return question
    return Question(request.as_text(), None, problem)


class Trained:
    def __init__(self, folder: Path) -> None:
        self._folder, self.card = folder, Card.read(folder)
        self._network: Any = None

    @property
    def counts(self) -> bool:
        return self.card.counted is not None

    def check(self, request: Request, work: Work | None = None) -> None:
        card, reference = self.card, request.reference
        names = {"device": request.device, "the reference's device": reference and reference.device}
        for role, name in names.items():
            if name is not None and not card.device.answers_to(str(name)):
                raise ModelError(
                    f"This model knows only {card.device.slug}, and {role} is {name!r}: leave it "
                    "out, collect and finetune on that device, or try model='fast'."
                )
        if request.protocol not in (None, card.protocol):
            raise ModelError(
                f"This model knows only times by protocol '{card.protocol}', not "
                f"{request.protocol!r}: leave protocol out."
            )
        request.check_fits(card.device, work)

    def _outputs(self, prompts: Sequence[Prompt]) -> Floats:
        # Only now, so that a request that needs no network does not wait for torch.
        from llmperf.model.base import enough_memory
        from llmperf.model.weights import read_network

        with _lock, enough_memory():
            if self._network is None:
                self._network = read_network(self._folder, self.card)
            outputs: Floats = self._network.outputs(prompts)
        return outputs

    def _prompt(self, question: Question) -> Prompt:
        request = question.request
        if job := request.job:
            return launch_prompt(job.subject.kernel, job.call)
        return text_prompt(request.text, request.launch)

    def _needs_network(self, work: Any) -> bool:
        """It has read only OpenCL, so it does not correct what was counted of CUDA."""
        return not work or (
            work.language == "opencl" and bool(self.card.counted and self.card.counted.trust)
        )

    def answer(self, questions: Sequence[Question]) -> list[Prediction]:
        questions = list(map(_readable, as_measured(questions)))
        prompts, outputs = list(map(self._prompt, questions)), np.zeros((len(questions), 2))
        if read := [i for i, own in enumerate(questions) if self._needs_network(own.work)]:
            outputs[read] = self._outputs([prompts[i] for i in read])
        return list(map(self._prediction, questions, prompts, outputs))

    def _prediction(self, question: Question, prompt: Prompt, output: Floats) -> Prediction:
        card, (request, work, problem) = self.card, question
        fast = card.counted.fast.time(work) if card.counted and work else None
        log_ns, half_width = card.finish(prompt, fast, output)
        notes = list(work.warnings if work else request.notes)
        if not prompt.code:
            notes.insert(0, f"Predicted from the text alone, without args. {problem}")
            half_width *= _TEXT_ONLY_WIDENING
        elif problem:
            notes.insert(0, f"Predicted from the text alone. {problem}")
        fewest, most = card.item_range
        if not fewest / _FAR <= request.launch.items <= most * _FAR:
            notes.append(f"The model has seen only launches of {fewest} to {most} work-items.")
        if not card.families["validation"] and prompt.code not in card.adjustments:
            notes.append(
                "The model was never tried on an unseen kernel, so its interval is a guess."
            )
        time_ns = request.reference.time_ns if request.reference else math.exp(log_ns)
        is_mostly_fixed = time_ns < 2 * math.exp(card.regression.log_fixed_ns)
        bound = fast.bound if fast else "launch" if is_mostly_fixed else "unknown"
        # The measured interval stands, even where it reaches below the fitted fixed cost.
        log_fixed_ns = min(card.regression.log_fixed_ns, log_ns - half_width)
        return prediction(request, log_ns, half_width, log_fixed_ns, card.device.slug, bound, notes)
