"""What the language model's readings add to the fast estimate. It needs only NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from llmperf.core import Launch
from llmperf.errors import ModelError
from llmperf.physics.figures import Case
from llmperf.physics.model import Floats
from llmperf.shipped.amounts import imagined_work
from llmperf.shipped.centre import Estimates
from llmperf.shipped.spread import Spread
from llmperf.shipped.table import Ints, Table

# How little the analysis knew of a launch. Each has its own correction.
GATES = ("plain", "data", "assumed", "guessed", "text")
_MOST_PULL, _MOST_CORRECTION = 3.0, 2.0


@dataclass(frozen=True)
class Base:
    name: str
    revision: str | None
    layers: int | None
    max_source_tokens: int


class BaseUnavailable(ModelError):
    """The base model is neither in the cache nor to be had."""


class Readings(NamedTuple):
    states: Floats  # [launch, width]
    amounts: Floats  # [launch, amount]

    def take(self, chosen: Sequence[int]) -> "Readings":
        return Readings(self.states[list(chosen)], self.amounts[list(chosen)])


def imagined_cases(cases: Sequence[Case], amounts: Floats) -> list[Case]:
    """The same launches, with the work that the language model reads off their text."""
    works = (
        imagined_work(own, Launch(case.work.gsize, case.work.lsize), case.work.local_bytes)
        for case, own in zip(cases, amounts, strict=True)
    )
    return [Case(work, *case[1:4]) for case, work in zip(cases, works, strict=True)]


def gates_of(table: Table) -> Ints:
    f = table.figures
    causes = f["made_up_branches"] + f["made_up_loops"], f["assumed_scalars"], f["guessed_limits"]
    applies = np.array([np.ones(len(table)), *causes, f["is_imagined"]]) > 0
    return np.asarray((applies.T * np.arange(len(GATES))).max(1))


def terms_of(fast: Estimates, imagined: Estimates) -> Floats:
    """A constant, and how far the text's time lies above and below the counts'."""
    pull = (imagined.log_ns - fast.log_ns).clip(-_MOST_PULL, _MOST_PULL)
    return np.column_stack([np.ones(len(pull)), pull.clip(0, None), pull.clip(None, 0)])


@dataclass(frozen=True)
class Language:
    base: Base
    heads: Mapping[str, Sequence[float]]  # by gate: weights of the terms, then of the states
    spread: Spread

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Language":
        return cls(Base(**record["base"]), record["heads"], Spread(**record["spread"]))


def corrections(heads: Mapping[str, Sequence[float]], gates: Ints, inputs: Floats) -> Floats:
    weights = np.array([heads[gate] for gate in GATES])[gates]
    return np.asarray((inputs * weights).sum(1).clip(-_MOST_CORRECTION, _MOST_CORRECTION))
