"""The timed rows of a data set, for one device."""

import logging
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import datasets
from llmperf.data.inventory import COLUMNS, files_of
from llmperf.data.rows import Row
from llmperf.data.store import device_of, read_part
from llmperf.devices import Device
from llmperf.errors import DataError, first_line
from llmperf.harness.outcome import Status


def timed_rows(dataset: Path, device: Device) -> Iterator[Row]:
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(logging.CRITICAL)
    described = cache(device_of)
    for file in files_of(dataset):
        if not len(read_part(file, ["status"])):
            continue
        with tempfile.TemporaryDirectory() as folder:
            # By a plain name, since `datasets` reads brackets and stars in a path as a pattern.
            (link := Path(folder) / "part.parquet").symlink_to(file.resolve())
            try:
                rows = datasets.Dataset.from_parquet(str(link), cache_dir=folder, columns=COLUMNS)
            except (OSError, ValueError, datasets.exceptions.DatasetsError) as cause:
                raise DataError(f"Cannot read {file} ({first_line(cause)}): restore it.") from None
            for row in rows:
                if row["status"] == Status.OK and described(row["device_info"]).slug == device.slug:
                    yield row
