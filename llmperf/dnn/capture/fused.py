"""The layers that a GPU runs as fused kernels, where the CPU would take them apart."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

from llmperf.dnn import operators as ops
from llmperf.dnn.capture.autocast import lowered
from llmperf.dnn.capture.describing import dtype_name
from llmperf.dnn.capture.recorder import Recorder
from llmperf.dnn.operators import Operator

aten = torch.ops.aten

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
_WIDEST_FLASH_HEAD = 256


class _Kernel(torch.autograd.Function):
    """Stands for a kernel that ATen has only in its CUDA builds."""

    @staticmethod
    def forward(
        context: Any,
        recorder: Recorder,
        passes: tuple[list[Operator], list[Operator]],
        shape: Sequence[int],
        kept_items: int,
        *operands: torch.Tensor,
    ) -> torch.Tensor:
        recorder.add(passes[0])
        context.recorder, context.operators = recorder, passes[1]
        context.forms = [(operand.shape, operand.dtype) for operand in operands]
        if any(context.needs_input_grad):
            context.save_for_backward(*operands, operands[0].new_empty(kept_items))
        return operands[0].new_empty(shape)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        context.recorder.add(context.operators)
        wanted = zip(context.forms, context.needs_input_grad[4:], strict=True)
        made = (gradient.new_empty(n, dtype=dtype) if own else None for (n, dtype), own in wanted)
        return (None, None, None, None, *made)


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """Chooses as CUDA's scaled_dot_product_attention does: flash, efficient, or else unfused."""
    query, key, value = lowered((query, key, value))
    backends = torch.backends.cuda
    if query.dim() == key.dim() == 4 and query.dtype != torch.float64:
        if (
            backends.flash_sdp_enabled()
            and query.dtype in (torch.float16, torch.bfloat16)
            and attn_mask is None
            and value.shape[-1] == query.shape[-1] <= _WIDEST_FLASH_HEAD
        ):
            flash = aten._scaled_dot_product_flash_attention
            return flash(query, key, value, dropout_p, is_causal, scale=scale)[0]  # type: ignore[no-any-return]
        if backends.mem_efficient_sdp_enabled() and key.shape[1] == query.shape[1]:
            if attn_mask is not None:
                attn_mask = _additive(attn_mask, query).expand(*query.shape[:3], key.shape[2])
            keeps = torch.is_grad_enabled() and any(t.requires_grad for t in (query, key, value))
            efficient = aten._scaled_dot_product_efficient_attention
            return efficient(query, key, value, attn_mask, keeps, dropout_p, is_causal)[0]  # type: ignore[no-any-return]
    mask = None if attn_mask is None else _additive(attn_mask, query)
    with torch.autocast("cpu", enabled=False):
        return aten._scaled_dot_product_attention_math(  # type: ignore[no-any-return]
            query, key, value, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )[0]


def _additive(mask: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    if mask.dtype != torch.bool:
        return mask.to(query.dtype)
    return torch.where(mask, torch.scalar_tensor(0, dtype=query.dtype), -torch.inf)


def dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    if training and 0 < p < 1 and not inplace:
        return torch.native_dropout(input, p, True)[0]
    return functional.dropout(input, p, training, inplace)


def rms_norm(
    recorder: Recorder,
    input: torch.Tensor,
    normalized_shape: Sequence[int],
    weight: torch.Tensor | None = None,
    eps: float | None = None,
) -> Any:
    width, size = prod(normalized_shape), input.numel() * input.element_size()
    rows = input.numel() // width
    there = ops.streaming(
        "rms_norm", "layer_norm", dtype_name(input.dtype), rows, width, size, size
    )
    back = replace(there, input_bytes=4 * size, direction=ops.INPUT_GRADIENT, kernels=2)
    operands = [input] if weight is None else [input, weight]
    return _Kernel.apply(recorder, ([there], [back]), input.shape, rows, *operands)


def cell(recorder: Recorder, *args: Any) -> Any:
    """Of an LSTM or a GRU: two products, and one kernel for the biases and all the gates."""
    source, state, from_source, from_state, *biases = lowered(args)
    is_lstm = not isinstance(state, torch.Tensor)
    hidden, carried = state if is_lstm else (state, state)
    gates = functional.linear(source, from_source), functional.linear(hidden, from_state)
    sizes = (2 * gates[0].nbytes + hidden.nbytes, gates[0].nbytes + hidden.nbytes)
    rows, width = gates[0].shape
    there = [ops.streaming("cell", "elementwise", dtype_name(source.dtype), rows, width, *sizes)]
    given = (*gates, carried, *(bias for bias in biases if bias is not None))
    made = _Kernel.apply(recorder, (there, there), hidden.shape, rows * width, *given)
    return (made, _Kernel.apply(recorder, ([], []), hidden.shape, 0, made)) if is_lstm else made


def sparse_product(recorder: Recorder, matrix: torch.Tensor, dense: torch.Tensor) -> Any:
    """Each stored item of the matrix, with its two indices, fetches a row of the other."""
    with _disable_current_modes():
        stored, row_bytes = matrix._nnz(), dense.nbytes // len(dense)
    sizes = (stored * (row_bytes + matrix.element_size() + 16), len(matrix) * row_bytes)
    width = prod(dense.shape[1:])
    there = [ops.streaming("sparse_mm", "unknown", dtype_name(dense.dtype), stored, width, *sizes)]
    return _Kernel.apply(recorder, (there, there), (len(matrix), *dense.shape[1:]), 0, dense)


def recurrent(recorder: Recorder, name: str, *args: Any) -> tuple[torch.Tensor, ...]:
    """As cuDNN runs it: for each layer, one product over all time steps, then the recurrence."""
    if isinstance(args[3], bool):
        source, state, weights, has_bias, layers, rate, training, is_two_way, is_batch_first = args
        source = source.transpose(0, 1) if is_batch_first else source
        steps, batch = source.shape[:2]
    else:  # a packed sequence
        source, lengths, state, weights, has_bias, layers, rate, training, is_two_way = args
        steps, batch, is_batch_first = len(lengths), max(len(source) // len(lengths), 1), False
    source, state, weights = lowered((source, state, list(weights)))
    states = list(state) if name == "lstm" else [state]
    ways, gates, dtype = 1 + is_two_way, GATES[name], dtype_name(source.dtype)
    each = len(weights) // (layers * ways)
    for layer in range(layers):
        outputs = []
        for way in range(layer * ways, (layer + 1) * ways):
            own = weights[way * each : (way + 1) * each]
            hidden = len(own[1]) // gates
            gated = functional.linear(source, own[0], own[2] if has_bias else None)
            there = [ops.recurrence(dtype, gates, steps, batch, hidden)]
            back = [replace(there[0], direction=ops.INPUT_GRADIENT)]
            back.append(ops.dense("mm", dtype, 1, gates * hidden, hidden, steps * batch))
            shape = (*gated.shape[:-1], hidden)
            given = (gated, own[1], *own[3:4] * has_bias, *(start[way] for start in states))
            output = _Kernel.apply(recorder, (there, back), shape, prod(shape), *given)
            is_projected = each > 2 + 2 * has_bias
            outputs.append(functional.linear(output, own[-1]) if is_projected else output)
        source = torch.cat(outputs, -1) if is_two_way else outputs[0]
        source = dropout(source, rate, training and layer < layers - 1)
    # The last states are written by the same kernels, and depend on every layer.
    free: tuple[list[Operator], list[Operator]] = ([], [])
    last = (_Kernel.apply(recorder, free, start.shape, 0, source) for start in states)
    return (source.transpose(0, 1) if is_batch_first else source, *last)
