"""Learnt costs: work = the sum of amounts, each at a price that a small network reads off traits.

Whether a compiler vectorises a kernel, say, changes the price of its arithmetic and not that of its
memory. The sum keeps the time in proportion to the work, beyond the sizes that were seen too.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmperf.physics.model import Floats

Table = NDArray[np.float32]

# Traits move a price by at most this much from its usual one, in the log.
MOST_CHANGE = 4.0
# The log of an amount of zero.
ABSENT = -1e4


def table_of(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> Table:
    values = [[row.get(name, 0) for name in names] for row in rows]
    return np.array(values, np.float32).reshape(len(rows), len(names))


def log_amounts(amounts: Table) -> Table:
    return np.where(amounts > 0, np.log(np.maximum(amounts, 1e-9)), np.float32(ABSENT))


def packed(arrays: Sequence[NDArray[Any]]) -> str:
    return base64.b64encode(b"".join(array.astype("<f4").tobytes() for array in arrays)).decode()


@dataclass(frozen=True)
class Costs:
    fixed_ns: float
    traits: dict[str, tuple[float, float, float, float]]  # least, most, mean and deviation
    amounts: dict[str, float]  # the log of each one's usual price
    hidden: tuple[int, ...]
    members: tuple[str, ...]  # each network's weights and biases, layer by layer, in base64
    physical_share: float = 0.0  # of the log work, which steadies it on unfamiliar kernels

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Costs":
        found = cls(
            float(record["fixed_ns"]),
            {
                name: (float(least), float(most), float(mean), float(deviation))
                for name, (least, most, mean, deviation) in record["traits"].items()
            },
            {name: float(price) for name, price in record["amounts"].items()},
            tuple(map(int, record["hidden"])),
            tuple(record["members"]),
            float(record["physical_share"]),
        )
        arrays = [array for layers in found._layers for layer in layers for array in layer]
        arrays += [found._scaling, np.array([*found.amounts.values(), found.fixed_ns])]
        is_whole = found.members and "launch" in found.amounts
        is_positive = found.fixed_ns > 0 and found._scaling[3].min() > 0
        is_positive &= 0 <= found.physical_share <= 1
        if not (is_whole and is_positive and all(np.isfinite(own).all() for own in arrays)):
            raise ValueError("the learnt costs")
        return found

    @cached_property
    def _scaling(self) -> Table:
        return np.array([*self.traits.values()], np.float32).T

    @cached_property
    def _layers(self) -> list[list[tuple[Table, Table]]]:
        shapes = list(pairwise([len(self.traits), *self.hidden, len(self.amounts)]))
        ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in shapes])[:-1]
        members = []
        for text in self.members:
            pieces = np.split(np.frombuffer(base64.b64decode(text), "<f4"), ends)
            tables = (p.reshape(i + 1, o) for p, (i, o) in zip(pieces, shapes, strict=True))
            members.append([(table[:-1], table[-1]) for table in tables])
        return members

    def standardise(self, traits: Table) -> Table:
        """Beyond what was seen, a price stays as it was at the edge."""
        least, most, mean, deviation = self._scaling
        return np.asarray((np.clip(traits, least, most) - mean) / deviation)

    def log_work(self, traits: Table, amounts: Table) -> Floats:
        """The members' mean, for tables in the order of our names."""
        inputs = self.standardise(traits).astype(np.float64)
        usual, found = log_amounts(amounts) + np.array([*self.amounts.values()]), []
        for *hidden, (weights, biases) in self._layers:
            state = inputs
            for own_weights, own_biases in hidden:
                state = state @ own_weights + own_biases
                state = state * (1 + np.tanh(state / 2)) / 2  # SiLU
            changes = MOST_CHANGE * np.tanh((state @ weights + biases) / MOST_CHANGE)
            found.append(np.logaddexp.reduce(usual + changes, axis=1))
        return np.asarray(np.mean(found, axis=0))

    def blended(self, log_work: Floats, physical_fixed_ns: float, busy_ns: Floats) -> Floats:
        physical = np.log(max(physical_fixed_ns - self.fixed_ns, 0) + busy_ns)
        return np.asarray(log_work + self.physical_share * (physical - log_work))
