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
from llmperf.files import read_versioned, write_json

FORMAT, VERSION = "llmperf-calibration", 1


class Time(NamedTuple):
    log_ns: float
    half_width: float
    log_fixed_ns: float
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
        log_ns = self.correction.log_ns(rows, np.array(offsets)).tolist()
        fixed = self.correction.log_fixed_ns(rows).tolist()
        return [
            Time(log, self.widening * estimate.half_width, log_fixed, estimate.bound)
            for estimate, log, log_fixed in zip(estimates, log_ns, fixed, strict=True)
        ]

    def write(self, folder: Path) -> None:
        record = {"format": FORMAT, "version": VERSION, **vars(self), "base": self.base.to_json()}
        record |= {"device": asdict(self.device), "correction": asdict(self.correction)}
        write_json(folder / FILE, record)

    @classmethod
    def read(cls, folder: Path) -> "Calibration":
        record = read_versioned(folder / FILE, FORMAT, VERSION, ModelError)
        try:
            base = record["base"]
            if not checked_term(record["widening"]) > 0:
                raise ValueError("the intervals' widening")
            return cls(
                Device.from_json(record["device"]),
                str(record["protocol"]),
                cpu.CpuBase.from_json(base)
                if base["kind"] == cpu.KIND
                else gpu.GpuBase.from_json(base),
                Correction.from_json(record["correction"]),
                {code: checked_term(offset) for code, offset in record["offsets"].items()},
                float(record["widening"]),
                dict(record["report"]),
            )
        except (AttributeError, LookupError, TypeError, ValueError) as cause:
            raise ModelError(
                f"{folder / FILE} is damaged ({first_line(cause)}): restore it, or calibrate again."
            ) from None
