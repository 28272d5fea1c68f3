"""The fitted model of operators' times, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from llmperf.dnn.operators import KINDS, Operator
from llmperf.dnn.peers import as_on, peers_of
from llmperf.dnn.roofline import KERNEL_NS, table_of, traits_of
from llmperf.errors import ModelError, first_line
from llmperf.files import read_versioned, write_compact_json
from llmperf.gpus import Gpu, all_gpus
from llmperf.physics.model import Floats
from llmperf.shipped.trees import Trees

FOLDER, FILE = Path(__file__).with_name("files"), "dnn.json"
WHOLE_MODELS = "whole_models"  # in `gpus`, those that the correction was fitted on
_FORMAT, _VERSION = "llmperf-dnn", 1
_WITH_FP32_TABLES = ("dense", "convolution", "attention", "layer_norm", "softmax", "elementwise")
_STREAMING = ("elementwise", "layer_norm", "softmax")
_ROWS_AT_ONCE = 4096


def is_corrected(operator: Operator) -> bool:
    """Whether whole models say more about it than the tables of single operators do."""
    has_table = operator.dtype in ("fp32", "fp64") and operator.kind in _WITH_FP32_TABLES
    return not has_table and operator.kind not in ("unknown", "recurrent")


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
        owners = np.array([gpu.slug for gpu in gpus])
        logs = np.zeros(len(operators))
        for name, trees in self.tables.items():
            for slug, gpu in dict(zip(owners, gpus, strict=True)).items():
                if (chosen := (tables == name) & (owners == slug)).any():
                    for peer, share in peers_of(gpu, self.gpus.get(name, ())):
                        logs += share * applied(trees, as_on(peer, traits), chosen)
        # Small rows of these tables are all launch, and say nothing of the quickest kernel.
        fixed_ns = KERNEL_NS * traits["kernels"] * np.isin(tables, _STREAMING)
        times_ns = fixed_ns + (traits["roofline_ns"] - fixed_ns) * np.exp(logs)
        if self.correction:
            # On a GPU that was left out of its fit, it did no better than the tables alone.
            is_timed = np.isin(owners, self.gpus.get(WHOLE_MODELS, ()))
            chosen = is_timed & np.array(list(map(is_corrected, operators)), bool)
            times_ns *= np.exp(applied(self.correction, traits, chosen))
        return np.asarray(times_ns)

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
