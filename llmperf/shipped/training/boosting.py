"""Fit trees to what a simpler estimate leaves."""

from collections.abc import Mapping, Sequence
from typing import Any

import lightgbm
import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.trees import Trees

# With a few hundred kernels, anything bolder learns the kernels by heart. Cross-validated.
_ROUNDS, _MOST_ERROR, _OUTLYING = 300, 0.2, 0.7
_SETTINGS = {
    "learning_rate": 0.03,
    "num_leaves": 16,
    "min_data_in_leaf": 5,
    "min_sum_hessian_in_leaf": 4,
    "lambda_l2": 5,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "boost_from_average": False,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def _add(node: Mapping[str, Any], nodes: list[list[float]]) -> int:
    position = len(nodes)
    if "leaf_value" in node:
        nodes.append([-1, round(node["leaf_value"], 6), 0])
        return position
    nodes.append([node["split_feature"], float(f"{node['threshold']:.7g}"), 0])
    _add(node["left_child"], nodes)
    nodes[position][2] = _add(node["right_child"], nodes)
    return position


def trees_of(booster: Any, names: Sequence[str]) -> Trees:
    nodes: list[list[float]] = []
    roots = [_add(tree["tree_structure"], nodes) for tree in booster.dump_model()["tree_info"]]
    asked, values, uppers = np.array(nodes, float).reshape(-1, 3).T
    return Trees(tuple(names), np.array(roots, int), asked.astype(int), values, uppers.astype(int))


def fit_trees(traits: Mapping[str, Floats], errors: Floats, weights: Floats) -> Trees:
    """`errors` are logs of the measured over the estimated."""
    rows = lightgbm.Dataset(
        np.column_stack(list(traits.values())),
        errors.clip(-_MOST_ERROR, _MOST_ERROR),
        weight=weights / (1 + (errors / _OUTLYING) ** 2),
        params=_SETTINGS,
    )
    return trees_of(lightgbm.train(_SETTINGS, rows, _ROUNDS), list(traits))
