"""One of `predict`'s requests, checked, and compiled if it compiles. Needs no model."""

import inspect
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llmperf.analysis.analyzer import Job, checked_local_bytes
from llmperf.analysis.compiler import CompileError
from llmperf.analysis.frontend import checked_source
from llmperf.analysis.groups import usual_lsize
from llmperf.analysis.subject import prepare
from llmperf.arguments import buffer_bytes
from llmperf.core import Launch, Measurement, checked_defines, format_sizes
from llmperf.devices import Device
from llmperf.errors import LaunchError, SourceError

_KERNEL_WORDS = re.compile(r"\b(__global__|__kernel|kernel|get_global_id|get_local_id)\b")


@dataclass(frozen=True)
class Reference:
    device: str
    time_ns: float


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

    def check_fits(self, device: Device) -> None:
        local, largest = self.local_bytes, 0
        if self.job:
            kernel, args = self.job.subject.kernel, self.job.call.arguments
            local += kernel.static_local_bytes + sum(buffer_bytes(kernel.parameters, args, "local"))
            largest = max(buffer_bytes(kernel.parameters, args, "global"), default=0)
        device.check(self.launch, local, largest)


def _reference(given: Any) -> Reference | None:
    if given is None:
        return None
    record = vars(given) if isinstance(given, Measurement) else given
    time_ns: Any = record.get("time_ns") if isinstance(record, Mapping) else None
    if not (
        isinstance(time_ns, numbers.Real) and 0 < float(time_ns) < math.inf and "device" in record
    ):
        raise LaunchError("reference must be a Measurement, or {'device': name, 'time_ns': time}.")
    return Reference(str(record["device"]), float(time_ns))


def _request(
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
        subject = prepare(source, kernel, defines, include_dirs, language)
    except CompileError as error:
        if language is None and not _KERNEL_WORDS.search(source):
            raise SourceError(f"The source does not look like a kernel. {error}") from None
        problem = str(error)
        if launch.lsize is None:
            launch = Launch(launch.gsize, usual_lsize(launch.gsize))
            notes = (f"Assumed lsize {format_sizes(launch.lsize)}.",)
    else:
        job = Job.of(subject, launch, args, local_bytes)
        launch, notes = job.call.launch, job.notes
    macros = "".join(f"#define {k} {v}\n" for k, v in checked_defines(defines).items())
    name = None if device is None else str(device)
    return Request(macros + source, launch, local_bytes, job, problem, notes, name, known, protocol)


def read_request(request: Mapping[str, Any]) -> Request:
    try:
        inspect.signature(_request).bind(**request)
    except TypeError as cause:
        raise LaunchError(f"A request must hold predict's arguments by name: {cause}.") from None
    return _request(**request)
