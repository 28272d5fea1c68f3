"""With the real package: on the OpenCL device, and replaying invented caches."""

import json
import subprocess
import sys
from itertools import product
from types import SimpleNamespace

import kernel_tuner
import numpy as np
import pandas as pd
import pyopencl
import pytest
from conftest import ROOT
from kernel_tuner.file_utils import store_output_file

from llmperf.cli.importing import import_and_report
from llmperf.errors import LlmperfError
from llmperf.kernel_tuner import Strategy, steering
from llmperf.kernel_tuner.handed import Handed
from llmperf.kernel_tuner.results import read_results

pytestmark = pytest.mark.filterwarnings("error:llmperf")

N = 1 << 22
COPY = """__kernel void copy(__global float *y, __global const float *x, int n) {
#if stride == 3
#error not with 3
#endif
  int i = get_global_id(0);
  if (i < n) y[i] = x[i * stride % n];
}"""
CUDA = """template <typename T> __global__ void copy(T *y, const T *x, int n) {
  extern __shared__ float held[];
  int i = blockIdx.x * WIDTH + threadIdx.x;
  if (i < n) y[i] = x[i * stride % n] * FACTOR;
}"""
PARAMS = {"block_size_x": [32, 128], "stride": [33, 17, 1]}


def arguments(n=N):
    return [np.zeros(n, np.float32), np.ones(n, np.float32), np.int32(n)]


@pytest.fixture
def replay(tmp_path):
    """The larger block is faster, and so is the smaller stride."""

    def call(source=COPY, params=PARAMS, name="copy", device="NVIDIA A100-PCIE-40GB", **options):
        entries = {}
        for values in list(product(*params.values()))[options.pop("lacking", 0) :]:
            own = dict(zip(params, values, strict=True))
            own |= {"time": values[1] + 32 / values[0], "compile_time": 10_000}
            own |= {"verification_time": 0, "benchmark_time": 0}
            failure = {"__error__": "RuntimeFailedConfig"} if values == options.get("fails") else {}
            entries[",".join(map(str, values))] = own | failure
        options.pop("fails", None)
        head = {"device_name": device, "kernel_name": name, "tune_params_keys": list(params)}
        path = tmp_path / "cache.json"
        path.write_text(json.dumps(head | {"cache": entries}))
        options = {"strategy": Strategy(), "cache": path, "simulation_mode": True} | options
        results, _ = kernel_tuner.tune_kernel(
            name, source, N, arguments(), params, quiet=True, **options
        )
        return [tuple(own[name] for name in params) for own in results]

    return call


def test_the_first_measurement_is_of_the_best_prediction(replay):
    assert replay(strategy_options={"max_fevals": 1}) == [(128, 1)]


def test_all_that_a_cache_has_is_tried_once_though_some_fail(replay):
    tried = replay(lacking=1, fails=(128, 1), strategy_options={"max_fevals": 99, "x0": [32, 17]})
    assert tried[0] == (32, 17) and sorted(tried) == sorted(list(product(*PARAMS.values()))[1:])


def test_a_time_limit_ends_the_search(replay):
    """In simulation each configuration is charged its ten seconds of compiling."""
    assert 1 <= len(replay(strategy_options={"time_limit": 29})) <= 3


@pytest.mark.parametrize(("limit_s", "expected"), [(0, 1), (100, 30), (9999, 160)])
def test_analyses_take_a_share_of_a_time_limit(monkeypatch, limit_s, expected):
    """Each takes a second."""
    analysed = []
    monkeypatch.setattr(steering, "time", SimpleNamespace(monotonic=lambda: len(analysed)))
    assert steering._affordable(analysed.extend, range(160), 160, limit_s) == expected
    assert len(set(analysed)) == len(analysed) <= expected


def test_another_objective_is_followed(replay):
    params = {"block_size_x": [32 * i for i in range(1, 13)], "stride": [1]}
    metrics = {"near": lambda p: 1 / (1 + abs(p["block_size_x"] - 96))}
    goal = {"metrics": metrics, "objective": "near", "strategy_options": {"max_fevals": 5}}
    source = COPY.replace("* stride", "")
    sought, shunned = (
        sum(
            abs(size - 96)
            for size, _ in replay(source, params, objective_higher_is_better=own, **goal)
        )
        for own in (True, False)
    )
    assert sought < shunned


def test_an_unknown_gpu_and_a_kernel_beyond_analysis_are_warnings(replay):
    params = {"block_size_x": list(range(32, 56)), "stride": [1]}
    with pytest.warns(UserWarning) as caught:
        tried = replay(f"{COPY} new syntax", params, device="", strategy=Strategy(analyses=2))
    assert len(set(tried)) == 20
    texts = [str(own.message) for own in caught]
    assert any("not known" in text for text in texts) and any("only measu" in t for t in texts)


def test_cuda_is_launched_as_kernel_tuner_would(replay):
    requests = []

    class Recording(Strategy):
        def tune(self, *handed):
            problem = Handed(*handed, self.compiler_options).problem
            requests.extend(map(problem.request_of, problem.space))
            return super().tune(*handed)

    tried = replay(
        lambda params: CUDA.replace("FACTOR", f"{len(params['type'])} * HALF"),
        {"width": [128], "stride": [33, 1], "type": ["float"], "pair": [(1, 2)]},
        "copy<type>",
        lang="cupy",
        block_size_names=["width"],
        grid_div_x=lambda params: params["width"] * params["pair"][1],
        defines={"WIDTH": "width", "stride": lambda params: params["stride"]},
        smem_args={"size": "4 * width"},
        strategy=Recording(compiler_options=["-DHALF=0.5f"]),
        strategy_options={"max_fevals": 1},
    )
    assert tried[0][:2] == (128, 1)
    assert "5 * HALF" in requests[0].pop("kernel_src")
    assert requests[0] | {"defines": requests[0]["defines"] | {"stride": "any"}} == {
        "kernel": "copy<float>",
        "language": "cuda",
        "gsize": (N // 2,),
        "lsize": (128,),
        "defines": {"HALF": "0.5f", "WIDTH": "128", "stride": "any"},
        "args": [{"bytes": 4 * N}, {"bytes": 4 * N}, N],
        "local_bytes": 512,
    }


def test_arrays_that_steer_the_kernel_are_read(replay):
    """Only x, which is all ones, tells which value of the parameter is the cheap one."""
    source = COPY.replace(
        "y[i] = x[i * stride % n];",
        "for (int k = 0; k < (x[i] == 1 ? 600 / stride : 600 * stride); k++) y[i] = sin(y[i]);",
    )
    params = {"block_size_x": [128], "stride": [1, 100]}
    assert replay(source, params, strategy_options={"max_fevals": 1}) == [(128, 100)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lang": "C"}, "reads CUDA, HIP and OpenCL"),
        ({"objectives": {"time": False, "energy": False}}, "one objective"),
        ({"objective": "loss", "metrics": {"loss": lambda p: -1}}, "is -1"),
        ({"strategy_options": {"x0": [1, 1]}}, "not in the search space"),
        ({"strategy": Strategy(analyses=0)}, "analyses is 0"),
        ({"strategy": Strategy(device="Zeta 9")}, "no GPU called"),
    ],
)
def test_refusals(replay, options, message):
    with pytest.raises(LlmperfError, match=message):
        replay(**{"objective_higher_is_better": False} | options)


def test_a_real_run_is_cached_resumed_and_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "copy.cl").write_text(COPY)
    params, given = {"block_size_x": [64], "stride": [1, 3, 17]}, arguments(1 << 16)

    def tune(**options):
        options |= {"cache": "cache.json", "answer": [given[1], None, None], "quiet": True}
        return kernel_tuner.tune_kernel(
            "copy", "copy.cl", 1 << 16, given, params, strategy=Strategy(), **options
        )

    (first,), _ = tune(strategy_options={"max_fevals": 1})
    with pytest.warns(UserWarning, match="does not compile"):
        results, env = tune(strategy_options={"x0": [64, first["stride"]]})
    assert results[0]["time"] == first["time"] and results[2]["stride"] == 3
    assert env["best_config"]["time"] == min(own["time"] for own in results[:2])

    store_output_file("t4.json", results, params)
    cached, exported = (read_results(tmp_path / name) for name in ("cache.json", "t4.json"))
    assert cached.entries == exported.entries[:2] and exported.entries[2].status == "build_failed"
    import_and_report(
        [cached.path], tmp_path / "rows", None, tmp_path / "copy.cl", True, "block_size_x"
    )
    rows = pd.read_parquet(tmp_path / "rows")
    medians_ns = [1e6 * np.median(own["times"]) for own in results[:2]]
    assert rows.time_ns.tolist() == pytest.approx(medians_ns, abs=1)
    assert json.loads(rows.device_info[0])["name"].strip() == cached.device


def test_a_source_that_never_compiles_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params = {"block_size_x": [32, 64], "stride": [3]}
    with pytest.warns(UserWarning), pytest.raises(pyopencl.Error, match="not with 3"):
        kernel_tuner.tune_kernel("copy", COPY, 64, arguments(64), params, strategy=Strategy())


def test_the_public_name_and_the_readers_need_no_kernel_tuner():
    code = "import sys, llmperf.kernel_tuner; assert 'numpy' not in sys.modules\n"
    code += "import llmperf.kernel_tuner.importing; assert 'kernel_tuner' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
