"""A launch of a compiled kernel to its `Work`."""

import math
import numbers
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from llmperf.analysis.binding import bind, resolve
from llmperf.analysis.counting.counter import Tally
from llmperf.analysis.sizing import Call
from llmperf.analysis.subject import Subject, following
from llmperf.arguments import Argument, Buffer, buffer_bytes, to_json
from llmperf.core import Launch, format_sizes
from llmperf.errors import LaunchError, SourceError
from llmperf.work import Work

# Eight times what any GPU takes, and the most that PoCL does.
MAX_GROUP_ITEMS = 8192
# The sample may miss the farthest access, and an index this far off has overflowed.
_ROOM, _OVERFLOWN_BYTES = 1.25, 1 << 40


@dataclass(frozen=True)
class Job:
    """A launch with every argument known or assumed."""

    subject: Subject
    call: Call
    local_bytes: int = 0
    assumed: tuple[int, ...] = ()  # positions of parameters
    notes: tuple[str, ...] = ()
    guesses: bool = False  # data that was not given is the likeliest, and not the harness's own

    @classmethod
    def of(cls, subject: Subject, launch: Launch, args: Any, local_bytes: Any = 0) -> "Job":
        """From arguments as users give them."""
        kernel, given = subject.kernel, bind(subject.kernel, args)
        call, notes = resolve(kernel, launch, given, partial(sized_by_running, subject))
        if call.launch.group_items > MAX_GROUP_ITEMS:
            raise LaunchError(
                f"lsize {format_sizes(call.launch.lsize)} is too large, as no device takes over "
                f"{MAX_GROUP_ITEMS} work-items a group: use a smaller lsize."
            )
        missing = (i for i, p in enumerate(kernel.parameters) if p.space != "opaque")
        assumed = tuple(position for position in missing if given[position] is None)
        job = cls(subject, call, checked_local_bytes(local_bytes), assumed, guesses=True)
        for name in _used_nulls(job):
            notes.append(f"'{name}' is a null pointer, yet the launch uses it: give its size.")
        return replace(job, notes=(*subject.notes, *notes))

    def as_measured(self) -> "Job":
        """On the data that the harness makes up, if it could time the kernel."""
        return replace(self, guesses=self.subject.language != "opencl")

    @property
    def arguments(self) -> list[Argument]:
        """As the counter takes them: a size that was only assumed does not limit the footprint."""
        parameters = self.subject.kernel.parameters
        return [
            replace(own, size_bytes=0)
            if isinstance(own, Buffer) and i in self.assumed and parameters[i].space != "local"
            else own
            for i, own in enumerate(self.call.arguments)
        ]


def sized_by_running(subject: Subject, call: Call) -> Call:
    """Buffers that intervals could not bound become as long as a sample of the launch reaches."""
    if not call.guessed or call.launch.group_items > MAX_GROUP_ITEMS:
        return call
    try:
        reach = tally_of(Job(subject, call, assumed=call.guessed)).reach_bytes
    except SourceError:  # the guess stands
        return call
    arguments = list(call.arguments)
    for position in call.guessed:
        buffer, parameter = arguments[position], subject.kernel.parameters[position]
        end = reach.get(position, 0)
        if isinstance(buffer, Buffer) and buffer.size_bytes < end < _OVERFLOWN_BYTES:
            count = math.ceil(
                end * (1 if parameter.space == "local" else _ROOM) / parameter.size_bytes
            )
            arguments[position] = replace(buffer, size_bytes=count * parameter.size_bytes)
    return replace(call, arguments=tuple(arguments))


def _used_nulls(job: Job) -> list[str]:
    """Those that the launch reaches as buffers, if it takes the same course with them null."""
    arguments = job.call.arguments
    nulls = [i for i, own in enumerate(arguments) if isinstance(own, Buffer) and own.is_null]
    if not nulls:
        return []
    filled = tuple(Buffer(0) if i in nulls else own for i, own in enumerate(arguments))
    with suppress(SourceError):
        other = tally_of(replace(job, call=replace(job.call, arguments=filled)))
        used = [job.subject.kernel.parameters[i].name for i in nulls if i in other.reach_bytes]
        if used and other.fields["operations"] == tally_of(job).fields["operations"]:
            return used
    return []


def checked_local_bytes(local_bytes: Any) -> int:
    if not isinstance(local_bytes, numbers.Integral) or not 0 <= int(local_bytes) < 2**40:
        raise LaunchError(
            f"local_bytes is {local_bytes!r:.40}: give a count of bytes, zero or more."
        )
    return int(local_bytes)


def _notes(job: Job, tally: Tally) -> list[str]:
    kernel, notes = job.subject.kernel, list(job.notes)
    if tally.dynamic_local_bytes and not job.local_bytes:
        notes.append(
            f"Assumed {tally.dynamic_local_bytes} bytes of dynamic shared memory; set local_bytes "
            "to change that."
        )
    elif tally.dynamic_local_bytes > job.local_bytes:
        notes.append(
            f"local_bytes is {job.local_bytes}, and the kernel touches "
            f"{tally.dynamic_local_bytes} bytes of dynamic shared memory: raise it."
        )
    if tally.made_up or tally.reads_unknown:
        names = [kernel.parameters[position].name for position in tally.made_up]
        sources = ", ".join([*names, *["memory that args cannot fill"] * tally.reads_unknown])
        step = "; give NumPy arrays in args to count on real data" * bool(names)
        notes.append(f"Branches or loops depend on {sources}, whose contents were made up{step}.")
    return notes + tally.doubts


def _is_steered_by_made_up_data(job: Job, tally: Tally) -> bool:
    has_arrays = any(isinstance(own, Buffer) and own.data for own in job.call.arguments)
    is_steered = tally.fields["data_branches"] or tally.fields["data_loops"]
    return bool(is_steered and (tally.made_up or tally.reads_unknown or not has_arrays))


def assemble(job: Job, tally: Tally) -> Work:
    kernel, launch = job.subject.kernel, job.call.launch
    args = {
        parameter.name: to_json(argument)
        for parameter, argument in zip(kernel.parameters, job.call.arguments, strict=True)
        if parameter.space != "opaque"
    }
    local_bytes = sum(buffer_bytes(kernel.parameters, job.call.arguments, "local"))
    return Work(
        **tally.fields,
        kernel=kernel.name,
        language=job.subject.language,
        gsize=launch.gsize,
        lsize=launch.lsize or (),
        local_bytes=tally.static_local_bytes
        + local_bytes
        + (job.local_bytes or tally.dynamic_local_bytes),
        data_made_up=_is_steered_by_made_up_data(job, tally),
        args=args,
        assumed=tuple(kernel.parameters[position].name for position in job.assumed),
        warnings=tuple(_notes(job, tally)),
    )


def tally_of(job: Job) -> Tally:
    counter = job.subject.counter
    with following(job.subject.kernel.name):
        return counter.count(job.call.launch, job.arguments, job.local_bytes, job.guesses)


def work_of(job: Job) -> Work:
    return assemble(job, tally_of(job))
