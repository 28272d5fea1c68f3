import json
import shutil
import subprocess
import time

import pandas as pd
import pytest
import torch
import yaml
from conftest import BASE_MODEL, SAXPY, command, refusal, run
from safetensors.torch import load_file

import llmperf
from llmperf import LlmperfError
from llmperf.data.inventory import choose_device, timed_devices
from llmperf.model.card import Card
from llmperf.model.evaluation import select
from llmperf.model.loading import load_examples


def test_a_run_leaves_its_config_metrics_and_plots(model):
    assert yaml.safe_load((model / "config.yaml").read_text())["model"]["name"] == BASE_MODEL
    metrics = json.loads((model / "metrics.json").read_text())
    assert metrics["best_step"] == min(metrics["validation_loss"], key=lambda pair: pair[1])[0]
    families = Card.read(model).families
    assert sorted(map(len, families.values())) == [1, 2, 3]
    assert families["test"] == ["quantise", "sobel"]
    assert metrics["test"]["families"] == families["test"]
    for plot in ("loss.png", "predicted_vs_measured.png"):
        assert (model / plot).read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error:.*missing adapter keys")
def test_the_adapter_is_standard_and_has_learnt(model):
    import peft

    loaded = peft.AutoPeftModelForCausalLM.from_pretrained(model)
    updates = [weight for name, weight in loaded.named_parameters() if "lora_B" in name]
    assert len(updates) == 2 * 7 and all(weight.abs().sum() > 0 for weight in updates)


def test_evaluate_repeats_the_runs_own_figures(workdir, model):
    found = json.loads(run("llmperf.evaluate", "out=report", "--json", cwd=workdir).stdout)
    saved = json.loads((model / "metrics.json").read_text())["test"]
    assert list(found["scores"]) == [
        "model",
        "fast",
        "physical",
        "text_only",
        "regression",
        "sizes",
        "constant",
    ]
    assert found["counted_rows"] == found["rows"]
    for name, scores in found["scores"].items():
        assert scores == pytest.approx(saved["scores"][name], abs=0.01)
    assert (workdir / "report/test.png").exists()


def test_the_text_only_experiment_counts_nothing(dataset, tiny_models, tmp_path):
    args = [f"dataset={dataset}", f"model={tiny_models['llama']}", "experiment=text_only"]
    found = json.loads(run("llmperf.finetune", *args, "--json", cwd=tmp_path).stdout)
    assert list(found["test"]["scores"]) == ["model", "regression", "sizes", "constant"]
    assert llmperf.predict(SAXPY, 1 << 22, model=tmp_path / "outputs/model").bound == "unknown"


def test_only_training_kernels_get_an_adjustment(model):
    card = Card.read(model)
    assert card.adjustments and card.adjustments.keys() <= set(card.codes["train"])


def test_a_renamed_copy_of_a_training_kernel_is_not_unseen(dataset, model, tmp_path):
    card, rows = Card.read(model), pd.read_parquet(dataset)
    copies = rows[rows.family == card.families["train"][0]].assign(family="copy")
    copies["source"] = "// a new remark\n" + copies.source
    pd.concat([copies, rows[rows.family.isin(card.families["test"])]]).to_parquet(
        tmp_path / "a.parquet"
    )
    unseen = select(load_examples(tmp_path, card.device), card, "test")
    assert {example.family for example in unseen} == set(card.families["test"])


def test_a_killed_run_resumes_to_the_very_same_weights(dataset, tiny_models, tmp_path):
    args = [f"dataset={dataset}", f"model={tiny_models['codegen']}", "train.epochs=25"]
    args += ["train.learning_rate=0.003", "data.validation=0", "train.cpu=true"]
    run("llmperf.finetune", *args, "out=whole", cwd=tmp_path)
    first = subprocess.Popen(command("llmperf.finetune", *args, "out=killed"), cwd=tmp_path)
    while not (tmp_path / "killed/checkpoint.safetensors").exists():
        assert first.poll() is None
        time.sleep(0.02)
    time.sleep(0.5)
    first.kill()
    first.wait()
    with pytest.raises(LlmperfError, match="unfinished"):
        llmperf.predict(SAXPY, 64, model=tmp_path / "killed")
    assert "from step" in run("llmperf.finetune", *args, "out=killed", cwd=tmp_path).stderr
    for name in ("adapter_model.safetensors", "head.safetensors"):
        whole, resumed = (load_file(tmp_path / out / name) for out in ("whole", "killed"))
        assert all(torch.equal(whole[key], resumed[key]) for key in whole)
    losses = json.loads((tmp_path / "killed/metrics.json").read_text())["training_loss"]
    assert sum(losses[-20:]) < 0.8 * sum(losses[:20])


def test_a_finished_model_is_kept_unless_overwriting_is_asked(workdir, dataset, model, tmp_path):
    shutil.copytree(model, tmp_path / "copy")
    args = [f"dataset={dataset}", "out=copy", "experiment=quick"]
    assert "already" in run("llmperf.finetune", *args, "train.epochs=2", cwd=tmp_path).stderr
    assert "overwrite=true" in refusal("llmperf.finetune", *args, cwd=tmp_path)
    assert Card.read(tmp_path / "copy") == Card.read(model)
    run("llmperf.finetune", *args, "overwrite=true", cwd=tmp_path)
    assert Card.read(tmp_path / "copy").run_id != Card.read(model).run_id


def test_a_sweep_over_precisions_on_a_single_family(dataset, tiny_models, tmp_path):
    pd.read_parquet(dataset).query("family == 'sobel'").to_parquet(tmp_path / "one.parquet")
    args = ["dataset=one.parquet", f"model={tiny_models['llama']}", "train.precision=fp32,bf16"]
    done = run("llmperf.finetune", "-m", *args, "--json", cwd=tmp_path)
    assert "no family is held out" in done.stderr
    folders = [json.loads(line)["model"] for line in done.stdout.splitlines()]
    assert folders == [f"outputs/model/train.precision={name}" for name in ("fp32", "bf16")]
    exact, rough = (llmperf.predict(SAXPY, 4096, model=tmp_path / folder) for folder in folders)
    assert exact.time_ns != rough.time_ns and "interval is a guess" in rough.warnings[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:0], "no timed launch .no rows"),
        (lambda rows: rows.assign(status="crashed"), r"no timed launch .\d+ crashed"),
        (lambda rows: rows.drop(columns="source"), "no column 'source'"),
        (lambda rows: rows.assign(format_version=2), "upgrade llmperf"),
        (lambda rows: rows.assign(time_ns=-1.0), "damaged .time_ns is -1"),
        (lambda rows: rows.assign(args="[]"), "damaged"),
        (
            lambda rows: pd.concat(
                [
                    rows,
                    rows.assign(
                        device_info=rows.device_info.str.replace('"name": "', '"name": "x')
                    ),
                ]
            ),
            "set data.device",
        ),
    ],
)
def test_unusable_data_is_explained(dataset, tmp_path, change, message):
    change(pd.read_parquet(dataset)).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(LlmperfError, match=message):
        load_examples(tmp_path, choose_device(timed_devices(tmp_path), None))


def test_an_empty_folder_names_the_next_step(tmp_path):
    assert "python -m llmperf.collect" in refusal("llmperf.finetune", "dataset=.", cwd=tmp_path)


def test_no_base_model_names_the_next_step(dataset, tmp_path):
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    message = refusal("llmperf.finetune", f"dataset={dataset}", cwd=tmp_path, env=env)
    assert BASE_MODEL in message and "model.name" in message
