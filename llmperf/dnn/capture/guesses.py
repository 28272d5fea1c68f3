"""Contents for the choices that a model makes on its activations: always an even split."""

from typing import Any

import torch

from llmperf.dnn.capture.hollow import Layout

# Operators that choose by rank, and the place of `dim` among their arguments.
_CHOOSING = {"topk": 2, "argmax": 1, "argmin": 1, "max": 1, "min": 1, "sort": 1, "multinomial": 9}
_THRESHOLDS = ("gt", "ge", "lt", "le", "greater", "less")


def even_split(name: str, args: Any, kwargs: Any, result: Layout) -> torch.Tensor | None:
    """For a result of the operator `name`, whose operand is unknown. None if it is no choice."""
    if not result.shape or not result.items:
        return None
    if name in _THRESHOLDS and result.dtype == torch.bool:
        return _chequered(result.shape)
    if name not in _CHOOSING or result.dtype != torch.int64:
        return None
    given = args[_CHOOSING[name] :]
    dim, shape = given[0] if given else kwargs.get("dim", -1), args[0].form.shape
    if not isinstance(dim, int):
        return None
    choices = shape[dim]
    taken = result.shape[dim] if len(result.shape) == len(shape) else 1
    rows = torch.arange(result.items // taken)[:, None]
    # A sort names every choice and the model keeps the first few, so each row starts one further.
    picks: torch.Tensor = (
        rows * (1 if taken == choices else taken) + torch.arange(taken)
    ) % choices
    if taken == 1:
        return picks.reshape(result.shape)
    others = [n for axis, n in enumerate(result.shape) if axis != dim % len(shape)]
    return picks.reshape(*others, taken).movedim(-1, dim)


def _chequered(shape: tuple[int, ...]) -> torch.Tensor:
    """True for half of every row and of every column."""
    board = torch.ones((), dtype=torch.bool)
    for size in shape:
        board = board[..., None] ^ (torch.arange(size) % 2 == 1)
    return board


def stand_in(form: Layout, answer: bool) -> torch.Tensor:
    """For unknown contents that the model reads. One number on its own is `answer`."""
    if form.items == 1:
        return torch.full(form.shape, answer, dtype=form.dtype)
    if form.dtype == torch.bool:
        return _chequered(form.shape)
    return torch.full(form.shape, form.dtype.is_floating_point, dtype=form.dtype)
