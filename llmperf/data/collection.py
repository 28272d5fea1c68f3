"""Run a plan into a data set, taking up where an earlier run stopped."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from llmperf.config import TimingConfig
from llmperf.data.rows import launch_row, refusal_row
from llmperf.data.store import Store, parts, read_part
from llmperf.data.stretches import Stretches
from llmperf.devices import Device
from llmperf.errors import DataError
from llmperf.harness.bench import Bench
from llmperf.harness.history import History
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Entry, Plan, digest
from llmperf.harness.warming import Warmer

_BUSY_CHECK_S = 60.0
_WARMED_TOGETHER = 32
_NOT_RUN = (Status.TOO_SLOW, Status.SKIPPED)


class Progress(Protocol):
    def update(self) -> Any: ...

    def write(self, text: str) -> Any: ...


def check_device(store: Store, device: Device, folder: Path) -> None:
    for earlier in store.devices:
        if earlier.identity != device.identity:
            raise DataError(
                f"{folder} was measured on {earlier}, and this is {device}. Their times are not "
                "comparable: choose a new folder for out."
            )


def remaining(plan: Plan, store: Store) -> int:
    """How many launches have no row yet."""
    return sum(e.id_of(trial) not in store.rows for e in plan.entries for trial in e.trials)


def _run_entry(
    entry: Entry, target_ms: float, device: Device, store: Store, stretches: Stretches
) -> Iterator[bool]:
    """Yields after each launch that gets a row: whether it had none before."""
    history = History(target_ms)
    for trial in entry.trials:
        stored, objection = store.rows.get(entry.id_of(trial)), history.objection(trial)
        # A launch that was held back gets its turn once the target allows it.
        if stored and not (stored.status in _NOT_RUN and objection is None):
            history.note(trial, stored.status, stored.time_ns)
            continue
        if objection:
            store.add(launch_row(entry, trial, objection, device, is_busy=False))
        outcome = objection or stretches.time(entry, trial)
        history.note(trial, outcome.status, outcome.time_ns)
        yield stored is None
    stretches.end()  # a repeat across kernels would need their builds again


def _warmed(entries: list[Entry], store: Store, warmer: Warmer) -> Iterator[Entry]:
    for start in range(0, len(entries), _WARMED_TOGETHER):
        batch = entries[start : start + _WARMED_TOGETHER]
        warmer.warm([e for e in batch if e.trials and e.id_of(e.trials[0]) not in store.rows])
        yield from batch


def run_plan(
    plan: Plan, bench: Bench, store: Store, timing: TimingConfig, progress: Progress
) -> list[str]:
    """Returns the warnings that it showed on the way."""
    warnings: list[str] = []
    began, entries = time.monotonic(), list(plan.entries)
    if timing.max_minutes:  # a run that is cut short should be a fair sample of the files
        entries.sort(key=lambda entry: digest(entry.file))

    def look() -> float:
        if warning := bench.busy_warning():
            warnings.append(warning)
            progress.write(f"warning: {warning}")
        return time.monotonic() + _BUSY_CHECK_S

    with (
        closing(Stretches(bench, store, timing)) as stretches,
        closing(Warmer(bench, plan.target_ms)) as warmer,
    ):
        for refusal in plan.refusals:
            if refusal.id not in store.rows:
                store.add(refusal_row(refusal, bench.device))
        next_look = look()
        for entry in _warmed(entries, store, warmer):
            for is_new in _run_entry(entry, plan.target_ms, bench.device, store, stretches):
                if is_new:
                    progress.update()
                if timing.max_minutes and time.monotonic() - began > timing.max_minutes * 60:
                    stretches.end()
                    return warnings
                if time.monotonic() >= next_look:
                    stretches.end()
                    next_look = look()
    return warnings


def summarize(plan: Plan, folder: Path) -> dict[str, Any]:
    """The plan's outcomes, with the first failure of each kernel."""
    planned = {entry.id_of(trial) for entry in plan.entries for trial in entry.trials}
    planned |= {refusal.id for refusal in plan.refusals}
    columns = ["id", "program", "kernel", "status", "reason", "wrote_nothing", "busy"]
    outcomes: Counter[str] = Counter()
    timed, failures, others, idle, busy = set(), {}, 0, 0, 0
    for row in (row for part in parts(folder) for row in read_part(part, columns).to_pylist()):
        if row["id"] not in planned:
            others += 1
            continue
        outcomes[row["status"]] += 1
        idle += bool(row["wrote_nothing"])
        key = row["program"], row["kernel"]
        if row["status"] == Status.OK:
            timed.add(key)
            busy += bool(row["busy"])
        elif row["status"] not in _NOT_RUN and key not in failures:
            failures[key] = {"file": key[0], **{name: row[name] for name in columns[2:5]}}
    return {
        "dataset": str(folder),
        "kernels_timed": len(timed),
        "outcomes": dict(outcomes.most_common()),
        "wrote_nothing": idle,
        "busy": busy,
        "remaining": len(planned) - outcomes.total(),
        "rows_of_other_plans": others,
        "failures": list(failures.values()),
    }
