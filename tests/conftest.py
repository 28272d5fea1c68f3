import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from llmperf.analysis.analyzer import Job
from llmperf.analysis.subject import prepare
from llmperf.core import Launch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M"
SAXPY = """
__kernel void saxpy(float a, __global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}
"""
FEW = [
    "launches.bands=4",
    "launches.growth=16",
    "launches.local_sizes=[64]",
    "launches.memory_mb=2",
]


def job_of(source, gsize, lsize=None, args=None):
    return Job.of(prepare(source), Launch.of(gsize, lsize), args)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLMPERF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def command(module, *args):
    return [sys.executable, "-m", module, *map(str, args)]


def run(module, *args, cwd, env=None, ok=True):
    done = subprocess.run(
        command(module, *args),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def refusal(module, *args, cwd, env=None):
    """The one-line error of a command that must fail."""
    last = run(module, *args, cwd=cwd, env=env, ok=False).stderr.splitlines()[-1]
    assert "error: " in last and len(last) < 500
    return last


@pytest.fixture(scope="session")
def workdir(tmp_path_factory):
    """A folder in which collect has run, with its default output."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "src").mkdir()
    for name in ("activation", "polynomial", "quantise", "scan", "sobel", "stream"):
        (folder / "src" / f"{name}.cl").write_text((ROOT / "kernels" / f"{name}.cl").read_text())
    run("llmperf.collect", "source=src", "experiment=quick", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def dataset(workdir):
    return workdir / "outputs/dataset"


@pytest.fixture(scope="session")
def model(workdir):
    """The real base model, fine-tuned on real times."""
    run("llmperf.finetune", "experiment=quick", "train.epochs=2", cwd=workdir)
    return workdir / "outputs/model"


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of small random models, by architecture, with the real tokenizer."""
    import torch
    import transformers as t

    tokenizer = t.AutoTokenizer.from_pretrained(BASE_MODEL)
    common = {"vocab_size": len(tokenizer), "initializer_range": 0.2, "bos_token_id": 0}
    common |= {
        "eos_token_id": 0,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "hidden_size": 32,
    }
    configs = {
        "llama": t.LlamaConfig(intermediate_size=64, num_key_value_heads=2, **common),
        "codegen": t.CodeGenConfig(rotary_dim=4, n_positions=256, **common),
        "gpt2": t.GPT2Config(n_positions=256, **common),
        "bloom": t.BloomConfig(**common),
    }
    folders = {}
    for name, config in configs.items():
        torch.manual_seed(0)
        folders[name] = tmp_path_factory.mktemp(name)
        t.AutoModelForCausalLM.from_config(config).save_pretrained(folders[name])
        tokenizer.save_pretrained(folders[name])
    return folders
