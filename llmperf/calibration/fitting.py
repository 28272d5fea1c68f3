"""Fit a calibration, and try it on each fold of the families with the others' rows."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from llmperf.calibration.base import Base
from llmperf.calibration.correction import NONE, Correction, Rows, fit_correction
from llmperf.calibration.samples import Sample
from llmperf.calibration.stored import Calibration
from llmperf.data.split import merge_families
from llmperf.devices import Device
from llmperf.marks import is_generated
from llmperf.model.fitting import folds_of
from llmperf.physics.model import Floats

# The first is taken where the families are too few to choose by.
_FREEDOMS, _FAMILIES_TO_CHOOSE = (0.5, 1.0, 2.0), 15
# A generated kernel says less of people's kernels than one of theirs does.
_GENERATED_WEIGHT, _GENERATED_DOUBT = 0.3, 1.3
# Families' worth of belief in the base's own intervals.
_BELIEF = 6
_COVERAGE, _WIDENINGS = 0.8, (0.2, 10.0)


def scores(log_errors: Floats) -> dict[str, float]:
    errors = np.abs(np.expm1(log_errors))
    return {
        "median_error": float(np.median(errors)),
        "mape": float(errors.mean()),
        "within_2x": float((np.abs(log_errors) <= math.log(2)).mean()),
    }


def _widening(errors: Floats, half_widths: Floats, weights: Floats, families: int) -> float:
    needed = np.quantile(
        np.abs(errors) / half_widths, _COVERAGE, weights=weights, method="inverted_cdf"
    )
    shrunk = (families * float(needed) + _BELIEF) / (families + _BELIEF)
    return min(max(shrunk, _WIDENINGS[0]), _WIDENINGS[1])


def calibrate(device: Device, protocol: str, base: Base, samples: Sequence[Sample]) -> Calibration:
    """There must be a sample."""
    estimates = base.estimates(samples)
    rows, log_ns = Rows.of(estimates), np.log([sample.time_ns for sample in samples])
    merged = merge_families((sample.family, sample.code) for sample in samples)
    # A kernel's variants under other macros are wrong in much the same way.
    keys = [(merged[sample.family], sample.work.kernel) for sample in samples]
    sizes = Counter(keys)
    places = {key: place for place, key in enumerate(sizes)}
    kernels = np.array([places[key] for key in keys])
    doubts = np.array([_GENERATED_DOUBT if is_generated(family) else 1.0 for family, _ in sizes])
    is_made = np.array([is_generated(family) for family, _ in keys])
    weights = np.where(is_made, _GENERATED_WEIGHT, 1) / np.array([sizes[key] for key in keys])
    families, folds = len(set(merged.values())), folds_of([family for family, _ in keys])

    def fitted(chosen: NDArray[np.bool_], freedom: float) -> tuple[Correction, Floats]:
        own = rows.take(chosen), log_ns[chosen], kernels[chosen]
        return fit_correction(*own, doubts, base.level_doubt, freedom)

    def out_of_fold(freedom: float) -> Floats:
        errors = -log_ns
        for fold in range(folds.max() + 1):
            held = folds == fold
            errors[held] += fitted(~held, freedom)[0].log_ns(rows.take(held))
        return errors

    freedom, widening, after = _FREEDOMS[0], 1.0, None
    shown = ~is_made | is_made.all()
    if families > 1:
        freedoms = _FREEDOMS if families >= _FAMILIES_TO_CHOOSE else _FREEDOMS[:1]
        tried = {own: out_of_fold(own) for own in freedoms}
        freedom = min(tried, key=lambda own: weights @ np.abs(tried[own]))
        half_widths = np.array([estimate.half_width for estimate in estimates])
        widening = _widening(tried[freedom], half_widths, weights, families)
        after = scores(tried[freedom][shown])
    correction, offsets = fitted(folds >= 0, freedom)
    report = {
        "rows": len(samples),
        "kernels": len(sizes),
        "families": families,
        "scored_rows": int(shown.sum()),
        "before": scores((NONE.log_ns(rows) - log_ns)[shown]),
        "after": after,
        "timed_kernels": scores((correction.log_ns(rows, offsets[kernels]) - log_ns)[shown]),
    }
    by_code = {s.code: float(offsets[kernel]) for s, kernel in zip(samples, kernels, strict=True)}
    return Calibration(device, protocol, base, correction, by_code, widening, report)
