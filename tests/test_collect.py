import json
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from conftest import FEW, ROOT, SAXPY, command, refusal, run

from llmperf.data import store
from llmperf.data.rows import refusal_row
from llmperf.harness.bench import Bench
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Plan, Refusal

MIXED = {
    "a_good.cl": SAXPY,
    "b_hangs.cl": "kernel void hangs(volatile global int *a) { while (a[0] > 0) a[1]++; }",
    "c_crashes.cl": "kernel void crashes(global int *a) { *(global int *)(ulong)a[0] = 1; }",
    "d_broken.cl": "kernel void broken(global int *a) { a[0] = ; }",
    "e_strays.cl": "kernel void strays(global int *a) { a[(int)get_global_id(0) - 9] = 0; }",
    "f_good.cl": SAXPY.replace("saxpy", "one") + SAXPY.replace("saxpy", "two"),
}

FILL = "kernel void fill(global float *b, float a) { b[get_global_id(0)] = a; }"


def write_kernels(folder, files):
    (folder / "src").mkdir(exist_ok=True)
    for name, source in files.items():
        (folder / "src" / name).write_text(source)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_complete(folder):
    rows, plan = pd.read_parquet(folder), Plan.read(folder / "_plan.json")
    assert rows.id.is_unique
    assert len(rows) == sum(len(entry.trials) for entry in plan.entries) + len(plan.refusals)
    assert (rows.time_ns.notna() == (rows.status == "ok")).all()
    assert ((rows.reason == "") == (rows.status == "ok")).all()
    return rows


@pytest.mark.parametrize("stop", [None, signal.SIGKILL, signal.SIGINT])
def test_bad_kernels_become_rows_and_a_stopped_run_resumes(tmp_path, stop):
    write_kernels(tmp_path, MIXED)
    out, args = tmp_path / "data", ["source=src", "out=data", "timing.timeout_s=4", *FEW]
    before = None
    if stop:
        first = subprocess.Popen(
            command("llmperf.collect", *args),
            cwd=tmp_path,
            # A shell's background job, as this may be, passes on that SIGINT is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        # The good kernel's rows reach the disk while the next one hangs.
        wait_for(lambda: store.parts(out) and (pd.read_parquet(out).status == "ok").sum() >= 4)
        time.sleep(1.5)
        workers = psutil.Process(first.pid).children()
        first.send_signal(stop)
        assert first.wait() != 0 and workers
        wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
        before = pd.read_parquet(out).set_index("id")
    summary = json.loads(run("llmperf.collect", *args, "--json", cwd=tmp_path).stdout)
    rows = assert_complete(out)
    statuses = rows[rows.status != "too_slow"].groupby("program").status
    assert statuses.agg(set).to_dict() == {
        "a_good.cl": {"ok"},
        "b_hangs.cl": {"timeout", "skipped"},
        "c_crashes.cl": {"crashed", "skipped"},
        "d_broken.cl": {"build_failed"},
        "e_strays.cl": {"out_of_bounds", "skipped"},
        "f_good.cl": {"ok"},
    }
    assert summary["outcomes"] == rows.status.value_counts().to_dict()
    assert (summary["outcomes"]["timeout"], summary["outcomes"]["crashed"]) == (1, 3)
    if before is not None:
        assert rows.set_index("id").time_ns[before.index].equals(before.time_ns)


def test_every_bundled_kernel_runs(tmp_path):
    run("llmperf.collect", *FEW, "timing.budget_s=0.001", cwd=tmp_path)
    rows = assert_complete(tmp_path / "outputs/dataset")
    assert set(rows.status) <= {"ok", "too_slow"}
    worked = rows[(rows.status == "ok") & ~rows.wrote_nothing.astype(bool)]
    assert set(worked.kernel) == set(rows.kernel) and rows.kernel.nunique() >= 30
    assert rows.family.nunique() == len(list((ROOT / "kernels").glob("*.cl")))


def test_datasets_opens_the_folder(dataset, tmp_path):
    import datasets

    rows = datasets.load_dataset(str(dataset), cache_dir=str(tmp_path), split="train")
    assert len(rows) == len(pd.read_parquet(dataset)) > 50
    row = next(row for row in rows if row["kernel"] == "saxpy" and row["status"] == "ok")
    items = row["gsize"][0]
    assert json.loads(row["args"])[1:] == [{"bytes": 4 * items}, {"bytes": 4 * items}, items]
    assert row["protocol"] == "event" and row["driver"] and len(row["samples_ns"]) >= 5


def test_a_plan_is_made_without_a_device_and_run_without_the_planner(tmp_path):
    write_kernels(tmp_path, {"k.cl": f'#include "k.h"\n{SAXPY}', "k.h": "#define UNUSED"})
    args = ["source=src", "run=false", "out=planned", "launches.compute_units=4", *FEW]
    run("llmperf.collect", *args, cwd=tmp_path, env={"OCL_ICD_VENDORS": str(tmp_path)})
    (tmp_path / "src/k.h").unlink()
    absent = ["torch", "clang", "hydra", "omegaconf", "yaml", "tqdm", "datasets", "pandas", "scipy"]
    (tmp_path / "blocked").mkdir()
    for name in absent:
        (tmp_path / "blocked" / f"{name}.py").write_text("raise ImportError")
    env = {"PYTHONPATH": str(tmp_path / "blocked")}
    assert subprocess.run([sys.executable, "-c", "import yaml"], env=env).returncode
    run("llmperf", "run", "planned/_plan.json", "--out", "one", cwd=tmp_path, env=env)
    run("llmperf.collect", "plan=planned/_plan.json", "out=two", cwd=tmp_path)
    one, two = assert_complete(tmp_path / "one"), assert_complete(tmp_path / "two")
    assert list(one.id) == list(two.id) and (one.status == "ok").any()


def test_a_time_limit_a_higher_target_and_a_new_file_all_add_to_the_rows(tmp_path):
    write_kernels(tmp_path, {"a.cl": SAXPY})
    args, out = ["source=src", "out=data", *FEW], tmp_path / "data"
    low = "launches.target_ms=0.001"
    done = run("llmperf.collect", *args, low, "timing.max_minutes=1e-9", cwd=tmp_path)
    assert "launches are left" in done.stdout and len(pd.read_parquet(out)) == 1
    run("llmperf.collect", *args, low, cwd=tmp_path)
    assert "too_slow" in set(assert_complete(out).status)
    write_kernels(tmp_path, {"b.cl": FILL})
    run("llmperf.collect", *args, "launches.target_ms=500", cwd=tmp_path)
    rows = assert_complete(out)
    assert set(rows.status) == {"ok"} and set(rows.family) == {"a", "b"}


def test_another_driver_may_not_resume(tmp_path):
    write_kernels(tmp_path, {"a.cl": SAXPY})
    args = ["source=src", "out=data", *FEW]
    run("llmperf.collect", *args, cwd=tmp_path)
    (part,) = store.parts(tmp_path / "data")
    rows = pd.read_parquet(part)
    rows["device_info"] = json.dumps({**json.loads(rows.device_info[0]), "driver": "0.9"})
    rows.to_parquet(part)
    saved = part.read_bytes()
    assert "0.9" in refusal("llmperf.collect", *args, cwd=tmp_path)
    assert part.read_bytes() == saved


def test_full_parts_are_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_PART_ROWS", 3)
    device = Bench().device
    for names in ("abcd", "aefgh"):
        rows = store.Store(tmp_path)
        for name in names:
            rows.add(refusal_row(Refusal(name, name, "", Status.NO_KERNEL, "none"), device))
        rows.flush()
    assert sorted(pd.read_parquet(tmp_path).family) == list("abcdefgh")
    assert len(store.parts(tmp_path)) == 4


def test_an_edit_sets_the_old_rows_aside(tmp_path):
    args, out = ["source=src", "out=data", "args.a=2", *FEW], tmp_path / "data"
    edited = SAXPY.replace("+=", "-=")
    write_kernels(tmp_path, {"a.cl": SAXPY, "b.cl": SAXPY.replace("x[i]", "foo"), "c.cl": FILL})
    run("llmperf.collect", *args, cwd=tmp_path)
    before = assert_complete(out)
    write_kernels(tmp_path, {"a.cl": edited, "b.cl": SAXPY.replace("x[i]", "bar")})
    assert "'bar'" in run("llmperf.collect", *args, cwd=tmp_path).stdout
    after = assert_complete(out)
    assert set(after.query("family == 'a'").source) == {edited}
    assert set(after.query("family == 'c'").measured_at) == set(
        before.query("family == 'c'").measured_at
    )
    assert set(pd.read_parquet(out / store.SUPERSEDED).id) == set(before.query("family != 'c'").id)


def test_failed_launches_run_again_only_when_asked(tmp_path):
    write_kernels(tmp_path, {"a.cl": SAXPY})
    args, out = ["source=src", "out=data", "launches.target_ms=500", *FEW], tmp_path / "data"
    run("llmperf.collect", *args, cwd=tmp_path)
    rows = pd.read_parquet(part := store.parts(out)[0])
    rows.loc[1, ["status", "reason", "time_ns"]] = "timeout", "The machine was busy.", None
    rows.to_parquet(part)
    assert "timing.retry=true" in run("llmperf.collect", *args, cwd=tmp_path).stdout
    run("llmperf.collect", *args, "timing.retry=true", cwd=tmp_path)
    assert set(assert_complete(out).status) == {"ok"}
