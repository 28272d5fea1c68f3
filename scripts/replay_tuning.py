"""Replay the tuner on fully timed groups, each with a model that never saw the group's family.

python scripts/replay_tuning.py outputs/gpu

Analyses are cached. The first run takes about an hour of one core.
"""

import argparse
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from omegaconf import OmegaConf
from tuning_groups import SETS, Group, geometric_mean, read_groups

from llmperf.config import Config, GpusConfig
from llmperf.gpus import find_gpu
from llmperf.physics.figures import Case
from llmperf.shipped.amounts import AMOUNTS
from llmperf.shipped.centre import Centre
from llmperf.shipped.table import Table
from llmperf.shipped.training.analysing import Asked, analysed
from llmperf.shipped.training.rows import read_rows
from llmperf.shipped.training.sample import Sample
from llmperf.shipped.training.stages import fit_centre
from llmperf.tuning.search import Search
from llmperf.tuning.surveying import DEFAULT_ANALYSES, Survey, survey

RECIPE = Path(__file__).parent.parent / "conf/experiment/shipped.yaml"


def training_sample(dataset: Path) -> Sample:
    """The rows of the shipped model's fit."""
    config = Config(
        gpus=GpusConfig(**OmegaConf.to_object(OmegaConf.load(RECIPE).gpus)), split="test"
    )
    rows = read_rows(config, dataset, to_fit=True)
    return Sample.of(rows, lambda texts, _: np.ones((len(texts), len(AMOUNTS))))


def predictor(group: Group, centre: Centre):
    """As `tune` predicts: by the fast model, with no compiler flag declared."""
    gpu = find_gpu(group.rows[0].device)

    def predict(rows: list[int]) -> np.ndarray:
        asked = [Asked(*(getattr(group.rows[i], k) for k in Asked._fields)) for i in rows]
        found = analysed(asked, (), lambda _: None)
        cases = {
            i: Case(own.work, gpu, "profiler", False, *own.facts)
            for i, own in enumerate(found)
            if own.work
        }
        log_ns = np.full(len(rows), np.nan)
        if cases:
            log_ns[list(cases)] = centre.estimate(Table.of(list(cases.values()))).log_ns
        return log_ns

    return predict


def searched(group: Group, found: Survey, budget: int, seed: int) -> float:
    search, tried = Search(found, seed), []
    for _ in range(min(budget, len(group.rows))):
        tried.append(group.slowdowns[row := search.ask()])
        search.tell(row, tried[-1])
    return min(tried)


def replayed(group: Group, centre: Centre, options: argparse.Namespace) -> dict[str, list[float]]:
    """By method, the slowdown for each seed."""
    found = survey(group.space, predictor(group, centre), options.analyses)
    blind = survey(group.space, lambda rows: [np.nan] * len(rows), 1)
    seeds, budget = range(options.seeds), options.budget
    drawn = (np.random.default_rng(seed).permutation(group.slowdowns)[:budget] for seed in seeds)
    return {
        "any one": [geometric_mean(group.slowdowns)],
        "predicted best": [group.slowdowns[found.rows[np.nanargmin(found.predicted)]]],
        f"{budget} at random": [own.min() for own in drawn],
        f"{budget} with no model": [searched(group, blind, budget, seed) for seed in seeds],
        f"{budget} measured": [searched(group, found, budget, seed) for seed in seeds],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--analyses", type=int, default=DEFAULT_ANALYSES)
    parser.add_argument("--budget", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    sample = training_sample(options.dataset)

    @cache
    def centre_without(family: str) -> Centre:
        return fit_centre(sample, sample.where(lambda row: row.timed.family != family))

    results = defaultdict(list)
    for group in read_groups(options.dataset, options.sets):
        first = group.rows[0]
        own = replayed(group, centre_without(first.family), options)
        print(group.name, *(f"{geometric_mean(v):.2f}" for v in own.values()), file=sys.stderr)
        for name in (first.set, f"{first.set}: {first.family}"):
            results[name].append(own)
    print("", "groups", *own, "the worst seed", sep=" | ")
    for name, groups in sorted(results.items()):
        by_seed = [np.exp(np.log([g[method] for g in groups]).mean(0)) for method in own]
        cells = [*map(geometric_mean, by_seed), by_seed[-1].max()]
        print(name, len(groups), *(f"{cell:.3f}" for cell in cells), sep=" | ")


if __name__ == "__main__":
    main()
