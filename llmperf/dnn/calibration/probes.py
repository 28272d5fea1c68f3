"""Single layers of random sizes, which between them use every kind of operator."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Probe:
    layer: nn.Module
    inputs: tuple[torch.Tensor, ...]
    mode: str
    optimizer: str | None = None


class _Calling(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


class _Weights(nn.Module):
    """Nearly all of its step is the optimizer's."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.zeros(max(rows // 4, 1), width) for _ in range(4))

    def forward(self) -> Any:
        return sum(weight.sum() for weight in self.weights)


def _layers(draw: random.Random, scale: int) -> Iterator[tuple[nn.Module, Shapes]]:
    def size(least: int, most: int) -> int:
        return int(round(2 ** draw.uniform(least, most) / 8) * 8) or 1

    def matrix() -> tuple[int, int]:
        return scale * size(5, 12), size(6, 11)

    def images() -> tuple[int, int, int, int]:
        side = draw.choice((7, 14, 28, 56))
        return scale * draw.choice((2, 4, 8, 16)), max(size(8, 12) // side // 8 * 8, 8), side, side

    for _ in range(2):
        rows, width = scale * size(4, 11), size(6, 11)
        yield nn.Linear(width, size(6, 11)), [(rows, width)]
        shape, taps = images(), draw.choice((1, 3, 3))
        channels = draw.choice((3, *[shape[1]] * 5))
        stride, filters = draw.choice((1, 1, 2)), shape[1] * draw.choice((1, 2))
        layer = nn.Conv2d(channels, filters, taps, stride, taps // 2, bias=False)
        yield layer, [(shape[0], channels, *shape[2:])]
    heads, length, width = scale * size(3, 6), size(5, 9), draw.choice((32, 64))
    yield _Calling(torch.bmm), [(heads, length, width), (heads, width, length)]
    yield _Calling(functional.scaled_dot_product_attention), [(2, heads // 2, length, width)] * 3
    shape, taps = images(), draw.choice((3, 5, 7))
    yield nn.Conv2d(shape[1], shape[1], taps, 1, taps // 2, groups=shape[1], bias=False), [shape]
    shape = images()
    yield nn.BatchNorm2d(shape[1]), [shape]
    yield draw.choice((nn.MaxPool2d, nn.MaxPool2d, nn.AvgPool2d))(2), [images()]
    width = size(6, 9)
    yield draw.choice((nn.LSTM, nn.GRU))(width, width), [(size(3, 6), scale * size(3, 6), width)]
    rows, width = matrix()
    yield nn.LayerNorm(width), [(rows, width)]
    yield nn.Softmax(-1), [matrix()]
    yield draw.choice((nn.ReLU, nn.GELU, nn.SiLU))(), [matrix()]
    yield _Calling(draw.choice((torch.add, torch.mul))), [matrix()] * 2
    rows, width = matrix()
    yield _Calling(torch.add), [(rows, width), (width,)]
    yield _Calling(lambda x: x.transpose(1, 2).contiguous()), [(scale, size(5, 11), 8, 64)]
    yield _Calling(partial(torch.sum, dim=draw.randrange(2))), [matrix()]


def probes(seed: int, scale: int) -> Iterator[Probe]:
    """Without end. `scale` multiplies the batches, for a device that needs more to fill it."""
    draw = random.Random(seed)
    for turn in count():
        mode = ("inference", "train")[turn % 2]
        for layer, shapes in _layers(draw, scale):
            inputs = tuple(torch.rand(shape, requires_grad=mode == "train") for shape in shapes)
            yield Probe(layer, inputs, mode)
        rows, width = 2 ** draw.randint(8, 13), 2 ** draw.randint(6, 9)
        yield Probe(nn.Embedding(rows, width), (torch.randint(rows, (scale * 1024,)),), mode)
        yield Probe(_Weights(rows, width), (), "train", draw.choice(("momentum", "adamw")))
