"""One launch inside the worker: check that it is valid, warm it up, and sample its time."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from llmperf.arguments import Buffer, Parameter
from llmperf.core import format_sizes
from llmperf.harness.guarded import GuardedBuffer
from llmperf.harness.outcome import Failure, Outcome, Status
from llmperf.harness.outputs import Check
from llmperf.harness.plan import Trial
from llmperf.harness.stopping import StoppingRule

# Bytes for the guards. As a float or an integer, one is positive and huge and the other negative.
_FIRST, _SECOND = 0x7B, 0xBF
# A race that gives one of two results at random passes for a stray read once in 2^11 launches.
_CONFIRMATIONS = 5
_MAX_BAD_SAMPLES = 20


def event_ns(event: Any) -> int:
    event.wait()
    return int(event.profile.end - event.profile.start)


def _bind(
    queue: Any, kernel: Any, parameters: Sequence[Parameter], trial: Trial
) -> list[GuardedBuffer]:
    if kernel.num_args != len(parameters):
        raise Failure(
            Status.INVALID_LAUNCH,
            f"The device's compiler sees {kernel.num_args} arguments where clang saw "
            f"{len(parameters)}: set the macros that choose between them in defines.",
        )
    buffers = []
    for position, (parameter, argument) in enumerate(zip(parameters, trial.arguments, strict=True)):
        value: Any = argument
        if isinstance(argument, Buffer) and parameter.space == "local":
            value = cl.LocalMemory(argument.size_bytes)
        elif isinstance(argument, Buffer):
            buffers.append(GuardedBuffer(queue, parameter, argument, trial.seed, position))
            value = buffers[-1].memory
        elif not isinstance(argument, bytes):
            value = np.dtype(parameter.fields[0].dtype).type(argument)
        kernel.set_arg(position, value)
    return buffers


def _group_refusal(device: Any, kernel: Any, trial: Trial) -> Failure | None:
    most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    if trial.launch.group_items <= most:
        return None
    return Failure(
        Status.INVALID_LAUNCH,
        f"lsize {format_sizes(trial.launch.lsize)} is over the {most} work-items a group that "
        "the device allows this kernel: use a smaller lsize.",
    )


def _check_local_memory(device: Any, kernel: Any) -> None:
    info = cl.kernel_work_group_info
    if (needed := kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device)) > device.local_mem_size:
        raise Failure(
            Status.INVALID_LAUNCH,
            f"The launch needs {needed} bytes of local memory and the device has "
            f"{device.local_mem_size}: use smaller __local buffers.",
        )


def _check_writes(buffers: Sequence[GuardedBuffer], byte: int) -> None:
    for buffer in buffers:
        if where := buffer.trespass(byte):
            raise Failure(
                Status.OUT_OF_BOUNDS,
                f"The kernel wrote {where}, a buffer of {buffer.size_bytes} bytes: check its "
                "indices, or give a larger buffer.",
            )


def _validate(run: Callable[[], int], buffers: Sequence[GuardedBuffer]) -> list[GuardedBuffer]:
    """The buffers that the launch changes. Its two or more runs are the warm-up too."""
    written: list[GuardedBuffer] = []

    def guarded_run(byte: int) -> None:
        for buffer in written:
            buffer.restore()
        for buffer in buffers:
            buffer.set_guards(byte)
        run()
        _check_writes(buffers, byte)

    def same_as(results: Sequence[Any], byte: int) -> bool:
        guarded_run(byte)
        return not any(b.differs(result) for b, result in zip(written, results, strict=True))

    guarded_run(_FIRST)
    written += [buffer for buffer in buffers if buffer.differs()]
    first = [buffer.snapshot() for buffer in written]
    # Results that follow the guards' contents, every time, come from reading the guards.
    if not same_as(first, _SECOND):
        second = [buffer.snapshot() for buffer in written]
        if all(same_as(first, _FIRST) and same_as(second, _SECOND) for _ in range(_CONFIRMATIONS)):
            raise Failure(
                Status.OUT_OF_BOUNDS,
                "The kernel's results depend on memory just outside its buffers: check its "
                "indices at the edges, or give larger buffers.",
            )
        guarded_run(_SECOND)
    return written


def _sample(
    run: Callable[[], int], inputs: Sequence[GuardedBuffer], rule: StoppingRule
) -> tuple[list[int], str]:
    samples: list[int] = []
    bad, began = 0, time.perf_counter()
    while not (stop := rule.verdict(samples, time.perf_counter() - began)):
        for buffer in inputs:
            buffer.restore()
        if (time_ns := run()) > 0:
            samples.append(time_ns)
        elif (bad := bad + 1) > _MAX_BAD_SAMPLES + len(samples):
            raise Failure(
                Status.BAD_TIMER, "The device's timer reads zero for this launch: make it larger."
            )
    return samples, stop


def time_trial(
    queue: Any,
    kernel: Any,
    parameters: Sequence[Parameter],
    trial: Trial,
    rule: StoppingRule,
    alive: Callable[[], None],
    check: Check | None = None,
) -> Outcome:
    buffers = _bind(queue, kernel, parameters, trial)
    _check_local_memory(queue.device, kernel)  # some drivers abort past the limit
    launch, reported = trial.launch, 0.0

    def run() -> int:
        nonlocal reported
        # Waking the parent takes a core from a CPU device, so it is done seldom.
        if time.perf_counter() - reported > 0.2:
            alive()
            reported = time.perf_counter()
        try:
            event = cl.enqueue_nd_range_kernel(queue, kernel, launch.gsize, launch.lsize)
        except cl.Error as error:
            # Asked only now, since a driver may run larger groups than it promises to.
            raise _group_refusal(queue.device, kernel, trial) or error from None
        return event_ns(event)

    written = _validate(run, buffers)
    by_name = {parameter.name: parameter for parameter in parameters}
    for buffer in buffers:
        if check and check.covers(buffer.name, buffer in written):
            check.apply(by_name[buffer.name], buffer.snapshot(), buffer.initial)
    samples, stop = _sample(run, [buffer for buffer in written if buffer.is_read], rule)
    _check_writes(buffers, _SECOND)
    return Outcome(Status.OK, "", tuple(samples), stop, wrote_nothing=not written)
