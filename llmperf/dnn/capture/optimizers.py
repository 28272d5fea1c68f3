"""The optimizer of a captured step, in the foreach form that PyTorch picks on a GPU."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch

from llmperf.errors import ConfigError

_NAMED: dict[str, Any] = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


def check_optimizer(optimizer: Any) -> None:
    if isinstance(optimizer, str) and optimizer.strip().lower() in _NAMED:
        return
    if not (
        optimizer is None or callable(optimizer) or isinstance(optimizer, torch.optim.Optimizer)
    ):
        raise ConfigError(
            f"optimizer={optimizer!r:.60} cannot work: give one of {', '.join(_NAMED)}, a "
            "torch.optim optimizer or its class, or None."
        )


def _as_dense(kind: Any) -> Any:
    """Since sparse gradients are captured as dense ones."""
    return torch.optim.Adam if kind is torch.optim.SparseAdam else kind


def make_optimizer(
    optimizer: Any, weights: Sequence[torch.Tensor], stand_ins: Mapping[int, torch.Tensor]
) -> torch.optim.Optimizer:
    """A user's own optimizer lends its class and settings, and is left as it is."""
    made: Any
    if isinstance(optimizer, str):
        made = _NAMED[optimizer.strip().lower()](weights)
    elif not isinstance(optimizer, torch.optim.Optimizer):
        made = _as_dense(optimizer)(weights)
    elif all(id(p) in stand_ins for group in optimizer.param_groups for p in group["params"]):
        made = _as_dense(type(optimizer))(
            [
                group | {"params": [stand_ins[id(p)] for p in group["params"]]}
                for group in optimizer.param_groups
            ]
        )
    else:
        raise ConfigError("The optimizer holds another model's weights: give this model's own.")
    for group in made.param_groups:
        if group.get("foreach", False) is None and not group.get("fused"):
            group["foreach"] = True
    return cast(torch.optim.Optimizer, made)
