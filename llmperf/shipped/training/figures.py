"""The model card's figures. Each comes from a fit that did not see the families that it scores."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.model import GpuModel
from llmperf.shipped.spread import Sides
from llmperf.shipped.table import Flags, Ints, Table
from llmperf.shipped.training.baselines import by_sizes, sizes_of
from llmperf.shipped.training.rows import Row
from llmperf.shipped.training.sample import Sample
from llmperf.shipped.training.scoring import Outcomes, resampled, scores_of
from llmperf.shipped.training.stages import fit_centre

Figures = dict[str, Any]

KINDS = ("no dependence on data", "branches on data", "loops on data")
_WAYS: dict[str, Callable[[Row], bool]] = {
    "with arguments": lambda row: row.has_arguments,
    "without arguments": lambda row: row.is_bare and not row.is_text,
    "as text": lambda row: row.is_text,
}
_RIVALS = {False: ("fast",), True: ("sizes", "blind")}


def _kinds(sample: Sample) -> Ints:
    """By the row as it was given, however it is asked."""
    works = {id(row.timed): row.found.work for row in sample.rows if not row.is_bare}
    found = (works[id(row.timed)] for row in sample.rows)
    return np.array([max(2 * own.data_loops, own.data_branches) if own else 0 for own in found])


def _baseline(sample: Sample, log_ns: Floats) -> Outcomes:
    return Outcomes(sample.log_ns - log_ns, *Outcomes.failed(len(log_ns))[1:])


def _outcomes(sample: Sample, log_ns: Floats, sides: Sides | None, answered: Flags) -> Outcomes:
    found = Outcomes.failed(len(log_ns))
    answered = answered & ~sample.where(lambda row: row.is_refused)
    found.put(answered, Outcomes(sample.log_ns - log_ns, *(sides or found[1:])).take(answered))
    return found


def _scored(sample: Sample, models: Mapping[str, Outcomes], chosen: Flags) -> Figures:
    weights = np.array([row.stands_for for row in sample.rows])[chosen]
    families = sample.families[chosen]
    return {name: scores_of(own.take(chosen), weights, families) for name, own in models.items()}


def _slices(sample: Sample, among: Flags) -> Iterator[tuple[str, Flags]]:
    """All, then each GPU, then each kind of kernel."""
    slugs, kinds = np.array([row.gpu.slug for row in sample.rows]), _kinds(sample)
    named = {"all": among} | {str(slug): slugs == slug for slug in np.unique(slugs)}
    named |= {kind: kinds == i for i, kind in enumerate(KINDS)} | {"depends on data": kinds > 0}
    return ((name, own & among) for name, own in named.items() if (own & among).any())


def _by_way(sample: Sample, score: Callable[[Flags], Figures]) -> Figures:
    ways = {way: sample.where(test) for way, test in _WAYS.items()}
    return {way: {k: score(v) for k, v in _slices(sample, own)} for way, own in ways.items()}


def _models(model: GpuModel, held: Sample) -> dict[str, Outcomes]:
    fast, sides = model.fast.estimate(held.cases)
    whole, whole_sides = model.estimate(held.cases, held.amounts)
    return {
        "physical": _outcomes(held, fast.physical_log_ns, None, held.is_counted),
        "fast": _outcomes(held, fast.log_ns, sides, held.is_counted),
        "whole": _outcomes(held, whole.log_ns, whole_sides, held.is_wide),
    }


def _compared(held: Sample, models: dict[str, Outcomes]) -> Figures:
    def intervals(first: str, chosen: Flags) -> Figures:
        errors = (models[name].errors[chosen] for name in (first, "whole"))
        return resampled(next(errors), next(errors), held.families[chosen])

    return {
        way: {
            name: {first: intervals(first, own) for first in _RIVALS[way == "as text"]}
            for name, own in _slices(held, held.where(test))
            if name in ("all", "depends on data")
        }
        for way, test in _WAYS.items()
    }


def _referenced(model: GpuModel, held: Sample) -> Figures:
    there, here = held.pairs
    if not len(here):
        return {}
    known, references = held.log_ns[there], [held.cases[i] for i in there]
    estimates, sides = model.carried([held.cases[i] for i in here], references, np.exp(known))
    rates = np.log([row.gpu.bandwidth_gbs for row in held.rows])
    unaided, none = model.fast.estimate(held.cases)[0].log_ns, np.full(len(here), np.nan)
    ratios = {"bandwidths": rates[there] - rates[here], "estimates": unaided[here] - unaided[there]}
    models = {k: Outcomes(held.log_ns[here] - known - v, none, none) for k, v in ratios.items()}
    models["whole"] = Outcomes(held.log_ns[here] - estimates.log_ns, *sides)
    models["whole"].errors[held.where(lambda row: row.is_refused)[here]] = np.nan
    ways = {way: held.where(test)[here] for way, test in _WAYS.items()}
    return {
        way: {
            name: scores_of(own.take(chosen), np.ones(chosen.sum()), held.families[here][chosen])
            for name, own in models.items()
        }
        for way, chosen in ways.items()
        if chosen.any()
    }


def held_out(
    sample: Sample,
    blind: Sample,
    is_held: Flags,
    model: GpuModel,
    fit: Callable[[Sample], GpuModel],
) -> Figures:
    """`model` was fitted on the rows that are not held; `fit` does so for the other figures.

    `blind` is the same rows, read by a language model that is not shown their texts.
    """
    held, sizes = sample.take(is_held), sizes_of(sample)

    def baseline(trained: Flags) -> Outcomes:
        log_ns = by_sizes(sample, sizes, trained & sample.is_wide)[is_held]
        return _baseline(held, log_ns)

    models = {"sizes": baseline(~is_held)} | _models(model, held)
    unseen = {name: Outcomes.failed(len(held.rows)) for name in models}
    for gpu in held.wide_gpus if len(sample.wide_gpus) > 1 else ():
        trained, chosen = ~is_held & ~sample.like(gpu), held.like(gpu)
        found = {"sizes": baseline(trained)} | _models(fit(sample.take(trained)), held)
        for name, own in found.items():
            unseen[name].put(chosen, own.take(chosen))
    models["blind"] = _models(fit(blind.take(~is_held)), blind.take(is_held))["whole"]
    return {
        "ablation": _by_way(held, lambda chosen: _scored(held, models, chosen)),
        "bootstrap": _compared(held, models),
        "gpu left out": _by_way(held, lambda chosen: _scored(held, unseen, chosen)),
        "reference": _referenced(model, held),
    }


def out_of_fold(wide: Sample, whole: Outcomes) -> Figures:
    """Texts that the language model was taught on are left out."""
    wide, whole = wide.take(kept := ~np.isnan(whole.errors)), whole.take(kept)
    whole = _outcomes(wide, wide.log_ns - whole.errors, Sides(*whole[1:]), wide.is_wide)
    return _by_way(wide, lambda chosen: _scored(wide, {"whole": whole}, chosen))


def narrow_families(sample: Sample) -> list[int]:
    return [int(family) for family in np.unique(sample.families[~sample.is_wide])]


def narrow_sets(sample: Sample, on_fit: Callable[[], None]) -> Figures:
    """With one family left out of every set at a time. "undeclared" is without `bypasses_l1`."""
    sizes, is_narrow = sizes_of(sample), ~sample.is_wide
    logs = {name: np.zeros(len(sizes)) for name in ("sizes", "physical", "fast", "undeclared")}
    usual = Table.of([case._replace(bypasses_l1=False) for case in sample.cases])
    for others in (sample.families != family for family in narrow_families(sample)):
        chosen = ~others & is_narrow
        centre = fit_centre(sample, others)
        found = centre.estimate(sample.table.take(chosen))
        logs["undeclared"][chosen] = centre.estimate(usual.take(chosen)).log_ns
        logs["physical"][chosen], logs["fast"][chosen] = found.physical_log_ns, found.log_ns
        logs["sizes"][chosen] = by_sizes(sample, sizes, others)[chosen]
        on_fit()
    models = {name: _outcomes(sample, own, None, sample.is_counted) for name, own in logs.items()}
    models["sizes"] = _baseline(sample, logs["sizes"])
    sets = np.array([row.timed.set for row in sample.rows])
    return {
        str(name): {
            part: _scored(sample, models, chosen)
            for part, chosen in _slices(sample, is_narrow & (sets == name))
        }
        for name in np.unique(sets[is_narrow])
    }
