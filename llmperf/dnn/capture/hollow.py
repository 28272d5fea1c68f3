"""Tensors without data, and the count of the memory that they stand for.

They say that they are on the CPU, so that capture is the same on every build of PyTorch. They are
not PyTorch's fake tensors, which libraries recognise and answer with their slower, traceable paths.
"""

from math import prod
from typing import Any, NamedTuple

import torch

from llmperf.errors import ModelError

# Contents up to this size are followed where they are known: ids, masks and routing.
MOST_FOLLOWED = 1 << 20


def is_sparse(tensor: torch.Tensor) -> bool:
    return tensor.layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype)

    @property
    def items(self) -> int:
        return prod(self.shape)

    @property
    def size_bytes(self) -> int:
        """Of its distinct items: a broadcast dimension repeats the same ones."""
        sizes = (n for n, stride in zip(self.shape, self.strides, strict=True) if stride or not n)
        return prod(sizes) * self.dtype.itemsize

    @property
    def span(self) -> int:
        """The items of storage that it reaches into."""
        steps = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + steps + 1 if self.items else 0

    @property
    def is_channels_last(self) -> bool:
        return len(self.shape) > 3 and self.strides[1] == 1 and self.strides[-1] > 1

    def on(self, storage: torch.UntypedStorage) -> torch.Tensor:
        empty = torch.empty(0, dtype=self.dtype, device=storage.device)
        return empty.set_(storage, self.offset, self.shape, self.strides)

    def meta(self) -> torch.Tensor:
        whole = torch.empty(self.span, dtype=self.dtype, device="meta")
        return whole.as_strided(self.shape, self.strides, self.offset)


class Memory:
    def __init__(self) -> None:
        self.live_bytes = self.peak_bytes = 0

    def change(self, size_bytes: int) -> None:
        self.live_bytes += size_bytes
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)


class Block:
    """An allocation, which lasts as long as any view of it."""

    def __init__(self, memory: Memory, size_bytes: int) -> None:
        self.memory, self.size_bytes = memory, size_bytes
        self.contents: torch.UntypedStorage | None = None
        self.is_assumed = False  # the contents come from an even split, not from the inputs
        memory.change(size_bytes)

    def __del__(self) -> None:
        self.memory.change(-self.size_bytes)


class Hollow(torch.Tensor):
    form: Layout
    block: Block
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, form: Layout, block: Block) -> "Hollow":
        made = torch.Tensor._make_wrapper_subclass(
            cls, form.shape, form.strides, form.offset, dtype=form.dtype, device=torch.device("cpu")
        )
        made.form, made.block = form, block
        return made

    def __init__(self, form: Layout, block: Block) -> None:
        pass

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise RuntimeError(f"{func} was given a tensor that is left from llmperf's capture")

    def __repr__(self) -> str:  # type: ignore[override]
        return f"tensor(..., size={self.form.shape}, dtype={self.form.dtype})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self.form.shape else repr(self)

    @classmethod
    def allocate(cls, form: Layout, memory: Memory) -> "Hollow":
        return cls(form, Block(memory, form.span * form.dtype.itemsize))

    @classmethod
    def like(cls, tensor: torch.Tensor, memory: Memory, *, with_contents: bool) -> "Hollow":
        """Of a tensor as it would be after a copy to the GPU."""
        if tensor.layout != torch.strided or tensor.is_nested:
            raise ModelError(
                "The model computes with a nested or sparse tensor, of which only the product of "
                "a given sparse matrix is captured: predict it with padded, dense ones."
            )
        form = Layout.of(tensor)._replace(offset=0)
        if form.span != form.items:
            form = Layout.of(torch.empty(form.shape, dtype=form.dtype, device="meta"))
        made = cls.allocate(form, memory)
        if with_contents and not tensor.is_meta and made.form.items <= MOST_FOLLOWED:
            made.fill(tensor.detach())
        return made

    def contents(self) -> torch.Tensor | None:
        return None if self.block.contents is None else self.form.on(self.block.contents)

    def fill(self, values: torch.Tensor) -> None:
        storage = torch.zeros(self.block.size_bytes, dtype=torch.uint8).untyped_storage()
        self.form.on(storage).copy_(values)
        self.block.contents = storage
