"""The fitted model of operators' times, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from llmperf.dnn.operators import KINDS, Operator
from llmperf.dnn.roofline import table_of, traits_of
from llmperf.errors import ModelError, first_line
from llmperf.files import read_versioned, write_compact_json
from llmperf.gpus import Gpu, all_gpus
from llmperf.physics.model import Floats
from llmperf.shipped.trees import Trees

FOLDER, FILE = Path(__file__).with_name("files"), "dnn.json"
_FORMAT, _VERSION = "llmperf-dnn", 1
_WITH_FP32_TABLES = ("dense", "convolution", "attention", "layer_norm", "softmax", "elementwise")
# The cards that timed whole models have tensor cores of 2 to 4 times their FP32 rate.
_MOST_TIMED_SPEEDUP = 4.5
_ROWS_AT_ONCE = 4096


def is_corrected(operator: Operator, gpu: Gpu) -> bool:
    """Whether whole models say more about it than the tables of single operators do."""
    if operator.kind in ("unknown", "recurrent"):
        return False
    if operator.dtype in ("fp32", "fp64") and operator.kind in _WITH_FP32_TABLES:
        return False
    is_like_timed = 0 < gpu.fp16_tensor_gflops < _MOST_TIMED_SPEEDUP * gpu.fp32_gflops
    return is_like_timed or operator.kind not in ("dense", "attention")


def applied(trees: Trees, traits: Mapping[str, Floats], chosen: Any) -> Floats:
    """The log factors of the rows that the flags `chosen` pick, and 0 for the others."""
    logs, rows = np.zeros(len(chosen)), np.flatnonzero(chosen)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        own = rows[start : start + _ROWS_AT_ONCE]
        logs[own] = trees({name: traits[name][own] for name in trees.names})
    return logs


@dataclass(frozen=True, eq=False)
class OperatorModel:
    tables: Mapping[str, Trees]  # each gives the log of the time over the roofline
    correction: Trees | None  # of those times, fitted to whole models
    launch_ns: Mapping[str, float]  # the host's time for an operator, by kind
    gpus: Mapping[str, Sequence[str]]  # by table, the GPUs that it has rows of
    step_width: float  # in logs, half of a whole step's 80% interval
    gpu_width: float  # and what a GPU with no rows adds to it

    def times_ns(self, operators: Sequence[Operator], gpus: Sequence[Gpu]) -> Floats:
        """Each operator's time on its GPU, without the launch."""
        traits = traits_of(operators, gpus)
        tables = np.array(list(map(table_of, operators, gpus)))
        logs = np.zeros(len(operators))
        for name, trees in self.tables.items():
            logs += applied(trees, traits, tables == name)
        if self.correction:
            logs += applied(self.correction, traits, list(map(is_corrected, operators, gpus)))
        return np.asarray(traits["roofline_ns"] * np.exp(logs))

    def write(self, folder: Path) -> None:
        record = vars(self) | {
            "tables": {name: trees.to_json() for name, trees in self.tables.items()},
            "correction": self.correction and self.correction.to_json(),
        }
        write_compact_json(folder / FILE, {"format": _FORMAT, "version": _VERSION, **record})

    @classmethod
    def read(cls, folder: Path) -> "OperatorModel":
        record = read_versioned(folder / FILE, _FORMAT, _VERSION, ModelError)
        try:
            found = cls(
                {name: Trees.from_json(own) for name, own in record["tables"].items()},
                Trees.from_json(record["correction"]) if record["correction"] else None,
                {kind: float(record["launch_ns"][kind]) for kind in KINDS},
                {name: tuple(slugs) for name, slugs in record["gpus"].items()},
                float(record["step_width"]),
                float(record["gpu_width"]),
            )
            known = traits_of([Operator("", "dense", "fp32", 1, 1, 1)], all_gpus()[:1])
            for trees in filter(None, (*found.tables.values(), found.correction)):
                trees(known)
        except (AttributeError, KeyError, TypeError, ValueError) as cause:
            raise ModelError(
                f"{folder / FILE} is damaged ({first_line(cause)}): restore it or fit it again."
            ) from None
        return found


@cache
def shipped_model() -> OperatorModel:
    return OperatorModel.read(FOLDER)
