"""Plan the launches of every kernel in a file or folder. Nothing is run, and no device is used."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from llmperf.analysis.analyzer import sized_by_running
from llmperf.analysis.binding import bind
from llmperf.analysis.frontend import parse
from llmperf.analysis.groups import group_shape, sole_lsize
from llmperf.analysis.scalars import needs_equal_sides
from llmperf.analysis.sizing import Call, complete
from llmperf.analysis.subject import Subject
from llmperf.analysis.unit import Kernel
from llmperf.arguments import Argument, Buffer, Parameter, buffer_bytes
from llmperf.core import Launch, format_time
from llmperf.corpus.budget import affordable, estimates_ns, thinned
from llmperf.corpus.launches import arrange, band_groups, ladder_items
from llmperf.corpus.sources import Source
from llmperf.errors import LaunchError, SourceError
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Entry, Plan, Refusal, Target, Trial
from llmperf.marks import tunables, variants
from llmperf.model.fast import FastModel

# The least that OpenCL promises of any device, so that a plan runs wherever it is taken.
_LOCAL_BYTES = 32 << 10
_CONSTANT_BYTES = 64 << 10
# Draws of local size and scalars, to find a launch that fits the kernel's arrays and the memory.
_DRAWS = 8
# The ladder ends at this many rungs in a row that do not fit.
_MAX_MISSES = 2
# Files that are planned and analysed together.
_BATCH = 64


@dataclass(frozen=True)
class Sampling:
    compute_units: int
    band_launches: int
    growth: float
    local_sizes: Sequence[int]
    memory_bytes: int
    target_ms: float
    seed: int
    args: Mapping[str, Any] = field(default_factory=dict)  # by name, for each kernel that has it
    is_simple: bool = False  # size arguments as the LLMPerf paper's "simple" method does
    per_kernel: int | None = None  # the most launches
    local_sizes_per_kernel: int | None = None
    variants: int = 0  # of a source with tunables, beside the source as it stands


def _fits_memory(kernel: Kernel, call: Call, memory_bytes: int) -> bool:
    def total(space: str) -> int:
        return sum(buffer_bytes(kernel.parameters, call.arguments, space))

    return (
        total("global") <= memory_bytes
        and total("constant") <= _CONSTANT_BYTES
        and total("local") <= _LOCAL_BYTES
    )


def _fixed_arguments(kernel: Kernel, sampling: Sampling) -> list[Argument | None]:
    names = {parameter.name for parameter in kernel.parameters}
    return bind(kernel, {name: value for name, value in sampling.args.items() if name in names})


def _simply_sized(
    kernel: Kernel, launch: Launch, given: Sequence[Argument | None]
) -> list[Argument | None]:
    """The global size for every buffer's length and every integer that is wide enough."""

    def simple(parameter: Parameter) -> Argument | None:
        if parameter.space in ("global", "constant"):
            return Buffer(launch.items * parameter.size_bytes)
        is_count = (
            parameter.is_scalar and parameter.fields[0].is_integer and parameter.size_bytes >= 4
        )
        return launch.items if is_count else None

    return [
        simple(p) if own is None else own for p, own in zip(kernel.parameters, given, strict=True)
    ]


def plan_kernel(subject: Subject, sampling: Sampling, rng: random.Random) -> tuple[Trial, ...]:
    kernel = subject.kernel
    given, equal_sides = _fixed_arguments(kernel, sampling), needs_equal_sides(kernel.outline)
    sole, sizes = sole_lsize(kernel), sampling.local_sizes
    if (most := sampling.local_sizes_per_kernel) and most < len(sizes):
        sizes = rng.sample(sizes, most)
    shapes = [sole] if sole else [group_shape(n, kernel.dimensions) for n in sizes]

    def draw(*, groups: int = 0, items: int = 0) -> Call | None:
        """Prefers a launch that stays inside the kernel's own arrays, which is only an estimate."""
        doubtful = []
        for lsize in rng.choices(shapes, k=_DRAWS):
            launch = arrange(groups or max(1, items // math.prod(lsize)), lsize, equal_sides, rng)
            with suppress(LaunchError):
                own = _simply_sized(kernel, launch, given) if sampling.is_simple else given
                call = sized_by_running(subject, complete(kernel, launch, own, rng))
                if _fits_memory(kernel, call, sampling.memory_bytes):
                    if not call.overruns_array:
                        return call
                    doubtful.append(call)
        return min(doubtful, key=lambda call: call.launch.group_items, default=None)

    calls = [
        draw(groups=n) for n in band_groups(sampling.compute_units, sampling.band_launches, rng)
    ]
    # From the start of the saturated band, whose two draws alone would leave wide gaps.
    start = 20 * sampling.compute_units * max(sampling.local_sizes)
    for items in ladder_items(start, sampling.growth, rng):
        calls.append(draw(items=items))
        if not any(calls[-_MAX_MISSES:]):
            break
    distinct = {(call.launch, call.arguments): call for call in calls if call}.values()
    ordered = sorted(distinct, key=lambda call: call.effort)
    return tuple(Trial(c.launch, c.arguments, rng.getrandbits(31), c.effort) for c in ordered)


def _plan_source(
    source: Source, defines: Any, sampling: Sampling
) -> Iterator[tuple[Entry, Subject] | Refusal]:
    planned: set[tuple[str, str]] = set()
    yield from _plan_variant(source, defines, sampling, planned)
    try:
        space = tunables(source.text) if sampling.variants else {}
    except SourceError as error:
        yield Refusal(source.file, source.family, "", Status.UNREADABLE, str(error))
        return
    free = {name: values for name, values in space.items() if name not in defines}
    for own in variants(free, sampling.variants, random.Random(f"{sampling.seed}/{source.file}")):
        yield from _plan_variant(source, {**defines, **own}, sampling, planned)


def _plan_variant(
    source: Source, defines: Any, sampling: Sampling, planned: set[tuple[str, str]]
) -> Iterator[tuple[Entry, Subject] | Refusal]:
    """Leaves out the kernels in `planned`, whose code these macros do not change."""
    file, family, text, folders = source
    try:
        unit = parse(text, defines, folders, name=file) if "(" in text else None
    except SourceError as error:
        yield Refusal(file, family, "", Status.BUILD_FAILED, str(error))
        return
    if unit is None or not unit.kernels:
        reason = (
            "The file defines no kernel: mark a function __kernel, or set the defines it needs."
        )
        yield Refusal(file, family, "", Status.NO_KERNEL, reason)
        return
    for kernel in unit.kernels:
        if (code := (kernel.name, kernel.excerpt)) in planned:
            continue
        planned.add(code)
        # Seeded by name, so that adding a file leaves the other files' launches as they were.
        rng = random.Random(f"{sampling.seed}/{file}/{kernel.name}")
        subject = Subject.of_opencl(unit.program, kernel)
        if kernel.unsupported:
            yield Refusal(file, family, kernel.name, Status.UNSUPPORTED, kernel.unsupported)
        elif trials := plan_kernel(subject, sampling, rng):
            target = Target(unit.program, kernel.name, kernel.parameters)
            yield Entry(file, family, target, trials), subject
        else:
            reason = "Even its smallest launch needs too much memory: raise launches.memory_mb."
            yield Refusal(file, family, kernel.name, Status.INVALID_LAUNCH, reason)


def _budgeted(entry: Entry, times_ns: list[float] | None, sampling: Sampling) -> Entry | Refusal:
    trials: Sequence[Trial] = affordable(entry.trials, times_ns) if times_ns else entry.trials
    if not trials:
        reason = (
            f"Even its smallest launch would take about {format_time(min(times_ns or [0]))}: fix "
            "the argument that bounds its loops with args.NAME=VALUE."
        )
        return Refusal(entry.file, entry.family, entry.target.kernel, Status.TOO_SLOW, reason)
    if sampling.per_kernel:
        trials = thinned(trials, sampling.per_kernel, sampling.target_ms if times_ns else math.inf)
    return replace(entry, trials=tuple(trials))


def _plan_batch(
    sources: Sequence[Source | Refusal], defines: Any, sampling: Sampling, model: FastModel
) -> Iterator[Entry | Refusal]:
    parts = [
        part
        for source in sources
        for part in (
            [source] if isinstance(source, Refusal) else _plan_source(source, defines, sampling)
        )
    ]
    kernels = [(part[1], part[0].trials) for part in parts if not isinstance(part, Refusal)]
    times = iter(estimates_ns(kernels, model))
    for part in parts:
        yield part if isinstance(part, Refusal) else _budgeted(part[0], next(times), sampling)


def make_plan(
    sources: Iterable[Source | Refusal],
    defines: Any,
    sampling: Sampling,
    model: FastModel,
    on_files: Callable[[int], Any] = lambda count: None,
) -> Plan:
    """`model` estimates the launches' times."""
    parts: list[Entry | Refusal] = []
    pending = iter(sources)
    while batch := list(islice(pending, _BATCH)):
        parts += _plan_batch(batch, defines, sampling, model)
        on_files(len(batch))
    entries = tuple(part for part in parts if isinstance(part, Entry))
    return Plan(
        entries,
        tuple(part for part in parts if isinstance(part, Refusal)),
        sampling.target_ms,
    )
