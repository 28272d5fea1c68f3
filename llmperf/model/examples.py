"""Prompts with their measured times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from llmperf.core import Launch
from llmperf.model.prompt import Prompt
from llmperf.model.regression import Floats


@dataclass(frozen=True)
class Example:
    family: str
    kernel: str
    launch: Launch
    prompt: Prompt
    time_ns: float


def log_times(examples: Iterable[Example]) -> Floats:
    return np.log([example.time_ns for example in examples])


def numbers(prompts: Iterable[Prompt]) -> Floats:
    return np.array([prompt.numbers for prompt in prompts])


def of_families(examples: Sequence[Example], families: Iterable[str]) -> list[Example]:
    wanted = set(families)
    return [example for example in examples if example.family in wanted]
