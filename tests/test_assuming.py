"""The values that open scalars get, in both languages."""

import pytest
from conftest import job_of

from llmperf.arguments import Buffer

HEADS = {
    "opencl": """#define G global
        kernel void k(SIGNATURE) { int x = get_global_id(0), y = get_global_id(1),
        l = get_local_id(0), g = get_group_id(0), team = get_local_size(0),
        all = get_global_size(0);""",
    "cuda": """#define G
        __global__ void k(SIGNATURE) { int l = threadIdx.x, g = blockIdx.x, team = blockDim.x,
        x = g * team + l, y = blockIdx.y * blockDim.y + threadIdx.y, all = team * gridDim.x;""",
}
STRIDING = "for (int i = x; i < p; i += all) a[i] = 1;"
ROW = "for (int i = l; i < p; i += team) a[g * p + i] = 1;"
TABLE = "float s = 0; for (int i = 0; i < p; i++) s += b[i] * x; a[x] = s;"


def call_of(language, names, body, gsize, args=None):
    scalars = ", ".join(own if " " in own else f"int {own}" for own in names)
    head = HEADS[language].replace("SIGNATURE", f"G float *a, G float *b, {scalars}")
    return job_of(f"{head} {body} }}", gsize, 64 if isinstance(gsize, int) else (16, 4), args).call


CASES = {
    "fixed grid": (STRIDING, 64 * 1024, {"p": 2**24}, "p"),
    "grid for each compute unit": (STRIDING, 64 * 6 * 80, {"p": 64 * 6 * 80}, "p"),
    "grid cut to size": (STRIDING, 64 * 15625, {"p": 10**6}, ""),
    "a row a group": (ROW, 64 * 8192, {"p": 1024}, "p"),
    "table": (TABLE, 2**20, {"p": 128}, "p"),
    "product": (
        "float s = 0; for (int i = 0; i < p; i++) s += b[y * p + i] * b[i * q + x];"
        "a[y * q + x] = s;",
        (512, 512),
        {"p": 512, "q": 512},
        "p",
    ),
    "window": (
        "float s = 0; for (int i = 0; i < p; i++) for (int j = 0; j < p; j++)"
        "s += b[(y + i) * 600 + x + j]; a[y * 512 + x] = s;",
        (512, 512),
        {"p": 5},
        "p",
    ),
    "pitch": ("a[y * p + x] = 1;", (640, 480), {"p": 640}, ""),
    "pitch in vectors": (
        "for (int i = 0; i < 4; i++) a[(y * 4 + i) * (p / 4) + x] = 1;",
        (256, 256),
        {"p": 1024},
        "",
    ),
    "chunks": (
        "int end = min(x * p + p, q); for (int i = x * p; i < end; i++) a[i] += b[i];",
        4096,
        {"p": 32, "q": 32 * 4096},
        "p",
    ),
    "a share for each": (
        "int own = 65536 / p; for (int i = x * own; i < x * own + own; i++) a[i] += b[i];",
        4096,
        {"p": 4096},
        "",
    ),
    "several elements each": (
        "for (int i = 0; i < 4; i++) if (l + 64 * i < p) a[g * 256 + l + 64 * i] = 1;",
        4096,
        {"p": 256},
        "",
    ),
    "side and shift": ("a[x] = b[p + (x << q)];", 4096, {"p": 32, "q": 4}, ""),
    "clamp": ("a[x] = b[min(x, p)];", 4096, {"p": 4096}, ""),
    "flat id": ("a[x] = b[x % p] + b[x / p % q];", 2**18, {"p": 64, "q": 64}, ""),
    "names": (
        "a[x] = b[x * stride + pad + offset];",
        4096,
        {"stride": 1, "pad": 1, "offset": 0},
        "",
    ),
}


@pytest.mark.parametrize("language", HEADS)
@pytest.mark.parametrize("case", CASES)
def test_open_scalars_follow_their_use(language, case):
    body, gsize, expected, limits = CASES[case]
    call = call_of(language, expected, body, gsize)
    assert dict(zip(expected, call.arguments[2:], strict=True)) == expected
    assert call.guessed_limits == tuple(limits)


@pytest.mark.parametrize("language", HEADS)
def test_a_guess_fits_the_kernels_own_array(language):
    space = "local" if language == "opencl" else "__shared__"
    body = f"{space} float t[100]; for (int i = l; i < p; i += team) t[i] = b[i]; a[x] = t[l];"
    call = call_of(language, ["p"], body, 4096)
    assert 25 <= call.arguments[2] <= 100 and not call.overruns_array


@pytest.mark.parametrize("language", HEADS)
def test_a_guess_fits_its_type_and_a_devices_memory(language):
    assert call_of(language, ["short p"], STRIDING, 64 * 1024).arguments[2] == 2**15 - 1
    hashed = call_of(language, ["p"], "a[x] = b[min(x * 1000003, p) % 9];", 2**16)
    assert hashed.arguments[2] == 2**31 - 1
    call = call_of(language, ["p"], STRIDING.replace("a[i]", "a[64L * i]"), 64 * 1024)
    assert 2**27 < max(a.size_bytes for a in call.arguments if isinstance(a, Buffer)) <= 2**29
