"""Lend a module tensors without data, and give it back exactly as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from llmperf.dnn.capture.hollow import Hollow, is_sparse
from llmperf.dnn.capture.recorder import Recorder
from llmperf.errors import ModelError


def _watch(module: torch.nn.Module, name: str, recorder: Recorder) -> None:
    if not isinstance(module, torch.jit.ScriptModule):
        module.register_forward_pre_hook(lambda *_: recorder.enter(name), prepend=True)
        module.register_forward_hook(lambda *_: recorder.enter(None), always_call=True)


def _holders(module: torch.nn.Module) -> list[Any]:
    return [module._parameters, module._buffers, vars(module)]


def _restore(holder: Any, held: Any) -> None:
    if isinstance(holder, list):
        holder[:] = held
        return
    if isinstance(holder, dict):
        holder.clear()
    for key, value in held.items():
        holder[key] = value


@contextmanager
def borrowed(model: torch.nn.Module, recorder: Recorder) -> Iterator[dict[int, Hollow]]:
    """Yields the stand-ins by the ids of the tensors that they replace. Tied weights stay tied."""
    modules = dict(model.named_modules())
    kept: list[tuple[Any, Any]] = []
    for module in modules.values():
        kept += [(holder, dict(holder.items())) for holder in _holders(module)]
        # Hooks, and whatever a forward pass might append its activations to.
        kept += [(own, copy(own)) for own in vars(module).values() if isinstance(own, list | dict)]
    modes = [module.training for module in modules.values()]
    stand_ins: dict[int, Hollow] = {}

    def stand_in(tensor: torch.Tensor) -> Hollow:
        if is_lazy(tensor):
            raise ModelError("The model has lazy layers with no shapes yet: call it once first.")
        if id(tensor) not in stand_ins:
            is_weight = isinstance(tensor, torch.nn.Parameter)
            made = Hollow.like(tensor, recorder.memory, with_contents=not is_weight)
            made._is_param = is_weight
            made.requires_grad_(tensor.requires_grad and tensor.is_leaf)
            stand_ins[id(tensor)] = made
        return stand_ins[id(tensor)]

    try:
        for name, module in modules.items():
            for holder in _holders(module):
                for key, value in list(holder.items()):
                    if isinstance(value, torch.Tensor) and not is_sparse(value):
                        holder[key] = stand_in(value)
            _watch(module, name, recorder)
        yield stand_ins
    finally:
        for holder, held in kept:
            _restore(holder, held)
        for module, was_training in zip(modules.values(), modes, strict=True):
            module.training = was_training
        for tensor, gradient in recorder.outsiders.values():
            tensor.grad = gradient
