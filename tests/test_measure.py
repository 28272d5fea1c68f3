import json
import os
import signal
import statistics
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pyopencl as cl
import pytest
from conftest import SAXPY, job_of, refusal, run

import llmperf
from llmperf import LlmperfError
from llmperf.analysis.frontend import parse
from llmperf.arguments import Buffer
from llmperf.harness import bench as bench_module
from llmperf.harness import guarded
from llmperf.harness.bench import Bench
from llmperf.harness.drivers import find_devices
from llmperf.harness.plan import Target, Trial
from llmperf.harness.stopping import StoppingRule

IDLE = "The launch changed none of its buffers: check its arguments."


def timed(bench, source):
    unit = parse(source)
    kernel = unit.select(None)
    call = job_of(source, 256, 64).call
    target = Target(unit.program, kernel.name, kernel.parameters)
    return bench.time(target, Trial(call.launch, call.arguments), StoppingRule(), 30)


def test_a_measurement_is_the_median_of_its_samples():
    x = np.ones(4096, np.float32)
    found = llmperf.measure(SAXPY, 4096, 64, args=[2.0, x, x, 4096])
    assert found.time_ns == statistics.median(found.samples_ns) > 0
    assert found.device in str(found) and found.driver
    assert IDLE not in found.warnings and (x == 1).all()


def test_every_kind_of_argument_arrives_intact():
    # It writes only if all is as given, and a launch that writes nothing is flagged.
    source = """
        typedef struct { char tag; float2 at; } S;
        kernel void k(global int *out, char c, ulong big, double d, float3 v, S s,
                      constant short *table, global const float *wide, local int *tmp) {
            tmp[get_local_id(0)] = table[2];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (c == -3 && big == 1UL << 40 && d == 0.1 && v.z == 3 && s.tag == 7 && s.at.y == 9
                && tmp[0] == 12 && wide[1] == 0.5f && get_global_size(2) == 2) out[0] = -1;
        }"""
    struct = bytes([7, 0, 0, 0, 0, 0, 0, 0]) + np.float32([8, 9]).tobytes()
    args = [{"bytes": 4}, -3, 1 << 40, 0.1, (1, 2, 3), struct, np.int16([10, 11, 12])]
    args += [np.array([0, 0.5]), {"bytes": 64}]
    assert IDLE not in llmperf.measure(source, (4, 4, 2), (4, 2, 1), args=args).warnings
    args[1] = 3
    assert IDLE in llmperf.measure(source, (4, 4, 2), (4, 2, 1), args=args).warnings


def test_inputs_are_put_back_between_runs():
    source = "kernel void k(global int *a) { if (a[0]++ > 5) a[-1] = 1; }"
    assert len(llmperf.measure(source, 1, 1, args=[np.int32([5])]).samples_ns) >= 7
    with pytest.raises(LlmperfError, match="before the start"):  # as a second run would
        llmperf.measure(source, 1, 1, args=[np.int32([6])])


def test_each_launch_has_its_own_need_of_local_memory():
    source = """kernel void k(global int *a, local int *s) {
        local int t[4096]; t[a[1]] = s[0] = 1; barrier(CLK_LOCAL_MEM_FENCE); a[0] = t[a[2]]; }"""
    for is_too_much in (False, True, False):
        args = {"s": {"bytes": Bench().device.local_mem_bytes if is_too_much else 256}}
        with pytest.raises(LlmperfError, match="local memory") if is_too_much else nullcontext():
            llmperf.measure(source, 1, 1, args=args)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("b[i + 1] = 1;", "wrote up to 4 bytes past the end of 'b'"),
        ("b[i + 1] = a[i + 1];", "past the end of 'b'"),
        ("b[i + 1] = fmax(b[i + 1], 0);", "past the end of 'b'"),
        ("b[i - 2] = 0;", "wrote up to 8 bytes before the start of 'b'"),
        ("b[i] = a[i + 1];", "depend on memory just outside"),
        ("b[i] = a[i + 100000000];", "inside its buffers|indices"),
    ],
)
def test_leaving_a_buffer_is_caught(body, message):
    source = (
        f"kernel void k(global float *a, global float *b) {{ int i = get_global_id(0); {body} }}"
    )
    with pytest.raises(LlmperfError, match=message):
        llmperf.measure(source, 256, 64, args=[{"bytes": 1024}] * 2)
    assert llmperf.measure(SAXPY, 256, 64).time_ns > 0


def test_generated_indices_stay_inside_a_given_buffer():
    source = """kernel void k(global const int *at, global const float *x, global float *y) {
        y[get_global_id(0)] = x[at[get_global_id(0)]]; }"""
    assert llmperf.measure(source, 4096, 64, args={"x": {"bytes": 40}}).time_ns > 0


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"gsize": 1 << 20, "lsize": 1 << 20}, "use a smaller lsize"),
        ({"gsize": 64, "args": {"x": {"bytes": 1 << 50}}}, "give smaller buffers"),
        ({"gsize": 1 << 40}, "does not fit its type"),
        ({"gsize": 64, "device": "Voodoo 2"}, "set device to one of 0: "),
    ],
)
def test_impossible_requests(request_, message):
    with pytest.raises(LlmperfError, match=message):
        llmperf.measure(SAXPY, **request_)


def test_a_required_local_size_is_used_and_enforced():
    source = (
        "__attribute__((reqd_work_group_size(32, 1, 1))) kernel void k(global int *a) { *a = 0; }"
    )
    assert llmperf.measure(source, 256).time_ns > 0
    with pytest.raises(LlmperfError, match="reqd_work_group_size 32x1x1"):
        llmperf.measure(source, 256, 64)


def test_what_only_the_device_refuses_is_a_failed_build():
    outcome = timed(Bench(), "int nowhere(int); kernel void k(global int *a) { *a = nowhere(1); }")
    assert outcome.status == "build_failed" and "nowhere" in outcome.reason


def test_the_device_is_probed_after_its_worker_dies(monkeypatch, tmp_path):
    bench = Bench()
    os.kill(bench._worker._child.pid, signal.SIGKILL)
    bench._worker._child.wait()
    assert timed(bench, SAXPY).status == "ok"
    bench.close()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setattr(bench_module, "_RECOVERY_PAUSES_S", (0.0,))
    with pytest.raises(LlmperfError, match="no longer works"):
        timed(bench, SAXPY)


def test_a_busy_cpu_gets_a_warning():
    bench = Bench("cpu")
    spin = [sys.executable, "-c", "import time\nt = time.time()\nwhile time.time() < t + 60: pass"]
    rivals = [subprocess.Popen(spin) for _ in range(3 * os.cpu_count())]
    try:
        assert "seems busy" in bench.busy_warning()
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def test_the_command_keeps_printf_out_of_its_json(tmp_path):
    (tmp_path / "n.h").write_text("#define VALUE (N + 1)")
    (tmp_path / "k.cl").write_text(
        '#include "n.h"\nkernel void k(global int *a, int n) { printf("hi\\n"); *a = VALUE + n; }'
    )
    done = run(
        "llmperf", "measure", "k.cl", "-g2x2", "-l1,1", "-DN=3", "-an=4", "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["time_ns"] > 0


def test_devices_lists_a_working_one(tmp_path):
    devices = json.loads(run("llmperf", "devices", "--json", cwd=tmp_path).stdout)["opencl"]
    assert any(device["fault"] is None and device["compute_units"] > 0 for device in devices)


@pytest.mark.parametrize("args", [("llmperf", "devices"), ("llmperf.collect",)])
def test_no_device_names_the_next_step(tmp_path, args):
    message = refusal(*args, cwd=tmp_path, env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert "No OpenCL device" in message and "pocl" in message


def test_buffers_in_device_memory_are_guarded_and_restored(monkeypatch):
    """The way that a GPU's buffers take, on whichever device there is."""
    monkeypatch.setattr(guarded, "is_cpu", lambda device: False)
    queue = cl.CommandQueue(cl.Context(find_devices()[:1]))
    source = "kernel void k(global int *a) { a[get_global_id(0)] += 1; }"
    (parameter,) = parse(source).select(None).parameters
    buffer = guarded.GuardedBuffer(queue, parameter, Buffer(64), seed=0, position=3)
    buffer.set_guards(0x7B)
    kernel = cl.Kernel(cl.Program(queue.context, source).build(), "k")
    for items, trespass in ((16, ""), (18, "up to 5 bytes past the end of 'a'")):
        kernel(queue, (items,), None, buffer.memory).wait()
        assert buffer.differs() and buffer.trespass(0x7B) == trespass
        buffer.restore()
        assert not buffer.differs()
