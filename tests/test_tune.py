import json

import numpy as np
import pytest
from conftest import SAXPY, refusal, run
from tuner_files import cache, problem, save

import llmperf
from llmperf.arguments import Field, Parameter
from llmperf.core import Measurement
from llmperf.harness.outputs import difference
from llmperf.tuning.finals import is_tie, retimed
from llmperf.tuning.predicting import Predictor
from llmperf.tuning.problem import stated_problem
from llmperf.tuning.search import Search
from llmperf.tuning.space import Space
from llmperf.tuning.surveying import survey

COPY = """
kernel void copy(global const float *in, global float *out) {
    size_t x = get_global_id(0), y = get_global_id(1);
#if BROKEN
    nonsense;
#endif
    out[y * 4096 + x] = in[BY_ROWS ? y * 4096 + x : x * 4096 + y];
}
"""
# MODE 1 computes the same by far more work, 2 skips half of it, and 3 writes out of bounds.
MODES = """
kernel void square(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    float own = x[i];
    for (int k = 0; k < (MODE == 1) * 300; k++) own = sqrt(own * own);
    if (MODE != 2 || i < n / 2) y[i + (MODE == 3) * 4096] = own * own;
}
"""


def test_with_no_device_the_model_ranks_and_says_what_it_left_out():
    params = {"BY_ROWS": [0, 1], "BROKEN": [0, 1], "TYPO": [1]}
    ranking = llmperf.tune(
        COPY, (4096, 4096), params=params, restrictions="lsize_x * lsize_y == 256", device="V100"
    )
    best, times = ranking[0], [own.time_ns for own in ranking]
    assert best.params["BY_ROWS"] == 1 and best.lsize[0] >= 32 and best.measured is None
    assert times == sorted(times) and len(ranking) == len(ranking.failures) == 18
    assert all("nonsense" in own.reason for own in ranking.failures)
    assert (ranking.baseline.lsize, ranking.baseline.params["BY_ROWS"]) == ((16, 16), 0)
    assert "Nothing uses TYPO" in ranking.warnings[0]
    again = llmperf.predict(
        COPY, best.gsize, best.lsize, defines=best.defines, device="V100", model="fast"
    )
    assert again.time_ns == pytest.approx(best.predicted.time_ns)


def test_assumed_lengths_do_not_shrink_with_the_launch():
    source = """kernel void k(global float *x, int n) {
        int i = get_global_id(0); if (i < n) x[i] *= 2; }"""
    ranking = llmperf.tune(source, "(1 << 24) * F", 256, params={"F": [1, 2]})
    assert ranking[1].time_ns < 1.5 * ranking[0].time_ns


def test_a_local_size_that_wins_by_doing_less_is_doubted():
    source = """kernel void k(global float *x) { int row = get_group_id(0);
        for (int j = get_local_id(0); j < 4096; j += get_local_size(0)) x[row * 4096 + j] *= 2; }"""
    assert "smaller problem" in llmperf.tune(source, 1 << 20).warnings[-1]


def test_no_local_size_is_offered_that_overruns_the_kernels_array():
    source = """kernel void k(global float *x) { local float s[128]; int i = get_local_id(0);
        s[i] = x[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = s[get_local_size(0) - 1 - i]; }"""
    assert {own.lsize for own in llmperf.tune(source, 1 << 20)} == {(32,), (64,), (128,)}


def test_workers_predict_as_this_process_does():
    stated = stated_problem(
        COPY, (4096, 4096), (32, "4"), params={"BY_ROWS": range(8), "BROKEN": [0, 1]}
    )
    shared, alone = Predictor(stated, "A100"), Predictor(stated, "A100")
    shared(range(16))
    shared.close()
    for row in (0, 2, 3):
        alone([row])
        assert str(shared.results[row]) == str(alone.results[row])


def test_on_a_device_wrong_and_broken_configurations_are_left_out():
    ranking = llmperf.tune(MODES, 1 << 14, 64, params={"MODE": [1, 0, 2, 3]}, budget=5)
    assert [(own.params["MODE"], own.is_tied) for own in ranking] == [(0, True), (1, False)]
    assert ranking.baseline is ranking[1] and len(ranking[0].measured.samples_ns) >= 21
    reasons = {own.params["MODE"]: own.reason for own in ranking.failures}
    assert "y[8192] is" in reasons[2]
    assert 3 in reasons
    assert "as fast as the baseline" in str(ranking) and "4 measured" in str(ranking)
    unchecked = llmperf.tune(MODES, 1 << 14, 64, params={"MODE": [0, 2]}, budget=1, check=["x"])
    assert len(unchecked) == 2


def test_results_may_differ_by_rounding_only():
    floats = Parameter("y", "float *", "global", 4, (Field("", 0, "float32", 1),))
    wanted = np.array([1, 0, np.nan, np.inf, 2], np.float32)

    def found(values, tolerance=None, wanted=wanted, initial=(9,) * 6):
        arrays = (np.array(own, np.float32).view(np.uint8) for own in (values, wanted, initial))
        return difference(*arrays, floats, tolerance)

    assert not found([1.0001, 1e-5, np.nan, np.inf, 2, 7])
    assert "y[0] is 1.01, not 1.0" in found([1.01, 0, np.nan, np.inf, 2])
    assert not found([1.01, 0, np.nan, np.inf, 2], 0.02)
    assert "y[4] is nan" in found([1, 0, np.nan, np.inf, np.nan])
    # Small results among values that nothing wrote, and a small update that was skipped.
    assert "y[0] is 2e-05" in found([2e-5, 9, 9], wanted=[1e-5, 9, 9])
    assert "y[1] is 9.0," in found([9.001, 9], wanted=[9.001, 9.001])
    assert not found([9, 9], wanted=[9.000002, 9]) + found([9], 1e-3, wanted=[9.001])


def test_results_that_overflow_are_no_check():
    source = "kernel void k(global float *x) { x[get_global_id(0)] = INFINITY; }"
    assert "x mostly infinite" in " ".join(llmperf.tune(source, 64, 64, budget=1).warnings)


def test_a_drift_does_not_decide_the_finals():
    calls = []

    def time(row):
        calls.append(row)
        time_ns = [100, 100.5, 120][row] * (1 + len(calls) // 3.001 / 4)
        return Measurement(time_ns, (1,), "made up")

    results, tied = retimed(time, [2, 1, 0], lambda: None)
    assert tied == {0, 1} and results[0].time_ns < results[1].time_ns
    assert calls[:3] != calls[3:6] and sorted(calls[3:6]) == [0, 1, 2]
    assert is_tie([90, 130, 95, 125], [100] * 4) and not is_tie([109, 111, 110, 110], [100] * 4)


def test_a_large_space_is_sampled_and_measurements_correct_a_wrong_model():
    space = Space.of({name: tuple(2**i for i in range(8)) for name in "ABCD"})
    asked = []

    def log_ns(row, best):
        return 10 + 0.05 * ((space.rows[row] - best) ** 2).sum()

    def predict(rows):
        asked.extend(rows)
        return [log_ns(row, [2, 5, 3, 3]) for row in rows]

    found = survey(space, predict, 80)
    assert len(asked) == len(set(asked)) == 80
    assert min(log_ns(row, [2, 5, 3, 3]) for row in asked) == 10
    search, seen = Search(found), []
    for _ in range(20):
        seen.append(log_ns(row := search.ask(), [4, 3, 3, 4]))
        search.tell(row, np.exp(seen[-1]))
    assert seen[0] > 10.3 and min(seen) < 10.06


def test_failures_are_avoided_and_what_was_refused_comes_last():
    space = Space.of({"A": tuple(2**i for i in range(8)), "B": tuple(2**i for i in range(8))})

    def predict(rows):
        return [np.nan if row == 63 else -0.05 * space.rows[row, 0] for row in rows]

    search, order = Search(survey(space, predict)), []
    while (row := search.ask()) is not None:
        order.append(row)
        search.tell(row, None if space[row]["A"] > 32 else 100 / space[row]["A"])
    assert sorted(order) == list(range(64)) and order[-1] == 63
    assert space[order[0]]["A"] == 128
    assert sum(space[row]["A"] > 32 for row in order[:15]) <= 3  # though 15 are predicted best


def test_the_command_replays_a_problem_from_its_results(tmp_path):
    save(tmp_path, problem(), "problem.json")
    save(tmp_path, cache(), "cache.json")
    replay = ["--replay", "cache.json", "-b", 3, "--json"]
    for stated in (["problem.json"], ["scale.cl", "--grid-div", "block_size_x*tile"]):
        (tmp_path / "factor.h").write_text("#define FACTOR 2")
        record = json.loads(run("llmperf", "tune", *stated, *replay, cwd=tmp_path).stdout)
        best = record["configurations"][0]
        assert (best["gsize"], best["lsize"], best["time_ns"]) == ([384], [64], 100_000)
        assert [own["params"]["tile"] for own in record["failures"]] == [1]
    assert "a100-pcie-40gb" in run("llmperf", "tune", "problem.json", cwd=tmp_path).stdout
    assert "leave out --gsize" in refusal("llmperf", "tune", "problem.json", "-g", 8, cwd=tmp_path)


def test_the_command_prints_a_table_or_json(tmp_path):
    (tmp_path / "k.cl").write_text(COPY)
    flags = ["tune", "k.cl", "-p", "BY_ROWS=0,1", "-p", "X=[2**i for i in range(3, 6)]"]
    flags += ["--grid", "4096/X,512", "--block", "X,8", "-r", "X > 8", "--baseline", "X=32"]
    record = json.loads(run("llmperf", *flags, "-d", "T4", "--json", cwd=tmp_path).stdout)
    assert (record["allowed"], record["baseline"]["params"]) == (4, {"BY_ROWS": 0, "X": 32})
    assert record["configurations"][0]["gsize"] == [4096, 4096]
    assert "has no value" in refusal("llmperf", "tune", "k.cl", "-g", 64, "-p", "X", cwd=tmp_path)


def test_a_notebook_shows_values_as_text():
    ranking = llmperf.tune(SAXPY, 1024, 64, params={"T": ["<b>"]})
    assert "&lt;b&gt;" in ranking._repr_html_() and "<b>" not in ranking._repr_html_()


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"budget": -1}, "budget is -1"),
        ({"analyses": 0.5}, "analyses is 0.5"),
        ({"baseline": {"lsize_x": 7}}, "No allowed configuration has lsize_x=7"),
        ({"device": "no such"}, "no such"),
        ({"kernel": "other"}, "saxpy"),
        ({"check": "y"}, "a list of buffers"),
        ({"budget": 1, "check": ["z"]}, "choose among x, y"),
    ],
)
def test_bad_settings_are_explained(named, message):
    with pytest.raises(llmperf.LlmperfError, match=message):
        llmperf.tune(SAXPY, 1024, **named)
