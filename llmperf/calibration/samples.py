"""Timed launches with their counted work, from a data set's rows or from a table's."""

import json
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llmperf.analysis.analyzer import Job
from llmperf.analysis.batch import works_of
from llmperf.analysis.frontend import parse
from llmperf.analysis.subject import Subject, prepare
from llmperf.core import Launch
from llmperf.errors import LlmperfError, first_line
from llmperf.harness.plan import digest
from llmperf.marks import is_generated, is_test_only
from llmperf.shipped.asking import facts_of
from llmperf.work import Work

# Of a data set, those that a timing is made of.
COLUMNS = ["family", "kernel", "language", "source", "defines", "build_options", "gsize", "lsize"]
COLUMNS += ["args", "local_bytes", "time_ns", "protocol", "id"]
_MOST_OF_A_KERNEL = 500
_BATCH = 512


@dataclass(frozen=True)
class Timing:
    """A launch in the terms of `predict`, and its time."""

    where: str  # for messages
    family: str
    source: str = field(repr=False)
    kernel: str | None
    defines: Mapping[str, Any]
    language: str | None
    gsize: Any
    lsize: Any
    args: Any
    local_bytes: int
    time_ns: float
    protocol: str | None = None
    include_dirs: tuple[str, ...] = ()
    build_options: str = ""

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "Timing":
        """Raises `TypeError` or `ValueError` if it is damaged."""
        if not (isinstance(row["source"], str) and 0 < row["time_ns"] < math.inf):
            raise ValueError("it has no source, or no time above zero")
        is_cuda = row["language"] == "cuda"
        return cls(
            f"a row of {row['kernel']}",
            str(row["family"]),
            row["source"],
            row["kernel"],
            json.loads(row["defines"] or "{}"),
            row["language"],
            row["gsize"],
            row["lsize"],
            json.loads(row["args"] or "null"),
            (row["local_bytes"] or 0) if is_cuda else 0,  # OpenCL's is in its arguments
            row["time_ns"],
            row["protocol"],
            build_options=row["build_options"] or "",
        )

    @property
    def program(self) -> str:
        return digest([self.source, self.kernel, self.defines, self.language, self.include_dirs])


class Sample(NamedTuple):
    family: str  # empty for a launch that is asked about
    code: str  # the same for each launch of one kernel
    work: Work
    time_ns: float  # NaN for a launch that is asked about
    facts: tuple[bool, int]  # as `facts_of` gives them

    @property
    def guessed(self) -> int:
        """The assumed arguments that the work grows with."""
        return self.facts[1]

    @classmethod
    def of(cls, job: Job, work: Work, family: str = "", time_ns: float = math.nan) -> "Sample":
        code = digest([job.subject.kernel.excerpt, work.kernel])
        return cls(family, code, work, time_ns, facts_of(job))


def chosen(timings: Iterable[Timing], most_kernels: int, most_rows: int) -> list[Timing]:
    """A seeded sample with no test-only kernel, spread over kernels, and those of people first."""
    kept: dict[tuple[bool, str], list[Timing]] = {}
    seen: dict[tuple[bool, str], int] = {}
    rng, beyond = random.Random(0), (True, "~")
    for timing in timings:
        key = is_generated(timing.family), timing.program
        if key >= beyond or is_test_only(timing.source):
            continue
        own, seen[key] = kept.setdefault(key, []), seen.get(key, 0) + 1
        if len(own) < _MOST_OF_A_KERNEL:
            own.append(timing)
        elif (place := rng.randrange(seen[key])) < len(own):
            own[place] = timing
        if len(kept) > most_kernels:
            beyond = max(kept)
            del kept[beyond], seen[beyond]
    each = _MOST_OF_A_KERNEL
    while each > 1 and sum(min(len(own), each) for own in kept.values()) > most_rows:
        each -= 1
    return [t for key in sorted(kept) for t in rng.sample(kept[key], min(len(kept[key]), each))]


def _subject(timing: Timing) -> Subject:
    if timing.build_options and timing.language == "opencl":
        unit = parse(timing.source, timing.defines, options=timing.build_options)
        return Subject.of_opencl(unit.program, unit.select(timing.kernel))
    return prepare(
        timing.source, timing.kernel, timing.defines, timing.include_dirs, timing.language
    )


def samples_of(
    timings: Sequence[Timing], on_rows: Callable[[int], Any] = lambda count: None
) -> tuple[list[Sample], list[str]]:
    """And for each timing that gave no sample, why."""
    samples, problems = [], []
    for start in range(0, len(timings), _BATCH):
        batch, jobs = timings[start : start + _BATCH], []
        subjects: dict[str, Subject | LlmperfError] = {}
        for timing in batch:
            program = timing.program
            try:
                subject = subjects[program] = subjects.get(program) or _subject(timing)
                if isinstance(subject, LlmperfError):
                    raise subject
                launch = Launch.of(timing.gsize, timing.lsize)
                job = Job.of(subject, launch, timing.args, timing.local_bytes)
                jobs.append((timing, job.as_measured()))
            except LlmperfError as error:
                subjects.setdefault(program, error)
                problems.append(f"{timing.where}: {first_line(error)}.")
        for (timing, job), work in zip(jobs, works_of([job for _, job in jobs]), strict=True):
            if isinstance(work, Work):
                samples.append(Sample.of(job, work, timing.family, timing.time_ns))
            else:
                problems.append(f"{timing.where}: {first_line(work)}.")
        on_rows(len(batch))
    return samples, problems
