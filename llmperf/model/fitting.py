"""Fit the fast model, and its like on all but each fold of the families."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmperf.model.fast import FastModel
from llmperf.model.residual import Residual, ratios_of
from llmperf.physics.hardware import Hardware, loads_of
from llmperf.physics.model import Floats, Physics
from llmperf.work import Work

_FOLDS = 5
# In kernels' worth. The one that does best out of fold is taken, or no residual at all.
_RIDGES = (100.0, 30.0, 10.0)
# Two dozen constants need no more rows than this.
_MAX_FITTED_ROWS = 20_000


@dataclass(frozen=True)
class Fit:
    model: FastModel
    _apart: dict[str, FastModel]

    def without(self, family: str) -> FastModel:
        """A model that was fitted without the family's rows, if there were any others."""
        return self._apart.get(family, self.model)


class Row(NamedTuple):
    family: str
    work: Work
    time_ns: float


def folds_of(families: Sequence[str]) -> NDArray[np.int64]:
    order = {name: i for i, name in enumerate(sorted(set(families)))}
    return np.array([order[name] % _FOLDS for name in families])


def fit_fast(hardware: Hardware, start: Physics, given: Iterable[Row]) -> Fit | None:
    if not (rows := list(given)):
        return None
    loads, times = (
        [loads_of(row.work, hardware) for row in rows],
        np.array([r.time_ns for r in rows]),
    )
    sizes = Counter((row.family, row.work.kernel) for row in rows)
    weights = np.array([1 / sizes[row.family, row.work.kernel] for row in rows])
    folds = folds_of([row.family for row in rows])

    def physics_on(chosen: NDArray[np.bool_]) -> Physics:
        own = np.flatnonzero(chosen).tolist()
        kept = sorted(random.Random(0).sample(own, min(len(own), _MAX_FITTED_ROWS)))
        return start.refitted(
            [loads[i] for i in kept], times[kept], weights[kept] * len(own) / len(kept)
        )

    whole = FastModel(hardware, physics_on(folds >= 0), Residual({}))
    if not folds.any():
        return Fit(whole, {})
    apart = [physics_on(folds != fold) for fold in range(folds.max() + 1)]
    estimates = [apart[fold].estimate(own) for fold, own in zip(folds, loads, strict=True)]
    ratios = [ratios_of(row.work, own) for row, own in zip(rows, estimates, strict=True)]
    busy = np.array([estimate.busy_ns for estimate in estimates])
    fixed = np.array([apart[fold].fixed_ns for fold in folds])
    errors, shares = np.log(times / (fixed + busy)), busy / (fixed + busy)

    def residual_on(chosen: NDArray[np.bool_], ridge: float | None) -> Residual:
        own = [ratios[i] for i in np.flatnonzero(chosen)]
        if ridge is None:
            return Residual({})
        return Residual.fit(own, errors[chosen], shares[chosen], weights[chosen], ridge)

    def out_of_fold(ridge: float | None) -> Floats:
        residuals = [residual_on(folds != fold, ridge) for fold in range(len(apart))]
        added = [residuals[fold].of(own) for fold, own in zip(folds, ratios, strict=True)]
        return np.asarray(np.log(busy) + added)

    tried = {ridge: out_of_fold(ridge) for ridge in (None, *_RIDGES)}
    best = min(tried, key=lambda r: weights @ np.abs(np.log((fixed + np.exp(tried[r])) / times)))
    models = [FastModel(hardware, p, residual_on(folds != i, best)) for i, p in enumerate(apart)]
    return Fit(
        FastModel(hardware, whole.physics, residual_on(folds >= 0, best)),
        {row.family: models[fold] for row, fold in zip(rows, folds, strict=True)},
    )
