"""A calibration, and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from llmperf.calibration import FILE, cpu, gpu
from llmperf.calibration.base import Base
from llmperf.calibration.correction import Correction, Rows, checked_term
from llmperf.calibration.samples import Sample
from llmperf.devices import Device
from llmperf.errors import ModelError, first_line
from llmperf.files import read_versioned, write_compact_json

FORMAT, VERSION = "llmperf-calibration", 1
_BASES: dict[str, type[cpu.CpuBase | gpu.GpuBase]] = {cpu.KIND: cpu.CpuBase, gpu.KIND: gpu.GpuBase}


class Time(NamedTuple):
    time_ns: float
    low_ns: float
    high_ns: float
    bound: str


@dataclass(frozen=True)
class Calibration:
    device: Device
    protocol: str
    base: Base
    correction: Correction
    offsets: dict[str, float]  # by the code of a kernel that was timed
    widening: float  # of the base's intervals
    report: dict[str, Any]

    def times(self, samples: Sequence[Sample]) -> list[Time]:
        estimates = self.base.estimates(samples)
        rows, offsets = Rows.of(estimates), [self.offsets.get(own.code, 0.0) for own in samples]
        log_ns = self.correction.log_ns(rows, np.array(offsets))
        widths = self.widening * np.array([own.widths for own in estimates])  # [row, side]
        below, above = np.hypot(widths, [own.guess_widths for own in estimates]).T
        # However much less work than was guessed it does, a launch has its fixed cost.
        least = np.minimum(self.correction.log_fixed_ns(rows), log_ns - widths[:, 0])
        ends = np.exp([log_ns, np.maximum(log_ns - below, least), log_ns + above]).tolist()
        return list(map(Time, *ends, [own.bound for own in estimates]))

    def write(self, folder: Path) -> None:
        record = {"format": FORMAT, "version": VERSION, **vars(self), "base": self.base.to_json()}
        record |= {"device": asdict(self.device), "correction": asdict(self.correction)}
        write_compact_json(folder / FILE, record)

    @classmethod
    def read(cls, folder: Path) -> "Calibration":
        record = read_versioned(folder / FILE, FORMAT, VERSION, ModelError)
        try:
            base = record["base"]
            kind = _BASES[base["kind"]]
            if not checked_term(record["widening"]) > 0:
                raise ValueError("the intervals' widening")
            return cls(
                Device.from_json(record["device"]),
                str(record["protocol"]),
                kind.from_json(base),
                Correction.from_json(record["correction"]),
                {code: checked_term(offset) for code, offset in record["offsets"].items()},
                float(record["widening"]),
                dict(record["report"]),
            )
        except (AttributeError, LookupError, TypeError, ValueError) as cause:
            raise damaged(folder, cause) from None


def damaged(folder: Path, cause: Exception) -> ModelError:
    return ModelError(
        f"{folder / FILE} is damaged ({first_line(cause)}): restore it, or calibrate again."
    )
