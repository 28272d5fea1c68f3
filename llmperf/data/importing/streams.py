"""A file's bytes or lines, a few at a time, whether or not it is gzipped."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from llmperf.errors import DataError, first_line

_GZIP_MARK = b"\x1f\x8b"


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP_MARK


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error) as cause:
        raise DataError(
            f"Cannot read {path} ({first_line(cause)}): check its permissions, or copy it again."
        ) from None


def head(path: Path, count: int) -> bytes:
    with opened(path) as file:
        return file.read(count)


def lines(path: Path) -> Iterator[str]:
    """With Unix line ends, from UTF-8 or from UTF-16 with a byte-order mark."""
    is_wide = head(path, 2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with opened(path) as file:
        for line in io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8", errors="replace"):
            # Files joined with `cat` have a mark at the start of each.
            yield line.lstrip("\ufeff").rstrip("\x1a")
