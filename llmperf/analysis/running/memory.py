"""What a run's loads read. An address is a region's number, shifted, plus an offset.

Global memory holds the user's arrays, guesses, or numbers like those that the harness generates. It
is never written. Local and private memory are kept, where a branch or an address comes from them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmperf.analysis.facts.code import Code
from llmperf.analysis.facts.regions import Region
from llmperf.analysis.ir.nodes import Instruction, Operand, Type
from llmperf.analysis.running.fills import Guesses
from llmperf.analysis.running.lanes import Lanes
from llmperf.analysis.running.values import (
    Value,
    constant,
    dtype_of,
    is_compound,
    scrambled,
    where,
)
from llmperf.arguments import FLOAT_RANGE, Argument, Buffer

_SHIFT = 50
# A region starts in the middle of its range, so that an index below zero stays in it.
_MIDDLE = 1 << _SHIFT - 1
_MAX_SCRATCH_BYTES = 64 << 20
_USUAL_LOCAL_BYTES = 48 << 10
# Nothing says what a variable or a buffer behind a struct holds: small counts and indices, mostly.
_UNKNOWN = Buffer(0, 1, 17)
_INDIRECT_ROW_BYTES = 1 << 16
# Counting down hands out the same numbers as counting up, so one work-item is still the last.
_COUNTING = ("add", "sub", "uinc_wrap", "udec_wrap")
_ATOMICS: dict[str, Any] = {"add": np.add, "sub": np.subtract, "min": np.fmin, "max": np.fmax}

Bytes = NDArray[np.uint8]


def start_of(region: int) -> int:
    return (region << _SHIFT) + _MIDDLE


def region_at(address: Value) -> Value:
    return address >> _SHIFT


def _write(into: Bytes, at: int, operand: Operand) -> None:
    type_, value = operand
    if isinstance(value, bytes):
        into[at : at + len(value)] = np.frombuffer(value, np.uint8)
    elif isinstance(value, tuple):
        for (offset, _), part in zip(type_.members(), value, strict=False):
            _write(into, at + offset, part)
    elif value:
        raw = np.frombuffer(constant(operand).tobytes(), np.uint8)
        into[at : at + len(raw)] = raw


def initial_bytes(initial: Operand) -> Bytes:
    content = np.zeros(min(initial.type.size, _MAX_SCRATCH_BYTES), np.uint8)
    _write(content, 0, initial)
    return content


def _typed(content: Bytes, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(content, dtype, len(content) // np.dtype(dtype).itemsize)


class Contents:
    """What each region holds when a launch starts."""

    def __init__(
        self, code: Code, tables: dict[int, Bytes], arguments: Sequence[Argument], local_bytes: int
    ) -> None:
        self.regions, self.known = code.regions.all, dict(tables)
        self.buffers: dict[int, Buffer] = {}
        self.guesses = Guesses()
        self.sizes = [region.size_bytes for region in self.regions]
        for index, region in enumerate(self.regions):
            given = None if region.parameter is None else arguments[region.parameter]
            if region.member_offset is not None:
                self._point_member_at(index, region)
            elif isinstance(given, bytes) and region.space == "argument":
                self.known[index] = np.frombuffer(
                    given.ljust(region.size_bytes, b"\0"), np.uint8
                ).copy()
            elif isinstance(given, Buffer):
                self.buffers[index], self.sizes[index] = given, given.size_bytes
                if given.data is not None:
                    self.known[index] = np.frombuffer(given.data, np.uint8)
            elif region.space == "local" and not region.size_bytes:
                self.sizes[index] = local_bytes or _USUAL_LOCAL_BYTES

    def _point_member_at(self, index: int, region: Region) -> None:
        """A null pointer in a struct stays null."""
        owner = next(i for i in self.known if self.regions[i].parameter == region.parameter)
        member = self.known[owner][region.member_offset :][:8]
        if member.any():
            member[:] = np.array([start_of(index)]).view(np.uint8)

    def read(self, index: int, offset: Value, type_: Type, pointee: int) -> Value:
        dtype = dtype_of(type_)
        if index in self.known and len(table := _typed(self.known[index], dtype)):
            return table.take(offset // table.itemsize, mode="clip")
        buffer = self.buffers.get(index, _UNKNOWN)
        element = offset // type_.size
        if type_.kind == "ptr":
            return start_of(pointee) + element * _INDIRECT_ROW_BYTES
        noise = scrambled(element + (index << _SHIFT))
        if type_.kind == "float":
            low, high = FLOAT_RANGE
            return (low + noise * ((high - low) / 2**31)).astype(dtype)
        if buffer.step:
            return (element * buffer.step + (noise * buffer.step >> 31)).astype(dtype)
        span = max(min(buffer.high, 2**type_.bits, 2**31) - buffer.low, 1)
        return (buffer.low + (noise * span >> 31)).astype(dtype)


class Memory:
    def __init__(self, code: Code, contents: Contents, lanes: Lanes) -> None:
        self._code, self._contents, self._lanes = code, contents, lanes
        self._scratch: dict[int, tuple[Bytes, NDArray[np.bool_], Value, int] | None] = {}
        self._atomics: dict[Instruction, int] = {}

    def _regions(self, found: Instruction, address: Value) -> list[int]:
        if len(origins := self._code.regions.of(found.args[0])) == 1:
            return list(origins)
        count = len(self._contents.regions)
        return [i for i in np.unique(region_at(address))[:8].tolist() if 0 <= i < count] or [0]

    def _kept(self, index: int) -> tuple[Bytes, NDArray[np.bool_], Value, int] | None:
        """A scratch region's bytes, which of them are written, each lane's start, and its size."""
        if index not in self._scratch:
            size = self._contents.sizes[index] + -self._contents.sizes[index] % 8
            groups, width = self._lanes.shape
            shape = (groups, width if self._contents.regions[index].space == "private" else 1)
            total, self._scratch[index] = size * math.prod(shape), None
            if 0 < total <= _MAX_SCRATCH_BYTES:
                starts = np.arange(0, total, size).reshape(shape)
                self._scratch[index] = (
                    np.zeros(total, np.uint8),
                    np.zeros(total, bool),
                    starts,
                    size,
                )
        return self._scratch[index]

    def load(self, found: Instruction, address: Value, type_: Type) -> Value:
        if is_compound(type_):
            return tuple(self.load(found, address + at, part) for at, part in type_.members())
        result, pointee = None, self._code.regions.loaded.get(found.name, 0)
        fill = self._contents.guesses.fills.get(found)
        for index in self._regions(found, address):
            offset = address - start_of(index)
            if kept := self._scratch.get(index):
                content, is_written, starts, size = kept
                at = starts + np.clip(offset, 0, size - 1)
                table = _typed(content, dtype_of(type_))
                value, is_known = table.take(at // table.itemsize), is_written.take(at)
                if not is_known.all():
                    value = where(is_known, value, self._contents.read(index, at, type_, pointee))
            elif fill is not None and index not in self._contents.known:
                value = fill.at(index, offset, type_)
            else:
                value = self._contents.read(index, offset, type_, pointee)
            result = value if result is None else where(region_at(address) == index, value, result)
        return result

    def store(
        self, found: Instruction, address: Value, value: Value, mask: Value, type_: Type
    ) -> None:
        if is_compound(type_):
            for (at, member), part in zip(type_.members(), value, strict=False):
                self.store(found, address + at, part, mask, member)
            return
        for index in self._regions(found, address):
            if self._contents.regions[index].is_scratch and (kept := self._kept(index)):
                content, is_written, starts, size = kept
                offset = address - start_of(index)
                is_inside = mask & (offset >= 0) & (offset < size)
                ats, values, is_inside = np.broadcast_arrays(starts + offset, value, is_inside)
                slots = ats[is_inside] // value.itemsize
                _typed(content, value.dtype)[slots] = values[is_inside]
                is_written.view(f"u{value.itemsize}")[slots] = (
                    0x0101010101010101 >> 64 - 8 * value.itemsize
                )

    def _update(self, found: Instruction, address: Value, value: Value, mask: Value) -> None:
        """Of local memory by an atomic. One that is no sum, minimum or maximum just stores."""
        combine = _ATOMICS.get(found.detail.lstrip("uf"))
        if combine is None:
            self.store(found, address, value, mask, found.args[-1].type)
        for index in self._regions(found, address) if combine else ():
            if combine and (kept := self._scratch.get(index)):
                content, _, starts, size = kept
                offset = np.clip(address - start_of(index), 0, size - 1)
                at, values, mask = np.broadcast_arrays(starts + offset, value, mask)
                combine.at(_typed(content, value.dtype), at[mask] // value.itemsize, values[mask])

    def atomic(self, found: Instruction, mask: Value, address: Value, *values: Value) -> Value:
        """As if the work-items took turns, and no compare-and-swap had to try again."""
        value = values[0]
        if self._code.space[found] == "local" and not is_compound(found.args[-1].type):
            self._update(found, address, values[-1], mask)
        if found.detail == "cmpxchg":
            return (value, np.True_) if is_compound(found.type) else value
        if found.detail not in _COUNTING or found.type.kind != "int":
            return constant(Operand(found.type, None))
        turn = self._atomics[found] = self._atomics.get(found, -1) + 1
        grid = self._lanes.grid
        # Only the lanes that are here take a turn, and other groups are taken to have as many.
        takers = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, (1, grid.width))).cumsum(-1)
        earlier = np.int64(turn)
        if self._code.space[found] != "local":
            group = self._lanes.ask("rank", 0)[:, :1] // grid.group_items
            earlier = earlier * math.prod(grid.groups) + group
        counts = takers[..., -1]
        usual = counts.sum() / max(np.count_nonzero(counts), 1)
        rank = (earlier * usual).astype(np.int64) + np.maximum(takers - 1, 0)
        return (rank * (abs(value) if found.detail in ("add", "sub") else 1)).astype(value.dtype)
