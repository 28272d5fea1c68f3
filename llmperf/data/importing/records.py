"""The rows of a Parquet or CSV file, whatever its columns, each with its place for a message."""

import csv
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.data.importing import streams
from llmperf.data.importing.timing import column_name
from llmperf.errors import DataError, first_line

IsHeader = Callable[[list[str]], object]

_PARQUET_MARK = b"PAR1"
_BATCH_ROWS = 512
_BUFFER_BYTES = 1 << 20
_TITLE_LINES = 50


def is_parquet(path: Path) -> bool:
    return streams.head(path, 4) == _PARQUET_MARK


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        file = stack.enter_context(streams.opened(path))
        if streams.is_gzipped(path):  # Parquet is read from its end, and gzip from its start
            shutil.copyfileobj(file, plain := stack.enter_context(tempfile.TemporaryFile()))
            file = plain
        try:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, UnicodeError) as cause:
            raise DataError(f"Cannot read {path} ({first_line(cause)}): copy it again.") from None


def parquet_columns(path: Path) -> list[str]:
    with _parquet(path) as table:
        return [column_name(name) for name in table.schema_arrow.names]


def parquet_records(path: Path, columns: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """With those of the columns that the file has."""
    with _parquet(path) as table:
        wanted = [name for name in table.schema_arrow.names if column_name(name) in columns]
        batches = table.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False)
        named = (b.rename_columns(list(map(column_name, b.schema.names))) for b in batches)
        for count, record in enumerate((r for batch in named for r in batch.to_pylist()), 1):
            yield f"{path}, row {count}", record


def csv_layout(path: Path, is_header: IsHeader) -> tuple[int, str] | None:
    """How many lines come before the header, and the delimiter."""
    for count, line in enumerate(islice(streams.lines(path), _TITLE_LINES)):
        for delimiter in ",;\t|":
            if is_header(line.split(delimiter)):
                return count, delimiter
    return None


def csv_rows(path: Path, is_header: IsHeader) -> Iterator[tuple[str, list[str]]]:
    """From the header on, without empty rows."""
    skipped, delimiter = csv_layout(path, is_header) or (0, ",")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_SOURCE_BYTES))
    text = islice(streams.lines(path), skipped, None)
    rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield f"{path}, line {skipped + rows.line_num}", cells
    except csv.Error as cause:
        raise DataError(
            f"{path}, line {skipped + rows.line_num} is not CSV ({cause}): look for a stray quote."
        ) from None


def csv_records(path: Path, is_header: IsHeader) -> Iterator[tuple[str, dict[str, Any]]]:
    rows = csv_rows(path, is_header)
    _, header = next(rows, ("", []))
    names = list(map(column_name, header))
    if doubled := [name for name in names if name and names.count(name) > 1]:
        raise DataError(f"{path} has several columns '{doubled[0]}': keep one.")
    for where, cells in rows:
        if any(cells[len(names) :]):
            raise DataError(
                f"{where} has {len(cells)} cells and the header {len(names)}: mend or remove the "
                "line."
            )
        if cells != header:  # tables joined with `cat` repeat it
            # Some programs leave off a row's last empty cells.
            yield where, dict(zip(names, cells + [""] * len(names), strict=False))
