"""The timed rows of a data set, for one device, a few at a time."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from llmperf.data.inventory import COLUMNS, files_of
from llmperf.data.rows import Row
from llmperf.data.store import batches_of, device_of
from llmperf.devices import Device
from llmperf.errors import DataError
from llmperf.harness.outcome import Status

_DECIDING = ("status", "device_info", "args")


def all_timed_rows(dataset: Path, device: Device, columns: Sequence[str]) -> Iterator[Row]:
    slug_of = cache(lambda device_info: device_of(device_info).slug)
    for file in files_of(dataset):
        for batch in batches_of(file, [*columns, *_DECIDING], optional=["language"]):
            # The sources of other devices' rows are not made into text.
            outcomes = batch.select(["status", "device_info"]).to_pylist()
            is_own = [
                row["status"] == Status.OK and slug_of(row["device_info"]) == device.slug
                for row in outcomes
            ]
            yield from batch.filter(is_own).to_pylist()


def timed_rows(dataset: Path, device: Device, columns: Sequence[str] = COLUMNS) -> Iterator[Row]:
    """Those that a model of one device learns from: OpenCL, with every argument known."""
    left_out, kept = 0, 0
    for row in all_timed_rows(dataset, device, columns):
        if row.get("language") == "cuda" or "null" in str(row["args"]):
            left_out += 1
        else:
            kept += 1
            yield row
    if left_out and not kept:
        raise DataError(
            f"The rows of {device.slug} in {dataset} are CUDA or lack arguments, and a model of "
            "one device needs OpenCL rows with all of them: choose another data.device or dataset."
        )
