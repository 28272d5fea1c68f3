"""What `analyze` counts, against figures worked out by hand or by brute force."""

import math

import numpy as np
import pytest
from conftest import ROOT, SAXPY
from hypothesis import given, settings
from hypothesis import strategies as st

from llmperf import analyze
from llmperf.analysis.running import machine

N = 1 << 20


def work_of(body, gsize=N, lsize=256, more="", **args):
    source = f"""kernel void k(global const float *a, global float *b, global int *c {more}) {{
        int i = get_global_id(0), l = get_local_id(0); {body} }}"""
    return analyze(source, gsize, lsize, args=args)


def bundled(file, kernel, gsize, lsize, **args):
    return analyze((ROOT / "kernels" / file).read_text(), gsize, lsize, kernel=kernel, args=args)


@pytest.mark.parametrize("n", [1, 100, 3001, 1_000_003, 2**29 + 5, 2**30])
def test_a_guard_is_found_wherever_it_falls(n):
    work = analyze(SAXPY, 2**30, 256, args={"n": n})
    found = work.global_load_bytes, work.global_store_bytes, work.flops, work.footprint_bytes
    assert found[:3] == pytest.approx((8 * n, 4 * n, 2 * n), rel=0.005)
    assert found[3] == pytest.approx(8 * n, rel=0.01, abs=64)


@pytest.mark.parametrize("kind", ["int", "uint", "size_t"])
def test_a_grid_stride_loop_covers_its_arrays(kind):
    body = f"for ({kind} j = get_global_id(0); j < n; j += get_global_size(0)) b[j] = a[j];"
    work = work_of(body, 65536, more=f", {kind.replace('size_t', 'uint')} n", n=16 * N + 5)
    assert work.global_load_bytes == pytest.approx(64 * N, rel=0.005)
    assert work.footprint_bytes == pytest.approx(128 * N, rel=0.01)
    assert not any("estimated" in own for own in work.warnings)


@pytest.mark.parametrize(("kernel", "reuse"), [("gemm_naive", 1), ("gemm_tiled", 16)])
def test_a_matrix_product(kernel, reuse):
    m, n, k = 2048, 1024, 4096
    work = bundled("gemm.cl", kernel, (n, m), (16, 16), M=m, N=n, K=k)
    assert (work.flops, work.operations["fp32_fma"]) == (2 * m * n * k, m * n * k)
    assert (work.global_load_bytes, work.global_store_bytes) == (8 * m * n * k // reuse, 4 * m * n)
    assert work.read_footprint_bytes == pytest.approx(4 * k * (m + n), rel=0.01)
    assert work.write_footprint_bytes == 4 * m * n
    assert work.group_footprint_bytes == pytest.approx(4 * (2 * 16 * k + 256), rel=0.01)
    assert work.barriers == (reuse > 1) * m * n * 2 * k // 16
    assert not (work.data_branches or work.data_loops or work.data_addresses or work.assumed[3:])


def test_the_effort_does_not_grow_with_size_or_trips(monkeypatch):
    efforts, run = [], machine.Machine.run
    monkeypatch.setattr(machine.Machine, "run", lambda m: (run(m), efforts.append(m.effort)))
    body = """float s = 0; if (i < n) for (int j = 0; j < t; j++) for (int k = 0; k < t; k++)
        if (k != j) s += a[k]; b[i] = s;"""
    totals = []
    for items, trips in ((1 << 16, 1000), (1 << 30, 1_000_000)):
        efforts.clear()
        work = work_of(body, items, more=", int n, int t", n=items, t=trips)
        assert work.flops == pytest.approx(items * trips * trips, rel=0.03)
        totals.append(sum(efforts))
    assert totals[1] <= 1.1 * totals[0]


@settings(max_examples=25)
@given(
    first=st.sampled_from(["0", "i % 5", "l", "i / 16"]),
    limit=st.sampled_from(["n", "i", "n - l", "2 * l + 1"]),
    relation=st.sampled_from(["<", "<="]),
    step=st.integers(1, 5),
    guard=st.sampled_from(["1", "j & 1", "j > l", "i < n", "(i + j) % 3"]),
    n=st.integers(0, 60),
)
def test_loops_are_counted_as_if_run_in_full(first, limit, relation, step, guard, n):
    body = f"for (int j = {first}; j {relation} {limit}; j += {step}) if ({guard}) b[i + j] = j;"
    i, j = np.arange(48)[:, None], np.arange(200)
    own = i % 16
    start = {"0": 0, "i % 5": i % 5, "l": own, "i / 16": i // 16}[first]
    end = {"n": n, "i": i, "n - l": n - own, "2 * l + 1": 2 * own + 1}[limit] + (relation == "<=")
    passes = {"1": 1, "j & 1": j & 1, "j > l": j > own, "i < n": i < n, "(i + j) % 3": (i + j) % 3}
    stores = (j >= start) & (j < end) & ((j - start) % step == 0) & (passes[guard] + 0 * i != 0)
    assert work_of(body, 48, 16, ", int n", n=n).global_store_bytes == 4 * stores.sum()


@pytest.mark.parametrize(
    ("index", "sectors", "footprint"),
    [("i", 4, 4 * N), ("i + 1", 5, 4 * N), ("2 * i", 8, 8 * N), ("i * 32", 32, 32 * N),
     ("l", 4, 1024), ("7", 1, 32), ("i / 4", 1, N), ("i % 1024", 4, 4096),
     ("1048575 - i", 4, 4 * N)],
)  # fmt: skip
def test_sectors_and_footprint_follow_the_index(index, sectors, footprint):
    work = work_of(f"b[i] = a[{index}];")
    assert work.global_sectors - work.global_store_sectors == sectors * N // 32
    assert work.read_footprint_bytes == pytest.approx(footprint, rel=0.01)
    assert work.reuse == pytest.approx(8 * N / (4 * N + footprint), rel=0.01)


@pytest.mark.parametrize(
    ("index", "ways"), [("l", 1), ("0", 1), ("2 * l", 2), ("l * 32", 32), ("l * 33", 1)]
)
def test_bank_conflicts_stay_with_their_line(index, ways):
    body = f"local float t[2112]; t[l] = a[i]; barrier(CLK_LOCAL_MEM_FENCE);\nb[i] = t[{index}];"
    work = work_of(body, N, 64)
    lines = {line.number: line for line in work.lines}
    assert (lines[2].bank_conflict_ways, lines[3].bank_conflict_ways) == (1, ways)
    assert (work.local_bytes, work.local_load_bytes, work.barriers) == (8448, 4 * N, N)
    assert sum(line.global_load_bytes for line in work.lines) == work.global_load_bytes


@pytest.mark.parametrize(
    ("index", "contention", "ways"), [("0", N, 32), ("i", 1, 1), ("i % 64", N / 64, 1)]
)
def test_atomics_and_their_contention(index, contention, ways):
    work = work_of(f"atomic_add(c + {index}, 2);")
    assert (work.global_atomics, work.atomic_contention, work.atomic_conflict_ways) == (
        N,
        contention,
        ways,
    )


def test_divergence_needs_lanes_of_one_warp_to_part():
    body = "if ({}) for (int j = 0; j < n; j++) b[i] += a[j];"
    apart, together = (work_of(body.format(t), more=", int n", n=500) for t in ("l & 1", "l & 32"))
    assert apart.flops == together.flops == 250 * N
    assert (apart.divergence, together.divergence) == pytest.approx((0.5, 0), abs=0.01)


@pytest.mark.parametrize("start", ["", "b[i] = 0;", "b[i] *= 2;"])
def test_a_sum_kept_in_global_memory_is_asked_for_on_each_trip(start):
    work = work_of(f"{start} for (int j = 0; j < n; j++) b[i] += a[j];", more=", int n", n=500)
    assert work.global_load_bytes == pytest.approx(8 * 500 * N, rel=0.005)


def test_the_chain_tells_dependent_loads_from_independent_ones():
    chased = work_of("c[i] = c[c[c[i]]];")
    summed = work_of("b[i] = a[i] + a[i + 4096] + a[i + 8192];")
    assert (chased.chain_global_loads, summed.chain_global_loads) == (3, 1)


WINDOWS = """__constant__ float weights[8];
__global__ void k(float *out) {
    __shared__ float tile[16][32];
    int x = threadIdx.x, y = threadIdx.y;
    tile[y][x] = out[y * 32 + x];
    __syncthreads();
    float sums[4] = {};
    #pragma unroll
    for (int i = 0; i < 8; i++) {
        #pragma unroll
        for (int own = 0; own < 4; own++) sums[own] += tile[y + own + i][x] * weights[i];
        BETWEEN;
    }
    out[y * 32 + x] = sums[0] * sums[1] + sums[2] * sums[3];
}"""


@pytest.mark.parametrize(("between", "loads"), [("", 8 + 3), ("__syncthreads()", 8 * 4)])
def test_overlapping_windows_load_each_address_once(between, loads):
    work = analyze(WINDOWS, (32, 1), (32, 1), defines={"BETWEEN": between})
    assert work.local_load_bytes > 32 * 4 * (8 + 3)
    assert work.local_requests == 1 + loads
    assert work.instructions["memory"] == 3 + loads  # and none for the weights
    assert work.instructions["int"] < 12  # nor any for the offsets


def test_registers_grow_with_what_is_alive():
    body = """float s[{0}] = {{0}};
        for (int j = 0; j < n; j++) {{
            _Pragma("unroll") for (int k = 0; k < {0}; k++) s[k] = s[k] * a[j] + k; }}
        _Pragma("unroll") for (int k = 0; k < {0}; k++) b[i * {0} + k] = s[k];"""
    few, many = (work_of(body.format(count), more=", int n") for count in (4, 64))
    assert many.registers - few.registers == pytest.approx(60, abs=4) and not many.private_bytes


def test_operations_by_kind_and_precision():
    work = work_of("b[i] = exp(a[i]) / a[i + 1] + (float)(a[i + 2] * 0.1);")
    floats = {name: count // N for name, count in work.operations.items() if name[:2] == "fp"}
    assert floats == {"fp32_exp": 1, "fp32_div": 1, "fp32_add": 1, "fp64_mul": 1, "fp64_convert": 2}
    assert work.fp64_flops == N and work.fp32_flops > 10 * N  # as exp and division compile


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("if (a[i] > 1) b[i] = 0;", (True, False, False)),
        ("int j = i; do j++; while (a[j] > 1); c[i] = j;", (False, True, False)),
        ("b[i] = a[c[i]];", (False, False, True)),
        ("b[i] = a[i] > 1 ? 0 : a[i];", (False, False, False)),
    ],
)
def test_what_depends_on_data(body, flags):
    work = work_of(body)
    assert (work.data_branches, work.data_loops, work.data_addresses) == flags
    assert any("made up" in note for note in work.warnings) == any(flags[:2])


@pytest.mark.parametrize("shape", [0.5, 3.0])
def test_a_sparse_product_is_counted_on_the_users_matrix(shape):
    rng, rows = np.random.default_rng(0), 100_000
    lengths = rng.gamma(shape, 12 / shape, rows).astype(np.int32)
    offsets, entries = np.concatenate([[0], lengths.cumsum()]), int(lengths.sum())
    columns = rng.integers(0, rows, entries)
    work = bundled(
        "spmv.cl", "spmv_csr", 100_096, 128, row_offsets=offsets, col_indices=columns, rows=rows
    )
    assert work.flops == pytest.approx(2 * entries, rel=0.001)
    assert work.global_load_bytes == pytest.approx(12 * entries + 8 * rows, rel=0.001)
    assert work.args["values"] == {"bytes": pytest.approx(4 * entries, rel=0.01)}
    assert not any("made up" in note for note in work.warnings)


def test_the_users_data_decides_branches_and_sectors():
    a = np.random.default_rng(0).random(N, np.float32)
    assert work_of("if (a[i] < 0.1f) b[i] = 1;", a=a).global_store_bytes == pytest.approx(
        0.4 * N, rel=0.02
    )
    ordered = np.arange(N)
    shuffled = np.random.default_rng(0).permutation(N)
    sectors = [work_of("b[i] = a[c[i]];", c=c).global_sectors * 32 / N for c in (ordered, shuffled)]
    assert sectors == pytest.approx([12, 40], abs=0.2)


def test_a_loop_that_never_ends_is_cut_short_with_a_note():
    work = work_of("volatile global int *flag = c;\nwhile (*flag) b[i] += 1;")
    assert math.isfinite(work.flops) and "loop at line 3" in work.warnings[-1]


@pytest.mark.parametrize(
    ("guard", "count"),
    [
        ("i >= 100 && i < 400 && y >= 700 && y < 900", 300 * 200),
        ("i == n && y > n", 1023 - 333),
        ("i == y", 1024),
        ("i + y == n", 334),
        ("abs(i - y) < 20", 1024 * 39 - 19 * 20),
        ("i <= y", 1024 * 1025 // 2),
        ("y * 1024 + i < 100000", 100_000),
    ],
)
def test_a_few_working_groups_are_found_among_many(guard, count):
    body = f"int y = get_global_id(1); if ({guard}) b[y * 1024 + i] = 1;"
    work = work_of(body, (1024, 1024), (16, 16), ", int n", n=333)
    assert work.global_store_bytes == pytest.approx(4 * count, rel=0.01)


@pytest.mark.parametrize(
    ("loop", "guard", "count"),
    [
        ("int j = 0; j < n; j++", "j == 77", 1),
        ("int j = 0; j < n; j++", "j >= 5000 + l && j < 5064 + l", 64),
        ("int j = 0; j < n; j++", "j % 100 == 0", 1000),
        ("int j = 0, t = 0; j < n; j++", "++t == 10 && !(t = 0)", 10_000),
        ("uint j = n - 1; j < n; j--", "1", 100_000),
        ("int j = 0, by = 1; j < n; j += by++", "1", 447),
    ],
)
def test_a_few_working_trips_are_found_among_many(loop, guard, count):
    work = work_of(f"for ({loop}) if ({guard}) b[i + j] = j;", 256, 64, ", int n", n=100_000)
    assert work.global_store_bytes == pytest.approx(4 * 256 * count, rel=0.02)


def test_the_footprint_of_one_odd_work_item_counts():
    body = "float s = 0; if (i == 0) for (int j = 0; j < n; j++) s += a[j]; b[i] = s;"
    assert work_of(body, more=", int n", n=N).read_footprint_bytes == 4 * N


def test_sectors_are_the_mean_over_misaligned_rows():
    work = work_of("b[get_global_id(1) * n + i] = 1;", (1024, 1024), (256, 1), ", int n", n=1025)
    assert work.sectors_per_request == pytest.approx(4 + 7 / 8)


def test_a_queue_hands_each_piece_out_once():
    body = """local int next; for (;;) {
        if (l == 0) next = atomic_inc(c);
        barrier(CLK_LOCAL_MEM_FENCE); int own = next; barrier(CLK_LOCAL_MEM_FENCE);
        if (own >= n) break;
        b[own * 256 + l] = 1; }"""
    work = work_of(body, 256 * 64, more=", int n", n=1024)
    assert work.global_store_bytes == 4 * 256 * 1024
