"""Open scalars from given buffers and shared bounds, and warnings on what does not add up."""

import math

import numpy as np
import pytest
from conftest import SAXPY, job_of

from llmperf import LlmperfError, analyze, predict
from llmperf.analysis.filling import largest_fitting

GEMM = """__global__ void k(int M, int N, int K, const float *A, const float *B, float *C) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= M || x >= N) return;
    float t = 0; for (int i = 0; i < K; i++) t += A[y * K + i] * B[i * N + x];
    C[y * N + x] = t; }"""
ROWS = """kernel void k(global float *A, int rows, int cols) { int r = get_group_id(0);
    for (int j = get_local_id(0); j < cols; j += get_local_size(0)) A[r * cols + j] = 1; }"""
CONV = """kernel void k(global float *in, constant float *f, global float *o, int W, int FS) {
    int x = get_global_id(0), y = get_global_id(1); float s = 0;
    for (int r = 0; r < FS; r++) for (int c = 0; c < FS; c++)
        s += f[r * FS + c] * in[(y + r) * (W + FS - 1) + x + c];
    o[y * W + x] = s; }"""
SHARED = """kernel void k(global float *a, int p, int q) { int i = get_global_id(0);
    if (i < p * q) for (int j = 0; j < q; j++) a[i] += j; }"""
STRIDING = """__global__ void k(float *a, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        a[i] = 1; }"""
STAGING = """__global__ void k(float *a) { extern __shared__ float s[];
    s[threadIdx.x * STEP] = a[threadIdx.x]; __syncthreads(); a[threadIdx.x] = s[0]; }"""


def floats(*shape):
    return {"bytes": 4 * math.prod(shape)}


def array(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("source", "gsize", "args", "expected"),
    [
        (GEMM, (256, 256), dict.fromkeys("ABC", floats(256, 256)), [256, 256, 256]),
        (GEMM, (256, 256), dict.fromkeys("ABC", floats(250, 250)), [250, 250, 250]),
        (GEMM, (128, 256), {"A": floats(256, 77)}, [256, 128, 77]),
        (GEMM, (128, 256), {"A": array(250, 300), "B": array(300, 120)}, [250, 120, 300]),
        (ROWS, 64 * 16, {"A": array(64, 1000)}, [64, 1000]),
        (CONV, (256, 256), {"f": floats(5, 5)}, [256, 5]),
        (CONV, (256, 256), {"in": floats(262, 262)}, [256, 7]),
        (CONV, (2048, 2048), {}, [2048, 5]),
        (CONV, (64, 64), {}, [64, 5]),
        (SHARED, 4096, {}, [128, 32]),
        (STRIDING, 256, {"a": floats(10**6)}, [10**6]),
    ],
    ids=range(11),
)
def test_open_scalars_suit_the_buffers_and_the_launch(source, gsize, args, expected):
    job = job_of(source, gsize, 16 if isinstance(gsize, int) else (16, 16), args)
    assert [own for own in job.call.arguments if isinstance(own, int)] == expected
    assert any("guessed" in note for note in job.notes) == (not args)


@pytest.mark.parametrize(
    ("reach", "expected"),
    [(lambda n: 7 * n + 3, 142856), (lambda n: n * n, 1000), (lambda n: min(n, 5), None)],
)
def test_the_search_takes_few_steps(reach, expected):
    tried = []
    assert largest_fitting(lambda n: tried.append(n) or reach(n) / 10**6, 1, 2**31) == expected
    assert len(tried) < 12


@pytest.mark.parametrize(
    ("source", "change", "warning"),
    [
        (SAXPY, {"args": {"n": 1 << 16}}, "n is 65536, and the launch reaches only 256"),
        (SAXPY, {"args": {"x": floats(1 << 16)}}, "'x' has 262144 bytes"),
        (SAXPY, {"args": {"x": {"bytes": 0}}}, "'x' is a null pointer"),
        (SAXPY, {"args": {"n": 300}}, None),
        (SAXPY.replace("i < n", "x"), {"args": {"x": {"bytes": 0}}}, None),
        (STRIDING, {"args": {"n": 1 << 16}}, None),
        (STRIDING, {}, "The work grows with n, which was guessed"),
        (STAGING, {"defines": {"STEP": 1}, "local_bytes": 64}, "touches 256 bytes"),
    ],
    ids=range(8),
)
def test_what_does_not_add_up_gets_a_warning(source, change, warning):
    found = [w for w in analyze(source, 256, 64, **change).warnings if "Assumed" not in w]
    assert [warning in own for own in found] == [True] * bool(warning)


def test_a_guessed_limit_widens_the_interval():
    guessed, given = (predict(GEMM, (1024, 1024), args=a, model="fast") for a in ({}, {"K": 1024}))
    assert guessed.time_ns == given.time_ns
    assert guessed.high_ns / guessed.low_ns > 4 * given.high_ns / given.low_ns


def test_assumed_shared_memory_must_fit_the_device():
    with pytest.raises(LlmperfError, match="bytes of local memory"):
        predict(STAGING, 256, 256, defines={"STEP": 1024}, model="fast")


def test_only_made_up_data_widens_the_interval():
    source = """kernel void k(global int *n, global float *a) { int i = get_global_id(0);
        for (int j = 0; j < n[i]; j++) a[i] = a[i] * a[i] + 1; }"""
    real, made_up = (
        predict(source, 256, args=a, model="fast") for a in ({"n": np.ones(256, int)}, {})
    )
    assert real.high_ns / real.time_ns < 2 < made_up.high_ns / made_up.time_ns
    assert made_up.low_ns > 1000
