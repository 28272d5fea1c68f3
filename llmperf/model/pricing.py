"""Train the learnt costs: one network for each fold of the families, which it does not see."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from llmperf.model.costs import MOST_CHANGE, Costs, Table, log_amounts, packed
from llmperf.physics.model import Floats

# Chosen out of fold on the bundled set's training families, and on scraped files that no study
# scores. More steps or less noise suit generated kernels better, and all others worse.
_HIDDEN, _STEPS, _BATCH, _RATE = (96, 96), 1500, 256, 4e-3
_DECAY, _DROPOUT, _INPUT_NOISE, _PULL_TO_USUAL = 0.1, 0.1, 0.5, 0.02
_HUBER = 0.1
# Of the physical model's time, what an amount that it does not know takes at first.
_FIRST_SHARE = 0.003
# Else a rare trait would be scaled up until it decides the price.
_LEAST_DEVIATION = 0.5
_FAMILIES_A_COLUMN = 8


class Columns:
    """Rows of named figures, gathered without keeping a dict for each."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._rows: list[Table] = []
        self._families: dict[str, set[str]] = {}

    def add(self, family: str, figures: Mapping[str, float]) -> None:
        places = [self._positions.setdefault(name, len(self._positions)) for name in figures]
        row = np.zeros(len(self._positions), np.float32)
        row[places] = [*figures.values()]
        self._rows.append(row)
        self._families.setdefault(family, set()).update(k for k, v in figures.items() if v)

    def table(self) -> tuple[list[str], Table]:
        """The columns that enough families have."""
        seen = Counter(name for names in self._families.values() for name in names)
        names = sorted(name for name, count in seen.items() if count >= _FAMILIES_A_COLUMN)
        table = np.zeros((len(self._rows), len(self._positions)), np.float32)
        for whole, row in zip(table, self._rows, strict=True):
            whole[: len(row)] = row
        return names, table[:, [self._positions[name] for name in names]]


def _usual_prices(names: Iterable[str], amounts: Table, busy_ns: Floats) -> dict[str, float]:
    """The physical model's loads start near their own price, and the rest as small parts."""
    prices = {}
    for name, column in zip(names, amounts.T, strict=True):
        most = np.quantile(np.log(column[column > 0] / busy_ns[column > 0]), 0.9)
        small = math.log(_FIRST_SHARE) - float(most)
        prices[name] = math.log(0.5) if name.startswith("load.") else small
    return prices


def _network(widths: list[int]) -> nn.Sequential:
    layers = [(nn.Linear(*pair), nn.SiLU(), nn.Dropout(_DROPOUT)) for pair in pairwise(widths)]
    for parameter in layers[-1][0].parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(*[part for layer in layers for part in layer][:-2])


def _member(costs: Costs, data: list[torch.Tensor], weights: torch.Tensor) -> str:
    inputs, usual, targets = data
    network = _network([len(costs.traits), *costs.hidden, len(costs.amounts)])
    matrices, biases = ([p for p in network.parameters() if p.ndim == n] for n in (2, 1))
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, _RATE, weight_decay=_DECAY, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, _STEPS, pct_start=0.1)
    drawn = torch.multinomial(weights, _STEPS * _BATCH, replacement=True)
    log_fixed = torch.tensor(math.log(costs.fixed_ns))
    for rows in drawn.split(_BATCH):
        own = inputs[rows]
        raw = network(own + _INPUT_NOISE * torch.randn_like(own))
        changes = MOST_CHANGE * torch.tanh(raw / MOST_CHANGE)
        terms = usual[rows] + changes
        peak = terms.detach().amax(1, keepdim=True)
        work = (terms - peak).clamp_min(-30).exp().sum(1).log() + peak[:, 0]
        predicted = torch.logaddexp(work, log_fixed)
        loss = nn.functional.smooth_l1_loss(predicted, targets[rows], beta=_HUBER)
        (loss + _PULL_TO_USUAL * (changes - changes.mean(0)).square().mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
    return packed([p.detach().numpy().T for p in network.parameters()])


def fit_costs(
    traits: tuple[list[str], Table],
    amounts: tuple[list[str], Table],
    physical_ns: Floats,
    times_ns: Floats,
    weights: Floats,
    folds: NDArray[np.int64],
) -> Costs:
    """Its members are in the order of the folds."""
    table = traits[1]
    scaling = table.min(0), table.max(0), table.mean(0), np.maximum(table.std(0), _LEAST_DEVIATION)
    costs = Costs(
        0.8 * float(np.quantile(times_ns, 0.002)),
        dict(zip(traits[0], zip(*(own.tolist() for own in scaling), strict=True), strict=True)),
        _usual_prices(*amounts, physical_ns),
        _HIDDEN,
        (),
    )
    usual = log_amounts(amounts[1]) + np.array([*costs.amounts.values()])
    arrays = costs.standardise(table), usual, np.log(times_ns)
    data = [torch.tensor(array, dtype=torch.float32) for array in arrays]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # quicker at this size, and the same on any machine
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            shares = (torch.tensor(weights * (folds != fold)) for fold in range(folds.max() + 1))
            return replace(costs, members=tuple(_member(costs, data, own) for own in shares))
    finally:
        torch.set_num_threads(threads)
