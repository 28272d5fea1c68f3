"""Check training on a CUDA device, in about a minute, with no network and no OpenCL.

It trains small random LLaMA and CodeGen models on invented times, so it says nothing of accuracy.
Needs torch, transformers, peft, accelerate and SciPy.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # so that a bare checkout will do

from llmperf.config import TrainConfig
from llmperf.core import Launch
from llmperf.model import checkpoint
from llmperf.model.base import add_adapter, load_base
from llmperf.model.card import FROM_TEXT
from llmperf.model.examples import Example, fit_regression, log_times, numbers
from llmperf.model.network import Network
from llmperf.model.prompt import text_prompt
from llmperf.model.regression import Regression
from llmperf.model.spool import Spool
from llmperf.model.training import Schedule, Trainer, make_accelerator
from llmperf.model.weights import weight_dtype

SIZES = {"vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0}
CONFIGS = (
    transformers.LlamaConfig(intermediate_size=128, **SIZES),
    transformers.CodeGenConfig(rotary_dim=8, **SIZES),
)


def invented_examples() -> list[Example]:
    """Sources of one length, so that only their text tells their cost."""
    examples = []
    for function, cost in (("fabs", 1), ("sqrt", 4), ("tanh", 16), ("erfc", 64)):
        source = f"kernel void k(global float *a) {{ *a = {function}(*a); }}"
        for launch in (Launch((1 << n,), (64,)) for n in range(10, 22)):
            prompt = text_prompt(source, launch)
            examples.append(Example(function, "k", launch, prompt, cost * launch.items))
    return examples


def save_base(config: transformers.PretrainedConfig, folder: str) -> None:
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    bytewise = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
    )
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=bytewise).save_pretrained(folder)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def network_on(device: torch.device, folder: str, regression: Regression) -> Network:
    tokenizer, base = load_base(folder, None, weight_dtype(device))
    return Network(tokenizer, add_adapter(base, 8, 16).to(device), regression, 256)


def check(config: transformers.PretrainedConfig, on_cpu: bool) -> bool:
    examples = invented_examples()
    prompts, targets = [example.prompt for example in examples], log_times(examples)
    regression = fit_regression(examples)
    settings = TrainConfig(epochs=40, learning_rate=5e-3, cpu=on_cpu)
    accelerator, spool = make_accelerator(settings), Spool()
    spool.add((example, False) for example in examples)
    schedule = Schedule(spool.sorted({e.family: e.family for e in examples}), settings, 0)
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        save_base(config, folder)
        network = network_on(accelerator.device, folder, regression)
        trainer = Trainer(network, accelerator, schedule, settings.learning_rate)
        trainer.begin([])
        list(trainer.run([], Path(folder) / checkpoint.FILE, "check", lambda: None))
        trainer.resume(Path(folder) / checkpoint.FILE)
        reference = network_on(torch.device("cpu"), folder, regression)
    checkpoint.restore(reference, trainer.state.best)
    reference.shares_encoding = False
    predicted, apart = (
        np.logaddexp(regression.log_fixed_ns, own.outputs(prompts)[:, FROM_TEXT])
        for own in (network, reference)
    )
    before, after = (
        np.abs(p - targets).mean() for p in (regression.log_time(numbers(prompts)), predicted)
    )
    gap = np.abs(predicted - apart).max()
    # bf16 keeps three digits, and the head magnifies what it loses.
    passed = bool(network.shares_encoding and after < before / 2 and gap < 0.15)
    precision = "bf16" if accelerator.mixed_precision == "bf16" else "fp32"
    print(
        f"{config.model_type} on {accelerator.device} ({precision}): "
        f"error {before:.2f} -> {after:.2f}, gap to separate fp32 prompts on the CPU {gap:.1e}: "
        f"{'passed' if passed else 'FAILED'}"
    )
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="try the check itself, without a GPU")
    options = parser.parse_args()
    if not options.cpu:
        if not torch.cuda.is_available():
            sys.exit("torch sees no CUDA device: install a CUDA build of it, or add --cpu.")
        print(torch.cuda.get_device_name())
    transformers.logging.disable_progress_bar()
    results = [check(config, options.cpu) for config in CONFIGS]
    sys.exit(not all(results))
