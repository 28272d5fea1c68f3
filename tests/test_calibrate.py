import json
import math
import shutil
from dataclasses import replace
from statistics import median

import pandas as pd
import pytest
from conftest import ROOT, SAXPY, refusal, run

import llmperf
from llmperf.calibration.measuring import calibration_sources
from llmperf.calibration.prior import shipped_prior
from llmperf.calibration.stored import Calibration
from llmperf.cli.calibrating import calibrate_on_rows
from llmperf.data.timings import read_timings
from llmperf.errors import ConfigError, DataError, LaunchError, ModelError, SourceError
from llmperf.gpus import find_gpu
from llmperf.marks import is_test_only
from llmperf.physics.hardware import hardware_of

STORED = ROOT / "tests/stored/v1"
KERNELS = {
    "scale.cu": "__global__ void k(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }",
    "roots.cl": "kernel void k(global float *x) { int i = get_global_id(0); x[i] = sqrt(x[i]); }",
    "fill.cl": "kernel void k(global int *x) { x[get_global_id(0)] = 7; }",
    "add.cl": "kernel void k(global int *x, global int *y) { int i = get_global_id(0); "
    "y[i] += x[i]; }",
}
LOOP = (
    "kernel void k(global float *x, int rounds) { float v = x[get_global_id(0)]; "
    "for (int i = 0; i < rounds; i++) v = v * v + 1; x[get_global_id(0)] = v; }"
)
UNSEEN = {"kernel_src": SAXPY, "gsize": 1 << 25, "lsize": 128, "args": {"n": 1 << 25}}


def write_times(folder, device, factor):
    """Those that the shipped model expects, by a factor."""
    lines = ["file,gsize,lsize,time_ns"]
    for name, source in KERNELS.items():
        (folder / name).write_text(source)
        for gsize in (1 << 10, 1 << 20, 1 << 26):
            time_ns = llmperf.predict(source, gsize, 256, model="fast", device=device).time_ns
            lines.append(f"{name},{gsize},256,{factor * time_ns:.0f}")
    (folder / "times.csv").write_text("\n".join(lines))
    return folder / "times.csv"


@pytest.fixture(scope="module")
def slow_a10(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a10")
    calibrate_on_rows(write_times(folder, "A10", 2), "A10", None, folder / "model", False)
    return folder / "model"


def test_the_local_device_is_measured_and_then_predicted(tmp_path):
    words = "calibrate", "--minutes", 0.25, "-o", "mine", "--json"
    report = json.loads(run("llmperf", *words, cwd=tmp_path).stdout)
    timed = read_timings(tmp_path / "mine/rows")
    assert report["rows"] == len(timed) > 0
    shutil.rmtree(tmp_path / "mine/rows")
    requests = [
        {"kernel_src": t.source, "kernel": t.kernel, "gsize": t.gsize, "lsize": t.lsize}
        | {"args": t.args}
        for t in timed
    ]
    found = llmperf.predict_many(requests, model=(tmp_path / "mine").rename(tmp_path / "moved"))
    assert {own.device for own in found} == {timed[0].device} == {report["device"]}
    # How small the error is depends on what else the machine does, so it is not tested here.
    errors = [abs(own.time_ns / t.time_ns - 1) for own, t in zip(found, timed, strict=True)]
    assert median(errors) == pytest.approx(report["timed_kernels"]["median_error"], abs=0.01)


def test_nothing_is_fitted_on_test_only_kernels():
    marked = {p.stem for p in (ROOT / "kernels").glob("*.cl") if is_test_only(p.read_text())}
    fitted = set(" ".join(shipped_prior().folds).split())
    measured = {source.family for source in calibration_sources(is_mixed=True)}
    assert marked and {"gemm", "stencil"} <= fitted & measured
    assert not marked & (fitted | measured)


def test_a_slower_cpu_is_learnt_from_a_data_set(tmp_path):
    families = ["colour", "gemv", "life", "pooling", "softmax", "sobel"]
    rows = pd.read_parquet(ROOT / "datasets/cpu", filters=[("family", "in", families)])
    rows = rows.query("status == 'ok'").iloc[::6]
    found = []
    for factor in (1, 3):
        (folder := tmp_path / str(factor)).mkdir()
        rows.assign(time_ns=rows.time_ns * factor).to_parquet(folder / "part-0.parquet")
        shutil.copy(ROOT / "datasets/cpu/_device.profile", folder)
        calibrate_on_rows(folder, None, None, folder / "model", False)
        found.append(llmperf.predict(**UNSEEN, model=folder / "model").time_ns)
    report = Calibration.read(folder / "model").report
    assert report["families"] == 5  # sobel is test-only
    assert report["after"]["median_error"] < 0.4 < report["before"]["median_error"]
    assert found[1] / found[0] == pytest.approx(3, rel=0.2)


def test_a_slower_gpu_is_learnt_from_a_table(slow_a10):
    usual = llmperf.predict(**UNSEEN, model="fast", device="A10")
    found = llmperf.predict(**UNSEEN, model=slow_a10, device="nvidia a10", protocol="profiler")
    assert found.time_ns / usual.time_ns == pytest.approx(2, rel=0.15)
    assert (found.device, found.bound) == ("a10", usual.bound)


def test_times_that_agree_change_nothing_and_the_gpu_file_is_kept(tmp_path):
    (gpu := tmp_path / "mine.yaml").write_text("like: A10\nbandwidth_gbs: 300\n")
    usual = llmperf.predict(**UNSEEN, model="fast", device=str(gpu))
    calibrate_on_rows(write_times(tmp_path, str(gpu), 1), str(gpu), None, tmp_path / "m", False)
    gpu.unlink()
    found = llmperf.predict(**UNSEEN, model=tmp_path / "m")
    assert found.time_ns == pytest.approx(usual.time_ns, rel=0.01) and found.device == "custom-mine"
    assert usual.low_ns < found.low_ns < found.high_ns < usual.high_ns


def test_a_gpu_that_is_known_only_by_its_queries_can_be_stored(slow_a10, tmp_path):
    stored = Calibration.read(slow_a10)
    device = replace(stored.device, name="Unheard Of 9000")
    base = replace(stored.base, gpu=hardware_of(device, None))
    replace(stored, device=device, base=base).write(tmp_path)
    assert 1e5 < llmperf.predict(**UNSEEN, model=tmp_path).time_ns < 1e8


def test_a_guessed_bound_keeps_its_wide_interval(slow_a10):
    given, guessed = (
        llmperf.predict(LOOP, 1 << 22, 256, args=args, model=slow_a10)
        for args in ({"rounds": 64}, None)
    )
    assert guessed.high_ns / guessed.time_ns > 1.5 * given.high_ns / given.time_ns


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"device": "A100"}, ModelError, "is of a10"),
        ({"reference": {"device": "A100", "time_ns": 5}}, ModelError, "reference's device"),
        ({"protocol": "ncu"}, ModelError, "protocol 'profiler'"),
        ({"lsize": 2048}, LaunchError, "too large"),
        ({"kernel_src": SAXPY.replace("a *", "b *")}, SourceError, "undeclared"),
    ],
)
def test_what_a_calibration_refuses(slow_a10, change, error, words):
    with pytest.raises(error, match=words):
        llmperf.predict(**UNSEEN | change, model=slow_a10)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "upgrade"),
        ({"base": {"kind": "tpu"}}, "damaged"),
        ({"widening": math.nan}, "damaged"),
        ({"correction": {"level": 1e9, "launch": 0, "weights": {}}}, "damaged"),
    ],
)
def test_a_bad_file_is_named(slow_a10, tmp_path, change, words):
    record = json.loads((slow_a10 / "calibration.json").read_text())
    (tmp_path / "calibration.json").write_text(json.dumps(record | change))
    with pytest.raises(ModelError, match=words):
        llmperf.predict(**UNSEEN, model=tmp_path)


def test_one_device_and_protocol_are_chosen_from_a_data_set(tmp_path):
    def row(gpu, protocol):
        info = json.dumps(vars(find_gpu(gpu).as_device(find_gpu(gpu).name)))
        own = {"source": KERNELS["scale.cu"], "language": "cuda", "kernel": "k", "args": "null"}
        return first | own | {"device_info": info, "protocol": protocol}

    first = pd.read_parquet(STORED / "dataset").query("status == 'ok'").iloc[0].to_dict()
    rows = [row("A10", "ncu"), row("A10", "host"), row("T4", "ncu")]
    pd.DataFrame(rows).to_parquet(tmp_path / "part-0.parquet")
    for device, words in ((None, "--device"), ("V100", "no devices called"), ("a10", "--protocol")):
        with pytest.raises(DataError, match=words):
            calibrate_on_rows(tmp_path, device, None, tmp_path / "m", False)
    calibrate_on_rows(tmp_path, "a10", "host", tmp_path / "m", False)
    stored = Calibration.read(tmp_path / "m")
    assert (stored.device.slug, stored.protocol, stored.report["rows"]) == ("a10", "host", 1)


def test_what_stops_the_command(slow_a10, tmp_path):
    table = slow_a10.parent / "times.csv"
    with pytest.raises(DataError, match="does not say what it was timed on"):
        calibrate_on_rows(table, None, None, tmp_path, False)
    with pytest.raises(ConfigError, match="finetune wrote"):
        calibrate_on_rows(table, "A10", None, STORED / "model", False)
    assert "--minutes" in refusal("llmperf", "calibrate", "--minutes", 0, "-o", "m", cwd=tmp_path)


@pytest.mark.parametrize(("kind", "time_ns"), [("cpu", 26_707_700), ("gpu", 1_170_123)])
def test_a_stored_calibration_predicts_what_it_did_when_saved(kind, time_ns):
    found = llmperf.predict(**UNSEEN, model=STORED / f"calibration_{kind}")
    # Its counts are taken afresh, and a release may count better.
    assert found.time_ns == pytest.approx(time_ns, rel=0.1)


def test_mistyped_rows_are_named_and_another_devices_folder_is_kept(tmp_path, slow_a10, capsys):
    (tmp_path / "k.cl").write_text(SAXPY)
    table = tmp_path / "times.csv"
    for row, warning in (("16777216,,0.4s", "time's unit"), ("65536,n=16777216,9us", "not blocks")):
        table.write_text(f"file,gsize,args,time\nk.cl,{row}\n")
        calibrate_on_rows(table, "T4", None, tmp_path / "model", False)
        assert warning in capsys.readouterr().err
    with pytest.raises(ConfigError, match="calibration of a10"):
        calibrate_on_rows(table, "T4", None, slow_a10, False)
