"""Errors of predictions, where one that failed counts as wrong."""

from typing import Any, NamedTuple

import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.table import Flags, Ints

_RESAMPLES = 2000


class Outcomes(NamedTuple):
    """Logs of the measured time over the predicted one, and of the interval's ends over that."""

    errors: Floats  # NaN for a failure
    below: Floats
    above: Floats

    @classmethod
    def failed(cls, count: int) -> "Outcomes":
        return cls(*(np.full(count, np.nan) for _ in cls._fields))

    def take(self, chosen: Ints | Flags) -> "Outcomes":
        return Outcomes(*(own[chosen] for own in self))

    def put(self, chosen: Ints | Flags, others: "Outcomes") -> None:
        for own, other in zip(self, others, strict=True):
            own[chosen] = other


def _shares(errors: Floats) -> Floats:
    """Of the measured time."""
    return np.nan_to_num(np.abs(np.expm1(-errors)), nan=np.inf, posinf=np.inf)


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _finite(value: float) -> float | None:
    return round(value, 4) if np.isfinite(value) else None


def scores_of(outcomes: Outcomes, weights: Floats, families: Ints) -> dict[str, Any]:
    """In the MAPE, a failure is an error of 100%."""
    errors, below, above = outcomes
    shares, is_answered = _shares(errors), ~np.isnan(errors)
    means = {
        "mape": np.where(is_answered, shares, 1),
        "within_2x": np.abs(errors) <= np.log(2),
        "failed": ~is_answered,
    }
    scores = {"median_error": _median(shares, weights)}
    if (has_interval := ~np.isnan(below)).any():
        means["coverage"] = (-below <= errors) & (errors <= above)
        scores["median_width"] = np.exp(
            _median((below + above)[has_interval], weights[has_interval])
        )
    scores |= {name: np.average(own, weights=weights) for name, own in means.items()}
    counts = {"rows": len(errors), "families": len(set(families.tolist()))}
    return counts | {name: _finite(float(own)) for name, own in scores.items()}


def resampled(first: Floats, second: Floats, families: Ints) -> dict[str, list[float | None]]:
    """95% intervals of two median errors, and of the second less the first, over families."""
    _, members = np.unique(families, return_inverse=True)
    count, rng = members.max() + 1, np.random.default_rng(0)
    draws = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)[:, members]
    both = [_shares(own).clip(None, 1e9) for own in (first, second)]
    medians = np.array([[_median(own, draw) for draw in draws] for own in both])
    named = {"first": medians[0], "second": medians[1], "change": medians[1] - medians[0]}
    return {
        k: list(map(_finite, np.quantile(v, [0.025, 0.975]).tolist())) for k, v in named.items()
    }
