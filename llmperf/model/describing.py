"""From a trained network and its rows to the model's card."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from llmperf.config import Config
from llmperf.core import PROTOCOL
from llmperf.devices import Device
from llmperf.model.adjustment import Adjustment, fit_adjustments
from llmperf.model.base import OWN_BASE, cached_commit, locate
from llmperf.model.card import FROM_TEXT, REMAINDER, Card
from llmperf.model.counted import Counted
from llmperf.model.examples import fit_regression, log_times
from llmperf.model.fast import FastModel
from llmperf.model.interval import covering, log_half_width
from llmperf.model.network import Network
from llmperf.model.prompt import NUMBERS, SIZES
from llmperf.model.regression import Floats
from llmperf.model.spool import BATCH, Examples

# Whatever is fitted in memory is fitted on a sample of so many rows.
FITTED_ROWS = 40_000

_Adjusted = tuple[dict[str, Adjustment], Floats]


def _joined(pieces: list[_Adjusted]) -> tuple[dict[str, Adjustment], float]:
    adjustments = {code: own for found, _ in pieces for code, own in found.items()}
    return adjustments, covering(np.concatenate([errors for _, errors in pieces]))


def _adjusted(card: Card, network: Network, training: Examples) -> Card:
    text, counts = list[_Adjusted](), list[_Adjusted]()
    for positions in training.groups(lambda kernel: kernel.code):
        rows = list(training.take(positions).sample(BATCH))
        prompts = [example.prompt for example in rows]
        outputs = network.outputs(prompts)
        text.append(
            fit_adjustments(card.regression, prompts, outputs[:, FROM_TEXT], log_times(rows))
        )
        if card.counted:
            counts.append(
                card.counted.fit_adjustments(card.regression, rows, outputs[:, REMAINDER])
            )
    counted = card.counted
    if counted:
        adjustments, half_width = _joined(counts)
        counted = replace(counted, adjustments=adjustments, adjusted_log_half_width=half_width)
    adjustments, half_width = _joined(text)
    return replace(
        card, adjustments=adjustments, adjusted_log_half_width=half_width, counted=counted
    )


def describe(
    network: Network,
    fast: FastModel | None,
    parts: Mapping[str, Examples],
    config: Config,
    device: Device,
    run_id: str,
) -> Card:
    training, validation = (
        list(parts[part].without_work().sample(most))
        for part, most in (("train", FITTED_ROWS), ("validation", FITTED_ROWS // 5))
    )
    model, regression = config.model, network.regression
    held = network.outputs([example.prompt for example in validation])
    errors = np.logaddexp(regression.log_fixed_ns, held[:, FROM_TEXT]) - log_times(validation)
    half_width = log_half_width(training, regression.columns, errors)
    items = [example.launch.items for example in training]
    base = locate(model.name)
    card = Card(
        run_id=run_id,
        base_model=base if model.pretrained else OWN_BASE,
        base_revision=(model.revision or cached_commit(base)) if model.pretrained else None,
        numbers=list(NUMBERS),
        layers=model.layers,
        max_source_tokens=model.max_source_tokens,
        device=device,
        protocol=PROTOCOL,
        regression=regression,
        sizes_baseline=fit_regression(training, SIZES),
        constant_ns=float(np.exp(np.median(log_times(training)))),
        adjustments={},
        log_half_width=half_width,
        adjusted_log_half_width=half_width,
        item_range=(min(items), max(items)),
        families={part: rows.families for part, rows in parts.items()},
        counted=Counted.fit(fast, training, validation, held[:, REMAINDER]) if fast else None,
        codes={part: sorted({k.code for k in rows.kernels}) for part, rows in parts.items()},
    )
    return _adjusted(card, network, parts["train"]) if config.train.adjust else card
