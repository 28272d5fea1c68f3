import re

import pandas as pd
import pytest
import yaml
from conftest import FEW, SAXPY, refusal, run
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from llmperf.cli.overrides import presets, rewrite


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("collect", ["sorce=x"], "did you mean source"),
        ("collect", ["+launches.bandz=3"], "did you mean launches.bands"),
        ("collect", ["train.epochs=3"], "collect has no setting"),
        ("collect", ["launches.target_ms=5000"], "from 0.001 to 500"),
        ("collect", ["launches.local_sizes=[]"], "list of sizes"),
        ("collect", ["my_kernels"], "key=value"),
        ("collect", ["source=nowhere"], "nowhere does not exist"),
        ("collect", ["include_dirs=nowhere"], "include folder nowhere"),
        ("finetune", ["epochs=3"], "did you mean train.epochs"),
        ("finetune", ["train.epochs=many"], "many"),
        ("finetune", ["train.epochs=0"], "above zero"),
        ("finetune", ["train.learning_rate=nan"], "learning_rate"),
        ("finetune", ["train.precision=fp8"], "one of auto"),
        ("finetune", ["model=smolm2-135m"], "choose from .*smollm2-135m"),
        ("finetune", ["experiment=quik"], "choose from .*quick"),
        ("finetune", ["seed=1,2"], "multirun"),
        ("finetune", ["--multirun", "train.epochs=1,0"], "above zero"),
        ("evaluate", ["split=dev"], "one of test"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, name, args, message):
    assert re.search(message, refusal(f"llmperf.{name}", *args, cwd=tmp_path))
    assert not list(tmp_path.iterdir())


@given(st.text("ab é'\"\\=,()[]/-*:{}", min_size=1).map("x".__add__))
def test_any_path_reaches_hydra_as_typed(path):
    (override,) = rewrite([f"out={path}"], ["out"], "collect")
    assert OverridesParser.create().parse_override(override).value() == path


@pytest.mark.parametrize(
    "preset",
    [f"{g}={p}" for g in ("model", "data", "experiment") for p in presets(g) if p != "custom"],
)
def test_every_preset_composes(tmp_path, preset):
    shown = yaml.safe_load(run("llmperf.finetune", preset, "--cfg", "job", cwd=tmp_path).stdout)
    assert "/" in shown["model"]["name"]
    assert "no data set" in refusal("llmperf.finetune", preset, cwd=tmp_path)


def test_help_lists_only_the_commands_own_settings(tmp_path):
    text = run("llmperf.collect", "--help", cwd=tmp_path).stdout
    assert "launches.target_ms=10.0" in text and "experiment=" in text and "train." not in text


def test_a_sweep_with_defines_and_awkward_paths(tmp_path):
    (folder := tmp_path / "mes noyaux (é)").mkdir()
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/h.h").write_text("#define SCALE (K * J)")
    (folder / "k.cl").write_text('#include "h.h"\n' + SAXPY.replace("a *", "SCALE *"))
    args = [f"source={folder}", "include_dirs=[my headers]", "defines.K=1,2", "defines.J=(1+2)"]
    run("llmperf.collect", "--multirun", *args, *FEW, "out=sweep", cwd=tmp_path)
    for k in (1, 2):
        rows = pd.read_parquet(tmp_path / f"sweep/defines.K={k}")
        assert set(rows.defines) == {f'{{"J": "(1+2)", "K": "{k}"}}'} and "ok" in set(rows.status)
