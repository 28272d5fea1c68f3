"""Results on disk, by a digest of all that they come from. Losing any of them only costs time."""

import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from llmperf.files import user_path

VARIABLE = "LLMPERF_CACHE"
MAX_BYTES = 1 << 30
_LOCK_WAIT_S = 2.0
_MAKERS: tuple[str, ...] = ("analysis/**/*.py", "analysis/**/*.h", "harness/microbenchmarks.*")
_MAKERS += ("arguments.py", "core.py", "device_profile.py", "work.py", "refusals.py")
_MAKERS += ("shipped/sketch.py", "shipped/asking.py", "shipped/training/analysing.py")
_OFF = ("", "0", "off", "false", "no", "none")


@cache
def _release() -> bytes:
    """Changes with the code that makes the results, so that none of other code is ever read."""
    package = Path(__file__).parent
    files = [file for pattern in _MAKERS for file in package.glob(pattern)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).digest()


def key_of(*parts: Any) -> str:
    return hashlib.sha256(_release() + json.dumps(parts).encode()).hexdigest()[:32]


def folder() -> Path | None:
    """None if the user turned the cache off."""
    if (chosen := os.environ.get(VARIABLE)) is not None:
        return user_path(chosen) if chosen.strip().lower() not in _OFF else None
    return user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "llmperf"


@contextmanager
def _database(place: Path) -> Iterator[sqlite3.Connection]:
    place.mkdir(parents=True, exist_ok=True)
    path = place / "analyses.sqlite"
    try:
        with closing(sqlite3.connect(path, _LOCK_WAIT_S)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, made, value)")
            yield database
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # damaged, and not merely busy or full
            path.unlink(missing_ok=True)
        raise


def _unpacked(key: str, value: Any) -> dict[str, Any]:
    """A row repeats its key, so one that `write` did not make for that key is a miss."""
    with suppress(KeyError, TypeError, ValueError, zlib.error):
        return {key: json.loads(zlib.decompress(value))[key]}
    return {}


def read(keys: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(OSError, ValueError, sqlite3.Error):
        if place := folder():
            with _database(place) as database:
                for key in keys:
                    for (value,) in database.execute(
                        "SELECT value FROM results WHERE key = ?", [key]
                    ):
                        found |= _unpacked(key, value)
    return found


def write(results: Mapping[str, Any]) -> None:
    """Past the limit of size, the older half goes."""
    with suppress(OSError, sqlite3.Error):
        if results and (place := folder()):
            rows = [
                (k, time.time(), zlib.compress(json.dumps({k: v}).encode(), 1))
                for k, v in results.items()
            ]
            with _database(place) as database:
                database.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)
                pages, free, size = (
                    database.execute(f"PRAGMA {name}").fetchone()[0]
                    for name in ("page_count", "freelist_count", "page_size")
                )
                if (pages - free) * size > MAX_BYTES:
                    database.execute(
                        "DELETE FROM results WHERE key IN (SELECT key FROM results ORDER BY made "
                        "LIMIT (SELECT COUNT(*) / 2 FROM results))"
                    )
