"""Hold a plan to its budget, by the physical model's estimate of each launch."""

import math
from collections.abc import Sequence
from dataclasses import replace

from llmperf.analysis.analyzer import Job
from llmperf.analysis.batch import works_of
from llmperf.analysis.sizing import Call
from llmperf.analysis.subject import Subject
from llmperf.harness.plan import MAX_TARGET_MS, Trial
from llmperf.model.fast import FastModel
from llmperf.work import Work

# Twice the highest target. Below it the harness decides, from the launches that it has timed.
_LONGEST_NS = 2 * MAX_TARGET_MS * 1e6
# An estimate with no constant fitted is often this far too long.
_DOUBT = 2


def estimates_ns(
    kernels: Sequence[tuple[Subject, Sequence[Trial]]], model: FastModel
) -> list[list[float] | None]:
    """For each kernel its trials' times, or None if it cannot be analysed."""
    jobs = [
        Job(subject, Call(trial.launch, trial.arguments, trial.effort, False, ()))
        for subject, trials in kernels
        for trial in trials
    ]
    times = (math.exp(model.time(w).log_ns) if isinstance(w, Work) else 0 for w in works_of(jobs))
    found = [[next(times) for _ in trials] for _, trials in kernels]
    return [own if all(own) else None for own in found]


def affordable(trials: Sequence[Trial], times_ns: Sequence[float]) -> list[Trial]:
    """Those that are safe to try, quickest first, each with its time as its effort."""
    timed = (replace(trial, effort=ns) for trial, ns in zip(trials, times_ns, strict=True))
    kept = (trial for trial in timed if trial.effort <= _LONGEST_NS)
    return sorted(kept, key=lambda trial: trial.effort)


def thinned(trials: Sequence[Trial], most: int, target_ms: float) -> Sequence[Trial]:
    """At most `most` of trials in rising order, evenly spread in the log of their effort."""
    kept = [trial for trial in trials if trial.effort <= _DOUBT * target_ms * 1e6] or [trials[0]]
    while len(kept) > most:
        logs = [math.log(trial.effort) for trial in kept]
        crowded = min(range(1, len(kept) - 1), key=lambda i: logs[i + 1] - logs[i - 1], default=-1)
        del kept[crowded]
    return kept
