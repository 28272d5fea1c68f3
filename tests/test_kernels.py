"""The bundled kernels whose indexing or synchronisation is easy to get wrong, against NumPy."""

import functools
import zlib
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from llmperf.harness.drivers import find_devices

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
N = 1000  # Not a multiple of any local size, so the last work-group is partly idle.

local_sizes = pytest.mark.parametrize("local", [32, 256])


@pytest.fixture(scope="module")
def launch():
    """A function that runs a kernel and copies its buffers back into the arrays passed."""
    context = cl.Context(find_devices()[:1])
    queue = cl.CommandQueue(context)

    @functools.cache
    def build(family):
        return cl.Program(context, (KERNELS / f"{family}.cl").read_text()).build("-cl-std=CL1.2")

    def to_device(arg):
        if isinstance(arg, np.ndarray):
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(context, flags, hostbuf=arg)
        if isinstance(arg, int):
            return np.int32(arg)
        return np.float32(arg) if isinstance(arg, float) else arg

    @functools.cache
    def kernel(family, name):
        return cl.Kernel(build(family), name)

    def run(family, name, shape, local, *args):
        padded = [-(-size // group) * group for size, group in zip(shape, local, strict=True)]
        values = [to_device(arg) for arg in args]
        kernel(family, name)(queue, padded, local, *values)
        for arg, value in zip(args, values, strict=True):
            if isinstance(arg, np.ndarray):
                cl.enqueue_copy(queue, arg, value)

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def floats(rng, *shape):
    return rng.uniform(0.5, 1.5, shape).astype(np.float32)


def groups(array, size):
    return [array[start : start + size] for start in range(0, len(array), size)]


def windows(image, radius):
    side = 2 * radius + 1
    return sliding_window_view(np.pad(image, radius, mode="edge"), (side, side))


@pytest.mark.parametrize("name", ["gemm_naive", "gemm_tiled"])
def test_gemm(launch, rng, name):
    a, b, c = floats(rng, 37, 21), floats(rng, 21, 50), floats(rng, 37, 50)
    launch("gemm", name, (50, 37), (16, 16), a, b, c, 37, 50, 21)
    assert_allclose(c, a @ b, rtol=1e-5)


def test_tiled_transpose(launch, rng):
    src, dst = floats(rng, 37, 50), floats(rng, 50, 37)
    launch("transpose", "transpose_tiled", (50, 37), (16, 16), src, dst, 50, 37)
    assert_array_equal(dst, src.T)


@local_sizes
def test_reduction(launch, rng, local):
    data = floats(rng, N)
    expected = [group.sum() for group in groups(data, local)]
    partial = floats(rng, len(expected))
    launch("reduction", "reduce_sum", (N,), (local,), data, partial, cl.LocalMemory(4 * local), N)
    assert_allclose(partial, expected, rtol=1e-5)


@local_sizes
def test_inclusive_scan(launch, rng, local):
    data, out = floats(rng, N), floats(rng, N)
    launch("scan", "scan_inclusive", (N,), (local,), data, out, cl.LocalMemory(4 * local), N)
    assert_allclose(out, np.concatenate([g.cumsum() for g in groups(data, local)]), rtol=1e-5)


def test_exclusive_scan(launch, rng):
    data = rng.integers(100, size=N, dtype=np.uint32)
    blocks = groups(data, 128)
    out, totals = np.zeros_like(data), np.zeros(len(blocks), np.uint32)
    launch("scan", "scan_exclusive", (N,), (128,), data, out, totals, N)
    assert_array_equal(out, np.concatenate([block.cumsum() - block for block in blocks]))
    assert_array_equal(totals, [block.sum() for block in blocks])


@local_sizes
def test_local_histogram(launch, rng, local):
    data, counts = rng.integers(256, size=N, dtype=np.uint8), np.zeros(256, np.uint32)
    launch("histogram", "histogram_local", (N,), (local,), data, counts, N)
    assert_array_equal(counts, np.bincount(data, minlength=256))


def test_csr_product(launch, rng):
    dense = floats(rng, 70, 40) * (rng.random((70, 40)) < 0.05)
    rows, cols = dense.nonzero()
    offsets = np.searchsorted(rows, np.arange(71)).astype(np.int32)
    x, y = floats(rng, 40), floats(rng, 70)
    matrix = offsets, cols.astype(np.int32), dense[rows, cols]
    launch("spmv", "spmv_csr", (70,), (32,), *matrix, x, y, 70)
    assert_allclose(y, dense @ x, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "radius", "extra"), [("convolve_2d", 3, [3]), ("convolve_5x5_tiled", 2, [])]
)
def test_convolution(launch, rng, name, radius, extra):
    image, out = floats(rng, 37, 50), floats(rng, 37, 50)
    mask = floats(rng, 2 * radius + 1, 2 * radius + 1)
    launch("convolution", name, (50, 37), (16, 16), image, mask, out, 50, 37, *extra)
    assert_allclose(out, (windows(image, radius) * mask).sum(axis=(2, 3)), rtol=1e-5)


def test_median(launch, rng):
    image, out = floats(rng, 37, 50), floats(rng, 37, 50)
    launch("median", "median_3x3", (50, 37), (8, 4), image, out, 50, 37)
    assert_array_equal(out, np.median(windows(image, 1), axis=(2, 3)))


def test_softmax_of_large_logits(launch, rng):
    logits, probs = floats(rng, 70, 19) + 100, floats(rng, 70, 19)
    launch("softmax", "softmax", (70,), (32,), logits, probs, 70, 19)
    exp = np.exp(logits.astype(np.float64))
    assert_allclose(probs, exp / exp.sum(axis=1, keepdims=True), rtol=1e-5)


@local_sizes
def test_tiled_nbody(launch, rng, local):
    targets, sources, accel = floats(rng, 70, 4), floats(rng, 45, 4), floats(rng, 70, 4)
    cache = cl.LocalMemory(16 * local)
    launch("nbody", "nbody_tiled", (70,), (local,), targets, sources, accel, cache, 0.5, 70, 45)
    delta = sources[None, :, :3] - targets[:, None, :3]
    pull = sources[:, 3] / ((delta**2).sum(axis=2) + 0.5) ** 1.5
    assert_allclose(accel[:, :3], (delta * pull[..., None]).sum(axis=1), atol=1e-4)


@local_sizes
def test_local_bitonic_sort(launch, rng, local):
    keys, out, scratch = floats(rng, N), floats(rng, N), cl.LocalMemory(4 * local)
    launch("bitonic", "bitonic_sort_local", (N,), (local,), keys, out, scratch, N)
    assert_array_equal(out, np.concatenate([np.sort(group) for group in groups(keys, local)]))


def test_fft_passes_compose_to_a_transform(launch, rng):
    data = floats(rng, 256).view(np.complex64)
    expected = np.fft.fft(data)
    for stage in range(7):
        out = np.zeros_like(data)
        launch("fourier", "fft_radix2_pass", (64,), (32,), data, out, 1 << stage, 64)
        data = out
    assert_allclose(data, expected, atol=1e-3)


def test_crc32(launch, rng):
    messages, out = rng.integers(256, size=(70, 13), dtype=np.uint8), np.zeros(70, np.uint32)
    launch("checksum", "crc32", (70,), (32,), messages, out, 70, 13)
    assert_array_equal(out, [zlib.crc32(message.tobytes()) for message in messages])
