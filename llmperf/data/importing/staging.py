"""Timings gathered into launches on disk, so that memory does not grow with a table's length."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

from llmperf.data.importing.timing import Given, Source, Timing
from llmperf.errors import DataError
from llmperf.harness.outcome import Status
from llmperf.harness.plan import digest

_TABLES = """
CREATE TABLE sources (build TEXT PRIMARY KEY, source TEXT);
CREATE TABLE launches (id, device, build, file, facts, times, PRIMARY KEY (id, device));
CREATE TABLE stored (id TEXT PRIMARY KEY, status) WITHOUT ROWID;
"""
# A launch keeps the runs of the first file that has it, as it would if the files came one by one.
_ADD = """
INSERT INTO launches VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id, device) DO UPDATE SET times = times || excluded.times WHERE file = excluded.file
"""


@dataclass(frozen=True)
class Staged:
    """A launch with all of its runs."""

    id: str
    timing: Timing
    times_ns: tuple[float, ...]


@lru_cache(64)
def build_id(source: Source | None, options: str) -> str:
    return digest([source and source.text, options])


def _checked(timing: Timing) -> Timing:
    if timing.status == Status.OK and not (timing.time_ns or 0) >= 1:
        reason = "The table's time is missing or under 1 ns: time the launch again."
        return replace(timing, status=Status.BAD_TIMER, reason=reason)
    return timing


class Staging:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.rows_read = 0
        self.rows_repeated = 0  # of a launch that an earlier file has
        self.devices: set[str] = set()
        database.executescript(_TABLES)

    def add(self, timing: Timing, file: int) -> None:
        t, run = _checked(timing), self._database.execute
        build = build_id(t.source, t.options)
        if t.source and not run("SELECT 1 FROM sources WHERE build = ?", [build]).fetchone():
            run("INSERT INTO sources VALUES (?, ?)", [build, json.dumps(vars(t.source))])
        facts = [t.kernel, t.options, t.gsize, t.lsize, t.args, t.status, t.reason]
        time = f"{t.time_ns} " if t.status == Status.OK else ""
        # As JSON, which has a spelling for the half characters that SQLite refuses.
        row = [digest([build, facts]), json.dumps(t.device), build, file, json.dumps(facts), time]
        self.rows_repeated += not run(_ADD, row).rowcount
        self.rows_read += 1
        self.devices.add(t.device)

    def keep_devices(self, labels: set[str]) -> int:
        """Returns how many launches of other devices were dropped."""
        others = [[json.dumps(label)] for label in self.devices - labels]
        drop = "DELETE FROM launches WHERE device = ?"
        return max(self._database.executemany(drop, others).rowcount, 0)

    def count(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM launches").fetchone()[0])

    def launches(self) -> Iterator[Staged]:
        """Those of one source and options come together."""
        query = "SELECT build, id, device, facts, times FROM launches ORDER BY build, rowid"
        for build, rows in groupby(self._database.execute(query), key=lambda row: row[0]):
            query = "SELECT source FROM sources WHERE build = ?"
            found = self._database.execute(query, [build]).fetchone()
            source = Source(**json.loads(found[0])) if found else None
            for _, row_id, device, facts, times in rows:
                kernel, options, gsize, lsize, args, status, reason = json.loads(facts)
                timing = Timing(
                    source,
                    kernel,
                    options,
                    tuple(gsize),
                    tuple(lsize),
                    None if args is None else tuple(Given(*given) for given in args),
                    device=json.loads(device),
                    status=Status(status),
                    reason=reason,
                )
                yield Staged(row_id, timing, tuple(map(float, times.split())))

    def mark_stored(self, ids_and_statuses: Iterable[tuple[str, str]]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO stored VALUES (?, ?)", ids_and_statuses)

    def stored_status(self, row_id: str) -> str | None:
        query = "SELECT status FROM stored WHERE id = ?"
        found = self._database.execute(query, [row_id]).fetchone()
        return str(found[0]) if found else None


@contextmanager
def staging() -> Iterator[Staging]:
    try:
        # A database with no name is a temporary file, which not even a kill leaves behind.
        with closing(sqlite3.connect("")) as database:
            yield Staging(database)
    except sqlite3.OperationalError as cause:
        raise DataError(
            f"Cannot keep the rows in a temporary file ({cause}): free some space, or set TMPDIR."
        ) from None
