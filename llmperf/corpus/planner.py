"""Plan the launches of every kernel in a file or folder. Nothing is run, and no device is used."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llmperf.analysis.analyzer import sized_by_running
from llmperf.analysis.binding import bind
from llmperf.analysis.frontend import parse
from llmperf.analysis.groups import group_shape, sole_lsize
from llmperf.analysis.scalars import needs_equal_sides
from llmperf.analysis.sizing import Call, complete
from llmperf.analysis.subject import Subject
from llmperf.analysis.unit import MAX_SOURCE_BYTES, Kernel
from llmperf.arguments import Argument, buffer_bytes
from llmperf.corpus.launches import arrange, band_groups, ladder_items
from llmperf.errors import LaunchError, SourceError
from llmperf.files import read_text
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Entry, Plan, Refusal, Target, Trial

# The least that OpenCL promises of any device, so that a plan runs wherever it is taken.
_LOCAL_BYTES = 32 << 10
_CONSTANT_BYTES = 64 << 10
# Draws of local size and scalars, to find a launch that fits the kernel's arrays and the memory.
_DRAWS = 8
# The ladder ends at this many rungs in a row that do not fit.
_MAX_MISSES = 2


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


def kernel_files(source: Path) -> list[Path]:
    if not source.exists():
        raise SourceError(f"{source} does not exist: set source to a .cl file or a folder of them.")
    if not source.is_dir():
        return [source]
    found = [
        path
        for path in sorted(source.rglob("*.[cC][lL]"))
        if not path.is_dir() and not any(p.startswith(".") for p in path.relative_to(source).parts)
    ]
    if not found:
        raise SourceError(f"{source} holds no .cl file: set source to a folder of OpenCL kernels.")
    return found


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


def plan_kernel(subject: Subject, sampling: Sampling, rng: random.Random) -> tuple[Trial, ...]:
    kernel = subject.kernel
    given, equal_sides = _fixed_arguments(kernel, sampling), needs_equal_sides(kernel.outline)
    sole = sole_lsize(kernel)
    shapes = [sole] if sole else [group_shape(n, kernel.dimensions) for n in sampling.local_sizes]

    def draw(*, groups: int = 0, items: int = 0) -> Call | None:
        """Prefers a launch that stays inside the kernel's own arrays, which is only an estimate."""
        doubtful = []
        for lsize in rng.choices(shapes, k=_DRAWS):
            launch = arrange(groups or max(1, items // math.prod(lsize)), lsize, equal_sides, rng)
            with suppress(LaunchError):
                call = sized_by_running(subject, complete(kernel, launch, given, rng))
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


def _plan_file(
    path: Path, root: Path, defines: Any, include_dirs: Sequence[str], sampling: Sampling
) -> Iterator[Entry | Refusal]:
    file = path.relative_to(root).as_posix().encode(errors="replace").decode()
    family = file.rpartition(".")[0] or file
    try:
        source = read_text(path, MAX_SOURCE_BYTES, SourceError)
    except SourceError as error:
        yield Refusal(file, family, "", Status.UNREADABLE, str(error).replace(str(path), file))
        return
    try:
        folders = [path.parent, *include_dirs, root]
        unit = parse(source, defines, folders, name=file) if "(" in source else None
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
        # Seeded by name, so that adding a file leaves the other files' launches as they were.
        rng = random.Random(f"{sampling.seed}/{file}/{kernel.name}")
        if kernel.unsupported:
            yield Refusal(file, family, kernel.name, Status.UNSUPPORTED, kernel.unsupported)
        elif trials := plan_kernel(Subject.of_opencl(unit.program, kernel), sampling, rng):
            yield Entry(file, family, Target(unit.program, kernel.name, kernel.parameters), trials)
        else:
            reason = "Even its smallest launch needs too much memory: raise launches.memory_mb."
            yield Refusal(file, family, kernel.name, Status.INVALID_LAUNCH, reason)


def make_plan(
    files: Iterable[Path], root: Path, defines: Any, include_dirs: Sequence[str], sampling: Sampling
) -> Plan:
    """`root` is the folder that the rows' file names are relative to."""
    parts = [p for path in files for p in _plan_file(path, root, defines, include_dirs, sampling)]
    entries = tuple(part for part in parts if isinstance(part, Entry))
    names = {parameter.name for entry in entries for parameter in entry.target.parameters}
    if entries and (unknown := sampling.args.keys() - names):
        raise LaunchError(f"No kernel has an argument '{min(unknown)}': check the name in args.")
    return Plan(
        entries,
        tuple(part for part in parts if isinstance(part, Refusal)),
        sampling.target_ms,
    )
