"""The timed rows of a data set, for one device, a few at a time."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from llmperf.data.inventory import COLUMNS, files_of
from llmperf.data.rows import Row
from llmperf.data.store import device_of, stream_part
from llmperf.devices import Device
from llmperf.harness.outcome import Status


def timed_rows(dataset: Path, device: Device, columns: Sequence[str] = COLUMNS) -> Iterator[Row]:
    described = cache(device_of)
    wanted = list(dict.fromkeys([*columns, "status", "device_info"]))
    for file in files_of(dataset):
        for row in stream_part(file, wanted):
            if row["status"] == Status.OK and described(row["device_info"]).slug == device.slug:
                yield row
