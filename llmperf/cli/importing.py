"""`llmperf import`: read the tables, choose the device, write the rows, and tell how it went."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmperf.cli.console import Progress, emit
from llmperf.core import counted
from llmperf.data.importing.compiling import Compiler
from llmperf.data.importing.converting import Converter
from llmperf.data.importing.device import choose_gpu, device_for
from llmperf.data.importing.sources import Sources
from llmperf.data.importing.staging import Staging, staging
from llmperf.data.importing.tables import read_table, table_files
from llmperf.data.importing.writing import write_launches
from llmperf.errors import DataError
from llmperf.files import locked
from llmperf.gpus import find_gpu
from llmperf.harness.outcome import Status

# Some seconds' worth; a table's length is not known until it has been read.
_NOTE_EVERY_ROWS = 50_000


def _read(files: Sequence[Path], sources: Sources | None, staged: Staging) -> None:
    with Progress("Reading", len(files), "files") as progress:
        for index, file in enumerate(files):
            for timing in read_table(file, sources):
                staged.add(timing, index)
                if staged.rows_read % _NOTE_EVERY_ROWS == 0:
                    progress.write(f"Read {staged.rows_read} rows")
            progress.update()
    if not staged.rows_read:
        raise DataError(f"{files[0]} has no rows: check that it is the whole table.")


def _describe(summary: dict[str, Any]) -> str:
    outcomes = ", ".join(f"{count} {status}" for status, count in summary["outcomes"].items())
    lines = [
        f"Read {counted(summary['rows_read'], 'row')} and added {summary['rows_added']} for "
        f"{summary['device']} to {summary['dataset']}",
        f"Launches: {outcomes}",
        *(f"  {status}, for example: {reason}" for status, reason in summary["examples"].items()),
    ]
    for key, text in (
        ("rows_repeated", "Rows left out, since an earlier file has their launch"),
        ("launches_of_other_devices", "Launches left out, being of other devices"),
    ):
        if summary[key]:
            lines.append(f"{text}: {summary[key]}")
    return "\n".join(lines)


def import_and_report(
    tables: Sequence[Path], out: Path, device_name: str | None, sources: Path | None, as_json: bool
) -> None:
    wanted = None if device_name is None else find_gpu(device_name)
    compiler = Compiler()
    with staging() as staged:
        _read(table_files(tables), Sources(sources, compiler) if sources else None, staged)
        gpu, labels = choose_gpu(staged.devices, wanted)
        device, of_others = device_for(gpu), staged.keep_devices(labels)
        with locked(out), Progress("Importing", staged.count(), "launches") as progress:
            converter = Converter(device, compiler)
            tally = write_launches(staged, device, converter, out, progress.update)
    summary = {
        "dataset": str(out),
        "device": device.slug,
        "rows_read": staged.rows_read,
        "rows_added": tally.added,
        "rows_repeated": staged.rows_repeated,
        "launches_of_other_devices": of_others,
        "outcomes": dict(tally.outcomes.most_common()),
        "examples": tally.examples,
    }
    emit(summary, _describe(summary), as_json)
    if not tally.outcomes[Status.OK]:
        raise DataError(
            f"No timed launch could be imported: see the reason column in {out}, mend the cause, "
            "then import again."
        )
