"""Fit the fast model, and its like on all but each fold of the families."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmperf.marks import is_generated
from llmperf.model.costs import Costs
from llmperf.model.fast import FastModel
from llmperf.model.residual import Residual, ratios_of
from llmperf.model.traits import amounts_of, traits_of
from llmperf.physics.hardware import Hardware, loads_of
from llmperf.physics.model import Floats, Physics
from llmperf.work import Work

_FOLDS = 5
# In kernels' worth. The one that does best out of fold is taken, or no residual at all.
_RIDGES = (100.0, 30.0, 10.0)
# Two dozen constants need no more rows than this.
_MAX_FITTED_ROWS = 20_000
# With fewer, a network has too little to learn from.
_FAMILIES_FOR_COSTS = 50
# Against a kernel that someone wrote: generated ones are many, and more like each other.
_GENERATED_WEIGHT = 0.2
_PHYSICAL_SHARES = (0.0, 0.25, 0.5)


@dataclass(frozen=True)
class Fit:
    model: FastModel
    _apart: dict[str, FastModel]

    def without(self, family: str) -> FastModel:
        """Fitted without the family's rows, but for the constants under learnt costs."""
        return self._apart.get(family, self.model)


class Row(NamedTuple):
    family: str
    work: Work
    time_ns: float


def folds_of(families: Sequence[str]) -> NDArray[np.int64]:
    order = {name: i for i, name in enumerate(sorted(set(families)))}
    return np.array([order[name] % _FOLDS for name in families])


class _Fitting:
    def __init__(self, hardware: Hardware, start: Physics, rows: Sequence[Row]) -> None:
        self._hardware, self._start, self._rows = hardware, start, rows
        self._loads = [loads_of(row.work, hardware) for row in rows]
        self._times = np.array([row.time_ns for row in rows])
        sizes = Counter((row.family, row.work.kernel) for row in rows)
        self._weights = np.array([1 / sizes[row.family, row.work.kernel] for row in rows])
        self._folds = folds_of([row.family for row in rows])
        self.whole = FastModel(hardware, self._physics_on(self._folds >= 0), Residual({}))

    def _physics_on(self, chosen: NDArray[np.bool_]) -> Physics:
        own = np.flatnonzero(chosen).tolist()
        kept = sorted(random.Random(0).sample(own, min(len(own), _MAX_FITTED_ROWS)))
        weights = self._weights[kept] * len(own) / len(kept)
        return self._start.refitted([self._loads[i] for i in kept], self._times[kept], weights)

    def _error(self, predicted_ns: Floats, weights: Floats) -> float:
        return float(weights @ np.abs(np.log(predicted_ns / self._times)))

    def _fit(self, model: FastModel, apart: Sequence[FastModel]) -> Fit:
        pairs = zip(self._rows, self._folds, strict=True)
        return Fit(model, {row.family: apart[fold] for row, fold in pairs})

    def with_costs(self) -> Fit | None:
        """None unless they beat the physical model on families that they did not see."""
        from llmperf.model.pricing import Columns, fit_costs

        physics, traits, amounts, busy = self.whole.physics, Columns(), Columns(), []
        for row, loads in zip(self._rows, self._loads, strict=True):
            estimate = physics.estimate(loads)
            traits.add(row.family, traits_of(row.work, estimate))
            amounts.add(row.family, amounts_of(row.work, physics.scaled(loads)))
            busy.append(estimate.busy_ns)
        tables, busy_ns = (traits.table(), amounts.table()), np.array(busy)
        physical_ns, log_work = physics.fixed_ns + busy_ns, np.zeros(len(busy))
        is_made = [is_generated(row.family) for row in self._rows]
        weights = self._weights * np.where(is_made, _GENERATED_WEIGHT, 1)
        learnt = fit_costs(*tables, physical_ns, self._times, weights, self._folds)
        for fold, member in enumerate(learnt.members):
            own, held = replace(learnt, members=(member,)), self._folds == fold
            log_work[held] = own.log_work(*(table[held] for _, table in tables))

        def error(own: Costs) -> float:
            work_ns = np.exp(own.blended(log_work, physics.fixed_ns, busy_ns))
            return self._error(own.fixed_ns + work_ns, weights)

        costs = min((replace(learnt, physical_share=s) for s in _PHYSICAL_SHARES), key=error)
        if error(costs) >= self._error(physical_ns, weights):
            return None
        apart = [replace(self.whole, costs=replace(costs, members=(m,))) for m in costs.members]
        return self._fit(replace(self.whole, costs=costs), apart)

    def with_residual(self) -> Fit:
        folds, rows = self._folds, self._rows
        apart = [self._physics_on(folds != fold) for fold in range(folds.max() + 1)]
        estimates = [apart[f].estimate(own) for f, own in zip(folds, self._loads, strict=True)]
        ratios = [ratios_of(row.work, own) for row, own in zip(rows, estimates, strict=True)]
        busy = np.array([estimate.busy_ns for estimate in estimates])
        fixed = np.array([apart[fold].fixed_ns for fold in folds])
        columns = np.log(self._times / (fixed + busy)), busy / (fixed + busy), self._weights

        def residual_on(chosen: NDArray[np.bool_], ridge: float | None) -> Residual:
            if ridge is None:
                return Residual({})
            errors, shares, weights = (column[chosen] for column in columns)
            return Residual.fit(list(compress(ratios, chosen)), errors, shares, weights, ridge)

        def error(residuals: list[Residual]) -> float:
            added = [residuals[fold].of(own) for fold, own in zip(folds, ratios, strict=True)]
            return self._error(fixed + busy * np.exp(added), self._weights)

        tried = {
            ridge: [residual_on(folds != fold, ridge) for fold in range(len(apart))]
            for ridge in (None, *_RIDGES)
        }
        best = min(tried, key=lambda ridge: error(tried[ridge]))
        models = [FastModel(self._hardware, *own) for own in zip(apart, tried[best], strict=True)]
        return self._fit(replace(self.whole, residual=residual_on(folds >= 0, best)), models)


def fit_fast(
    hardware: Hardware, start: Physics, given: Iterable[Row], *, with_costs: bool = True
) -> Fit | None:
    """None if there are no rows."""
    if not (rows := list(given)):
        return None
    fitting, families = _Fitting(hardware, start, rows), len({row.family for row in rows})
    if families == 1:
        return Fit(fitting.whole, {})
    may_learn = with_costs and families >= _FAMILIES_FOR_COSTS
    return (may_learn and fitting.with_costs()) or fitting.with_residual()
