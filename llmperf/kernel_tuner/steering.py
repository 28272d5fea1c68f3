"""Lead a run of Kernel Tuner: survey its space, then choose each configuration that it measures."""

import math
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from kernel_tuner import util
from tqdm import tqdm

from llmperf.errors import ConfigError, DeviceError, LlmperfError, first_line
from llmperf.kernel_tuner.handed import Element, Handed
from llmperf.model.targets import target_called
from llmperf.tuning.predicting import Predictor
from llmperf.tuning.problem import Problem
from llmperf.tuning.search import Search
from llmperf.tuning.settings import Settings
from llmperf.tuning.surveying import DEFAULT_ANALYSES, Survey, survey

DEFAULT_FEVALS = 20
# A choice costs the square of the measurements before it; later ones follow the predictions.
_MOST_LEARNT = 300
# Of a time limit, for a first sample. A survey then analyses half as many again.
_SAMPLE_SHARE, _GROWTH, _MOST_AT_ONCE = 0.2, 1.5, 32
# As many from the start are a fault of the source, and not of its configurations.
_MOST_UNBUILT = 5

Outcome = dict[str, Any]  # Kernel Tuner's result of one configuration


def _warn(text: str) -> None:
    warnings.warn(f"llmperf: {text}", stacklevel=1)


def _device(name: str) -> str | None:
    try:
        if name.strip():
            target_called(name)
            return name
    except DeviceError:
        pass
    _warn(
        f"the device {name!r} is not known, so the search starts from predictions for the model's "
        "default: name a like GPU, or a YAML file, with Strategy(device=...)."
    )
    return None


class _Lenient:
    """A `Predictor` for which a configuration with no launch is one more refusal."""

    def __init__(self, problem: Problem, predictor: Predictor) -> None:
        self._problem, self._predictor = problem, predictor

    def __call__(self, rows: Sequence[int]) -> list[float]:
        for row in set(rows) - self._predictor.results.keys():
            try:
                self._problem.request_of(self._problem.space[row])
            except LlmperfError as error:
                self._predictor.results[row] = error
        return self._predictor(rows)


def _affordable(predict: _Lenient, rows: Sequence[int], wanted: int, limit_s: float) -> int:
    """How many analyses a time limit leaves room for. Those made to find out are kept."""
    began, done, allowed_s = time.monotonic(), 0, _SAMPLE_SHARE * limit_s
    while done * _GROWTH < wanted and (spent_s := time.monotonic() - began) < allowed_s:
        room = done * (allowed_s / spent_s - 1) if done else 1
        count = max(1, int(min(room, 3 * done, _MOST_AT_ONCE, wanted / _GROWTH - done)))
        predict(rows[done : done + count])
        done += count
    return min(wanted, max(1, int(done * _GROWTH)))


def _surveyed(problem: Problem, runner: Any, budget: Any, settings: Settings) -> Survey:
    space, device = problem.space, settings.device or _device(runner.get_device_info().name)
    if settings.device and settings.model is None:
        target_called(str(settings.device))
    analyses = min(settings.analyses or DEFAULT_ANALYSES, len(space))
    bar = tqdm(desc="Analysing", total=analyses, leave=False, disable=runner.quiet or None)
    with bar, closing(Predictor(problem, device, settings.model, bar.update)) as predictor:
        predict = _Lenient(problem, predictor)
        if budget.time_limit:
            left_s = budget.get_time_remaining().total_seconds()
            analyses = _affordable(predict, space.shuffled[:analyses].tolist(), analyses, left_s)
        found = survey(space, predict, analyses)
    if np.isnan(found.predicted).all():
        reason = next(iter(predictor.results.values()))
        _warn(f"no configuration could be predicted, so only measurements lead. {reason}")
    return found


def _order(search: Search, found: Survey, count: int, first: Sequence[int]) -> Iterator[int]:
    """Every row once."""
    asked = (row for _ in range(_MOST_LEARNT) if (row := search.ask()) is not None)
    is_refused = found.is_analysed & np.isnan(found.predicted)
    ranked = found.rows[np.lexsort((found.lag, is_refused))].tolist()
    given = set()
    for row in chain(first, asked, ranked, range(count)):
        if row not in given:
            given.add(row)
            yield row


class _Objective:
    """A search learns times, so another objective is scaled to equal the first time measured."""

    def __init__(self, tuning_options: Any) -> None:
        if len(tuning_options.objective) != 1:
            raise ConfigError("Strategy follows one objective: give objective, not objectives.")
        self._name = tuning_options.objective[0]
        self._power = -1 if tuning_options.objective_higher_is_better[0] else 1
        self._scale = 0.0

    def time_ns(self, outcome: Outcome) -> float | None:
        if "__error__" in outcome:
            return None
        value = outcome.get(self._name)
        if not isinstance(value, int | float | np.number) or value < 0:
            raise ConfigError(
                f"The objective {self._name} is {value!r:.40}: give Strategy one that is positive, "
                "such as a time, a rate or an energy."
            )
        if not 0 < value < math.inf:  # a timer's failure
            return None
        cost: float = float(value) ** self._power
        self._scale = self._scale or 1e6 * (outcome.get("time") or 1) / cost
        return cost * self._scale


def _run(runner: Any, element: Element, tuning_options: Any, is_patient: bool) -> Outcome | None:
    """None once the budget is spent. Kernel Tuner itself would stop at a compiler's error."""
    try:
        outcome: Outcome | None = runner.run([element], tuning_options)[0]
        return outcome
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if not is_patient or not any(frame.name == "compile_kernel" for frame in frames):
            raise
        params = dict(zip(tuning_options.tune_params, element, strict=True))
        _warn(f"{params} does not compile, and was passed over ({first_line(error)}).")
    stages = ("compile", "verification", "benchmark", "strategy", "framework")
    return params | {"__error__": util.CompilationFailedConfig()} | {f"{s}_time": 0 for s in stages}


def _start(handed: Handed, x0: Sequence[Any] | None) -> list[int]:
    if x0 is not None and tuple(x0) not in handed.elements:
        raise ConfigError(f"x0 is {x0!r:.80}, which is not in the search space: choose another.")
    return [] if x0 is None else [handed.elements.index(tuple(x0))]


def steer(
    searchspace: Any, runner: Any, tuning_options: Any, settings: Settings, flags: Sequence[str]
) -> list[Outcome]:
    idle_since, objective = time.monotonic(), _Objective(tuning_options)
    budget, options = tuning_options.budget, tuning_options.strategy_options
    handed = Handed(searchspace, runner, tuning_options, flags)
    if not (count := len(handed.elements)):
        return []
    for note in handed.problem.notes:
        _warn(note)
    first = _start(handed, options.get("x0"))
    found = _surveyed(handed.problem, runner, budget, settings)
    search = Search(found, settings.seed)
    most = count if options.get("max_fevals") or budget.time_limit else DEFAULT_FEVALS
    outcomes: list[Outcome] = []
    is_any_timed = False
    for row in _order(search, found, count, first):
        runner.add_strategy_time(time.monotonic() - idle_since)
        is_patient = is_any_timed or len(outcomes) + 1 < min(
            _MOST_UNBUILT, count, budget.max_fevals
        )
        if (outcome := _run(runner, handed.elements[row], tuning_options, is_patient)) is None:
            break
        idle_since, time_ns = time.monotonic(), objective.time_ns(outcome)
        is_any_timed |= time_ns is not None
        outcomes.append(outcome)
        search.tell(row, time_ns)
        if len(outcomes) >= most or budget.is_done():
            break
    return outcomes
