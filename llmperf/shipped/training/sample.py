"""Rows as columns, to fit on or to score."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llmperf.core import Launch
from llmperf.gpus import Gpu
from llmperf.physics.figures import Case
from llmperf.physics.model import Floats
from llmperf.shipped.amounts import AMOUNTS, imagined_work
from llmperf.shipped.language import imagined_cases
from llmperf.shipped.sketch import sketch_of
from llmperf.shipped.table import Flags, Ints, Table
from llmperf.shipped.training.analysing import Analysed
from llmperf.shipped.training.rows import Row

# A launch that was timed on more GPUs is paired with so many others.
_PARTNERS = 3


def _case(row: Row, amounts: Floats) -> Case:
    launch, protocol = Launch(row.timed.gsize, row.timed.lsize), row.timed.protocol
    return row.case or Case(imagined_work(amounts, launch, row.local_bytes), row.gpu, protocol)


@dataclass(frozen=True)
class Sample:
    """Only the wide sets' rows are read by the language model; they come first."""

    rows: list[Row]
    cases: list[Case]  # with imagined work, where none was counted
    table: Table
    amounts: Floats  # as it read them
    imagined: Table

    @classmethod
    def of(cls, rows: Sequence[Row], read: Callable[[list[str], list[Launch]], Floats]) -> "Sample":
        """It adds each bare row as text."""
        wide = [row for row in rows if row.is_wide]
        wide += [replace(row, found=Analysed(), is_text=True) for row in wide if row.is_bare]
        launches = [Launch(row.timed.gsize, row.timed.lsize) for row in wide]
        texts = [row.found.text or sketch_of(row.timed.source, row.timed.kernel) for row in wide]
        readings = read(texts, launches)
        # A narrow set's row that was not counted is only ever scored, as a failure.
        narrow = [row for row in rows if not row.is_wide]
        amounts = [*readings, *[np.ones(len(AMOUNTS))] * len(narrow)]
        cases = list(map(_case, [*wide, *narrow], amounts))
        imagined = Table.of(imagined_cases(cases[: len(wide)], readings))
        return cls([*wide, *narrow], cases, Table.of(cases), readings, imagined)

    def where(self, test: Callable[[Row], object]) -> Flags:
        return np.array([bool(test(row)) for row in self.rows], bool)

    def take(self, chosen: Flags) -> "Sample":
        positions, read = np.flatnonzero(chosen).tolist(), chosen[: len(self.imagined)]
        return Sample(
            [self.rows[i] for i in positions],
            [self.cases[i] for i in positions],
            self.table.take(chosen),
            self.amounts[read],
            self.imagined.take(read),
        )

    def like(self, gpu: Gpu) -> Flags:
        """Rows of that GPU, and of any that is the same chip in another product."""
        chip = gpu.architecture, gpu.compute_units
        return self.where(lambda row: (row.gpu.architecture, row.gpu.compute_units) == chip)

    @cached_property
    def wide_gpus(self) -> list[Gpu]:
        found = {row.gpu.slug: row.gpu for row in self.rows if row.is_wide}
        return [found[slug] for slug in sorted(found)]

    @cached_property
    def is_wide(self) -> Flags:
        return np.arange(len(self.rows)) < len(self.imagined)

    @cached_property
    def is_counted(self) -> Flags:
        return np.asarray(self.table.figures["is_imagined"] == 0)

    @cached_property
    def is_fitted(self) -> Flags:
        """Whether its count is sure enough to fit the hardware's constants on."""
        is_sure = self.is_counted & (self.table.figures["guessed_limits"] == 0)
        return np.asarray(is_sure & self.where(lambda row: row.weight and not row.is_bare))

    @cached_property
    def log_ns(self) -> Floats:
        return np.log([row.timed.time_ns for row in self.rows])

    @cached_property
    def weights(self) -> Floats:
        return np.array([row.weight for row in self.rows])

    @cached_property
    def families(self) -> Ints:
        return np.unique([row.timed.family for row in self.rows], return_inverse=True)[1]

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """Positions of one launch on two GPUs: where its time is known, and where not."""
        launches: dict[str, list[int]] = defaultdict(list)
        for i, row in enumerate(self.rows):
            if not row.is_text and (row.is_wide or row.case):
                own = row.timed
                facts = (
                    own.set,
                    own.program,
                    own.kernel,
                    own.defines,
                    own.gsize,
                    own.lsize,
                    own.args,
                )
                launches[repr([row.is_bare, *facts])].append(i)
        found, rng = [], random.Random(0)
        for positions in launches.values():
            for i in (i for i in positions if self.rows[i].weight):
                others = [j for j in positions if self.rows[j].gpu.slug != self.rows[i].gpu.slug]
                found += [(j, i) for j in rng.sample(others, min(len(others), _PARTNERS))]
        there, here = np.array(found, int).reshape(-1, 2).T
        return there, here
