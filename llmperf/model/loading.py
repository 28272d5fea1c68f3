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
from llmperf.data.split import merge_families, shuffled
from llmperf.devices import Device
from llmperf.errors import DataError, LlmperfError, first_line
from llmperf.marks import is_test_only
from llmperf.model.examples import Example
from llmperf.model.prompt import launch_prompt
from llmperf.model.spool import Examples, Spool
from llmperf.work import Work

# Starting the analysis's workers takes as long as a few hundred rows.
_BATCH = 4096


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


def _examples(dataset: Path, rows: list[Row], with_work: bool) -> Iterator[tuple[Example, bool]]:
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
    for (example, _), work, row in zip(pairs, works, rows, strict=True):
        if isinstance(work, Work):
            yield replace(example, work=work), is_test_only(row["source"])
        else:
            yield replace(example, problem=str(work or "")), is_test_only(row["source"])


def load_examples(
    dataset: Path, device: Device, *, with_work: bool = False, max_families: int | None = None
) -> Examples:
    """In an order that does not depend on the files'. Families that share a kernel become one."""
    spool, rows = Spool(), timed_rows(dataset, device)
    if max_families:
        families = {str(row["family"]) for row in timed_rows(dataset, device, ["family"])}
        kept = set(shuffled(families, "sample")[:max_families])
        rows = (row for row in rows if str(row["family"]) in kept)
    while batch := list(islice(rows, _BATCH)):
        spool.add(_examples(dataset, batch, with_work))
    return spool.sorted(merge_families((kernel.family, kernel.code) for kernel in spool.kernels))
