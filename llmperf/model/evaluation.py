"""A model's errors on some families, beside those of its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.errors import DataError
from llmperf.marks import is_generated
from llmperf.model.card import Card
from llmperf.model.examples import Example, log_times, numbers
from llmperf.model.network import Network
from llmperf.model.regression import Floats
from llmperf.model.scoring import rank_correlation, score
from llmperf.model.spool import Examples, Positions

_NOT_PREDICTIONS = ("measured", "is_held", "is_counted")


@dataclass(frozen=True)
class Evaluation:
    examples: Examples
    measured_ns: Floats
    predicted_ns: dict[str, Floats]  # by the model, and by each baseline
    metrics: dict[str, Any]


def select(examples: Examples, card: Card, split: str) -> Examples:
    """`test` is each family that shares neither a name nor a kernel with those the model saw."""

    def families(part: str) -> set[str]:
        names, codes = set(card.families[part]), set(card.codes[part])
        return {k.family for k in examples.kernels if k.family in names or k.code in codes}

    trained, validated = families("train"), families("validation")
    unseen = set(examples.families) - trained - validated
    chosen = {"train": trained, "validation": validated - trained, "test": unseen}[split]
    if not chosen:
        raise DataError(
            f"The data set has no {split} family for this model: collect more .cl files (each is "
            "a family, and a split needs three), or set split=train."
        )
    return examples.of_families(chosen)


def by_kernel(examples: Examples) -> list[Positions]:
    return examples.groups(lambda kernel: (kernel.family, kernel.name))


def kinds_of(examples: Examples) -> dict[str, Examples]:
    """The rows of generated, test-only and other families, where there are any."""
    marked = {kernel.family for kernel in examples.kernels if kernel.is_test_only}
    kinds: dict[str, list[str]] = {"generated": [], "test-only": [], "other": []}
    for family in examples.families:
        kind = "test-only" if family in marked else "generated" if is_generated(family) else "other"
        kinds[kind].append(family)
    return {kind: examples.of_families(own) for kind, own in kinds.items() if own}


def _columns(network: Network, card: Card, examples: Sequence[Example]) -> dict[str, Any]:
    prompts, counted = [example.prompt for example in examples], card.counted
    outputs = network.outputs(prompts)
    times = iter(counted.fast.times([e.work for e in examples if e.work]) if counted else ())
    fast = [next(times) if counted and example.work else None for example in examples]
    log_ns, half_widths = np.array(list(map(card.finish, prompts, fast, outputs))).T
    predicted = {"model": np.exp(log_ns)}
    if counted:
        # Where the analysis failed, each stage falls back on the text.
        text = np.exp(
            [card.finish(p, None, own)[0] for p, own in zip(prompts, outputs, strict=True)]
        )
        pairs = list(zip(fast, text, strict=True))
        predicted["fast"] = np.array([np.exp(own.log_ns) if own else ns for own, ns in pairs])
        predicted["physical"] = np.array([own.physical_ns if own else ns for own, ns in pairs])
        predicted["text_only"] = text
    return predicted | {
        "regression": np.exp(card.regression.log_time(numbers(prompts))),
        "sizes": np.exp(card.sizes_baseline.log_time(numbers(prompts))),
        "constant": np.full(len(examples), card.constant_ns),
        "measured": np.array([example.time_ns for example in examples], float),
        "is_held": np.abs(log_ns - log_times(examples)) <= half_widths,
        "is_counted": np.array([own is not None for own in fast]),
    }


def _metrics(examples: Examples, columns: dict[str, Any]) -> dict[str, Any]:
    predicted = dict(columns)
    measured, is_held, is_counted = map(predicted.pop, _NOT_PREDICTIONS)
    kernels = by_kernel(examples)
    ranks = (
        rank_correlation(predicted["model"][k].tolist(), measured[k].tolist()) for k in kernels
    )
    within = [rank for rank in ranks if rank is not None]
    return {
        "families": examples.families,
        "kernels": len(kernels),
        "rows": len(examples),
        "scores": {name: score(ns, measured) for name, ns in predicted.items()},
        "counted_rows": int(is_counted.sum()),
        "interval_coverage": float(is_held.mean()),
        "spearman_within_kernels": float(np.median(within)) if within else None,
    }


def evaluate(network: Network, card: Card, examples: Examples, split: str) -> Evaluation:
    batches = [_columns(network, card, batch) for batch in examples.batches()]
    columns = {name: np.concatenate([own[name] for own in batches]) for name in batches[0]}
    metrics = {"split": split, "device": card.device.slug, **_metrics(examples, columns)}
    metrics["network_trust"] = card.counted and card.counted.trust
    if len(kinds := kinds_of(examples)) > 1:
        metrics["kinds"] = {
            kind: _metrics(own, {name: values[chosen] for name, values in columns.items()})
            for kind, own in kinds.items()
            for chosen in [examples.is_of(own.families)]
        }
    predicted = {name: ns for name, ns in columns.items() if name not in _NOT_PREDICTIONS}
    return Evaluation(examples, columns["measured"], predicted, metrics)
