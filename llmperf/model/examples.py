"""Prompts with their measured times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from llmperf.core import Launch
from llmperf.model.fast import FastTime
from llmperf.model.prompt import WITH_TRIPS, Prompt
from llmperf.model.regression import Floats, Regression
from llmperf.work import Work


@dataclass(frozen=True)
class Example:
    family: str
    kernel: str
    launch: Launch
    prompt: Prompt
    time_ns: float
    work: Work | None = None  # None where the analysis failed, or was not asked for
    fast: FastTime | None = None  # for a training row, by a model that did not see its family
    problem: str = ""  # why the analysis failed


def log_times(examples: Iterable[Example]) -> Floats:
    return np.log([example.time_ns for example in examples])


def numbers(prompts: Iterable[Prompt]) -> Floats:
    return np.array([prompt.numbers for prompt in prompts])


def fit_regression(
    examples: Sequence[Example], columns: tuple[int, ...] = WITH_TRIPS
) -> Regression:
    prompts = [example.prompt for example in examples]
    kernels = len({prompt.source for prompt in prompts})
    return Regression.fit(np.nan_to_num(numbers(prompts)), log_times(examples), kernels, columns)
