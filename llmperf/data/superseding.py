"""Which of a folder's rows a new plan makes out of date."""

import json
from collections.abc import Iterator
from pathlib import Path

from llmperf.data.store import parts, stream_part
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
