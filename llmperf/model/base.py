"""Load a pretrained causal language model, and give it a LoRA adapter."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import torch
import transformers

from llmperf.errors import BaseUnavailable, ModelError, first_line
from llmperf.files import user_path

# In a card: the base model lies in the model's own folder, having no weights elsewhere.
OWN_BASE = "./base"
_CONNECT_S = 10


def has_fast_bf16(device: torch.device) -> bool:
    """Where bf16 is emulated it is several times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", cpuinfo.read_text()))


def locate(name: str) -> str:
    """A hub name as it is, a folder as a path that works from anywhere."""
    path = user_path(name)
    if path.is_dir():
        return str(path.resolve())
    if not re.fullmatch(r"[\w][\w.-]*(/[\w.-]+)?", name):
        raise ModelError(
            f"The base model folder {name} does not exist: restore it, or set model.name to a "
            "folder or hub name."
        )
    return name


@contextmanager
def enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise ModelError(
            "The GPU ran out of memory: free it, or hide it with CUDA_VISIBLE_DEVICES=. To train, "
            "lower model.layers, model.max_source_tokens or train.launches_per_source."
        ) from None


def cached_commit(name: str) -> str | None:
    """The commit at which a hub model's main branch was loaded; None for a folder."""
    if Path(name).is_dir():
        return None
    path = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
    return Path(path).parent.name if isinstance(path, str) else None


def _load(name: str, layers: int | None, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    config = transformers.AutoConfig.from_pretrained(name, **options)
    if layers is not None and layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if not tokenizer("kernel", add_special_tokens=False).input_ids:
        raise ValueError("its tokenizer's files are missing")
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        name, config=config, dtype=dtype, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := [key for key in report["missing_keys"] if "lm_head" not in key]:
        raise ValueError(f"its weights lack {min(missing)}")
    return tokenizer, model


def load_base(
    name: str, layers: int | None, dtype: torch.dtype, revision: str | None = None
) -> tuple[Any, Any]:
    """The tokenizer and the model's first `layers`, from the cache if they are there."""
    name = locate(name)
    transformers.logging.set_verbosity_error()  # layers left out would be listed as surprises
    huggingface_hub.logging.set_verbosity_error()  # as would each retry of a lost connection
    options = {"revision": revision or "main", "trust_remote_code": False}
    for offline in (True, False):
        # Quiet from the cache, but a download shows its progress.
        transformers.logging.enable_progress_bar()
        if offline:
            transformers.logging.disable_progress_bar()
        try:
            if not offline and not Path(name).is_dir():
                # One try, since a download retries for half a minute where there is no network.
                url = huggingface_hub.hf_hub_url(name, "config.json", revision=revision)
                huggingface_hub.get_hf_file_metadata(url, timeout=_CONNECT_S)
            return _load(name, layers, dtype, local_files_only=offline, **options)
        except Exception as error:  # each library below has errors of its own
            cause = first_line(error)
    failure = BaseUnavailable(
        f"Cannot load the base model {name} ({cause}). Check the name and the connection to "
        "huggingface.co, or set model.name to a folder with its safetensors and tokenizer."
    )
    failure.cause = cause
    raise failure


def randomise(model: Any) -> Any:
    """The same architecture, as it is before any training."""
    return transformers.AutoModelForCausalLM.from_config(model.config, dtype=model.dtype)


def add_adapter(model: Any, rank: int, alpha: float) -> Any:
    """LoRA on each linear map of the layers in use, named so that it fits the whole model too."""
    kinds = (torch.nn.Linear, transformers.pytorch_utils.Conv1D)
    inside = set(model.base_model.modules())
    maps = {n: m for n, m in model.named_modules() if isinstance(m, kinds) and m in inside}
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=alpha,
        target_modules="|".join(map(re.escape, maps)),
        fan_in_fan_out=any(not isinstance(m, torch.nn.Linear) for m in maps.values()),
    )
    return peft.get_peft_model(model, config)
