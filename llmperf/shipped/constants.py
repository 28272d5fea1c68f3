"""The physical model's constants: nominal ones, moved for all GPUs, for a kind, and for one GPU."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace as Columns

import numpy as np

from llmperf.physics.gpu_time import Times, times_of
from llmperf.physics.nominal import NOMINAL
from llmperf.shipped.table import Table


@dataclass(frozen=True)
class Constants:
    changes: Mapping[str, Mapping[str, float]]  # logs of factors, by circle and constant
    nominal: Mapping[str, float] = field(default_factory=NOMINAL.copy)  # as it was at the fit

    def of(self, circles: Sequence[str]) -> list[float]:
        own = [self.changes.get(circle, {}) for circle in circles]
        starts = {name: self.nominal.get(name, value) for name, value in NOMINAL.items()}
        return [v * math.exp(sum(c.get(name, 0) for c in own)) for name, v in starts.items()]

    def columns(self, table: Table) -> Columns:
        values = np.array(list(map(self.of, table.circles))).T[:, table.gpu_index]
        return Columns(**dict(zip(NOMINAL, values, strict=True)))

    def times(self, table: Table) -> Times:
        return times_of(Columns(**table.figures), self.columns(table), np)
