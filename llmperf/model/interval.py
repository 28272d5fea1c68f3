"""How wide the 80% interval must be."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from llmperf.model.examples import Example, fit_regression, log_times, numbers
from llmperf.model.fitting import folds_of
from llmperf.model.regression import Floats

_COVERAGE = 0.8
# With a single family nothing shows how kernels differ; among ours they do by about this much.
_UNKNOWN_HALF_WIDTH = math.log(5)
# A factor of 10^21, which no fit gives, and which still leaves room to widen it.
_MOST_HALF_WIDTH = 50


def _out_of_fold_errors(examples: Sequence[Example], columns: tuple[int, ...]) -> Floats:
    folds = folds_of([example.family for example in examples])
    inputs, targets = numbers(example.prompt for example in examples), log_times(examples)
    errors = np.empty(len(examples))
    for fold in np.unique(folds):
        held = folds == fold
        regression = fit_regression(list(compress(examples, ~held)), columns)
        errors[held] = regression.log_time(inputs[held]) - targets[held]
    return errors


def log_half_width(
    training: Sequence[Example], columns: tuple[int, ...], validation_errors: Floats
) -> float:
    """For new kernels: from the model's validation errors, and the regression's out of fold.

    A few validation families can all be easy, and they chose the checkpoint. The regression that
    the model starts from can be tried on every training family, at no cost.
    """
    errors = [validation_errors]
    if len({example.family for example in training}) > 1:
        errors.append(_out_of_fold_errors(training, columns))
    return covering(np.concatenate(errors))


def checked_half_width(stored: Any) -> float:
    if not 0 <= float(stored) <= _MOST_HALF_WIDTH:
        raise ValueError(f"an interval's half width of {stored}")
    return float(stored)


def covering(log_errors: Floats) -> float:
    return (
        float(np.quantile(np.abs(log_errors), _COVERAGE))
        if len(log_errors)
        else _UNKNOWN_HALF_WIDTH
    )
