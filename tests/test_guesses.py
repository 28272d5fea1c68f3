"""What is guessed of data that was not given, on kernels whose likely counts are plain."""

import numpy as np
import pytest
from conftest import job_of

from llmperf import analyze
from llmperf.analysis.analyzer import work_of
from llmperf.analysis.batch import works_of

N = 1 << 16
SPARSE = """kernel void k(global const int *starts, global const int *columns,
                          global const float *x, global float *y) {
    int i = get_global_id(0); float sum = 0;
    for (int j = starts[i]; j < starts[i + 1]; j++) sum += x[columns[j]];
    y[i] = sum; }"""


def words(*counts):
    return [{"bytes": 4 * count} for count in counts]


def counted(body, a=N, b=N, c=N, gsize=N):
    """`a`, `b` and `c` are lengths, or `c` an array."""
    source = f"""__global__ void k(const float *a, float *b, int *c) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; {body} }}"""
    last = c if isinstance(c, np.ndarray) else words(c)[0]
    return analyze(source, gsize, 256, args=[*words(a, b), last])


@pytest.mark.parametrize("length", [3, 40, 2000])
def test_rows_share_out_their_entries(length):
    work = analyze(SPARSE, N, 256, args=words(N + 1, N * length, N, N))
    assert work.flops == pytest.approx(N * length, rel=0.1)


def test_rows_given_by_start_and_length():
    body = "float s = 0; for (int j = 0; j < c[2*i+1]; j++) s += a[c[2*i] + j]; b[i] = s;"
    assert counted(body, a=50 * N, c=2 * N).flops == pytest.approx(50 * N, rel=0.1)


def test_a_size_in_memory_lets_every_work_item_work():
    assert counted("if (i < c[0]) b[i] = a[i];", c=1).global_store_bytes == 4 * N


def test_a_size_in_memory_fills_the_buffer_that_it_indexes():
    body = "float s = 0; for (int j = 0; j < c[0]; j++) s += a[j]; b[i] = s;"
    assert counted(body, a=1000, c=1).flops == pytest.approx(1000 * N, rel=0.01)


def test_indices_cover_their_array_and_are_partly_in_order():
    work = counted("b[i] = a[c[i]];")
    assert work.read_footprint_bytes == pytest.approx(8 * N, rel=0.05)
    assert 8 < work.global_sectors * 32 / N - 8 < 20  # 4 if in order, and 32 if shuffled


@pytest.mark.parametrize("guard", ["c[0] == 0", "c[0] != 0", "c[i] == 7"])
def test_the_main_work_is_done_whichever_way_its_flag_points(guard):
    body = f"if ({guard}) {{ float s = 0; for (int j = 0; j < 999; j++) s += a[j]; b[i] = s; }}"
    assert counted(body).global_store_bytes == 4 * N


def test_a_given_flag_is_believed():
    body = "if (c[0]) { float s = 0; for (int j = 0; j < 999; j++) s += a[j]; b[i] = s; }"
    assert counted(body, c=np.zeros(1, np.int32)).global_store_bytes == 0


def test_a_check_of_results_passes():
    assert counted("if (a[i] != b[i]) atomicAdd(c, 1);").global_atomics == 0


@pytest.mark.parametrize("test", ["atomicAdd(c, 1) == gridDim.x - 1", "atomicSub(c, 1) == 1"])
def test_only_the_last_group_finishes_off(test):
    body = f"""__shared__ bool last; if (threadIdx.x == 0) last = {test}; __syncthreads();
        if (last) {{ float s = 0; for (int j = 0; j < 999; j++) s += a[j]; b[i] = s; }}"""
    assert counted(body).global_store_bytes == 4 * 256


def test_links_are_followed_a_few_steps():
    work = counted("float s = 0; for (int j = c[i]; j != -1; j = c[j]) s += a[j]; b[i] = s;")
    assert 4 * N <= work.flops <= 16 * N


def test_float_atomics_in_shared_memory_retry():
    ways = [
        counted(
            f"__shared__ {kind} s; atomicAdd(&s, ({kind})a[i]); __syncthreads(); b[i] = s;"
        ).atomic_conflict_ways
        for kind in ("int", "float")
    ]
    assert ways == [32, 32 * 33 / 2]


def test_what_the_harness_timed_is_counted_on_its_fill():
    job = job_of(SPARSE, N, 256, words(N + 1, 2000 * N, N, N))
    step = job.call.arguments[0].step
    guessed, measured = works_of([job, job.as_measured()])
    assert measured.flops == pytest.approx(N * step, rel=0.1) and guessed == work_of(job)
    assert guessed.flops > 1.5 * measured.flops
