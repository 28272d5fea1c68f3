"""What a local device said of itself, and what its micro-benchmarks measured."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from llmperf.devices import Device
from llmperf.errors import DataError
from llmperf.files import read_versioned, write_json

# In a data set's folder; it is JSON, but `datasets` would take two .json files for the data.
FILE = "_device.profile"
FORMAT, VERSION = "llmperf-device", 1


@dataclass(frozen=True)
class Profile:
    device: Device
    queries: dict[str, float]
    costs_ns: dict[str, float]  # of one operation or byte of each kind, with the whole device busy

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Profile":
        queries, costs = (
            {k: float(v) for k, v in record[part].items()} for part in ("queries", "costs_ns")
        )
        if not all(0 < cost < math.inf for cost in costs.values()):
            raise ValueError("a cost is not above zero")
        if not all(0 <= answer < math.inf for answer in queries.values()):
            raise ValueError("a query's answer is not a count")
        return cls(Device.from_json(record["device"]), queries, costs)

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, {"format": FORMAT, "version": VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path, device: Device) -> "Profile | None":
        """None if the data set holds no profile of this device."""
        if not (path := folder / FILE).is_file():
            return None
        record = read_versioned(path, FORMAT, VERSION, DataError)
        try:
            profile = cls.from_json(record)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DataError(f"{path} is damaged: remove it, and collect again.") from None
        return profile if profile.device.slug == device.slug else None
