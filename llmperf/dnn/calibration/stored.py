"""A device's fitted costs, and their file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from llmperf.dnn.model import shipped_model
from llmperf.dnn.operators import FORWARD, KINDS, MULTIPLYING, PRECISIONS, Operator
from llmperf.dnn.targets import Costs
from llmperf.errors import ConfigError, ModelError, first_line
from llmperf.files import read_versioned, write_json
from llmperf.gpus import match_gpu
from llmperf.physics.model import Floats

FILE, _FORMAT, _VERSION = "dnn-calibration.json", "llmperf-dnn-calibration", 1
TERMS = ("kernels", "flops", "bytes", "bytes_beyond_cache", "unfolded_bytes", "shipped_ns")
# About the size of a last-level cache, and where the C library begins to map fresh pages.
_CACHE_BYTES = 32 << 20


def group_of(operator: Operator) -> str:
    """Operators of one group share their costs."""
    has_own_backward = operator.kind not in ("elementwise", "strided", "indexing")
    is_backward = has_own_backward and operator.direction != FORWARD
    return f"{operator.kind} backward" if is_backward else operator.kind


def amounts_of(operators: Sequence[Operator], device: str) -> Floats:
    """A row of TERMS for each. The shipped model has a say if it knows the device."""
    gpu = match_gpu(device)
    shipped = shipped_model().times_ns(operators, [gpu] * len(operators)) if gpu else None
    rows = [
        (
            one.kernels,
            one.flops,
            one.moved_bytes,
            one.moved_bytes * (one.output_bytes >= _CACHE_BYTES),
            # A narrow product takes the time of its longer side, whatever the other is.
            one.batch * one.m * (one.k + one.n) * (one.kind in MULTIPLYING),
            0.0 if shipped is None else shipped[place],
        )
        for place, one in enumerate(operators)
    ]
    return np.array(rows, float).reshape(-1, len(TERMS))


@dataclass(frozen=True)
class Calibration:
    name: str
    memory_bytes: int
    precision: str
    launch_ns: float  # 0 on a CPU, which has no queue
    ns_per_unit: Mapping[str, Sequence[float]]  # by group, of each of the TERMS
    width: float  # in logs, of 80% of the errors on probes that were left out of a fit
    probes: int

    def times_ns(self, operators: Sequence[Operator]) -> Floats:
        def rates(operator: Operator) -> Sequence[float]:
            groups = (group_of(operator), operator.kind, "elementwise")
            return next(self.ns_per_unit[group] for group in groups if group in self.ns_per_unit)

        chosen = np.array(list(map(rates, operators)), float).reshape(-1, len(TERMS))
        return np.asarray((amounts_of(operators, self.name) * chosen).sum(1))

    def costs(self, operators: Sequence[Operator]) -> Costs:
        products = [own for own in operators if own.kind in MULTIPLYING]
        precision = max(products, key=lambda own: own.flops).dtype if products else self.precision
        if precision != self.precision:
            raise ConfigError(
                f"{self.name} was calibrated in {self.precision}, and the step runs in "
                f"{precision}: change either's precision."
            )
        launch_ns = dict.fromkeys(KINDS, self.launch_ns)
        return Costs(self.times_ns(operators), launch_ns, self.width, 1.3, ())

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, {"format": _FORMAT, "version": _VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Calibration":
        record = read_versioned(folder / FILE, _FORMAT, _VERSION, ModelError)
        try:
            rates = {key: list(map(float, own)) for key, own in record["ns_per_unit"].items()}
            found = cls(
                str(record["name"]),
                int(record["memory_bytes"]),
                PRECISIONS[PRECISIONS.index(record["precision"])],
                float(record["launch_ns"]),
                rates,
                float(record["width"]),
                int(record["probes"]),
            )
            table = np.array([rates["elementwise"], *rates.values()])
            numbers = np.append(table, [found.launch_ns, found.width, 10 - found.width])
            if table.shape[1] != len(TERMS) or not (np.isfinite(numbers) & (numbers >= 0)).all():
                raise ValueError("its costs are impossible")
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as cause:
            raise ModelError(
                f"{folder / FILE} is damaged ({first_line(cause)}): calibrate again."
            ) from None
        return found
