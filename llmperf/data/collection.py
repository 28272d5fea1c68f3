"""Run a plan into a data set, taking up where an earlier run stopped."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from llmperf.config import TimingConfig
from llmperf.data.rows import launch_row, refusal_row
from llmperf.data.store import Store, parts, read_part
from llmperf.devices import Device
from llmperf.errors import DataError
from llmperf.harness.bench import Bench
from llmperf.harness.history import History
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Entry, Plan, digest
from llmperf.harness.stopping import StoppingRule

_BUSY_CHECK_S = 60.0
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
    entry: Entry, target_ms: float, bench: Bench, store: Store, timing: TimingConfig
) -> Iterator[bool]:
    """Yields after each row that it stores: whether the launch had none before."""
    history, rule = History(target_ms), StoppingRule(timing.noise, budget_s=timing.budget_s)
    for trial in entry.trials:
        stored = store.rows.get(row_id := entry.id_of(trial))
        objection = history.objection(trial)
        # A launch that was held back gets its turn once the target allows it.
        if stored is None or (stored.status in _NOT_RUN and objection is None):
            outcome = objection or bench.time(entry.target, trial, rule, timing.timeout_s)
            store.add(launch_row(entry, trial, outcome, bench.device, bench.was_busy))
            yield stored is None
        history.note(trial, *store.rows[row_id][:2])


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

    try:
        for refusal in plan.refusals:
            if refusal.id not in store.rows:
                store.add(refusal_row(refusal, bench.device))
        next_look = look()
        for entry in entries:
            for is_new in _run_entry(entry, plan.target_ms, bench, store, timing):
                if is_new:
                    progress.update()
                if timing.max_minutes and time.monotonic() - began > timing.max_minutes * 60:
                    return warnings
                if time.monotonic() >= next_look:
                    next_look = look()
    finally:
        store.flush()
    return warnings


def summarize(plan: Plan, folder: Path) -> dict[str, Any]:
    """The plan's outcomes, with the first failure of each kernel."""
    planned = {entry.id_of(trial) for entry in plan.entries for trial in entry.trials}
    planned |= {refusal.id for refusal in plan.refusals}
    columns = ["id", "program", "kernel", "status", "reason", "wrote_nothing"]
    outcomes: Counter[str] = Counter()
    timed, failures, others, idle = set(), {}, 0, 0
    for row in (row for part in parts(folder) for row in read_part(part, columns).to_pylist()):
        if row["id"] not in planned:
            others += 1
            continue
        outcomes[row["status"]] += 1
        idle += bool(row["wrote_nothing"])
        key = row["program"], row["kernel"]
        if row["status"] == Status.OK:
            timed.add(key)
        elif row["status"] not in _NOT_RUN and key not in failures:
            failures[key] = {"file": key[0], **{name: row[name] for name in columns[2:5]}}
    return {
        "dataset": str(folder),
        "kernels_timed": len(timed),
        "outcomes": dict(outcomes.most_common()),
        "wrote_nothing": idle,
        "remaining": len(planned) - outcomes.total(),
        "rows_of_other_plans": others,
        "failures": list(failures.values()),
    }
