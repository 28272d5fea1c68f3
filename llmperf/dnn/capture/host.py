"""The little that a capture really computes: ids, masks and counters."""

from typing import Any

import torch

from llmperf.dnn.capture.describing import name_of
from llmperf.dnn.capture.hollow import Hollow
from llmperf.dnn.capture.shapes import found_in, mapped


def evaluated(func: Any, args: Any, kwargs: Any) -> list[torch.Tensor] | None:
    """None if only a GPU has a kernel for it."""
    args, kwargs = mapped((args, kwargs), Hollow, _contents_or_room)
    if "device" in kwargs:
        kwargs |= {"device": torch.device("cpu")}
    try:
        return found_in(func(*args, **kwargs), torch.Tensor)
    except RuntimeError:
        return None


def _contents_or_room(tensor: Hollow) -> torch.Tensor:
    contents = tensor.contents()
    if contents is None:
        return torch.empty((), dtype=tensor.form.dtype).expand(tensor.form.shape)
    return contents


def stays_on_host(func: Any, args: Any, kwargs: Any, operands: list[torch.Tensor]) -> bool:
    """Plain numbers that are kept in tensors, as an optimizer's count of steps is."""
    if any(isinstance(t, Hollow) or t.is_meta or t.dim() or t.requires_grad for t in operands):
        return False
    if str(kwargs.get("device", "cpu")) != "cpu":
        return False
    sizes = [arg for arg in args if isinstance(arg, (list, tuple)) and arg]
    if operands:
        if name_of(func).startswith("_foreach"):
            return True
        is_growing = name_of(func) in ("unsqueeze", "stack")
        return not is_growing and all(isinstance(size[0], torch.Tensor) for size in sizes)
    return func is torch.ops.aten.scalar_tensor.default or (bool(args) and args[0] in ([], ()))
