"""A staged launch as a data set's row."""

import json
from dataclasses import asdict
from functools import lru_cache
from statistics import median

from llmperf import arguments
from llmperf.analysis.unit import Kernel, Unit
from llmperf.core import PROTOCOL, Launch
from llmperf.data.codes import code_of
from llmperf.data.importing.compiling import Compiler
from llmperf.data.importing.device import name_and_driver
from llmperf.data.importing.fitting import arguments_of, kernel_of
from llmperf.data.importing.staging import Staged, build_id
from llmperf.data.rows import VERSION, Row
from llmperf.devices import Device
from llmperf.errors import LaunchError, SourceError
from llmperf.harness.outcome import Status
from llmperf.harness.plan import digest

_UNOPTIMISED = "-cl-opt-disable"


@lru_cache(64)
def _storable(text: str) -> str:
    """JSON can spell half of a character, and Parquet cannot."""
    return text.encode(errors="replace").decode()


def _launch(staged: Staged, unit: Unit, kernel: Kernel) -> Row:
    timing = staged.timing
    if not timing.lsize:
        raise LaunchError("The table gives no local size: add it.")
    launch = kernel.constrain(Launch.of(timing.gsize, timing.lsize))
    args = arguments_of(kernel, timing.args, launch.items)
    local_bytes = sum(arguments.buffer_bytes(kernel.parameters, args, "local"))
    if local_bytes >= 2**62:
        raise LaunchError("The __local buffers are larger than any device's: mend their sizes.")
    return {
        "time_ns": median(staged.times_ns),
        "samples_ns": [round(time_ns) for time_ns in staged.times_ns],
        "source": unit.program.source,
        "defines": json.dumps(unit.program.defines),
        "build_options": unit.program.options,
        "args": json.dumps([arguments.to_json(argument) for argument in args]),
        "local_bytes": local_bytes,
    }


class Converter:
    """Takes launches in the order of `Staging.launches`, and holds one parsed source at a time."""

    def __init__(self, device: Device, compiler: Compiler) -> None:
        self._compiler = compiler
        self._parsed: tuple[str, Unit | SourceError] | None = None
        self._common = {
            "set": "imported",
            "language": "opencl",
            "group": "",
            "protocol": PROTOCOL,
            "cache": "warm",
            "device": device.slug,
            "device_info": json.dumps(asdict(device)),
            "format_version": VERSION,
        }

    def row(self, staged: Staged) -> Row:
        timing = staged.timing
        build = build_id(timing.source, timing.options)
        name = timing.source.name if timing.source else ""
        row = self._common | {
            "id": staged.id,
            "family": build,
            "kernel": timing.kernel,
            "program": _storable(name) or build,
            "files": [_storable(name)] if name else [],
            "gsize": timing.gsize or None,
            "lsize": timing.lsize or None,
            "driver": name_and_driver(timing.device)[1],
            "status": timing.status,
            "reason": timing.reason,
        }
        if timing.status == Status.OK:
            row |= self._fitted(staged, build)
        texts = ("kernel", "driver", "status", "reason")
        return row | {column: _storable(str(row[column])) for column in texts}

    def _fitted(self, staged: Staged, build: str) -> Row:
        timing = staged.timing
        assert timing.source is not None

        def refusal(status: Status, reason: object) -> Row:
            """One row stands for all of the kernel's launches."""
            own = {"status": status, "reason": str(reason), "gsize": None, "lsize": None}
            return own | {"id": digest([build, timing.kernel, status])}

        if _UNOPTIMISED in timing.options.split():
            return refusal(Status.UNSUPPORTED, f"It was built with {_UNOPTIMISED}: time it anew.")
        if self._parsed is None or self._parsed[0] != build:
            self._parsed = build, self._compiler.take(timing.source, timing.options)
        if isinstance(unit := self._parsed[1], SourceError):
            return refusal(Status.BUILD_FAILED, unit)
        try:
            kernel = kernel_of(unit, timing.kernel, timing.args)
        except SourceError as error:
            return refusal(Status.NO_KERNEL, error)
        named = {"kernel": kernel.name, "family": code_of(kernel.excerpt, kernel.name)}
        if kernel.unsupported:
            return named | refusal(Status.UNSUPPORTED, kernel.unsupported)
        try:
            return named | _launch(staged, unit, kernel)
        except LaunchError as error:
            return named | {"status": Status.INVALID_LAUNCH, "reason": str(error)}
