"""What the model says of a whole space, from analysing a small part of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llmperf.physics.model import Floats
from llmperf.tuning.features import points_of
from llmperf.tuning.gaussian import Kernel, fitted, posterior
from llmperf.tuning.space import Ints, Space

DEFAULT_ANALYSES = 160
# A search looks at no more configurations than this, and learns from no more predictions.
_MOST_CANDIDATES, _MOST_LEARNT = 50_000, 500
_FIRST_SHARE, _ROUNDS = 0.375, 10

# From rows of the space to their predicted log times; NaN for those that cannot run.
Predict = Callable[[list[int]], Sequence[float]]


@dataclass(frozen=True)
class Survey:
    """Each array has an item a candidate."""

    rows: Ints  # of the space
    points: Floats
    predicted: Floats  # log times; NaN if not analysed, or refused
    is_analysed: NDArray[np.bool_]
    lag: Floats  # of all, smoothed over their neighbours
    doubt: Floats  # of that
    kernel: Kernel


def lag_of(log_ns: Floats) -> Floats:
    """The share of the best one's speed that is lost. Unlike a time, it cannot dwarf the good."""
    return np.asarray(1 - np.exp(np.nanmin(log_ns) - log_ns))


def _smoothed(
    points: Floats, predicted: Floats, is_analysed: NDArray[np.bool_]
) -> tuple[Floats, Floats, Kernel]:
    known = np.flatnonzero(is_analysed)[:_MOST_LEARNT]
    prior = Kernel(np.full(points.shape[1], 0.5), 0.1, 0.001)
    if np.isnan(predicted).all():
        return np.zeros(len(points)), np.ones(len(points)), prior
    # A refusal counts as a slow time, so that its neighbours come late.
    lags = lag_of(predicted)
    values = np.nan_to_num(lags[known], nan=np.nanquantile(lags, 0.8))
    kernel = fitted(points[known], values - values.mean(), prior, 1.0)
    own = kernel(points[known], points[known]) + kernel.noise * np.eye(len(known))
    across, variances = kernel(points[known], points), np.full(len(points), kernel.variance)
    means, doubt = posterior(own, across, variances, values - values.mean())
    return means + values.mean(), doubt, kernel


def survey(
    space: Space, predict: Predict, analyses: int = DEFAULT_ANALYSES, first: Sequence[int] = ()
) -> Survey:
    """`first`, a sample, and then in rounds the configurations that look best from those."""
    rows = np.concatenate([first, space.shuffled[~np.isin(space.shuffled, first)]]).astype(int)
    rows = rows[: max(_MOST_CANDIDATES, analyses)]
    points = points_of(space, rows)
    predicted, is_analysed = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    sample = len(rows) if len(rows) <= analyses else max(round(_FIRST_SHARE * analyses), 1)
    chosen = np.arange(sample)
    for rounds_left in range(_ROUNDS, -1, -1):
        predicted[chosen], is_analysed[chosen] = predict(rows[chosen].tolist()), True
        lag, doubt, kernel = _smoothed(points, predicted, is_analysed)
        if not (left := min(analyses, len(rows)) - is_analysed.sum()):
            break
        order = np.argsort(lag - doubt, kind="stable")
        chosen = order[~is_analysed[order]][: -(-left // rounds_left)]
    return Survey(rows, points, predicted, is_analysed, lag, doubt, kernel)
