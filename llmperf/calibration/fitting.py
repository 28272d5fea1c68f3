"""Fit a calibration, and try it on each fold of the families with the others' rows."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from llmperf.analysis.mismatches import BLOCKS_HINT
from llmperf.calibration.base import Base
from llmperf.calibration.correction import NONE, Correction, Rows, fit_correction
from llmperf.calibration.samples import Sample
from llmperf.calibration.stored import Calibration
from llmperf.core import format_sizes, format_time
from llmperf.data.split import merge_families
from llmperf.devices import Device
from llmperf.marks import is_generated
from llmperf.model.fitting import folds_of
from llmperf.physics.model import Floats

# The first is taken where the families are too few to choose by.
_FREEDOMS, _FAMILIES_TO_CHOOSE = (0.5, 1.0, 2.0), 15
# A generated kernel says less of people's kernels than one of theirs does.
_GENERATED_WEIGHT, _GENERATED_DOUBT = 0.3, 1.3
# A kernel that the base is sure of says more of the device than one that it guesses at.
_USUAL_WIDTH, _DOUBTS = math.log(2), (0.5, 4.0)
# Families' worth of belief in the base's own intervals.
_BELIEF = 6
_COVERAGE, _WIDENINGS = 0.8, (0.2, 10.0)
# No device differs from its base by this factor, and a wrong unit does.
_IMPLAUSIBLE = 50


def scores(log_errors: Floats) -> dict[str, float]:
    errors = np.abs(np.expm1(log_errors))
    return {
        "median_error": float(np.median(errors)),
        "mape": float(errors.mean()),
        "within_2x": float((np.abs(log_errors) <= math.log(2)).mean()),
    }


class _Fitting:
    def __init__(self, base: Base, samples: Sequence[Sample]) -> None:
        estimates = base.estimates(samples)
        new = base.as_if_new(samples) or estimates
        self.rows, self.new_rows = Rows.of(estimates), Rows.of(new)
        self.log_ns = np.log([sample.time_ns for sample in samples])
        self._widths = np.array([np.hypot(own.widths, own.guess_widths) for own in new])
        self._level_doubt = base.level_doubt
        merged = merge_families((sample.family, sample.code) for sample in samples)
        self.families = len(set(merged.values()))
        # A kernel's variants under other macros are wrong in much the same way.
        keys = [(merged[sample.family], sample.work.kernel) for sample in samples]
        sizes = Counter(keys)
        places = {key: place for place, key in enumerate(sizes)}
        self.kernels = np.array([places[key] for key in keys])
        self.is_generated = np.array([is_generated(family) for family, _ in keys])
        doubts = np.clip(self._widths.mean(1) / _USUAL_WIDTH, *_DOUBTS)
        doubts *= np.where(self.is_generated, _GENERATED_DOUBT, 1)
        self._doubts = np.bincount(self.kernels, doubts) / np.bincount(self.kernels)
        self._weights = np.where(self.is_generated, _GENERATED_WEIGHT, 1) / [sizes[k] for k in keys]
        self._folds = folds_of([family for family, _ in keys])

    def _fit(self, chosen: NDArray[np.bool_], freedom: float) -> tuple[Correction, Floats]:
        own = self.rows.take(chosen), self.log_ns[chosen], self.kernels[chosen]
        return fit_correction(*own, self._doubts, self._level_doubt, freedom)

    def on_all(self, freedom: float) -> tuple[Correction, Floats]:
        return self._fit(self._folds >= 0, freedom)

    def _errors(self, freedom: float) -> Floats:
        errors = -self.log_ns
        for fold in range(self._folds.max() + 1):
            held = self._folds == fold
            errors[held] += self._fit(~held, freedom)[0].log_ns(self.new_rows.take(held))
        return errors

    def out_of_fold(self) -> tuple[float, Floats]:
        """The best freedom, and with it the errors to expect of new kernels."""
        freedoms = _FREEDOMS if self.families >= _FAMILIES_TO_CHOOSE else _FREEDOMS[:1]
        tried = {own: self._errors(own) for own in freedoms}
        return min(tried.items(), key=lambda own: self._weights @ abs(own[1]))

    def widening(self, errors: Floats) -> float:
        reaches = abs(errors) / np.where(errors > 0, *self._widths.T)
        needed = np.quantile(reaches, _COVERAGE, weights=self._weights, method="inverted_cdf")
        shrunk = (self.families * float(needed) + _BELIEF) / (self.families + _BELIEF)
        return min(max(shrunk, _WIDENINGS[0]), _WIDENINGS[1])


def suspicions(base: Base, samples: Sequence[Sample]) -> list[str]:
    """About rows that look mistyped, once for each kernel."""
    found = {}
    for sample, own in zip(samples, base.estimates(samples), strict=True):
        expected_ns = math.exp(own.log_fixed_ns) + math.exp(own.log_work_ns)
        row = f"{sample.work.kernel} in {sample.family} at gsize {format_sizes(sample.work.gsize)}"
        if hints := [text for text in sample.work.warnings if BLOCKS_HINT in text]:
            found[sample.code] = f"{row}: {hints[0]}"
        elif not 1 / _IMPLAUSIBLE < sample.time_ns / expected_ns < _IMPLAUSIBLE:
            found[sample.code] = (
                f"{row} took {format_time(sample.time_ns)}, where about {format_time(expected_ns)} "
                "was expected: check the time's unit, gsize and args."
            )
    return list(found.values())


def calibrate(device: Device, protocol: str, base: Base, samples: Sequence[Sample]) -> Calibration:
    """There must be a sample."""
    fitting = _Fitting(base, samples)
    shown = ~fitting.is_generated | fitting.is_generated.all()
    freedom, widening, after = _FREEDOMS[0], 1.0, None
    if fitting.families > 1:
        freedom, errors = fitting.out_of_fold()
        widening, after = fitting.widening(errors), scores(errors[shown])
    correction, by_kernel = fitting.on_all(freedom)
    offsets = by_kernel[fitting.kernels]
    report = {
        "rows": len(samples),
        "kernels": len(by_kernel),
        "families": fitting.families,
        "scored_rows": int(shown.sum()),
        "before": scores((NONE.log_ns(fitting.new_rows) - fitting.log_ns)[shown]),
        "after": after,
        "timed_kernels": scores((correction.log_ns(fitting.rows, offsets) - fitting.log_ns)[shown]),
    }
    by_code = dict(zip((sample.code for sample in samples), offsets.tolist(), strict=True))
    return Calibration(device, protocol, base, correction, by_code, widening, report)
