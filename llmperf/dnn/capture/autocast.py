"""CUDA's autocast on the CPU's, which lowers the same products but keeps other things in fp32.

The lists are those of ATen/autocast_mode.h, by the names under which Python calls them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from llmperf.dnn.capture.shapes import found_in, mapped

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_LOWERED = {"einsum", "mv", "addmv", "addr", "multi_dot", "linalg_multi_dot", "chain_matmul"}
_LOWERED |= {"lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
_RAISED = {
    *("acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p", "sinh"),
    *("reciprocal", "rsqrt", "tan", "pow", "__pow__", "__rpow__", "__rtruediv__", "__rdiv__"),
    *("softplus", "layer_norm", "rms_norm", "group_norm", "cosine_similarity", "normalize"),
    *("dist", "pdist", "cdist", "renorm", "logsumexp", "interpolate", "norm"),
}
# These read the narrow type and write fp32, with no copy between.
_WIDENING = {"prod", "softmax", "log_softmax", "cumprod", "cumsum", "sum", "linalg_vector_norm"}
# These take the widest type among their operands.
_PROMOTED = {"addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot", "scatter_add"}
_ONLY_ON_CPU = {"pad", "avg_pool3d", "max_pool3d", "adaptive_avg_pool3d", "adaptive_max_pool3d"}
_NARROW = (torch.float16, torch.bfloat16)


@contextmanager
def autocasting(precision: str) -> Iterator[None]:
    """CUDA's flag is set too, so that a model can see it and clear it."""
    was_enabled = torch.is_autocast_enabled("cuda")
    dtype, was = DTYPES.get(precision), torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", dtype is not None)
    torch.set_autocast_dtype("cuda", dtype or was)
    try:
        with torch.autocast("cpu", dtype or torch.bfloat16, enabled=dtype is not None):
            yield
    finally:
        torch.set_autocast_enabled("cuda", was_enabled)
        torch.set_autocast_dtype("cuda", was)


def _is_on() -> bool:
    return torch.is_autocast_enabled("cpu") and torch.is_autocast_enabled("cuda")


def _cast(value: Any, dtype: torch.dtype) -> Any:
    eligible = (torch.float32, *_NARROW)
    return mapped(value, torch.Tensor, lambda t: t.to(dtype) if t.dtype in eligible else t)


def _has_fp32(value: Any) -> bool:
    return any(tensor.dtype == torch.float32 for tensor in found_in(value, torch.Tensor))


def lowered(value: Any) -> Any:
    """With its tensors in autocast's type, if that is on."""
    return _cast(value, torch.get_autocast_dtype("cpu")) if _is_on() else value


def call(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if not torch.is_autocast_enabled("cpu"):
        return func(*args, **kwargs)
    if name in _ONLY_ON_CPU or not _is_on():
        torch.set_autocast_enabled("cpu", False)
        try:
            return func(*args, **kwargs)
        finally:
            torch.set_autocast_enabled("cpu", True)
    if name in _LOWERED:
        args, kwargs = lowered((args, kwargs))
    elif name in _RAISED or (name in _PROMOTED and _has_fp32((args, kwargs))):
        args, kwargs = _cast((args, kwargs), torch.float32)
    elif name in _WIDENING and args and getattr(args[0], "dtype", None) in _NARROW:
        is_stated = kwargs.get("dtype") or any(isinstance(arg, torch.dtype) for arg in args)
        dim = args[1] if args[1:] else kwargs.get("dim")
        is_fused = name == "softmax" and args[0].dtype == torch.float16
        if is_fused and not is_stated and isinstance(dim, int):
            return torch._softmax(args[0], dim, True)
        kwargs = kwargs if is_stated else kwargs | {"dtype": torch.float32}
    return func(*args, **kwargs)
