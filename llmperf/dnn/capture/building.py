"""Build a model of any size in no memory."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

_INITIALISERS = {"normal_", "uniform_", "trunc_normal_", "kaiming_uniform_", "erfinv_", "clamp_"}


class _Uninitialised(TorchFunctionMode):
    """Drawing a meta tensor's values does nothing, slowly."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        first = args[0] if args else (kwargs or {}).get("tensor")
        if getattr(func, "__name__", "") in _INITIALISERS and getattr(first, "is_meta", False):
            return first
        return func(*args, **(kwargs or {}))


def _emptied(module: Any, name: str, weight: Any) -> Any:
    if weight is None or weight.is_meta or torch.nn.parameter.is_lazy(weight):
        return None
    return torch.nn.Parameter(weight.to("meta"), weight.requires_grad)


@contextmanager
def without_weights() -> Iterator[None]:
    """Each parameter goes to the meta device as it is registered, before its memory is touched.

    Other tensors stay real, since constructors compute with them and models branch on buffers.
    """
    hook = register_module_parameter_registration_hook(_emptied)
    try:
        with _Uninitialised(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        hook.remove()
