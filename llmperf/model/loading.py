"""A data set's rows as examples."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from llmperf import arguments
from llmperf.analysis.analyzer import Job
from llmperf.analysis.batch import works_of
from llmperf.analysis.frontend import parse
from llmperf.analysis.sizing import complete
from llmperf.analysis.subject import Subject
from llmperf.core import Launch
from llmperf.data.reading import timed_rows
from llmperf.data.rows import Row
from llmperf.data.split import merge_families
from llmperf.devices import Device
from llmperf.errors import DataError, LlmperfError, first_line
from llmperf.model.examples import Example
from llmperf.model.prompt import launch_prompt
from llmperf.work import Work

_BATCH = 8192


def _subject(source: str, defines: str, options: str, kernel: str) -> Subject:
    unit = parse(source, json.loads(defines), options=options)
    return Subject.of_opencl(unit.program, unit.select(kernel))


def _example(row: Row, subject: Subject) -> tuple[Example, Job]:
    if not 0 < row["time_ns"] < math.inf:
        raise ValueError(f"time_ns is {row['time_ns']}")
    kernel, launch = subject.kernel, Launch.of(row["gsize"], row["lsize"])
    args = [arguments.from_json(item) for item in json.loads(row["args"])]
    if [isinstance(a, arguments.Buffer) for a in args] != [p.is_pointer for p in kernel.parameters]:
        raise ValueError("its args do not fit the kernel")
    call = complete(kernel, launch, args)
    prompt = launch_prompt(kernel, call)
    return Example(str(row["family"]), kernel.name, launch, prompt, row["time_ns"]), Job(
        subject, call
    )


def _examples(dataset: Path, rows: list[Row], with_work: bool) -> Iterator[Example]:
    subject_of, pairs = cache(_subject), []
    for row in rows:
        try:
            subject = subject_of(row["source"], row["defines"], row["build_options"], row["kernel"])
            pairs.append(_example(row, subject))
        except (LlmperfError, KeyError, TypeError, ValueError) as cause:
            raise DataError(
                f"A row of {row['kernel']} in {dataset} is damaged ({first_line(cause)}): remove "
                "it, or collect again."
            ) from None
    works = works_of([job for _, job in pairs]) if with_work else [None] * len(pairs)
    for (example, _), work in zip(pairs, works, strict=True):
        if isinstance(work, Work):
            yield replace(example, work=replace(work, lines=()))
        else:
            yield replace(example, problem=str(work or ""))


def load_examples(dataset: Path, device: Device, *, with_work: bool = False) -> list[Example]:
    """In an order that does not depend on the files'. Families that share a kernel become one."""
    examples: list[Example] = []
    rows = timed_rows(dataset, device)
    while batch := list(islice(rows, _BATCH)):
        examples += _examples(dataset, batch, with_work)
    leaders = merge_families((example.family, example.prompt.code) for example in examples)
    examples = [replace(example, family=leaders[example.family]) for example in examples]
    return sorted(examples, key=lambda e: (e.family, e.kernel, e.prompt.numbers, e.time_ns))
