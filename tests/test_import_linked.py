import json
import re
import subprocess

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import SAXPY, refusal

import llmperf
from llmperf.analysis.frontend import parse
from llmperf.cli.importing import import_and_report
from llmperf.data.importing import completing
from llmperf.data.importing.clones import clones_in
from llmperf.data.importing.inlining import joined
from llmperf.data.inventory import choose_device, timed_devices
from llmperf.data.reading import timed_rows
from llmperf.data.split import stated_splits
from llmperf.data.timings import read_timings
from llmperf.errors import DataError, SourceError
from llmperf.resources import bundled

SCALE = """#include <cuda_runtime.h>
#include "../common/steps.h"
#include <factor.h>
template <class T> __global__ void scale(T *x) {
  #pragma unroll UNROLL
  for (int i = 0; i < STEPS; i++) x[threadIdx.x * STEPS + i] *= FACTOR;
}
template __global__ void scale<float>(float *);
"""
FILES = {
    "app/scale.cu": SCALE,
    "common/steps.h": "#pragma once\nconstexpr int STEPS = 3;\n",
    "include/factor.h": '#include "../common/steps.h"\n#define FACTOR 3\n',
    "common.opencl": '// Embedded.\nR"(\ntypedef float real;\n)"\n// The end.\n',
    "saxpy.opencl": f'R"cl({SAXPY.replace("float", "real")})cl";',
}
CUDA = {
    "language": "cuda",
    "kernel": "scale<float>",
    "symbol": "_Z5scaleIfEvPT_",
    "files": ["app/scale.cu"],
    "include_dirs": ["include"],
    "defines": '{"UNROLL": 0}',
    "args": None,
    "local_bytes": None,
    "fast_math": True,
}


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *who, *words], capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Add kernels")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A folder with one clone, and a commit of it that is no longer checked out."""
    folder = tmp_path_factory.mktemp("clones")
    commit = commit_of(folder / "Kernels", FILES)
    commit_of(folder / "Kernels", dict.fromkeys(FILES, "gone"))
    git(folder / "Kernels", "config", "uploadpack.allowFilter", "true")
    return folder, commit


@pytest.fixture
def row(origin):
    usual = {
        **{"set": "tuned", "family": "blas", "program": "axpy", "kernel": "saxpy", "symbol": None},
        **{"language": "opencl", "repo": "someone/kernels", "commit": origin[1]},
        **{"files": ["common.opencl", "saxpy.opencl"], "include_dirs": [], "defines": "{}"},
        **{"gsize": [256], "lsize": [64], "local_bytes": 0, "fast_math": False},
        "args": '[2.5, {"bytes": 1024}, {"bytes": 1024}, 256]',
        **{"device": "gtx-titan", "time_ns": 5000.5, "protocol": "profiler", "group": ""},
    }
    return lambda **changed: usual | changed


@pytest.fixture
def bring(tmp_path, origin, capsys):
    (tables := tmp_path / "tables").mkdir()

    def call(rows=None, sources=origin[0], device=None):
        if rows:
            pq.write_table(pa.Table.from_pylist(rows), tables / "times.parquet")
        import_and_report([tables], tmp_path / "out", device, sources, True)
        return json.loads(capsys.readouterr().out), pq.read_table(tmp_path / "out").to_pylist()

    return call


def test_rows_are_analysed_with_no_clone(bring, row):
    summary, rows = bring([row(), row(**CUDA, device="a10"), row()])
    assert summary["devices"] == {"gtx-titan": 1, "a10": 1} and summary["rows_repeated"] == 1
    works = [
        llmperf.analyze(
            *(r["source"], r["gsize"], r["lsize"]),
            **{name: json.loads(r[name]) for name in ("args", "defines")},
            **{name: r[name] for name in ("kernel", "language", "local_bytes")},
        )
        for r in rows
    ]
    assert [work.global_store_bytes for work in works] == [256 * 4, 256 * 3 * 4]
    assert rows[1]["kernel"] == CUDA["symbol"] and "#include <cuda_runtime.h>" in rows[1]["source"]
    assert json.loads(rows[1]["defines"]) == {"UNROLL": "0", "__USE_FAST_MATH__": "1"}
    kept = ("set", "family", "program", "group", "protocol", "device", "time_ns", "args")
    assert all(rows[0][name] == row()[name] for name in kept)


def test_only_an_unroll_of_zero_is_dropped(bring, row):
    _, rows = bring([row(**CUDA | {"defines": f'{{"UNROLL": {n}}}'}) for n in (0, 2)])
    assert ["#pragma unroll" in own["source"] for own in rows] == [False, True]


def test_a_folder_with_splits_and_notes_opens_everywhere(bring, row, tmp_path):
    import datasets

    assert stated_splits(tmp_path) == {}
    (tmp_path / "tables/devices.csv").write_text("slug,name\na10,A10\n")
    (tmp_path / "tables/README.md").write_text("# Times\n")
    (tmp_path / "tables/Splits.CSV").write_text("Family;Split\r\nblas;Test\r\n", "utf-16")
    bring([row(), row(device="a10"), row(device="no-such-gpu")])
    assert stated_splits(out := tmp_path / "out") == {"blas": "test"}
    assert pd.read_parquet(out).source.cat.categories.size == 1
    assert len(datasets.load_dataset(str(out), cache_dir=str(tmp_path / "hf"))["train"]) == 3


@pytest.mark.parametrize("lists", ["json", "pandas"])
def test_csv_reads_as_parquet_does(bring, row, tmp_path, lists):
    _, rows = bring([row(gsize=[256, 2], lsize=[64, 1]), row(**CUDA)])
    frame = pd.read_parquet(table := tmp_path / "tables/times.parquet")
    for name in ("files", "include_dirs", "gsize", "lsize") if lists == "json" else ():
        frame[name] = [json.dumps(cell.tolist()) for cell in frame[name]]
    table.unlink()
    frame.to_csv(table.with_suffix(".csv"), sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    summary, again = bring()
    assert (summary["rows_read"], summary["rows_added"], again) == (2, 0, rows)


def test_a_later_import_completes_the_rows(bring, row, origin, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(completing, "_PART_ROWS", 2)
    (clones := tmp_path / "tables/clones").mkdir()
    url, table = (origin[0] / "Kernels").as_uri(), [row(gsize=[64 * n]) for n in range(1, 6)]
    for options, step in (
        (None, "git clone https://github.com/someone/kernels"),
        (["--depth=1", url, "someone+KERNELS"], f"someone/kernels {origin[1]}"),
        (["--bare", "--filter=blob:none", url, "partial.git"], "without --filter"),
    ):
        if options:
            git(clones, "clone", "-q", *options)
        before = sorted(clones.rglob("*"))
        with pytest.raises(DataError, match="No timed launch"):
            bring(table, clones)
        (told,) = json.loads(capsys.readouterr().out)["to_fetch"]
        assert step in told and pq.read_table(tmp_path / "out")["reason"].to_pylist() == [told] * 5
        assert sorted(clones.rglob("*")) == before
    git(clones, "clone", "-q", "--bare", url, "anyone/renamed")
    for added in (5, 0):
        summary, rows = bring(table, clones)
        assert summary["rows_added"] == added and [own["status"] for own in rows] == ["ok"] * 5


def test_bad_rows_are_refused_one_by_one(bring, row):
    cases = [
        ({"device": "abacus"}, "unsupported", "no GPU called 'abacus'"),
        ({"device": ""}, "unsupported", "--device"),
        ({"commit": "--help"}, "no_kernel", "hexadecimal"),
        ({"repo": "two words"}, "no_kernel", "owner/name"),
        ({"files": ["../Kernels/saxpy.opencl"]}, "no_kernel", "has no file"),
        ({"files": ["app"]}, "no_kernel", "has no file"),
        ({"files": []}, "no_kernel", "files is empty"),
        ({"lsize": [60]}, "invalid_launch", "not a multiple"),
        ({"defines": "N=1"}, "unreadable", "row 9: defines"),
        ({"args": '["n"]'}, "unreadable", "args is"),
        ({"protocol": "sundial"}, "unreadable", "protocol is"),
        ({"local_bytes": -1}, "unreadable", "local_bytes is"),
        ({"time_ns": 0.0, "group": "other"}, "bad_timer", "under 1 ns"),
        ({}, "ok", ""),
    ]
    _, rows = bring([row(**changed) for changed, _, _ in cases])
    for own, (_, status, reason) in zip(rows, cases, strict=True):
        assert own["status"] == status and reason in own["reason"]
        assert (own["time_ns"] is None) == (status != "ok")


def test_what_stops_an_import(bring, row, tmp_path):
    with pytest.raises(DataError, match="give a folder of git clones"):
        bring([row()], sources=None)
    with pytest.raises(DataError, match="no time of A10"):
        bring([row()], device="a10")
    with pytest.raises(DataError, match="no column 'commit'"):
        bring([{name: cell for name, cell in row().items() if name != "commit"}])
    (tmp_path / "tables/splits.csv").write_text("family,split\nblas,train\nblas,test\n")
    with pytest.raises(DataError, match="line 3: blas is in both"):
        bring([row()])


def guarded(macro, body):
    return f"// Notice.\n#ifndef {macro}\n#define {macro}\n{body}\n#endif // {macro}\n"


A, B, C = (f'#include "{name}.h"\n' for name in "abc")
ONCE = "#pragma once\n"
# The main file, and its headers. Each `add` is a statement that clang must see as often in both.
UNITS = {
    "unguarded": (A + A, {"a.h": "add(1)"}),
    "diamond": (A + B, {"a.h": guarded("A", C), "b.h": ONCE + C, "c.h": ONCE + "add(1)"}),
    "cycle": (A + B, {"a.h": guarded("A", B + "add(1)"), "b.h": ONCE + A + "add(2)"}),
    "odd guard": (A, {"a.h": "add(1)\n" + guarded("A", A + "add(2)")}),
    "branch not taken": (f"#if 0\n{A}#else\nadd(__LINE__)\n#endif\n{A}", {"a.h": ONCE + "add(1)"}),
    "both branches": (f"#ifdef NO\n{A}#else\n{A}#endif\n{A}", {"a.h": guarded("A", "add(1)")}),
    "guard undone": (f"{A}#undef A\n{A}", {"a.h": guarded("A", "add(1)")}),
    "guard taken": (
        f"#define A\n{A}{B}",
        {"a.h": guarded("A", B + "add(1)"), "b.h": guarded("B", "add(2)")},
    ),
    "comments": (f'/*\n{A}*/ # include "a.h" /* a\n */\nadd(__LINE__)', {"a.h": "add(1) // b \\"}),
    "own folder": ('#include "d/b.h"\n', {"d/b.h": A, "d/a.h": "add(1)", "a.h": "add(2)"}),
    "asked": (f'#if __has_include("a.h")\n{A}#endif\n', {"a.h": "add(1)"}),
    "utf-16": (A, {"a.h": "add(1)\r\nadd(__LINE__)\r\n".encode("utf-16")}),
}


@pytest.mark.parametrize(
    ("name", "added"),
    list(
        zip(
            UNITS,
            [[1, 1], [1], [2, 1], [1, 1, 2], [7, 1], [1], [1, 1], [2], [1, 8], [1], [1], [1, 2]],
            strict=True,
        )
    ),
)
def test_includes_mean_what_they_did(tmp_path, name, added):
    body, headers = UNITS[name]
    start = "#define add(n) x[n] += 1;\nkernel void k(global int *x)\n{\n"
    commit = commit_of(tmp_path, {"k.cl": f"{start}{body}\n}}", **headers})
    with clones_in(tmp_path) as clones:
        source = joined(clones.commit("a/b", commit), ["k.cl"], [], [])
    assert list(map(int, re.findall(r"x\[(\d+)\]", parse(source).select("k").excerpt))) == added


def test_links_are_followed_and_sizes_limited(tmp_path):
    (tmp_path / "link").symlink_to("deep/er")
    (tmp_path / "loop").symlink_to("loop")
    # Each of the guarded headers includes all before it.
    web = {
        f"{n}.h": guarded(f"H{n}", "".join(f'#include "{m}.h"\n' for m in range(n)))
        for n in range(30)
    }
    files = {"deep/a.h": "found", "big.h": "int a;\n" * 2**17, "big.cl": '#include "big.h"\n' * 3}
    name = commit_of(tmp_path, {**web, **files, "k.cl": "#include <../a.h>\n#include <loop>"})
    with clones_in(tmp_path) as clones:
        commit = clones.commit("a/b", name[:8].upper())
        assert joined(commit, ["29.h"], [], []).count("#define H0\n") == 1
        source = joined(commit, ["k.cl"], ["link", ""], [])
        assert "found" in source and "#include <loop>" in source
        with pytest.raises(SourceError, match="over the limit of 2 MiB"):
            joined(commit, ["big.cl"], [], [])


def test_devices_keep_the_same_configurations(bring, row, tmp_path):
    space = [
        row(device=device, group=f"axpy/{device}", defines=f'{{"N": {n}}}', time_ns=n + 9.0)
        for device, order in (("a10", range(20)), ("mi50", reversed(range(20))))
        for n in order
    ]
    loose = [row(**CUDA, set="loose", gsize=[64 * n]) for n in range(1, 5)]
    bring([*space, *loose, row(device="abacus")])
    out = tmp_path / "out"
    assert [len(read_timings(out, most, 0)) for most in (None, 3, {"tuned": 3})] == [44, 9, 10]
    kept = [t for t in read_timings(out, 3, 0) if t.set == "tuned"]
    assert [t.defines for t in kept[::2]] == [t.defines for t in kept[1::2]]
    assert [t.device for t in kept] == ["a10", "mi50"] * 3
    assert all(t.source is kept[0].source and t.time_ns == int(t.defines["N"]) + 9 for t in kept)
    assert kept[0].args == [2.5, {"bytes": 1024}, {"bytes": 1024}, 256]
    assert read_timings(out, 3, 0) == read_timings(out, 3, 0) != read_timings(out, 3, 1)
    assert read_timings(out, 3, 0)[0].args is None


def test_collected_rows_read_as_analyze_takes_them():
    timings = read_timings(bundled("datasets") / "cpu", 1, 0)
    t = next(own for own in timings if re.search(r"local \w+ ?\* ?\w+[,)]", own.source))
    given = {"args": t.args, "kernel": t.kernel, "defines": t.defines, "language": t.language}
    work = llmperf.analyze(t.source, t.gsize, t.lsize, **given, local_bytes=t.local_bytes)
    assert t.local_bytes == 0 < work.local_bytes


def test_a_model_of_one_device_gets_its_rows_or_a_reason(bring, row, tmp_path):
    bring([row(), row(args=None), row(device="gtx-titan-x"), row(**CUDA, device="a10")])
    devices = timed_devices(out := tmp_path / "out")
    assert len(list(timed_rows(out, choose_device(devices, "gtx-titan")))) == 1
    with pytest.raises(DataError, match="are CUDA or lack arguments"):
        list(timed_rows(out, choose_device(devices, "a10")))
    with pytest.raises(DataError, match=r"2 devices called 'gtx'.* one of geforce-gtx-titan, "):
        choose_device(devices, "gtx")
    assert "set data.device" in refusal("llmperf.finetune", "dataset=out", cwd=tmp_path)
