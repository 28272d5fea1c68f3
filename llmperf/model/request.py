"""One of `predict`'s requests, checked, and compiled if it compiles. Needs no model."""

import inspect
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from llmperf.analysis.analyzer import Job, checked_local_bytes
from llmperf.analysis.binding import lsize_note
from llmperf.analysis.compiler import CompileError
from llmperf.analysis.frontend import checked_source
from llmperf.analysis.groups import usual_lsize
from llmperf.analysis.language import language_of
from llmperf.analysis.subject import Subject, prepare
from llmperf.arguments import buffer_bytes
from llmperf.core import PROTOCOL, Launch, Measurement, checked_defines
from llmperf.devices import Device
from llmperf.errors import LaunchError, SourceError
from llmperf.work import Work

_CUDA_AS_TEXT = "It is CUDA, and the model was trained on OpenCL."
_LONGEST_NS = 1e18
_KERNEL_WORDS = re.compile(r"\b(__global__|__kernel|kernel|get_global_id|get_local_id)\b")


@dataclass(frozen=True)
class Reference:
    device: str
    time_ns: float
    protocol: str | None = None  # None if it is the request's


@dataclass(frozen=True)
class Request:
    text: str  # the source, after its macros
    launch: Launch  # with its lsize, given or assumed
    local_bytes: int
    job: Job | None
    problem: str  # why there is no job
    notes: tuple[str, ...]  # on what was assumed
    device: str | None
    reference: Reference | None
    protocol: Any
    kernel: str = ""  # as it was named

    def as_text(self) -> "Request":
        """Without its arguments, or the notes on them."""
        notes = tuple(note for note in self.notes if note == lsize_note(self.launch))
        return replace(self, job=None, notes=notes)

    def check_fits(self, device: Device, work: Work | None = None) -> None:
        """Only `work` tells of dynamic shared memory whose size was not given."""
        local, largest = self.local_bytes, 0
        if self.job:
            kernel, args = self.job.subject.kernel, self.job.call.arguments
            local += kernel.static_local_bytes + sum(buffer_bytes(kernel.parameters, args, "local"))
            largest = max(buffer_bytes(kernel.parameters, args, "global"), default=0)
        device.check(self.launch, max(local, work.local_bytes if work else 0), largest)


def _reference(given: Any) -> Reference | None:
    if given is None:
        return None
    record = vars(given) if isinstance(given, Measurement) else given
    time_ns: Any = record.get("time_ns") if isinstance(record, Mapping) else None
    if not (isinstance(time_ns, numbers.Real) and "device" in record):
        raise LaunchError("reference must be a Measurement, or {'device': name, 'time_ns': time}.")
    if time_ns <= 0 or not time_ns < _LONGEST_NS:
        raise LaunchError("reference's time_ns must be above zero and under 1e18: check its unit.")
    protocol = PROTOCOL if isinstance(given, Measurement) else record.get("protocol")
    return Reference(str(record["device"]), float(time_ns), protocol)


def _opencl_only(source: str, kernel: Any, defines: Any, folders: Any, language: Any) -> Subject:
    """For a model without counts, which has no use for compiled CUDA."""
    if language is not None and language_of(source, language) == "cuda":
        raise CompileError(_CUDA_AS_TEXT)
    try:
        return prepare(source, kernel, defines, folders, "opencl")
    except CompileError:
        if re.search(r"\b__global__\b", source):
            raise CompileError(_CUDA_AS_TEXT) from None
        raise


def _request(
    counts: bool,
    /,
    kernel_src: Any,
    gsize: Any,
    lsize: Any = None,
    *,
    args: Any = None,
    device: Any = None,
    kernel: Any = None,
    defines: Any = None,
    include_dirs: Any = (),
    language: Any = None,
    local_bytes: Any = 0,
    reference: Any = None,
    protocol: Any = None,
) -> Request:
    source, launch = checked_source(kernel_src), Launch.of(gsize, lsize)
    local_bytes, known = checked_local_bytes(local_bytes), _reference(reference)
    job, problem, notes = None, "", tuple[str, ...]()
    try:
        compiled = prepare if counts else _opencl_only
        subject = compiled(source, kernel, defines, include_dirs, language)
    except CompileError as error:
        if language is None and not _KERNEL_WORDS.search(source):
            raise SourceError(f"The source does not look like a kernel. {error}") from None
        problem = str(error)
        if launch.lsize is None:
            launch = Launch(launch.gsize, usual_lsize(launch.gsize))
            notes = (lsize_note(launch),)
    else:
        job = Job.of(subject, launch, args, local_bytes)
        launch, notes = job.call.launch, job.notes
    macros = "".join(f"#define {k} {v}\n" for k, v in checked_defines(defines).items())
    name = None if device is None else str(device)
    asked = name, known, protocol, kernel or ""
    return Request(macros + source, launch, local_bytes, job, problem, notes, *asked)


def read_request(request: Mapping[str, Any], counts: bool) -> Request:
    """`counts` is whether the model that is asked uses a launch's `Work`."""
    try:
        inspect.signature(_request).bind(counts, **request)
    except TypeError as cause:
        raise LaunchError(f"A request must hold predict's arguments by name: {cause}.") from None
    return _request(counts, **request)
