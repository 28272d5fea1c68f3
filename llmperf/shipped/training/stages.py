"""Fit every stage after the language model. Each learns from the one before's held-out errors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from llmperf.data.split import shuffled
from llmperf.errors import DataError
from llmperf.physics.model import Floats
from llmperf.shipped.centre import Centre, Estimates
from llmperf.shipped.evidence import Evidence, Seen
from llmperf.shipped.fast import FastGpuModel
from llmperf.shipped.language import Base, Language, gaps_of, pulled
from llmperf.shipped.model import GpuModel
from llmperf.shipped.spread import Spread, doubts_of
from llmperf.shipped.table import Flags, Ints, Table
from llmperf.shipped.training.boosting import fit_trees
from llmperf.shipped.training.fitting import fit_constants
from llmperf.shipped.training.pulls import fit_pulls
from llmperf.shipped.training.rows import Row
from llmperf.shipped.training.sample import Sample
from llmperf.shipped.training.scoring import Outcomes
from llmperf.shipped.training.widths import fit_spread, holding
from llmperf.shipped.traits import traits_of
from llmperf.shipped.transfer import UNTRAINED, Pairs, Transfer, pair_doubts, pair_traits

# Where the rows have one GPU or one vendor, nothing shows how far off another would be.
_LEAST_UNSEEN_WIDTH, _LEAST_VENDOR_WIDTH = 0.1, 0.25


class Fit(NamedTuple):
    model: GpuModel
    whole: Outcomes  # of the wide rows, each from stages that did not see its family


def fit_centre(sample: Sample, chosen: Flags) -> Centre:
    if not (chosen := chosen & sample.is_fitted).any():
        raise DataError("Too few families could be analysed to hold any out: import more kernels.")
    table, log_ns, weights = (
        sample.table.take(chosen),
        sample.log_ns[chosen],
        sample.weights[chosen],
    )
    constants = fit_constants(table, log_ns, weights)
    times = constants.times(table)
    errors = log_ns - np.log(times.fixed_ns + times.busy_ns)
    return Centre(constants, fit_trees(traits_of(table, times), errors, weights))


def _folds(rows: Sequence[Row], count: int, seed: int) -> Ints:
    order = shuffled((row.timed.family for row in rows), seed)
    places = {family: i % count for i, family in enumerate(order)}
    return np.array([places[row.timed.family] for row in rows])


def _out_of_fold(centres: Sequence[Centre], table: Table, folds: Ints) -> Estimates:
    found = [centre.estimate(table.take(folds == k)) for k, centre in enumerate(centres)]
    places = np.argsort(np.argsort(folds, kind="stable"))
    resources = {
        name: np.concatenate([own.resources_ns[name] for own in found])
        for name in found[0].resources_ns
    }
    log_ns, fixed_ns, busy_ns = (np.concatenate([own[i] for own in found]) for i in range(3))
    return Estimates(log_ns, fixed_ns, busy_ns, resources).take(places)


def _spread(sample: Sample, estimates: Estimates, chosen: Flags) -> Spread:
    doubts = doubts_of(sample.table.take(chosen), estimates.take(chosen))
    return fit_spread(doubts, (sample.log_ns - estimates.log_ns)[chosen], sample.weights[chosen])


def _language(
    wide: Sample, fast: Estimates, imagined: Estimates, folds: Ints, base: Base
) -> tuple[Language, Outcomes]:
    gaps, errors = gaps_of(wide.table, fast, imagined), wide.log_ns - fast.log_ns

    def pulls(own: Flags) -> dict[str, float]:
        return fit_pulls({k: v[own] for k, v in gaps.items()}, errors[own], wide.weights[own])

    whole, outcomes = fast._replace(log_ns=fast.log_ns.copy()), Outcomes.failed(len(errors))
    for held in (folds == k for k in np.unique(folds)):
        whole.log_ns[held] = pulled(fast, pulls(~held), gaps).log_ns[held]
    # A text that the language model was taught on is read too well to show a new one's error.
    is_taught = wide.where(lambda row: row.part == "train")
    is_fair = wide.is_counted | ~is_taught | is_taught.all()
    doubts = doubts_of(wide.table, whole)
    for held in (folds == k for k in np.unique(folds)):
        sides = _spread(wide, whole, is_fair & ~held).sides(doubts).floored(whole)
        outcomes.put(
            held & is_fair, Outcomes(wide.log_ns - whole.log_ns, *sides).take(held & is_fair)
        )
    return Language(base, pulls(folds >= 0), _spread(wide, whole, is_fair)), outcomes


def _transfer(sample: Sample, fast: Estimates, folds: Ints) -> Transfer:
    there, here = sample.pairs
    if not len(here):
        return UNTRAINED
    tables = sample.table.take(there), sample.table.take(here)
    pairs = Pairs(sample.log_ns[there], fast.take(there), fast.take(here), *tables)
    errors = sample.log_ns[here] - pairs.known_log_ns - pairs.physical_log_ratio()
    traits, weights = pair_traits(pairs), sample.weights[here] / np.bincount(here)[here]
    left = errors.copy()
    for held in (folds[here] % 2 == half for half in range(2)):
        if held.any() and not held.all():
            others = {name: own[~held] for name, own in traits.items()}
            left[held] -= fit_trees(others, errors[~held], weights[~held])(traits)[held]
    return Transfer(
        fit_trees(traits, errors, weights), fit_spread(pair_doubts(pairs), left, weights)
    )


def _evidence(sample: Sample, centre: Centre, errors: Floats) -> Evidence:
    by_gpu: dict[str, list[Row]] = defaultdict(list)
    for row, is_fitted in zip(sample.rows, sample.is_fitted, strict=True):
        if is_fitted:
            by_gpu[row.gpu.slug].append(row)
    gpus = {
        slug: Seen(
            rows=len(rows),
            kernels=len({(row.timed.program, row.timed.kernel) for row in rows}),
            protocols=sorted({row.timed.protocol for row in rows}),
        )
        for slug, rows in sorted(by_gpu.items())
    }
    ranked = sorted(gpus, key=lambda slug: -gpus[slug].kernels)
    vendors = list(dict.fromkeys(by_gpu[slug][0].gpu.vendor for slug in ranked))
    shifts, known = np.full(len(errors), np.nan), centre.estimate(sample.table).log_ns
    for gpu in sample.wide_gpus:
        is_own, chosen = sample.like(gpu), sample.like(gpu) & sample.is_wide & sample.is_fitted
        if (~is_own & sample.is_fitted).any() and chosen.any():
            without = fit_centre(sample, ~is_own).estimate(sample.table.take(chosen))
            shifts[chosen] = without.log_ns - known[chosen]
    is_first = sample.where(lambda row: row.gpu.vendor == vendors[0])
    narrow = ~sample.is_wide & sample.is_fitted
    first, other = (
        holding(errors[narrow & v], sample.weights[narrow & v]) for v in (is_first, ~is_first)
    )
    unseen = holding(shifts[~np.isnan(shifts)], sample.weights[~np.isnan(shifts)])
    vendor = max(other**2 - first**2, _LEAST_VENDOR_WIDTH**2) ** 0.5
    return Evidence(gpus, vendors, round(max(unseen, _LEAST_UNSEEN_WIDTH), 4), round(vendor, 4))


def fit_model(sample: Sample, base: Base, run_id: str, fold_count: int, seed: int) -> Fit:
    folds = _folds(sample.rows, fold_count, seed)
    centres = [fit_centre(sample, folds != fold) for fold in range(folds.max() + 1)]
    centre, is_wide = fit_centre(sample, folds >= 0), sample.is_wide
    fast = _out_of_fold(centres, sample.table, folds)
    imagined = _out_of_fold(centres, sample.imagined, folds[is_wide])
    wide = sample.take(is_wide)
    language, whole = _language(wide, fast.take(is_wide), imagined, folds[is_wide], base)
    evidence = _evidence(sample, centre, sample.log_ns - fast.log_ns)
    quick = FastGpuModel(centre, _spread(sample, fast, is_wide & sample.is_counted), evidence)
    return Fit(GpuModel(run_id, quick, _transfer(sample, fast, folds), language), whole)
