"""A model of many GPUs, as the shipped one is, and the folder that holds it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from llmperf.errors import ModelError, first_line
from llmperf.files import read_versioned, write_compact_json
from llmperf.physics.figures import Case
from llmperf.physics.model import Floats
from llmperf.shipped import FILE, FOLDER
from llmperf.shipped.centre import Estimates
from llmperf.shipped.fast import FastGpuModel
from llmperf.shipped.language import Language, gaps_of, imagined_cases, pulled
from llmperf.shipped.spread import Sides, doubts_of
from llmperf.shipped.table import Table
from llmperf.shipped.transfer import Pairs, Transfer

FORMAT, VERSION = "llmperf-gpus-model", 1
# Of the fixed cost, however short the known time is.
_LEAST_CARRIED = 0.5


@dataclass(frozen=True)
class GpuModel:
    run_id: str  # a digest of the settings and rows that made it
    fast: FastGpuModel
    transfer: Transfer
    language: Language

    @classmethod
    def read(cls, folder: Path) -> "GpuModel":
        record = read_versioned(folder / FILE, FORMAT, VERSION, ModelError)
        try:
            return cls(
                record["run_id"],
                FastGpuModel.from_json(record["fast"]),
                Transfer.from_json(record["transfer"]),
                Language.from_json(record["language"]),
            )
        except (AttributeError, LookupError, TypeError, ValueError) as cause:
            raise damaged(folder, cause) from None

    def write(self, folder: Path) -> None:
        record = {"format": FORMAT, "version": VERSION, "run_id": self.run_id}
        record |= {"fast": self.fast.to_json(), "transfer": self.transfer.to_json()}
        write_compact_json(folder / FILE, record | {"language": asdict(self.language)})

    def estimate(self, cases: Sequence[Case], amounts: Floats) -> tuple[Estimates, Sides]:
        """By the whole path. `amounts` are what the language model read off each case's text."""
        table, centre = Table.of(cases), self.fast.centre
        fast = centre.estimate(table)
        imagined = centre.estimate(Table.of(imagined_cases(cases, amounts)))
        whole = pulled(fast, self.language.pulls, gaps_of(table, fast, imagined))
        sides = self.language.spread.sides(doubts_of(table, whole)).floored(whole)
        return whole, sides.widened(self.fast.device_widths(cases, whole))

    def carried(
        self, cases: Sequence[Case], references: Sequence[Case], known_ns: Floats
    ) -> tuple[Estimates, Sides]:
        """`references` are the same launches, where and as they took `known_ns`."""
        tables = Table.of(references), Table.of(cases)
        there, here = map(self.fast.centre.estimate, tables)
        log_ns, sides = self.transfer.carried(Pairs(np.log(known_ns), there, here, *tables))
        carried = here._replace(log_ns=np.maximum(log_ns, np.log(_LEAST_CARRIED * here.fixed_ns)))
        sides = sides.floored(carried)
        for own, estimates in ((references, there), (cases, here)):
            sides = sides.widened(self.fast.device_widths(own, estimates))
        return carried, sides


def damaged(folder: Path, cause: Exception) -> ModelError:
    step = "reinstall llmperf" if folder == FOLDER else "restore it, or train it again"
    return ModelError(f"{folder / FILE} is damaged ({first_line(cause)}): {step}.")


@cache
def shipped() -> GpuModel:
    if not (FOLDER / FILE).exists():
        raise ModelError(f"{FOLDER / FILE} is missing: reinstall llmperf.")
    return GpuModel.read(FOLDER)


def rows_by_device() -> dict[str, int]:
    return {slug: seen.rows for slug, seen in shipped().fast.evidence.gpus.items()}
