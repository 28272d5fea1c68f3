"""A data set's groups of configurations, each timed in full on one GPU, as tuning problems."""

import gc
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from llmperf.data.timings import Timed, read_timings
from llmperf.tuning.problem import LSIZE_NAMES
from llmperf.tuning.space import Space

# The other devices of clblast were timed by a host's clock, or are of unknown make.
SETS = {"klaraptor": None, "clblast": "tesla-k40", "tuning-hub": None, "tuning-hub-gemm": None}


@dataclass(frozen=True)
class Group:
    name: str
    rows: list[Timed]

    @cached_property
    def space(self) -> Space:
        """Its parameters are the macros that vary, or if none does, the local size."""
        names = [k for k in self.rows[0].defines if len({row.defines[k] for row in self.rows}) > 1]
        return Space.listing(
            [
                {k: int(row.defines[k]) for k in names}
                or dict(zip(LSIZE_NAMES, row.lsize, strict=False))
                for row in self.rows
            ]
        )

    @cached_property
    def slowdowns(self) -> np.ndarray:
        times_ns = np.array([row.time_ns for row in self.rows])
        return times_ns / times_ns.min()


def read_groups(dataset: Path, sets: list[str]) -> list[Group]:
    rows = defaultdict(list)
    for row in read_timings(dataset):
        if row.group and row.set in sets and SETS[row.set] in (None, row.device):
            rows[row.group].append(row)
    gc.freeze()  # or each collection would walk every row
    return [Group(name, rows[name]) for name in sorted(rows)]


def geometric_mean(values) -> float:
    return float(np.exp(np.mean(np.log(values))))
