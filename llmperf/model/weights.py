"""A network to and from a model folder: a standard PEFT adapter, and the head beside it."""

import tempfile
from pathlib import Path

import peft
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from llmperf.errors import ModelError, first_line
from llmperf.files import replacing
from llmperf.model.base import has_fast_bf16, load_base
from llmperf.model.card import Card
from llmperf.model.network import Network

_HEAD = "head.safetensors"
_ADAPTER = ("adapter_config.json", "adapter_model.safetensors")


def weight_dtype(device: torch.device) -> torch.dtype:
    """A CPU keeps fp32, so that a prediction does not depend on what is predicted with it."""
    return torch.bfloat16 if device.type == "cuda" and has_fast_bf16(device) else torch.float32


def write_weights(network: Network, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as staging:
        # Left to decide for itself, peft would ask the hub whether the vocabulary has changed.
        network.lm.save_pretrained(staging, save_embedding_layers=False)
        files = {name: (Path(staging) / name).read_bytes() for name in _ADAPTER}
    files[_HEAD] = save({name: t.cpu() for name, t in network.head.state_dict().items()})
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)


def read_network(folder: Path, card: Card) -> Network:
    for name in (*_ADAPTER, _HEAD):
        if not (folder / name).is_file():
            raise ModelError(f"{folder} lacks {name}: copy the whole model folder, or train again.")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer, base = load_base(
        card.base_model, card.layers, weight_dtype(device), card.base_revision
    )
    try:
        lm = peft.PeftModel.from_pretrained(base, str(folder), torch_device="cpu").to(device)
        network = Network(
            tokenizer, lm, card.regression, card.max_source_tokens, corrects_fast=bool(card.counted)
        )
        network.head.load_state_dict(load_file(folder / _HEAD))
    except torch.OutOfMemoryError:
        raise
    except (SafetensorError, KeyError, OSError, RuntimeError, TypeError, ValueError) as cause:
        raise ModelError(
            f"The weights in {folder} are damaged or do not fit {card.base_model} "
            f"({first_line(cause)}): restore them, or train again."
        ) from None
    return network
