"""Build a model of any size in no memory."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from llmperf.dnn.capture.routing import without_devices
from llmperf.dnn.capture.shapes import found_in, mapped

_INITIALISERS = {"normal_", "uniform_", "trunc_normal_", "kaiming_uniform_", "erfinv_", "clamp_"}
# These compare two tensors' kinds, or put one in the other's place.
_AS_GIVEN = {"_has_compatible_shallow_copy_type", "__set__"}


class _Uninitialised(TorchFunctionMode):
    """Whatever a constructor works out from a weight is without data too."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if "meta" not in map(str, found_in((args, kwargs), (str, torch.device))):
            func, args, kwargs = without_devices(func, args, kwargs)
        tensors = found_in((args, kwargs), torch.Tensor)
        if name in _AS_GIVEN or not any(tensor.is_meta for tensor in tensors):
            return func(*args, **kwargs)
        if name in _INITIALISERS and tensors[0].is_meta:
            return tensors[0]  # drawing a meta tensor's values does nothing, slowly
        if name == "copy_" and not tensors[0].is_meta:
            return tensors[0].zero_()
        args, kwargs = mapped((args, kwargs), torch.Tensor, lambda tensor: tensor.to("meta"))
        return func(*args, **kwargs)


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
