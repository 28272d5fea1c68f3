"""Many launches on their GPUs, as the columns that every part of the model works on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llmperf.gpus import Gpu
from llmperf.physics.figures import Case, figures_of
from llmperf.physics.generations import generation_of
from llmperf.physics.model import Floats

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

ALL = "all"


def circles_of(gpu: Gpu) -> tuple[str, ...]:
    """The names under which it shares constants, from the widest to itself alone."""
    lineage = generation_of(gpu).lineage
    return ALL, *("/".join(lineage[: i + 1]) for i in range(len(lineage))), f"={gpu.slug}"


def _kinds(case: Case) -> dict[str, float]:
    """What only the learnt parts see."""
    work = case.work
    assumed = [work.args[name] for name in work.assumed]
    buffers = sum(isinstance(own, dict) and "bytes" in own for own in assumed)
    divisions = work.operations.get("int_div", 0)
    return {
        "made_up_branches": work.data_made_up and work.data_branches,
        "made_up_loops": work.data_made_up and work.data_loops,
        "guessed_limits": case.guessed_limits,
        "assumed_scalars": sum(not isinstance(own, float) for own in assumed) - buffers,
        "assumed_buffers": buffers,
        "dimensions": sum(size > 1 for size in work.gsize),
        "group_width": min(work.lsize[0], 32),
        # Rows whose length is a multiple of a large power of two share the caches' sets.
        "width_twos": math.log2(work.gsize[0] & -work.gsize[0]),
        "divisions": divisions / (1 + sum(work.operations.values())),
        "is_cuda": work.language == "cuda",
        "is_imagined": not work.kernel,
    }


@dataclass(frozen=True)
class Table:
    figures: dict[str, Floats]
    circles: list[tuple[str, ...]]  # of each distinct GPU
    gpu_index: Ints

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Table":
        rows = [figures_of(case) | _kinds(case) for case in cases]
        columns = np.array([list(row.values()) for row in rows], float).T
        gpus: dict[tuple[str, ...], int] = {}
        index = [gpus.setdefault(circles_of(case.gpu), len(gpus)) for case in cases]
        return cls(dict(zip(rows[0], columns.copy(), strict=True)), list(gpus), np.array(index))

    def __len__(self) -> int:
        return len(self.gpu_index)

    def take(self, chosen: Ints | Flags) -> "Table":
        figures = {name: column[chosen] for name, column in self.figures.items()}
        return Table(figures, self.circles, self.gpu_index[chosen])
