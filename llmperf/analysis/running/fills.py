"""Made-up contents, as functions of the place that is read."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Instruction, Type
from llmperf.analysis.running.values import Value, dtype_of, scrambled, where

# Between a mesh's indices and shuffled ones; chosen on real programs' times.
_NEAR_SHARE, _NEAR_ELEMENTS = 0.75, 8


def chance(key: Value) -> Value:
    """From zero to one."""
    return scrambled(key) / 2**31


class Spread(NamedTuple):
    """Anywhere from `low` to `high`."""

    low: float
    high: float

    def at(self, region: int, offset: Value, type_: Type) -> Value:
        drawn = chance(offset + (region << 50))
        if type_.kind == "float":
            return (self.low + drawn * (self.high - self.low)).astype(dtype_of(type_))
        # An index of 8 or 16 bits is most likely unsigned.
        high = min(int(self.high), 2 ** (type_.bits - (self.low > 0)) - 1, 2**31 - 1)
        low = min(int(self.low), high)
        return (low + drawn * (high - low + 1)).astype(np.int64).astype(dtype_of(type_))


class Rows(NamedTuple):
    """Rows that follow each other, as those of a CSR matrix."""

    mean_length: float
    stride_bytes: int  # from one row's entry to the next; zero if there is one row
    part: str  # start, end or length
    is_uneven: bool

    def _start(self, row: Value) -> Value:
        return ((row + chance(row) * self.is_uneven) * self.mean_length).astype(np.int64)

    def at(self, region: int, offset: Value, type_: Type) -> Value:
        row = offset // self.stride_bytes if self.stride_bytes else offset * 0
        value = self._start(row + (self.part != "start"))
        value = value - self._start(row) if self.part == "length" else value
        return value.astype(dtype_of(type_))


class Indices(NamedTuple):
    """Into an array of `length`. Most rise with their place, as a mesh's do; others are random."""

    length: float
    per_byte: float  # of their own array, for those that rise

    def at(self, region: int, offset: Value, type_: Type) -> Value:
        anywhere = Spread(0, self.length - 1).at(region, offset, type_)
        near = (offset * self.per_byte + chance(offset + 1) * _NEAR_ELEMENTS) % self.length
        near = near.astype(np.int64).astype(anywhere.dtype)
        return where(chance(~offset) < _NEAR_SHARE, near, anywhere)


class Bits(NamedTuple):
    """All at random, but the sign."""

    def at(self, region: int, offset: Value, type_: Type) -> Value:
        high, low = (scrambled(own + (region << 50)) for own in (offset, ~offset))
        return ((high << 32 | low << 1) >> 64 - type_.bits).astype(dtype_of(type_))


Fill = Spread | Rows | Indices | Bits


class Guesses(NamedTuple):
    """What is taken to be so of data that was not given."""

    fills: Mapping[Instruction, Fill] = {}  # by load
    odds: Mapping[Instruction, float] = {}  # that a comparison holds
    trips: Mapping[Loop, int] = {}  # the most that a loop makes
