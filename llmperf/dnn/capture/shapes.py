"""The layouts of an operator's results, from PyTorch's meta kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from llmperf.dnn.capture.hollow import Hollow, Layout

aten = torch.ops.aten


class Result(NamedTuple):
    form: Layout
    source: int | None  # the operand whose memory it shares
    is_source: bool  # it is that very operand


def mapped(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """An operator's arguments or results, with `change` made to each of `kind`."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (list, tuple)):
        changed = [mapped(item, kind, change) for item in value]
        return changed if isinstance(value, list) else tuple(changed)
    if isinstance(value, dict):
        return {key: mapped(item, kind, change) for key, item in value.items()}
    return value


def found_in(value: Any, kind: Any) -> list[Any]:
    if isinstance(value, kind):
        return [value]
    found: list[Any] = []
    for item in (
        value.values()
        if isinstance(value, dict)
        else value
        if isinstance(value, (list, tuple))
        else ()
    ):
        if type(item) is not int:  # as most are
            found += found_in(item, kind)
    return found


def signature(value: Any) -> Any:
    """Equal for calls whose results have equal layouts."""
    if isinstance(value, Hollow):
        return value.form
    if isinstance(value, (list, tuple)):
        return tuple([signature(item) for item in value])
    # 1 equals 1.0, but they promote differently.
    return (value, type(value)) if isinstance(value, (float, bool)) else value


def _grouped_product(first: torch.Tensor, second: torch.Tensor, offsets: Any) -> torch.Tensor:
    """The meta kernel takes only bf16, though the real one takes any type."""
    if first.dim() == second.dim():
        groups = len(offsets) if first.dim() == 2 else len(first)
        return first.new_empty(groups, first.shape[-2], second.shape[-1])
    return first.new_empty(first.shape[-2], second.shape[-1])


def _batch_norm(source: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
    """The meta kernel is a decomposition, which takes longer than all the rest of a capture."""
    if any(own is not None and own.shape != source.shape[1:2] for own in rest[:4]):
        raise RuntimeError(f"batch norm got {source.shape[1]} channels, which it does not have")
    kept = source.new_empty(source.shape[1] * rest[4], dtype=torch.float32)
    return torch.empty_like(source), kept, torch.empty_like(kept)


def _as_cudnn(result: torch.Tensor) -> torch.Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return torch.empty_like(result, memory_format=formats.get(result.dim()))


def plan(func: Any, args: Any, kwargs: Any) -> Any:
    """What `func` returns, with a Result for each tensor."""
    if func.__name__.startswith("_foreach") and not func._schema.returns:
        return None  # its meta kernel would take a millisecond for each weight
    operands = found_in((args, kwargs), Hollow)
    metas = [operand.form.meta() for operand in operands]
    remaining = iter(metas)
    args, kwargs = mapped((args, kwargs), Hollow, lambda _: next(remaining))
    if any(own.name == "device" and own.kwarg_only for own in func._schema.arguments):
        kwargs |= {"device": torch.device("meta")}
    kwargs.pop("pin_memory", None)
    storages = [meta.untyped_storage()._cdata for meta in metas]
    returned: Any
    if func.__name__.startswith("_grouped_mm."):
        returned = _grouped_product(args[0], args[1], args[2] if args[2:] else None)
    elif func is aten.native_batch_norm.default:
        returned = _batch_norm(*args)
    else:
        returned = func(*args, **kwargs)
    is_convolution = func in (aten.convolution.default, aten.convolution_backward.default)
    if is_convolution and any(operand.form.is_channels_last for operand in operands[-3:]):
        returned = mapped(returned, torch.Tensor, _as_cudnn)

    def result(tensor: torch.Tensor) -> Result:
        storage = tensor.untyped_storage()._cdata
        source = storages.index(storage) if storage in storages else None
        is_source = source is not None and tensor is metas[source] and func._schema.is_mutable
        return Result(Layout.of(tensor), source, is_source)

    return mapped(returned, torch.Tensor, result)
