"""The state of an unfinished training run, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from llmperf.errors import ModelError, first_line
from llmperf.files import replacing

FILE, VERSION = "checkpoint.safetensors", 1


@dataclass
class TrainingState:
    step: int = 0
    losses: list[float] = field(default_factory=list)  # one a step
    validation: list[tuple[int, float]] = field(default_factory=list)  # step and loss
    best_step: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)


def learnt(network: nn.Module) -> dict[str, Tensor]:
    """All that training changes: the adapter and the head."""
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    return trained | {name: b for name, b in network.named_buffers() if name.startswith("head.")}


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().clone() for name, tensor in learnt(network).items()}


@torch.no_grad()
def restore(network: nn.Module, tensors: dict[str, Tensor]) -> None:
    for name, tensor in learnt(network).items():
        tensor.copy_(tensors[name])


def write(
    path: Path, run_id: str, state: TrainingState, network: nn.Module, optimizer: Any
) -> None:
    tensors = {f"now/{name}": tensor for name, tensor in snapshot(network).items()}
    tensors |= {f"best/{name}": tensor for name, tensor in state.best.items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": tensor.cpu() for name, tensor in moments.items()}
    progress = json.dumps({**vars(state), "best": None})
    metadata = {"version": str(VERSION), "run_id": run_id, "progress": progress}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def run_id_of(path: Path) -> str:
    """Empty for a file that this release cannot resume."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError):
        return ""
    return str(metadata.get("run_id", "")) if metadata.get("version") == str(VERSION) else ""


def read(path: Path, network: nn.Module, optimizer: Any) -> TrainingState:
    groups: dict[str, dict[str, Tensor]] = {"now": {}, "best": {}, "adam": {}}
    try:
        with safe_open(path, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()
        restore(network, groups["now"])
    except (SafetensorError, OSError, KeyError, ValueError, RuntimeError) as cause:
        raise ModelError(
            f"Cannot resume from {path} ({first_line(cause)}): remove it to start again."
        ) from None
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in groups["adam"].items():
        index, _, name = key.partition("/")
        moments.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    return TrainingState(**{**progress, "best": groups["best"]})
