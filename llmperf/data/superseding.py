"""What a new plan makes out of date among a folder's rows."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from llmperf.data.store import parts, stream_part, write_part
from llmperf.errors import LlmperfError
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Plan


def superseded(plan: Plan, folder: Path, *, failures_too: bool) -> Iterator[str]:
    """Ids of rows of files that have since been edited, and of refusals that no longer hold.

    The same file under other macros is another program, and its rows stay.
    """
    programs = ((entry.file, entry.target.program) for entry in plan.entries)
    sources = {(file, json.dumps(p.defines)): p.source for file, p in programs}
    files = {item.file for item in plan.entries} | {item.file for item in plan.refusals}
    refusals = {refusal.id for refusal in plan.refusals}
    for part in parts(folder):
        for row in stream_part(part, ["id", "program", "source", "defines", "status"]):
            if not isinstance(row["source"], str):
                is_old = row["program"] in files and row["id"] not in refusals
            elif (source := sources.get((row["program"], row["defines"]))) is not None:
                has_failed = row["status"] not in (Status.OK, Status.TOO_SLOW)
                is_old = source != row["source"] or (failures_too and has_failed)
            else:
                is_old = False
            if is_old:
                yield row["id"]


def follow_families(plan: Plan, folder: Path) -> None:
    """A new near-duplicate can rename a family. Names that the user gave to rows stay."""
    try:
        earlier = Plan.read(folder)
    except LlmperfError:
        return
    now = {entry.file: entry.family for entry in plan.entries}
    renamed = {
        (e.file, e.family): now[e.file]
        for e in earlier.entries
        if now.get(e.file, e.family) != e.family
    }
    for part in parts(folder) if renamed else ():
        keys = [(row["program"], row["family"]) for row in stream_part(part, ["program", "family"])]
        if not renamed.keys().isdisjoint(keys):
            table, names = pq.read_table(part), pa.array(renamed.get(k, k[1]) for k in keys)
            write_part(part, table.set_column(table.column_names.index("family"), "family", names))
