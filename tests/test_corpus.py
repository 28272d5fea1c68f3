"""Generated kernels, users' corpora, and a plan's budget."""

import itertools
import math
import shutil
from dataclasses import replace

import oclgrind
import pandas as pd
import pytest
from conftest import FEW, ROOT, SAXPY, run
from hypothesis import given, settings
from hypothesis import strategies as st
from test_planning import SAMPLING, plan_of

from llmperf.analysis.analyzer import Job
from llmperf.analysis.frontend import parse
from llmperf.analysis.subject import Subject
from llmperf.core import Launch
from llmperf.corpus.generator.families import generate
from llmperf.corpus.likeness import leaders
from llmperf.corpus.sources import users_sources
from llmperf.harness.outcome import Status
from llmperf.marks import is_test_only, tunables


def test_the_corpus_is_seeded_and_grows_without_changing():
    few, more = generate(40, 0), generate(300, 0)
    assert few == generate(40, 0) != generate(40, 1)
    assert list(few.items())[:-1] == list(more.items())[: len(few) - 1]
    assert sum(source.count("kernel void") for source in more.values()) == 300


def test_the_corpus_has_every_part():
    text = "".join(generate(300, 0).values())
    parts = ["get_global_id(2)", "barrier(", "atomic_inc", "double", "float4", "uchar", "else"]
    parts += ["exp(", "constant ", ">>= 1", "2654435761u", "return;"]
    assert [part for part in parts if part not in text] == []


@pytest.mark.skipif(not shutil.which("oclgrind-kernel"), reason="install oclgrind to run this")
@settings(max_examples=40)
@given(st.integers(0, 2**31 - 1), st.sampled_from([3, 4]))
def test_a_generated_kernel_has_no_race_and_stays_in_bounds(seed, side):
    (source,) = generate(1, seed).values()
    unit = parse(source)
    kernel = unit.select(None)
    launch = Launch((2 * side,) * kernel.dimensions, (side,) * kernel.dimensions)
    trips = {p.name: 5 for p in kernel.parameters if p.is_scalar and p.fields[0].is_integer}
    extents = (
        "n",
        "N",
        "size",
        "len",
        "width",
        "height",
        "depth",
        "nx",
        "ny",
        "nz",
        "cols",
        "rows",
        "layers",
    )
    job = Job.of(
        Subject.of_opencl(unit.program, kernel),
        launch,
        {k: v for k, v in trips.items() if k not in extents},
    )
    done = oclgrind.run(job, "--data-races", "--uniform-writes", fill=0x3F)
    assert (done.returncode, done.stderr.decode()) == (0, ""), source


def test_generated_kernels_are_collected_by_family(tmp_path):
    run("llmperf.collect", "generate=6", "launches.per_kernel=3", *FEW, cwd=tmp_path)
    rows = pd.read_parquet(tmp_path / "outputs/dataset")
    assert set(rows.status) <= {"ok", "too_slow"} and set(rows.family) == set(generate(6, 0))
    assert list(rows.groupby(["family", "kernel"]).size()) == [3] * 6


def test_copies_go_and_near_duplicates_share_a_family(tmp_path):
    gemm = (ROOT / "kernels/gemm.cl").read_text()
    renamed = "// mine\n" + gemm.replace("acc", "total").replace("16", "32").replace("    ", "\t")
    files = {"a": gemm, "b": gemm.replace("\n", "\r\n"), "c": SAXPY, "d": renamed + "int f();"}
    for name, text in files.items():
        (tmp_path / f"{name}.cl").write_bytes(text.encode())
    a, b, c, d = users_sources(tmp_path, [])
    assert (b.status, b.reason) == (Status.DUPLICATE, "It is a copy of a.cl.")
    assert (a.family, c.family, d.family) == ("a", "c", "a")


def test_a_short_name_of_the_sources_own_is_no_built_in():
    assert (
        leaders([SAXPY, SAXPY.replace("saxpy", "axpy2"), SAXPY.replace("saxpy", "my_copy")])
        == [0] * 3
    )
    short = "kernel void k(global float *a) { a[0] = sin(a[1]); }"
    assert leaders([short, short.replace(" k(", " relu("), short.replace("sin", "exp")]) == [
        0,
        0,
        2,
    ]


def test_marks_may_be_block_comments():
    source = "/* llmperf: test-only */\n/* llmperf: tune T=1,2 */\n"
    assert is_test_only(source) and tunables(source) == {"T": ["1", "2"]}


def test_stored_rows_follow_their_family_and_an_idle_mark_is_named(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/m.cl").write_text(SAXPY)
    args = ["llmperf.collect", "source=src", "out=data", "launches.per_kernel=2", *FEW]
    run(*args, cwd=tmp_path)
    (tmp_path / "src/b.cl").write_text("// llmperf: tune T=1,2" + SAXPY.replace("saxpy", "other"))
    assert "no variant of b.cl" in run(*args, "variants=2", cwd=tmp_path).stderr
    rows = pd.read_parquet(tmp_path / "data")
    assert set(rows.program) == {"b.cl", "m.cl"} and set(rows.family) == {"b"}


def test_the_bundled_kernels_are_all_unalike():
    texts = [file.read_text() for file in sorted((ROOT / "kernels").glob("*.cl"))]
    assert leaders(texts) == list(range(len(texts)))


def test_simple_sizing_gives_everything_the_global_size(tmp_path):
    (tmp_path / "k.cl").write_text(SAXPY.replace("x[i]", "x[i / 2]"))
    for trial in plan_of(tmp_path, replace(SAMPLING, is_simple=True)).entries[0].trials:
        _, x, y, n = trial.arguments
        assert x.size_bytes == y.size_bytes == 4 * n == 4 * trial.launch.items


def test_what_would_take_too_long_is_not_planned(tmp_path):
    (tmp_path / "k.cl").write_text(
        """kernel void k(global float *a, int K) {
            float x = a[get_global_id(0)];
            for (int j = 0; j < K; j++) x = x * x + 1;
            a[get_global_id(0)] = x; }"""
    )
    quick, slow, endless = (
        plan_of(tmp_path, replace(SAMPLING, args={"K": k})) for k in (10, 10**7, 10**9)
    )
    assert len(quick.entries[0].trials) > len(slow.entries[0].trials) > 0
    assert [refusal.status for refusal in endless.refusals] == [
        Status.TOO_SLOW
    ] and not endless.entries


def test_thinning_keeps_the_range_of_times(tmp_path):
    (tmp_path / "k.cl").write_text(SAXPY)
    whole, thin = (
        plan_of(tmp_path, replace(SAMPLING, per_kernel=n)).entries[0].trials for n in (None, 5)
    )
    assert (len(thin), thin[0], thin[-1]) == (5, whole[0], whole[-1])
    steps = [math.log(b.effort / a.effort) for a, b in itertools.pairwise(thin)]
    assert max(steps) < 0.6 * sum(steps)


TUNABLE = """// llmperf: tune STEPS=1,2,4
//LLMPERF:  tune  SCALE = 2, 3
#ifndef STEPS
#define STEPS 2
#endif
#ifndef SCALE
#define SCALE 2
#endif
kernel void tuned(global int *a) { for (int i = 0; i < STEPS; i++) a[get_global_id(0)] *= SCALE; }
kernel void plain(global int *a) { a[get_global_id(0)] = 1; }
"""


def test_variants_are_of_one_family_and_only_of_the_kernels_that_they_change(tmp_path):
    (tmp_path / "k.cl").write_text(TUNABLE)
    few, every = (plan_of(tmp_path, replace(SAMPLING, variants=n)).entries for n in (2, 50))
    assert [e.target.kernel for e in every] == ["tuned", "plain", *["tuned"] * 5]
    assert few == every[: len(few)] and len(few) > 2 and {e.family for e in every} == {"k"}
    (tmp_path / "k.cl").write_text(TUNABLE.replace("2, 3", "2 or 3"))
    (refused,) = plan_of(tmp_path, replace(SAMPLING, variants=1)).refusals
    assert "one macro a line" in refused.reason and not plan_of(tmp_path).refusals


def test_a_third_of_the_bundled_families_are_test_only_and_their_tunables_are_macros():
    sources = [file.read_text() for file in (ROOT / "kernels").glob("*.cl")]
    assert 3 * sum(map(is_test_only, sources)) == len(sources) >= 60
    declared = [(name, source) for source in sources for name in tunables(source)]
    assert declared and all(f"#ifndef {name}" in source for name, source in declared)


def test_a_kernel_draws_few_local_sizes_if_asked(tmp_path):
    (tmp_path / "k.cl").write_text(SAXPY)
    sampling = replace(SAMPLING, local_sizes=[32, 64, 128, 256], local_sizes_per_kernel=2)
    assert len({t.launch.lsize for t in plan_of(tmp_path, sampling).entries[0].trials}) == 2
