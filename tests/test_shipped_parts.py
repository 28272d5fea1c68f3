"""The parts of a model of many GPUs, on simulated times."""

import json

import lightgbm
import numpy as np
import pytest
from conftest import SAXPY
from hypothesis import given
from hypothesis import strategies as st

from llmperf import analyze
from llmperf.gpus import find_gpu
from llmperf.physics.figures import Case
from llmperf.shipped.constants import Constants
from llmperf.shipped.sketch import sketch_of
from llmperf.shipped.table import Table
from llmperf.shipped.training import boosting
from llmperf.shipped.training.fitting import fit_constants
from llmperf.shipped.training.pulls import fit_pulls
from llmperf.shipped.training.scoring import Outcomes, resampled, scores_of
from llmperf.shipped.training.widths import fit_spread
from llmperf.shipped.trees import Trees


def log_times(constants, table):
    times = constants.times(table)
    return np.log(times.fixed_ns + times.busy_ns)


def test_a_constant_planted_on_one_gpu_is_found_there_and_not_on_another():
    works = [analyze(SAXPY, 1 << n, 256) for n in range(10, 29, 2)]
    table = Table.of([Case(w, find_gpu(name)) for name in ("T4", "V100") for w in works])
    true = log_times(Constants({"=t4": {"all_memory": 0.4}}), table)
    assert np.abs(log_times(Constants({}), table) - true).max() > 0.3
    fitted = fit_constants(table, true, np.ones(len(table)))
    assert log_times(fitted, table) == pytest.approx(true, abs=0.05)


def test_stored_trees_give_what_lightgbm_does(monkeypatch):
    rng, boosters, train = np.random.default_rng(0), [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *a: boosters.append(train(*a)) or boosters[0])
    inputs = rng.normal(size=(500, 4))
    traits, errors = dict(zip("abcd", inputs.T, strict=True)), 0.15 * np.sign(inputs[:, 1])
    trees = boosting.fit_trees(traits, errors, np.ones(500))
    found = Trees.from_json(json.loads(json.dumps(trees.to_json())))(traits)
    assert found == pytest.approx(boosters[0].predict(inputs), abs=1e-3)
    assert np.median(np.abs(found - errors)) < 0.03


def test_trees_that_would_loop_are_refused():
    record = {"names": ["a"], "roots": [0], "traits": [0, -1], "values": [0, 0], "uppers": [0, 0]}
    with pytest.raises(ValueError, match="nodes"):
        Trees.from_json(record)


def test_an_interval_holds_four_fifths_of_each_kind_and_leans_as_they_do():
    rng, is_doubtful = np.random.default_rng(0), np.arange(8000) % 2
    errors = rng.normal(0, 0.1, 8000) + is_doubtful * rng.gumbel(0, 1, 8000)
    doubts = {"always": np.ones(8000), "doubt": is_doubtful}
    below, above = fit_spread(doubts, errors, np.ones(8000)).sides(doubts)
    held = (-below <= errors) & (errors <= above)
    assert [held[::2].mean(), held[1::2].mean()] == pytest.approx([0.8, 0.8], abs=0.02)
    assert above[1] > 2 * below[1] > 5 * below[0]


def test_a_pull_is_found_where_the_text_knows_better():
    told, idle = np.random.default_rng(0).normal(size=(2, 500))
    found = fit_pulls({"told": told, "idle": idle}, 0.4 * told - 0.2 * idle, np.ones(500))
    assert found == pytest.approx({"told": 0.4, "idle": 0}, abs=0.02)


def test_a_failure_counts_as_wrong():
    errors = np.array([0, -np.log(1.5), np.log(4), np.nan, np.nan])
    sides = np.array([1, 1, 1, np.nan, np.nan])
    scores = scores_of(Outcomes(errors, sides, sides), np.ones(5), np.arange(5))
    expected = {"median_error": 0.75, "within_2x": 0.4, "mape": 0.65, "coverage": 0.4}
    assert {name: scores[name] for name in expected} == expected


def test_the_bootstrap_draws_families_and_not_rows():
    errors = np.repeat(-np.log([1.1, 1.2, 1.9]), 300)
    assert resampled(errors, errors, np.repeat([0, 1, 2], 300))["first"] == [0.1, 0.9]
    assert resampled(errors, errors, np.arange(900)) == {
        "first": [0.2, 0.2],
        "second": [0.2, 0.2],
        "change": [0, 0],
    }


def test_a_sketch_keeps_what_the_kernel_names():
    source = """#include "absent.h"
    #define USED 3
    #define UNUSED 4
    __device__ float twice(float x) { return 2 * x; }  // doubles
    __global__ void other(int *a) { a[0] = UNUSED; }
    namespace n { __global__ void wanted(float *a) { a[0] = twice(USED); } }
    int main() { puts("}"); }"""
    for name in ("n::wanted", "_ZN1n6wantedEPf"):
        text = sketch_of(source, name)
        assert text.endswith("a[0]=twice(USED);}") and "return 2*x" in text and "USED 3" in text
        assert not any(word in text for word in ("other", "UNUSED", "main", "doubles"))


@given(st.lists(st.sampled_from([*'{}();"\\\n# /*', "kernel ", "f", "#define f "])).map("".join))
def test_any_text_has_a_sketch_of_about_its_length(source):
    assert len(sketch_of(source)) <= 2 * len(source) + 200
