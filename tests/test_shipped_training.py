"""`experiment=shipped`, from a table of simulated times to a folder that predicts."""

import itertools
import json

import pandas as pd
import pytest
from conftest import refusal, run
from test_import_linked import commit_of

from llmperf import analyze, predict
from llmperf.config import Config
from llmperf.core import Launch
from llmperf.shipped.language import Base
from llmperf.shipped.training import teaching
from llmperf.shipped.training.lessons import Lesson

GBS = {"T4": 100, "V100": 500}  # far from their true bandwidths, which a fit must then overrule
SETTINGS = ("experiment=shipped", "gpus.folds=2", "gpus.generated=0", "model.layers=1")


def summing(count):
    terms = " + ".join(f"a[i + {k} * get_global_size(0)]" for k in range(count))
    body = f"int i = get_global_id(0); b[i] = {terms};"
    return f"kernel void k(global float *a, global float *b) {{ {body} }}"


def time_ns(count, items, device, is_test):
    return (3000 + 4 * (count + 1) * items / GBS[device]) * (3 if is_test else 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The test family is planted to be three times as slow, which only a leak could foretell."""
    folder = tmp_path_factory.mktemp("gpus")
    (folder / "tables").mkdir()
    commit = commit_of(folder / "clone", {f"{n}.cl": summing(n) for n in range(1, 9)})
    rows = [
        {"repo": "a/b", "commit": commit, "files": [f"{n}.cl"], "kernel": "k", "family": f"f{n}"}
        | {"gsize": [items], "lsize": [256], "args": "[null, null]", "protocol": "profiler"}
        | {"device": device, "set": "narrow" if n > 6 else "wide"}
        | {"time_ns": time_ns(n, items, device, n == 3)}
        for n in range(1, 9)
        for items in (1 << 22, 1 << 24)
        for device in GBS
    ]
    pd.DataFrame(rows).to_parquet(folder / "tables/times.parquet")
    (folder / "tables/splits.csv").write_text("family,split\nf2,validation\nf3,test\n")
    run("llmperf", "import", "tables", "--sources", "clone", "-o", "outputs/gpu", cwd=folder)
    return folder, json.loads(run("llmperf.finetune", *SETTINGS, "--json", cwd=folder).stdout)


def test_figures_come_from_fits_that_did_not_see_the_family(trained):
    figures = trained[1]
    test = figures["ablation"]["with arguments"]["all"]
    assert test["whole"]["rows"] == 4
    assert test["whole"]["median_error"] == pytest.approx(2 / 3, abs=0.08)
    assert figures["narrow sets"]["narrow"]["all"]["fast"]["median_error"] < 0.2
    assert figures["reference"]["with arguments"]["whole"]["median_error"] < 0.2
    left_out = figures["gpu left out"]["with arguments"]["t4"]["fast"]
    assert left_out["median_error"] > test["fast"]["median_error"] + 0.05


def test_the_folder_predicts_what_was_scored(trained):
    folder, figures = trained
    model, errors = folder / "outputs/shipped/held_out", []
    for items, device in itertools.product((1 << 22, 1 << 24), GBS):
        found = predict(summing(3), items, 256, device=device, model=model)
        errors.append(abs(found.time_ns / time_ns(3, items, device, True) - 1))
    scored = figures["ablation"]["without arguments"]["all"]["whole"]
    assert sum(errors) / 4 == pytest.approx(scored["mape"], abs=1e-3)
    found = predict(summing(9), 1 << 24, 256, device="T4", model=folder / "outputs/shipped")
    assert found.time_ns == pytest.approx(time_ns(9, 1 << 24, "T4", False), rel=0.25)


def test_the_same_run_is_not_repeated_and_another_is_refused(trained):
    done = run("llmperf.finetune", *SETTINGS, cwd=trained[0])
    assert "this very run" in done.stderr and "| with arguments | 4 | 1 |" in done.stdout
    assert "overwrite=true" in refusal("llmperf.finetune", *SETTINGS, "seed=1", cwd=trained[0])


def test_a_cpus_times_are_refused(dataset, tmp_path):
    message = refusal("llmperf.finetune", *SETTINGS, f"dataset={dataset}", cwd=tmp_path)
    assert "not in the GPU table" in message


def test_teaching_that_was_stopped_goes_on_to_the_same_weights(tmp_path, tiny_models, monkeypatch):
    monkeypatch.setattr(teaching, "_SAVE_EVERY", 2)
    config, base = Config(), Base(str(tiny_models["llama"]), None, 1, 64)
    lessons = [Lesson([summing(n)], [analyze(summing(n), 4096, 64)]) for n in range(1, 5)]

    def taught(name, most_steps=99):
        steps = []

        def on_step(count):
            steps.append(count)
            if len(steps) > most_steps:
                raise KeyboardInterrupt

        reader = teaching.teach(config, base, lessons, tmp_path / name, "run", on_step)
        return steps[0], reader.read([summing(9)], [Launch.of(4096, 64)]).tolist()

    with pytest.raises(KeyboardInterrupt):
        taught("stopped", 3)
    (tmp_path / "damaged").write_text("not a checkpoint")
    (resumed_at, resumed), (began_at, unbroken) = taught("stopped"), taught("damaged")
    assert (resumed_at, began_at) == (2, 0) and resumed == unbroken
