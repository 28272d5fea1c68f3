"""Kernel Tuner's own strategies on the groups that replay_tuning.py replays, in simulation mode.

python scripts/replay_kernel_tuner.py outputs/gpu outputs/kernel_tuner.json

It resumes from its output file.
"""

import argparse
import json
import random
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import kernel_tuner
import numpy as np
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.searchspace import Searchspace
from kernel_tuner.util import TuningBudget
from tuning_groups import Group, geometric_mean, read_groups

from llmperf.files import write_json

# All but brute force, an alias, those for several objectives and those that need other packages.
STRATEGIES = (
    *("random_sample", "genetic_algorithm", "diff_evo", "pso", "firefly_algorithm", "greedy_ils"),
    *("greedy_mls", "ordered_greedy_mls", "simulated_annealing", "dual_annealing", "basinhopping"),
    *("minimize", "hybrid_vndx", "adaptive_tabu_greywolf", "bayes_opt"),
)


class Rounds:
    """A strategy that runs another for each seed, so that the cache is read only once."""

    def __init__(self, cache: dict, names: list[str], seeds: int, budget: int) -> None:
        self._cache, self._names, self._seeds, self._budget = cache, names, seeds, budget
        self.found = defaultdict(list)

    def tune(self, _, runner, options) -> list:
        space = Searchspace(None, None, None, from_cache=self._cache)
        for name in self._names:
            for seed in range(self._seeds):
                random.seed(seed)
                np.random.seed(seed)
                runner.visited_results.clear()
                options["budget"] = TuningBudget(None, self._budget)
                options.strategy_options = Options(max_fevals=self._budget)
                strategy_map[name].tune(space, runner, options)
                tried = [options.cache[key]["time"] for key in runner.visited_results]
                assert len(tried) <= self._budget
                self.found[name].append(min(tried))
        return []


def replayed(group: Group, names: list[str], seeds: int, budget: int) -> dict[str, list[float]]:
    """By strategy, the slowdown for each seed."""
    params = {name: sorted(values) for name, values in group.space.params.items()}
    entries = (group.space[i] | {"time": own} for i, own in enumerate(group.slowdowns.tolist()))
    cache = {"device_name": "replay", "kernel_name": "k", "problem_size": [1], "objective": "time"}
    cache |= {"tune_params_keys": list(params), "tune_params": params}
    cache["cache"] = {",".join(str(own[k]) for k in params): own for own in entries}
    rounds = Rounds(cache, names, seeds, budget)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "cache.json")).write_text(json.dumps(cache))
        settings = {"cache": path, "simulation_mode": True, "quiet": True, "strategy": rounds}
        kernel_tuner.tune_kernel("k", "__global__ void k() {}", [1], [], params, **settings)
    return rounds.found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    parser.add_argument("--sets", nargs="+", default=["tuning-hub", "tuning-hub-gemm"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    done = json.loads(options.out.read_text()) if options.out.exists() else {}
    slowdowns = defaultdict(list)
    for group in read_groups(options.dataset, options.sets):
        own = done.setdefault(f"{group.name}, {options.budget} with {options.seeds} seeds", {})
        if missing := [name for name in options.strategies if name not in own]:
            own |= replayed(group, missing, options.seeds, options.budget)
            write_json(options.out, done)
        for name in options.strategies:
            slowdowns[group.rows[0].set, name] += own[name]
    for (name, strategy), found in slowdowns.items():
        print(f"{name:16} {strategy:24} {geometric_mean(found):.3f}")


if __name__ == "__main__":
    main()
