"""Send Python's calls of torch down the paths that they take with tensors on a GPU."""

from functools import cache, partial
from types import FunctionType
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from llmperf.dnn.capture import autocast, fused
from llmperf.dnn.capture.hollow import Hollow, is_sparse
from llmperf.dnn.capture.recorder import Recorder
from llmperf.errors import ModelError

DENSE_GRADIENT = "Sparse gradients are taken as dense ones, which costs more time and memory."
_READERS = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__)
_MOVERS = (torch.Tensor.cuda, torch.Tensor.cpu, torch.Tensor.pin_memory)
_SPARSE_PRODUCTS = ("mm", "spmm", "_sparse_mm", "matmul", "__matmul__")
_CPU = torch.device("cpu")


@cache
def _opened(func: Any) -> Any:
    """A Python function of torch, such that a mode sees the calls inside it and not itself."""
    names = func.__globals__ | {"has_torch_function": lambda _: False}
    return FunctionType(func.__code__, names, func.__name__, func.__defaults__, func.__closure__)


def _is_device(value: Any) -> bool:
    return isinstance(value, (str, torch.device, int)) and not isinstance(value, bool)


def without_devices(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The same call, for a machine with no GPU: every device that a model names is the one."""
    if func in _MOVERS:
        return lambda tensor: tensor, args[:1], {}
    place = args[0].device if func is torch.Tensor.to else _CPU
    if func is torch.Tensor.to and args[1:] and _is_device(args[1]):
        args = (args[0], place, *args[2:])
    return func, args, kwargs | {"device": place} if _is_device(kwargs.get("device")) else kwargs


class Routing(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._fused: dict[Any, Any] = {
            functional.scaled_dot_product_attention: fused.attention,
            functional.dropout: fused.dropout,
            torch.dropout: lambda input, p, train: fused.dropout(input, p, train),
            functional.rms_norm: partial(fused.rms_norm, recorder),
            torch.rms_norm: partial(fused.rms_norm, recorder),
            functional.embedding: partial(self._with_dense_gradient, functional.embedding),
            functional.embedding_bag: partial(self._with_dense_gradient, functional.embedding_bag),
            torch.lstm_cell: partial(fused.cell, recorder),
            torch.gru_cell: partial(fused.cell, recorder),
            **{getattr(torch, n): partial(fused.recurrent, recorder, n) for n in fused.GATES},
        }

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__":
            return func(*args)
        if func is functional.multi_head_attention_forward:
            with self:
                return _opened(func)(*args, **kwargs)
        if func in _READERS and isinstance(args[0], Hollow):
            with _disable_current_modes():
                return func(self._recorder.fetch(args[0]).clone(), *args[1:], **kwargs)
        is_setting_data = name == "__set__" and func.__self__ is torch.Tensor.data
        if is_setting_data and all(isinstance(arg, Hollow) for arg in args):
            args[0].form, args[0].block = args[1].form, args[1].block
        if name in ("_pack_padded_sequence", "_pad_packed_sequence"):
            return self._packing(func, args)
        if isinstance(func, HigherOrderOperator):
            return self._higher_order(func, args)
        if name in _SPARSE_PRODUCTS and is_sparse(args[0]):
            return fused.sparse_product(self._recorder, *args)
        func, args, kwargs = without_devices(func, args, kwargs)
        return autocast.call(self._fused.get(func, func), name, args, kwargs)

    def _higher_order(self, func: Any, args: Any) -> Any:
        if func.name() != "cond":
            raise ModelError(
                f"The model calls {func.name()}, whose kernels only a compiler makes: predict a "
                "version that has plain operators, such as scaled_dot_product_attention."
            )
        condition, if_true, if_false, operands = args
        with self:
            return (if_true if condition else if_false)(*operands)

    def _with_dense_gradient(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("sparse") and torch.is_grad_enabled():
            self._recorder.warnings[DENSE_GRADIENT] = None
        return func(*args, **kwargs | {"sparse": False})

    def _packing(self, func: Any, args: Any) -> Any:
        """These two read their lengths straight from the host's memory."""
        data, lengths, is_batch_first = args[:3]
        with _disable_current_modes():
            counts = self._recorder.read(lengths) if isinstance(lengths, Hollow) else lengths
            shape = torch.zeros(*data.shape[: 2 if func.__name__.startswith("_pack") else 1], 1)
            room, found = func(shape, counts, *args[2:])
        if func.__name__.startswith("_pack"):
            steps = data.transpose(0, 1) if is_batch_first else data
            return steps.flatten(0, 1)[: len(room)].clone(), found
        padding = data.new_zeros(room.numel() - len(data), *data.shape[1:])
        return torch.cat([data, padding]).view(*room.shape[:2], *data.shape[1:]), found
