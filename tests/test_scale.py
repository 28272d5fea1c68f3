"""Shards, several devices and processes, and rows that stay on disk."""

import dataclasses
import gc
import json
import shutil
import socket
import threading
import tracemalloc
from collections import Counter
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from conftest import FEW, ROOT, SAXPY, refusal, run
from safetensors.torch import load_file
from test_collect import assert_complete, write_kernels
from test_planning import plan_of

import llmperf
from llmperf.config import Config, TimingConfig, TrainConfig
from llmperf.data.collection import run_plan
from llmperf.data.inventory import locate_dataset, timed_devices
from llmperf.data.merging import merge, shards_in
from llmperf.data.split import split_families
from llmperf.data.store import Store, parts
from llmperf.data.stretches import Stretches
from llmperf.errors import DataError
from llmperf.harness import warming
from llmperf.harness.bench import Bench
from llmperf.harness.plan import Plan, digest
from llmperf.model.loading import load_examples
from llmperf.model.run import Run, split
from llmperf.model.training import Schedule

FILES = {f"k{n}.cl": SAXPY.replace("a * x[i]", " * ".join(["x[i]"] * n)) for n in range(1, 6)}
SWEEP = ["-m", "hydra/launcher=submitit_local", "shards=2", "shard=range(2)", *FEW]
STORED = ROOT / "tests/stored/v1/dataset"


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    write_kernels(folder, FILES | {"broken.cl": "kernel void k() { ? }"})
    run("llmperf.collect", "source=src", "out=parts", *SWEEP, cwd=folder)
    return folder


def test_shards_run_through_submitit_and_merge_to_the_whole_plan(sharded):
    run("llmperf.collect", "source=src", "run=false", "out=whole", *FEW, cwd=sharded)
    first, second = (assert_complete(sharded / f"parts/shard={i}") for i in range(2))
    assert len(first) and len(second) and not set(first.program) & set(second.program)
    merging = ["merge", "parts", "--out", "whole", "--json"]
    assert json.loads(run("llmperf", *merging, cwd=sharded).stdout)["added"] == len(first) + len(
        second
    )
    merged = assert_complete(sharded / "whole").set_index("id").sort_index()
    assert merged.time_ns.equals(pd.concat([first, second]).set_index("id").sort_index().time_ns)
    readings = len(pd.read_parquet(sharded / "whole/.reference"))
    assert json.loads(run("llmperf", *merging, cwd=sharded).stdout)["added"] == 0
    assert len(pd.read_parquet(sharded / "whole/.reference")) == readings > 0
    assert (sharded / "whole/_device.profile").exists()


def test_a_merge_prefers_a_timed_row_and_refuses_another_device(tmp_path):
    rows = pd.read_parquet(STORED)
    for name, own in {"failed": rows.assign(status="crashed", time_ns=None), "good": rows}.items():
        (tmp_path / name).mkdir()
        own.to_parquet(tmp_path / name / "rows.parquet")
    run("llmperf", "merge", "failed", "good", "-o", "both", cwd=tmp_path)
    assert (pd.read_parquet(tmp_path / "both").status == "ok").sum() == (rows.status == "ok").sum()
    other = rows.assign(device_info=rows.device_info.str.replace('"driver": "', '"driver": "9'))
    other.to_parquet(tmp_path / "good/rows.parquet")
    assert "not comparable" in refusal("llmperf", "merge", "good", "-o", "both", cwd=tmp_path)
    assert "no data set" in refusal("llmperf", "merge", "absent", "-o", "both", cwd=tmp_path)


def test_a_merge_follows_its_shards_as_they_grow_and_are_edited(tmp_path):
    rows, shard = pd.read_parquet(STORED), tmp_path / "shard=0"

    def merged():
        merge(shards_in([tmp_path], tmp_path), tmp_path)
        return sorted(row for part in parts(tmp_path) for row in pd.read_parquet(part).id)

    shard.mkdir()
    rows[:20].to_parquet(shard / "first.parquet")
    assert merged() == sorted(rows.id[:20])
    rows[20:].to_parquet(shard / "second.parquet")
    assert merged() == sorted(rows.id)
    Store(shard).set_aside(rows.id[:5])
    assert (
        merge(shards_in([tmp_path], fresh := tmp_path / ".fresh"), fresh)["rows"] == len(rows) - 5
    )
    assert merged() == sorted(rows.id[5:])
    with pytest.raises(DataError, match="nothing to add"):
        shards_in([shard], shard)
    rows.assign(device_info=rows.device_info.shift()).to_parquet(shard / "second.parquet")
    with pytest.raises(DataError, match="damaged"):
        merged()


def test_a_shard_does_not_replace_the_plan_that_it_is_a_part_of(tmp_path):
    shutil.copy(STORED / "_plan.json", tmp_path)
    assert "own" in refusal("llmperf.collect", "plan=.", "out=.", "shards=2", cwd=tmp_path)
    assert "own" in refusal("llmperf", "run", "_plan.json", "--out=.", "--shards=2", cwd=tmp_path)
    assert Plan.read(tmp_path) == Plan.read(STORED)


def test_each_bench_takes_kernels_and_no_launch_is_timed_twice(tmp_path, monkeypatch):
    write_kernels(tmp_path, FILES)
    plan, benches, taken = plan_of(tmp_path / "src"), [Bench(), Bench()], []
    time, both = Stretches.time, threading.Barrier(2, timeout=60)

    def noted(self, entry, trial):
        if self._bench not in dict(taken):
            both.wait()
        taken.append((self._bench, entry.id_of(trial)))
        return time(self, entry, trial)

    monkeypatch.setattr(warming, "cores", lambda: 1)  # so that a batch is four of the five kernels
    monkeypatch.setattr(Stretches, "time", noted)
    run_plan(plan, benches, Store(tmp_path), TimingConfig(repeats=0, budget_s=0.001), Mock())
    assert set(dict(taken)) == set(benches) and len({own for _, own in taken}) == len(taken)
    stored = [row for part in parts(tmp_path) for row in pd.read_parquet(part).id]
    assert sorted(stored) == sorted(e.id_of(trial) for e in plan.entries for trial in e.trials)


def test_a_launched_jobs_error_comes_back_as_a_message(tmp_path):
    assert "does not exist" in refusal("llmperf.collect", "source=absent", *SWEEP, cwd=tmp_path)
    assert "add --multirun" in refusal("llmperf.collect", SWEEP[1], cwd=tmp_path)
    assert "from 0" in refusal("llmperf.collect", "shards=2", "shard=2", cwd=tmp_path)


def test_a_plans_shards_are_its_parts(sharded):
    plan = Plan.read(sharded / "parts/shard=0")
    pieces = [plan.shard(i, 5) for i in range(5)]
    assert sorted(e.file for p in pieces for e in p.entries) == [e.file for e in plan.entries]


def test_two_devices_share_one_collection(tmp_path):
    listed = run("llmperf", "devices", cwd=tmp_path, env={"POCL_DEVICES": "pthread pthread"}).stdout
    env = {"POCL_DEVICES": "pthread pthread" if "\n1: " in listed else "cpu cpu"}
    write_kernels(tmp_path, FILES)
    run("llmperf.collect", "source=src", "devices=[0,1]", "out=data", *FEW, cwd=tmp_path, env=env)
    assert set(assert_complete(tmp_path / "data").query("status == 'ok'").program) == set(FILES)
    assert "twice" in refusal("llmperf.collect", "devices=[0,0]", cwd=tmp_path)


def test_two_processes_learn_what_one_does(tiny_models, tmp_path):
    args = [f"dataset={STORED}", f"model={tiny_models['llama']}", "train.precision=fp32"]
    args += ["train.cpu=true", "train.sources_per_step=3", "train.launches_per_source=4"]
    run("llmperf.finetune", *args, "out=one", cwd=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--multi_gpu", "--num_processes=2", f"--main_process_port={port}"]
    done = run(
        "accelerate.commands.launch",
        *launch,
        "-m",
        "llmperf.finetune",
        *args,
        "out=two",
        cwd=tmp_path,
    )
    assert done.stderr.count("in 2 processes") == done.stdout.count("The model is in") == 1
    for name in ("adapter_model.safetensors", "head.safetensors"):
        one, two = (load_file(tmp_path / out / name) for out in ("one", "two"))
        assert all(torch.allclose(one[key], two[key], atol=1e-4) for key in one)
    one, two = (json.loads((tmp_path / out / "metrics.json").read_text()) for out in ("one", "two"))
    assert two["training_loss"] == pytest.approx(one["training_loss"], abs=1e-4)


def test_rows_are_not_held_in_memory(tmp_path):
    rows, (device,), held = pd.read_parquet(STORED), timed_devices(STORED), []
    for copies in (1, 2, 22):
        pd.concat([rows] * copies).to_parquet(tmp_path / "rows.parquet")
        tracemalloc.start()
        examples = load_examples(tmp_path, device)
        gc.collect()  # which also empties the interpreter's lists of freed objects
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert len(examples) == 51 * copies
    assert (held[2] - held[1]) / (20 * 51) < 200  # an example by itself takes about 1,000 bytes


def test_a_runs_id_is_the_digest_that_stored_runs_have():
    (device,) = timed_devices(STORED)
    config = Config(train=TrainConfig(text_only=True))
    job = Run.prepare(config, STORED, device)
    model = {"name": "???", "revision": None, "layers": None, "max_source_tokens": 768}
    train = {"epochs": 3, "learning_rate": 5e-4, "launches_per_source": 12, "sources_per_step": 2}
    settings = [
        0,
        model | {"lora_rank": 8, "lora_alpha": 16.0},
        train | {"precision": "auto", "cpu": False},
    ]
    rows = {
        part: [(e.prompt.code, e.prompt.suffix, e.time_ns) for e in own]
        for part, own in job.parts.items()
    }
    assert job.id == digest([settings, rows])


def test_a_run_begun_with_a_fast_model_of_version_2_goes_on(tmp_path, monkeypatch):
    (device,) = timed_devices(STORED)
    begun = Run.prepare(Config(), STORED, device)
    monkeypatch.setattr("llmperf.model.run.FITTED_ROWS", 10)
    monkeypatch.setattr("llmperf.model.run._held_ids", lambda _: {"checkpoint": begun.id})
    job = Run.prepare(Config(), STORED, device)
    assert job.id != begun.id and job.as_begun_in(tmp_path).fast == begun.fast


def test_many_test_only_families_leave_most_of_the_rest_to_training():
    families = list(map(str, range(240)))
    found = Counter(split_families(families, 0.15, 0.15, 0, families[40:]).values())
    assert found == {"train": 27, "validation": 13, "test": 200}


def test_each_epoch_has_every_row_once_and_the_steps_can_be_capped():
    examples = load_examples(STORED, timed_devices(STORED)[0])
    config = TrainConfig(epochs=2, launches_per_source=5)
    schedule = Schedule(examples, config, 0)
    steps = [[list(pack) for pack in step] for step in schedule.starting_at(0)]
    assert schedule.ends == [len(steps) // 2, len(steps)]
    seen = [e for step in steps[: len(steps) // 2] for pack in step for e in pack]
    assert sorted(map(repr, seen)) == sorted(map(repr, examples))
    assert all(len({e.prompt.source for e in pack}) == 1 for step in steps for pack in step)
    short = Schedule(examples, dataclasses.replace(config, max_steps=len(steps) - 1), 0)
    assert short.ends == [len(steps) // 2, len(steps) - 1]


def test_test_only_families_are_never_trained_on(dataset):
    examples = load_examples(dataset, timed_devices(dataset)[0])
    for seed in range(5):
        config = Config()
        config.data.split_seed, config.data.test = seed, 0
        assert split(examples, config)["test"].families == ["quantise", "sobel"]
    assert split(examples.of_families(["sobel"]), config)["train"].families == ["sobel"]


def test_the_studys_arms_run_on_the_bundled_set_with_no_device(tmp_path):
    assert sum(file.stat().st_size for file in (ROOT / "datasets").rglob("*")) < 5e6
    rows = pd.read_parquet(locate_dataset("bundled"), filters=[("family", "==", "sobel")])
    rows.to_parquet(tmp_path / "more.parquet")
    arms = "experiment=study_whole,study_untrained"
    args = ["dataset=bundled", "data.max_families=8", "data.also_test=more.parquet", "out=study"]
    args += ["train.max_steps=3", "model.layers=1", "--json"]
    env = {"OCL_ICD_VENDORS": str(tmp_path)}
    done = run("llmperf.finetune", "-m", arms, *args, cwd=tmp_path, env=env)
    whole, untrained = map(json.loads, done.stdout.splitlines())
    assert whole["also_test"]["more.parquet"]["families"] == ["sobel"]
    assert "fast" in whole["test"]["scores"] and "fast" not in untrained["test"]["scores"]

    before = llmperf.predict(SAXPY, 4096, model=tmp_path / untrained["model"])
    moved = shutil.move(tmp_path / untrained["model"], tmp_path / "moved")
    assert llmperf.predict(SAXPY, 4096, model=moved) == before
    random = load_file(moved / "base/model.safetensors")["model.norm.weight"]
    assert (random == 1).all()
