"""The same kernel at other sizes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from llmperf.analysis.analyzer import Job
from llmperf.analysis.batch import works_of
from llmperf.arguments import Buffer
from llmperf.core import Launch, Sizes
from llmperf.errors import LlmperfError
from llmperf.explaining.sites import Scene
from llmperf.work import Work

# The likeliest first.
_GROUP_ITEMS = (256, 128, 512, 64, 1024, 32)
_WIDTHS = (32, 16, 64, 8, 128, 256)
_MOST_SHAPES, _FEW = 16, 3
# Each step has four or eight times the work-items of the one before.
_STEPS = range(-4, 3)
# Counts are of a sample, and a rounded gsize adds a little.
_SAME = 0.05


def _is_slow_to_count(job: Job) -> bool:
    """A loop whose end is not solved for has to be run."""
    return not all(own.is_solved for own in job.subject.counter.inductions.values())


def _counted(jobs: Sequence[Job]) -> list[tuple[Job, Work]]:
    pairs = zip(jobs, works_of(jobs), strict=True)
    return [(job, work) for job, work in pairs if isinstance(work, Work)]


def _shapes(gsize: Sizes) -> Iterator[Sizes]:
    """Of the dimensions in use, the first two share the group."""
    used = [i for i, size in enumerate(gsize) if size > 1][:2] or [0]
    if len(used) == 1:
        sides: list[tuple[int, ...]] = [(items,) for items in _GROUP_ITEMS]
    else:
        pairs = product(_GROUP_ITEMS, _WIDTHS)
        order = sorted(pairs, key=lambda p: _GROUP_ITEMS.index(p[0]) + _WIDTHS.index(p[1]))
        sides = [(width, items // width) for items, width in order if width <= items]
    for own in sides:
        shape = dict(zip(used, own, strict=True))
        if all(side <= gsize[i] for i, side in shape.items()):
            yield tuple(shape.get(i, 1) for i in range(len(gsize)))


def _does_the_same(one: Work, other: Work) -> bool:
    names = "global_load_bytes", "global_store_bytes", "global_atomics", "flops", "footprint_bytes"
    return all(math.isclose(getattr(one, n), getattr(other, n), rel_tol=_SAME) for n in names)


def other_lsizes(scene: Scene) -> list[tuple[Job, Work]]:
    """Those at which the kernel does the same work. None if its groups work together."""
    job, work = scene.job, scene.work
    cooperates = work.local_bytes or work.barriers or "shuffle" in work.operations
    if job.subject.kernel.required_lsize or cooperates:
        return []
    most = _FEW if _is_slow_to_count(job) else _MOST_SHAPES
    jobs = []
    for lsize in [own for own in _shapes(work.gsize) if own != work.lsize][:most]:
        gsize = [-(-total // side) * side for total, side in zip(work.gsize, lsize, strict=True)]
        with suppress(LlmperfError):
            jobs.append(replace(job, call=replace(job.call, launch=Launch.of(gsize, lsize))))
    return [(own, other) for own, other in _counted(jobs) if _does_the_same(work, other)]


def _scaled_arguments(job: Job, work: Work, gsize: Sizes) -> list[Any]:
    """A given integer follows the size that it spans. Buffers, and what was assumed, start anew."""
    spans = [*zip(work.gsize, work.lsize, gsize, strict=True)]
    spans.append((math.prod(work.gsize), 1, math.prod(gsize)))
    spans += [(old // side, 1, new // side) for old, side, new in spans[:-1]]  # a group for each

    def scaled(position: int, given: Any) -> Any:
        parameter = job.subject.kernel.parameters[position]
        if position in job.assumed or parameter.space == "opaque":
            return None
        if isinstance(given, Buffer):
            is_kept = parameter.space == "local" or given.is_null
            return {"bytes": given.size_bytes} if is_kept else None
        if isinstance(given, int):
            for old, side, new in spans:
                if old > 2 * side and old - side < given <= old:
                    return max(given * new // old, 1)
        return given

    return [scaled(position, given) for position, given in enumerate(job.call.arguments)]


def other_gsizes(scene: Scene) -> list[tuple[Job, Work]]:
    """None where the user's arrays steer the kernel, since those have one size."""
    job, work = scene.job, scene.work
    if scene.has_arrays and (work.data_branches or work.data_loops or work.data_addresses):
        return []
    grid = [total // side for total, side in zip(work.gsize, work.lsize, strict=True)]
    growing = [i for i, count in enumerate(grid) if count > 1] or [0]
    jobs: dict[Sizes, Job] = {}
    for step in (-1, 1) if _is_slow_to_count(job) else _STEPS:
        factor = (4.0 if len(growing) == 1 else 2.0) ** step
        counts = [max(round(n * factor), 1) if i in growing else n for i, n in enumerate(grid)]
        gsize = tuple(count * side for count, side in zip(counts, work.lsize, strict=True))
        if gsize != work.gsize:
            with suppress(LlmperfError):  # as where an argument outgrows its type
                launch, args = Launch.of(gsize, work.lsize), _scaled_arguments(job, work, gsize)
                jobs[gsize] = Job.of(job.subject, launch, args, job.local_bytes)
    return _counted(list(jobs.values()))
