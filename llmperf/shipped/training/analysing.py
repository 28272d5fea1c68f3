"""Count the work of a data set's launches as `predict` would, keeping the results for a rerun."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import groupby, islice
from typing import Any, NamedTuple

from llmperf import cache
from llmperf.analysis.analyzer import Job
from llmperf.analysis.batch import works_of
from llmperf.analysis.compiler import CompileError
from llmperf.analysis.subject import prepare
from llmperf.core import Launch, Sizes
from llmperf.errors import LlmperfError
from llmperf.gpus import Gpu
from llmperf.process import cores
from llmperf.refusals import check_launch
from llmperf.shipped.asking import excerpt_of, facts_of
from llmperf.work import Line, Work

_KERNELS_AT_ONCE = 32
_SEQUENCES = ("gsize", "lsize", "assumed", "warnings")


class Asked(NamedTuple):
    source: str
    kernel: str | None
    defines: dict[str, str]
    language: str | None
    gsize: Sizes
    lsize: Sizes | None
    args: list[Any] | None
    local_bytes: int


class Analysed(NamedTuple):
    work: Work | None = None
    problem: str = ""  # why there is none
    text: str = ""  # as the language model reads a kernel that compiles
    facts: tuple[bool, int] = (False, 0)
    refused_by: tuple[str, ...] = ()  # slugs
    is_rejected: bool = False  # `predict` raises, and does not turn to the text

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Analysed":
        if not (own := record.get("work")):
            return cls(problem=record["problem"], is_rejected=record["is_rejected"])
        own = own | {name: tuple(own[name]) for name in _SEQUENCES}
        work = Work(**own | {"lines": (Line(file="", number=0),) * own["lines"]})
        return cls(work, "", record["text"], tuple(record["facts"]), tuple(record["refused_by"]))


def _refuses(gpu: Gpu, job: Job, work: Work) -> bool:
    try:
        check_launch(gpu, job, job.call.launch, job.local_bytes, work)
    except LlmperfError:
        return True
    return False


def _failure(error: Any) -> dict[str, Any]:
    return {"problem": str(error), "is_rejected": not isinstance(error, CompileError)}


def _record(job: Job, work: Work | LlmperfError, gpus: Sequence[Gpu]) -> dict[str, Any]:
    if not isinstance(work, Work):
        return _failure(work)
    return {
        "work": vars(work) | {"lines": len(work.lines)},
        "text": excerpt_of(job),
        "facts": facts_of(job),
        "refused_by": [gpu.slug for gpu in gpus if _refuses(gpu, job, work)],
    }


def _jobs(launches: Sequence[Asked]) -> list[Job | LlmperfError]:
    """Of one kernel."""
    source, kernel, defines, language, *_ = launches[0]
    try:
        subject = prepare(source, kernel, defines, (), language)
    except LlmperfError as error:
        return [error] * len(launches)

    def job(own: Asked) -> Job | LlmperfError:
        try:
            return Job.of(subject, Launch.of(own.gsize, own.lsize), own.args, own.local_bytes)
        except LlmperfError as error:
            return error

    return list(map(job, launches))


def _records(missing: dict[str, Asked], gpus: Sequence[Gpu]) -> Iterator[dict[str, Any]]:
    order = sorted(missing, key=lambda key: (*missing[key][:2], repr(missing[key].defines)))
    kernels = (list(keys) for _, keys in groupby(order, lambda key: missing[key][:4]))
    while batch := list(islice(kernels, _KERNELS_AT_ONCE)):
        with ThreadPoolExecutor(cores()) as pool:
            made = pool.map(_jobs, ([missing[key] for key in keys] for keys in batch))
            found = {
                key: job
                for keys, own in zip(batch, made, strict=True)
                for key, job in zip(keys, own, strict=True)
            }
        jobs = {key: job for key, job in found.items() if isinstance(job, Job)}
        works = zip(jobs.items(), works_of(list(jobs.values())), strict=True)
        records = {key: _record(job, work, gpus) for (key, job), work in works}
        yield {key: records.get(key) or _failure(job) for key, job in found.items()}


def analysed(
    launches: Sequence[Asked], gpus: Sequence[Gpu], on_done: Callable[[int], None]
) -> list[Analysed]:
    """`gpus` are asked whether they would refuse each launch."""
    digests = {source: cache.key_of(source) for source in {own.source for own in launches}}
    limits = cache.key_of(list(map(asdict, gpus)))
    keys = [cache.key_of(limits, digests[own.source], *own[1:]) for own in launches]
    records = cache.read(list(set(keys)))
    if records:
        on_done(sum(key in records for key in keys))
    missing = {key: own for key, own in zip(keys, launches, strict=True) if key not in records}
    for piece in _records(missing, gpus):
        cache.write({key: record for key, record in piece.items() if "work" in record})
        records |= piece
        on_done(sum(key in piece for key in keys))
    read = {key: Analysed.from_json(record) for key, record in records.items()}
    return [read[key] for key in keys]
