"""How near predicted times come to measured ones."""

import tempfile
from collections.abc import Sequence
from typing import Any

import evaluate
import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import spearmanr

import datasets

Scores = dict[str, float | None]


def rank_correlation(predicted: Sequence[float], measured: Sequence[float]) -> float | None:
    """None where either side is constant."""
    if len(set(predicted)) < 2 or len(set(measured)) < 2:
        return None
    return float(spearmanr(predicted, measured).statistic)


class TimeError(evaluate.Metric):
    """Errors are shares of the measured time. A subclass, since `evaluate.load` needs the hub."""

    def _info(self) -> Any:
        value = datasets.Value("float64")
        features = datasets.Features({"predictions": value, "references": value})
        return evaluate.MetricInfo(self.__doc__ or "", citation="", features=features)

    def _compute(self, predictions: list[float], references: list[float]) -> Scores:
        ratios = np.array(predictions) / np.array(references)
        errors = np.abs(ratios - 1)
        return {
            "mape": float(errors.mean()),
            "median_error": float(np.median(errors)),
            "within_25_percent": float((errors <= 0.25).mean()),
            "within_2x": float(((ratios >= 0.5) & (ratios <= 2)).mean()),
            "spearman": rank_correlation(predictions, references),
        }


def score(predicted_ns: ArrayLike, measured_ns: ArrayLike) -> Scores:
    with tempfile.TemporaryDirectory() as cache:
        metric = TimeError(keep_in_memory=True, cache_dir=cache)
        scores: Scores = metric.compute(predictions=predicted_ns, references=measured_ns)
    return scores
