"""Time from a launch's numbers alone: the baselines, and the network's starting point."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmperf.model.prompt import NUMBERS, PROPORTIONAL

Floats = NDArray[np.float64]

# Kernels' worth of belief in a number's usual effect: one kernel's rows are far from independent.
# The count of work-items, which varies within each kernel, is left nearly free.
_RIDGE = 2.0


@dataclass(frozen=True)
class Regression:
    """time = fixed cost + work, where log work is linear in the standardised numbers."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    weights: tuple[float, ...]
    intercept: float
    log_fixed_ns: float
    columns: tuple[int, ...]  # which of a prompt's numbers it takes

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Regression":
        mean, scale, weights = (tuple(map(float, record[k])) for k in ("mean", "scale", "weights"))
        columns = tuple(map(int, record.get("columns", range(len(mean)))))
        if len(columns) != len(mean) or not set(columns) <= set(range(len(NUMBERS))):
            raise ValueError("a regression's columns")
        constants = float(record["intercept"]), float(record["log_fixed_ns"])
        return cls(mean, scale, weights, *constants, columns)

    @classmethod
    def fit(
        cls, numbers: Floats, log_ns: Floats, kernels: int, columns: tuple[int, ...]
    ) -> "Regression":
        from scipy.optimize import least_squares

        numbers = numbers[:, columns]
        mean, scale = numbers.mean(0), np.maximum(numbers.std(0), 1.0)
        standard = (numbers - mean) / scale
        penalty = np.sqrt(_RIDGE * len(log_ns) / kernels)
        prior = scale * np.log(2) * [NUMBERS[i] in PROPORTIONAL for i in columns]
        penalties = np.full(len(prior), penalty)
        penalties[0] = 0.3

        def residuals(p: Floats) -> Floats:
            errors = np.logaddexp(p[0], p[1] + standard @ p[2:]) - log_ns
            return np.concatenate([errors, penalties * (p[2:] - prior), [0.1 * (p[0] - start[0])]])

        start = np.array([np.quantile(log_ns, 0.02) - 0.5, np.median(log_ns), *prior])
        found = least_squares(residuals, start, loss="soft_l1", f_scale=0.5).x.tolist()
        scaling = tuple(mean.tolist()), tuple(scale.tolist())
        return cls(*scaling, tuple(found[2:]), found[1], found[0], columns)

    def standardise(self, numbers: Floats) -> Floats:
        """An unknown number is an average one."""
        return np.nan_to_num((numbers[:, self.columns] - self.mean) / self.scale)

    def log_work(self, numbers: Floats) -> Floats:
        return np.asarray(self.intercept + self.standardise(numbers) @ np.array(self.weights))

    def log_time(self, numbers: Floats) -> Floats:
        return np.logaddexp(self.log_fixed_ns, self.log_work(numbers))
