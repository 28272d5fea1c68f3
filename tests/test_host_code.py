"""Scalars that are read from the launches in a CUDA source's host code."""

import time

import pytest
from conftest import job_of

from llmperf.analysis import subject
from llmperf.analysis.cuda.declarations import split
from llmperf.analysis.cuda.selection import select
from llmperf.analysis.cuda.tokens import Tokens
from llmperf.analysis.host.program import read_sites

KERNEL = """__global__ void k(float *a, int n, int trips) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) for (int t = 0; t < trips; t++) a[i] = a[i] * a[i] + t;
}
"""
LAUNCH = "k<<<(n + 63) / 64, 64>>>(a, n, t);"


def program(body, before=""):
    return f"{KERNEL} {before}\nint main(int argc, char **argv) {{ float *a; {body} }}"


def stated_trips(body, before=""):
    """With no compiler: the value at each launch."""
    tokens = Tokens(program(f"int n = 1000; {body}", before))
    declarations = split(tokens)
    sites = read_sites(tokens, declarations, select(tokens, declarations, "k"))
    return [dict(enumerate(site.evaluate({}))).get(site.arguments.get("2")) for site in sites]


WRAPPER = f"void run(float *a, int n, int t = 6) {{ {LAUNCH} }}"
READINGS = {
    "arithmetic": (f"int t = (1 << 6) - 0x10 / 3 * 010 + -7 / 2; {LAUNCH}", "", [21]),
    "floats": (f"int t = (int)std::ceil(10 / 4.f) * sizeof(double); {LAUNCH}", "", [24]),
    "constants": (f"auto t = B * C; {LAUNCH}", "enum { A = 2, B }; constexpr int C = 5;", [15]),
    "assigned later": (f"int s, t; t = 3; t *= 4; {LAUNCH}", "", [12]),
    "shadowed": (f"int t = 3; {{ int t = 4; }} {LAUNCH}", "int t = 5;", [3]),
    "members": (f"P p; p.s[1] = 9; P q = p; p.s[1] = 2; int t = q.s[1]; {LAUNCH}", "", [9]),
    "helper": (f"int t = up(9, 2); {LAUNCH}", "int up(int a, int b) { return a / b + 1; }", [5]),
    "wrapper": ("run(a, n, 7); run(a, n, 7); run(a, n);", WRAPPER, [7, 6]),
    "template": ("go<9>(a, n);", f"template <int t> void go(float *a, int n) {{ {LAUNCH} }}", [9]),
    "dead branch": (f"int t = 3; if (n < 5) t = 4; else t += 5; {LAUNCH}", "", [8]),
    "default": (f"int t = 3; if (argc > 1) t = atoi(argv[1]); {LAUNCH}", "", [3]),
    "default in line": (f"int t = argc > 1 ? atoi(argv[1]) : 3; {LAUNCH}", "", [3]),
    "not set yet": (f"int t = 0; if (argc > 1) t = atoi(argv[1]); {LAUNCH}", "", [None]),
    "either": (f"int t = 3; if (argc) t = 4; else t = 5; {LAUNCH}", "", [None]),
    "scanned": (f'int t = 3; scanf("%d", &t); {LAUNCH}', "", [None]),
    "streamed": (f"int s = 1, t = 3; std::cin >> s >> t; {LAUNCH}", "", [None]),
    "by reference": (f"int t = 3; set(t); {LAUNCH}", "void set(int &v) { v = 4; }", [None]),
    "counted": (f"int t = 1; while (more()) t++; {LAUNCH}", "", [None]),
    "no number": (f"int t = 1 / 0 + (1 << 999999999); {LAUNCH}", "", [None]),
    "recursive": (f"int t = f(1); {LAUNCH}", "int f(int a) { return f(a) + f(a); }", [None]),
}


@pytest.mark.parametrize(("body", "before", "expected"), READINGS.values(), ids=READINGS)
def test_host_code_is_followed(body, before, expected):
    assert stated_trips(body, before) == expected


def test_endless_programs_are_given_up():
    calls = "".join(f"void f{i + 1}() {{ {f'f{i}();' * 30} }}" for i in range(6))
    start = time.process_time()
    assert stated_trips("f6();", f"void f0() {{ {LAUNCH} }} {calls}") == []
    assert stated_trips(f"int t = {'(' * 2000}1{')' * 2000}; {LAUNCH}") == []
    assert time.process_time() - start < 10


def test_stated_values_replace_guesses_and_are_named():
    job = job_of(program(f"const int n = 1000, t = 77; {LAUNCH}"), 1024, 64)
    assert job.call.arguments[1:] == (1000, 77)
    assert not job.call.guessed_limits
    assert "Taken from the launch in the source: n, trips." in job.notes


@pytest.mark.parametrize("grid", ["(n + 63) / 64", "16", "blocks()"])
@pytest.mark.parametrize("gsize", [256, 65536])
def test_sizes_follow_another_launch(grid, gsize):
    source = program(f"int n = 1000; k<<<{grid}, 64>>>(a, n, 77);")
    assert job_of(source, gsize, 64).call.arguments[1:] == (gsize, 77)


@pytest.mark.parametrize("start", ["atoi(argv[1])", "argc > 1 ? atoi(argv[1]) : 100"])
def test_the_grid_decides_what_is_derived_from_it(start):
    source = program(f"int n = {start}; int t = n / 8; {LAUNCH}")
    call = job_of(source, 4096, 64).call
    assert (call.arguments[1:], call.guessed_limits) == ((4096, 512), ())


def test_nothing_is_solved_from_blocks_of_another_size():
    call = job_of(program(f"int n = atoi(argv[1]), t = 9; {LAUNCH}"), 4096, 16).call
    assert (call.arguments[1:], call.stated) == ((4096, 9), ("trips",))


def test_the_launch_that_matches_is_taken():
    source = program("run(a, 640, 5); run(a, 6400, 50);", WRAPPER)
    assert [job_of(source, n, 64).call.arguments[2] for n in (640, 6400)] == [5, 50]


@pytest.mark.parametrize(
    "body",
    [
        f"int t = 77; if (argc > 1) t = atoi(argv[1]); {LAUNCH}",
        f"for (int t = 77; t < 500; t *= 2) {LAUNCH}",
        f"int t = 77; {LAUNCH} t = 78; {LAUNCH}",
    ],
)
def test_weak_evidence_is_still_a_guess(body):
    call = job_of(program(f"int n = 1024; {body}"), 1024, 64).call
    assert (call.arguments[2], call.guessed_limits) == (77, ("trips",))


def test_given_arguments_overrule_the_source():
    source = program(f"int n = 1024, t = n / 2; {LAUNCH}")
    call = job_of(source, 1024, 64, [None, 1000, None]).call
    assert (call.arguments[1], call.stated) == (1000, ())


def test_sites_survive_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LLMPERF_CACHE", str(tmp_path))
    source = program("k<<<16, 64>>>(a, 1001, 3);")
    first = subject.prepare(source).kernel.sites
    subject._kept.clear()
    assert first and subject.prepare(source).kernel.sites == first
