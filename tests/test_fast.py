"""The physical model, its fitting, and `model="fast"`."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import SAXPY

import llmperf
from llmperf import LlmperfError, analyze, predict
from llmperf.data.inventory import timed_devices
from llmperf.device_profile import FILE, Profile
from llmperf.gpus import find_gpu
from llmperf.model.fast import FastModel
from llmperf.model.fitting import Row, fit_fast
from llmperf.physics.hardware import hardware_of, loads_of
from llmperf.physics.model import Physics
from llmperf.physics.occupancy import occupancy


def kernel(body):
    return f"""kernel void k(global float *a, global int *c, int n) {{
        int i = get_global_id(0), l = get_local_id(0); {body} }}"""


MULTIPLYING = kernel("""float x = a[i], y = x + 1, z = x + 2, w = x + 3;
    for (int j = 0; j < n; j++) { x = x * y + 1; y = y * y + 2; z = z * z + 3; w = w * z + 4; }
    a[i] = x + w;""")
CONFLICTING = kernel("""local float t[8192]; t[l] = a[i]; barrier(CLK_LOCAL_MEM_FENCE); float s = 0;
    for (int j = 0; j < n; j++) s += t[l * 32 + j % 32]; a[i] = s;""")


@pytest.mark.parametrize(
    ("source", "gsize", "bound"),
    [
        (SAXPY, 1024, "launch"),
        (SAXPY, 1 << 26, "bandwidth"),
        (MULTIPLYING, 1 << 22, "compute"),
        (kernel("int at = l; for (int j = 0; j < n; j++) at = c[at]; a[i] = at;"), 32, "latency"),
        (kernel("atomic_add(c, l);"), 1 << 24, "atomics"),
        (CONFLICTING, 1 << 20, "local memory"),
    ],
    ids=range(6),
)
def test_the_bound_is_named(source, gsize, bound):
    args = {} if source is SAXPY else {"n": 1000}
    assert (
        predict(source, gsize, min(gsize, 256), args=args, device="A100", model="fast").bound
        == bound
    )


@pytest.mark.parametrize("name", ["v100", "rtx 4090", "H100", "mi250x"])
def test_no_gpu_beats_its_own_peaks(name):
    gpu, n = find_gpu(name), 1 << 28
    streaming = predict(SAXPY, n, 256, device=name, model="fast")
    assert streaming.device == gpu.slug and streaming.low_ns < streaming.time_ns < streaming.high_ns
    assert 1 < streaming.time_ns / (12 * n / gpu.bandwidth_gbs) < 1.6
    computing = predict(MULTIPLYING, 1 << 22, 256, args={"n": 1000}, device=name, model="fast")
    assert 1 < computing.time_ns / (8000 * (1 << 22) / gpu.fp32_gflops) < 4


def test_occupancy_names_its_limit():
    gpu = find_gpu("A100")
    assert occupancy(analyze(SAXPY, 4096, 256), gpu) == (8, "work-items")
    assert occupancy(analyze(SAXPY, 4096, 32), gpu) == (32, "groups")
    assert occupancy(analyze(CONFLICTING, 4096, 64), gpu) == (5, "local memory")


def test_it_needs_neither_torch_nor_opencl():
    code = f"""import sys, llmperf
print(llmperf.predict({SAXPY!r}, 4096, model="fast").warnings[0])
assert not {{"torch", "pyopencl", "transformers"}} & sys.modules.keys()"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "No device was named" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"device": "cpu", "protocol": "host"}, "leave protocol out"),
        ({"device": "cpu", "reference": {"device": "T4", "time_ns": 5}}, "leave reference out"),
        ({"kernel_src": SAXPY.replace("x[i]", "z[i]")}, "kernel.cl:4.*'z'"),
    ],
)
def test_what_it_cannot_answer_is_refused(change, message):
    with pytest.raises(LlmperfError, match=message):
        predict(**{"kernel_src": SAXPY, "gsize": 4096, "model": "fast", **change})


def test_a_local_device_gets_its_entry_from_its_benchmarks(dataset):
    (device,) = timed_devices(dataset)
    profile = Profile.read(dataset, device)
    assert {
        "launch",
        "memory_byte",
        "fp32",
        "chain",
        "pow",
        "global_atomics",
    } <= profile.costs_ns.keys()
    found = predict(SAXPY, 1 << 24, 256, device=device.slug, model="fast")
    assert (found.device, found.bound) == (llmperf.measure(SAXPY, 64).device, "bandwidth")

    unlisted = dataclasses.replace(device, name="Unheard-of 9", kind="gpu")
    gpu = hardware_of(unlisted, profile)
    assert gpu.bandwidth_gbs == 1 / profile.costs_ns["memory_byte"] and "l1_bytes" in gpu.estimated
    listed = dataclasses.replace(unlisted, name="NVIDIA GeForce RTX 3080")
    assert hardware_of(listed, profile) == find_gpu("rtx-3080")


def test_a_damaged_profile_is_explained(dataset, tmp_path):
    record = json.loads((dataset / FILE).read_text()) | {"costs_ns": {"fp32": 0}}
    (tmp_path / FILE).write_text(json.dumps(record))
    with pytest.raises(LlmperfError, match="damaged"):
        Profile.read(tmp_path, timed_devices(dataset)[0])


def simulated_rows(gpu, time_of):
    sources = [
        kernel(f"a[i] = {' + '.join(f'a[i + {k << 20}]' for k in range(n))};") for n in range(1, 9)
    ]
    works = [(f"f{i}", analyze(s, 1 << n, 256)) for i, s in enumerate(sources) for n in (8, 24, 26)]
    return [Row(family, work, time_of(family, loads_of(work, gpu))) for family, work in works]


def test_fitting_finds_planted_constants_and_keeps_folds_apart():
    gpu, true = find_gpu("A100"), Physics(9000.0, {"memory.read": 2.0})
    slowed = {"f3": 10}  # only a fit that saw this family could know
    rows = simulated_rows(
        gpu,
        lambda family, loads: (
            (true.fixed_ns + true.estimate(loads).busy_ns) * slowed.get(family, 1)
        ),
    )
    fit = fit_fast(gpu, Physics(2000.0, {}), rows)
    model, out_of_fold = fit.model, [fit.without(row.family).time(row.work) for row in rows]
    for row, apart in zip(rows, out_of_fold, strict=True):
        expected = row.time_ns / slowed.get(row.family, 1)
        assert np.exp(model.time(row.work).log_ns) == pytest.approx(expected, 0.25)
        assert row.family not in slowed or np.exp(apart.log_ns) == pytest.approx(expected, 0.1)
    assert FastModel.from_json(json.loads(json.dumps(dataclasses.asdict(model)))) == model


def test_with_many_families_the_costs_learn_a_price_that_the_physics_lacks():
    """Kernels that call sqrt are planted to take three times as long."""
    gpu, true = find_gpu("A100"), Physics(2000.0, {})
    bodies = [f"a[i] = {call}(a[i]) * a[i + {k}];" for call in ("sqrt", "exp") for k in (1, 64)]
    works = [[analyze(kernel(body), 1 << n, 256) for n in (18, 21, 24, 28)] for body in bodies]

    def planted(work):
        busy_ns = true.estimate(loads_of(work, gpu)).busy_ns
        return true.fixed_ns + busy_ns * (3 if "sqrt" in work.calls else 1)

    rows = [Row(f"f{i}", work, planted(work)) for i in range(52) for work in works[i % 4][:3]]
    fit = fit_fast(gpu, true, rows)
    stored = FastModel.from_json(record := json.loads(json.dumps(dataclasses.asdict(fit.model))))
    assert stored == fit.model and len(fit.without("f0").costs.members) == 1
    for *seen, larger in works:
        assert np.exp(stored.time(seen[-1]).log_ns) == pytest.approx(planted(seen[-1]), 0.1)
        assert np.exp(stored.time(larger).log_ns) == pytest.approx(planted(larger), 0.25)
    record["costs"]["members"][0] = record["costs"]["members"][0][:-16]
    with pytest.raises(ValueError, match="reshape"):
        FastModel.from_json(record)


def test_the_residual_learns_what_the_physics_leaves_out():
    gpu, true = find_gpu("A100"), Physics(2000.0, {})
    works = [
        (f"f{i}", analyze(kernel(f"a[i] *= {i + 2};"), 1 << 26, lsize))
        for i in range(15)
        for lsize in (128, 256, 512, 1024)
    ]
    rows = [
        Row(family, work, true.estimate(loads_of(work, gpu)).busy_ns * (work.lsize[0] / 360) ** 0.5)
        for family, work in works
    ]
    fit = fit_fast(gpu, true, rows)
    out_of_fold = [fit.without(row.family).time(row.work) for row in rows]
    times = np.log([row.time_ns for row in rows])
    physical = np.abs(np.log([own.physical_ns for own in out_of_fold]) - times).mean()
    assert np.abs([own.log_ns for own in out_of_fold] - times).mean() < 0.7 * physical
