"""A model's errors on some families, beside those of its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.errors import DataError
from llmperf.model.card import Card
from llmperf.model.examples import Example, log_times, numbers, of_families
from llmperf.model.network import Network
from llmperf.model.regression import Floats
from llmperf.model.scoring import rank_correlation, score


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    predicted_ns: dict[str, Floats]  # by the model, and by each baseline
    metrics: dict[str, Any]


def select(examples: Sequence[Example], card: Card, split: str) -> list[Example]:
    """`test` is each family that shares neither a name nor a kernel with those the model saw."""

    def families(part: str) -> set[str]:
        names, codes = set(card.families[part]), set(card.codes[part])
        return {e.family for e in examples if e.family in names or e.prompt.code in codes}

    trained, validated = families("train"), families("validation")
    unseen = {example.family for example in examples} - trained - validated
    chosen = {"train": trained, "validation": validated - trained, "test": unseen}[split]
    if not chosen:
        raise DataError(
            f"The data set has no {split} family for this model: collect more .cl files (each is "
            "a family, and a split needs three), or set split=train."
        )
    return of_families(examples, chosen)


def by_kernel(examples: Sequence[Example]) -> dict[tuple[str, str], list[int]]:
    """The positions of each (family, kernel)'s rows, by rising global size."""
    groups: dict[tuple[str, str], list[int]] = {}
    for i in sorted(range(len(examples)), key=lambda i: examples[i].launch.items):
        groups.setdefault((examples[i].family, examples[i].kernel), []).append(i)
    return dict(sorted(groups.items()))


def evaluate(network: Network, card: Card, examples: Sequence[Example], split: str) -> Evaluation:
    prompts, measured = [e.prompt for e in examples], np.exp(log_times(examples))
    outputs, counted = network.outputs(prompts), card.counted
    fast = [counted.fast.time(e.work) if counted and e.work else None for e in examples]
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
    predicted |= {
        "regression": np.exp(card.regression.log_time(numbers(prompts))),
        "sizes": np.exp(card.sizes_baseline.log_time(numbers(prompts))),
        "constant": np.full(len(examples), card.constant_ns),
    }
    kernels = by_kernel(examples).values()
    ranks = (
        rank_correlation(predicted["model"][k].tolist(), measured[k].tolist()) for k in kernels
    )
    within = [rank for rank in ranks if rank is not None]
    misses = np.abs(np.log(predicted["model"] / measured))
    metrics = {
        "split": split,
        "device": card.device.slug,
        "families": sorted({example.family for example in examples}),
        "kernels": len(kernels),
        "rows": len(examples),
        "scores": {name: score(ns.tolist(), measured.tolist()) for name, ns in predicted.items()},
        "counted_rows": sum(own is not None for own in fast),
        "network_trust": counted and counted.trust,
        "interval_coverage": float((misses <= half_widths).mean()),
        "spearman_within_kernels": float(np.median(within)) if within else None,
    }
    return Evaluation(examples, predicted, metrics)
