"""What is guessed of data that was not given, on kernels whose likely counts are plain."""

import numpy as np
import pytest
from conftest import job_of

from llmperf import analyze
from llmperf.analysis.analyzer import work_of
from llmperf.model.answering import Question, as_measured
from llmperf.model.request import read_request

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


def test_two_rows_are_walked_together():
    body = """int u = c[i] % 999, p = c[i], q = c[u], n = 0;
        while (p < c[i + 1] && q < c[u + 1]) {
            float x = a[p], y = a[q]; n += x == y; p += x <= y; q += y <= x; }
        b[i] = n;"""
    assert 20 * N < counted(body, a=30 * N, c=N + 1).loop_trips < 60 * N


def test_two_sides_in_memory_cover_the_launch():
    work = counted("if (i < c[0] * c[1]) b[i] = a[i];", c=2)
    assert work.global_store_bytes == 4 * N


@pytest.mark.parametrize(("test", "trips"), [("==", 5000), (">=", 5000), ("!=", 1)])
def test_a_search_runs_long_and_a_match_ends_soon(test, trips):
    body = f"float key = b[i]; int j = 0; while (j < 5000 && !(a[j] {test} key)) j++; c[i] = j;"
    assert counted(body).loop_trips == pytest.approx(trips * N, rel=0.1)


def test_keys_have_high_digits():
    work = counted("atomicAdd(b + (c[i] >> 16 & 255), 1.f);", b=256)
    assert work.atomic_contention == pytest.approx(N / 256, rel=0.1)


def test_a_random_decay_is_followed_to_its_end():
    body = """unsigned s = c[i] + i; float w = 1;
        while (w > 1e-3f) { s = s * 1664525 + 1013904223; w *= 1 - (s >> 8) * (.02f / (1 << 24)); }
        b[i] = w;"""
    assert counted(body).loop_trips == pytest.approx(np.log(1000) / 0.01 * N, rel=0.1)


def test_a_wait_for_a_flag_is_short():
    work = counted("while (((volatile int *)c)[blockIdx.x] != 999) __threadfence(); b[i] = a[i];")
    assert work.loop_trips == N


def test_a_made_up_bound_is_not_believed_without_limit():
    body = "float s = 0; for (int j = 0; j < c[0]; j++) s += a[j]; b[i] = s;"
    assert counted(body, a=1 << 28, c=1).flops == pytest.approx(2**32, rel=0.01)


def test_float_atomics_in_shared_memory_retry():
    ways = [
        counted(
            f"__shared__ {kind} s; atomicAdd(&s, ({kind})a[i]); __syncthreads(); b[i] = s;"
        ).atomic_conflict_ways
        for kind in ("int", "float")
    ]
    assert ways == [32, 32 * 33 / 2]


def test_what_the_harness_timed_is_counted_on_its_fill():
    args = words(N + 1, 2000 * N, N, N)
    job = job_of(SPARSE, N, 256, args)
    step = job.call.arguments[0].step
    guessed = work_of(job)
    request = read_request({"kernel_src": SPARSE, "gsize": N, "lsize": 256, "args": args}, True)
    ((_, measured, _),) = as_measured([Question(request, guessed, "")])
    assert measured.flops == pytest.approx(N * step, rel=0.1)
    assert guessed.flops > 1.5 * measured.flops
