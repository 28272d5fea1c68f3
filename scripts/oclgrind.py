"""Oclgrind's counts of a launch's global bytes, beside the analysis's. It runs every work-item."""

import math
import random
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llmperf.analysis.analyzer import Job, work_of
from llmperf.analysis.groups import group_shape, sole_lsize
from llmperf.analysis.scalars import needs_equal_sides
from llmperf.analysis.sizing import complete
from llmperf.analysis.subject import Subject
from llmperf.arguments import Argument, Buffer, Parameter
from llmperf.corpus.launches import arrange

TOLERANCE = 0.02
# It simulates a few million instructions a second.
_MAX_INSTRUCTIONS, _MAX_BUFFER_BYTES, _TIMEOUT_S = 3e7, 1 << 28, 30
_PLAIN = re.compile(r"^ *(\d+) - (load|store) global \((\d+) bytes\)", re.MULTILINE)
_CALL = re.compile(r"^ *(\d+) - call _Z\d+v(load|store)(a?_half)?(\d*)\w*?AS1K?(\w+)", re.MULTILINE)
_UNSIZED = re.compile(r"call (llvm\.mem(cpy|move|set)\S*p1|\w*async_work_group)")
_SCALAR_BYTES = {"c": 1, "h": 1, "s": 2, "t": 2, "D": 2, "l": 8, "m": 8, "d": 8}


class Unfit(Exception):
    """The kernel cannot take part; the message says why."""


@dataclass(frozen=True)
class Comparison:
    counted: tuple[int, int]  # bytes loaded and stored
    simulated: tuple[int, int]

    @property
    def agrees(self) -> bool:
        pairs = zip(self.counted, self.simulated, strict=True)
        return all(abs(own - true) <= TOLERANCE * true for own, true in pairs)


def _argument(parameter: Parameter, value: Argument, fill: int) -> str:
    if isinstance(value, Buffer):
        return f"<size={value.size_bytes}{f' uchar fill={fill}' * (parameter.space != 'local')}>"
    raw = (
        value if isinstance(value, bytes) else np.array(value, parameter.fields[0].dtype).tobytes()
    )
    return f"<size={len(raw)} uchar> {' '.join(map(str, raw))}"


def run(job: Job, *flags: str, fill: int = 0) -> subprocess.CompletedProcess[bytes]:
    """Every byte of every buffer is `fill`."""
    kernel, launch, compilable = job.subject.kernel, job.call.launch, job.subject.compilable
    sizes = [" ".join(map(str, (*own, 1, 1)[:3])) for own in (launch.gsize, launch.lsize)]
    args = (
        _argument(*pair, fill) for pair in zip(kernel.parameters, job.call.arguments, strict=True)
    )
    lines = ["k.cl", kernel.name, *sizes, *args]
    command = ["oclgrind-kernel", *flags, "--num-threads", "1"]
    command += ["--build-options", compilable.options or "-cl-std=CL1.2", "k.sim"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(compilable.text)
        Path(folder, "k.sim").write_text("\n".join(lines) + "\n")
        try:
            return subprocess.run(command, cwd=folder, capture_output=True, timeout=_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Unfit("Oclgrind took too long") from None


def simulate(job: Job) -> tuple[int, int]:
    done = run(job, "--inst-counts", "--max-errors", "0")
    report = done.stdout.decode(errors="replace").replace(",", "")
    if done.returncode or b"FATAL" in done.stderr or "Instructions executed" not in report:
        raise Unfit("Oclgrind cannot build or run it")
    if _UNSIZED.search(report):
        raise Unfit("Oclgrind gives no bytes for its block copies")
    found = {"load": 0, "store": 0}
    for _, op, size in _PLAIN.findall(report):
        found[op] += int(size)
    for calls, op, is_half, count, element in _CALL.findall(report):
        found[op] += (
            int(calls) * int(count or 1) * (2 if is_half else _SCALAR_BYTES.get(element[0], 4))
        )
    return found["load"], found["store"]


def compare(subject: Subject, rng: random.Random, items: int) -> Comparison:
    """On a launch of about `items` work-items, with arguments drawn as for a plan."""
    kernel = subject.kernel
    if kernel.unsupported:
        raise Unfit("it takes images")
    lsize = sole_lsize(kernel) or group_shape(rng.choice([32, 64, 128]), kernel.dimensions)
    groups = max(int(items * rng.uniform(0.7, 1.4)) // math.prod(lsize), 1)
    launch = arrange(groups, lsize, needs_equal_sides(kernel.outline), rng)
    job = Job(subject, complete(kernel, launch, rng=rng))
    work = work_of(job)
    if work.data_branches or work.data_loops:
        raise Unfit("its control flow depends on data")
    sizes = (own.size_bytes for own in job.call.arguments if isinstance(own, Buffer))
    if sum(work.operations.values()) > _MAX_INSTRUCTIONS or sum(sizes) > _MAX_BUFFER_BYTES:
        raise Unfit("it is too large to simulate")
    if not any(simulated := simulate(job)) and not work.global_load_bytes + work.global_store_bytes:
        raise Unfit("it touches no global memory")
    return Comparison((work.global_load_bytes, work.global_store_bytes), simulated)
