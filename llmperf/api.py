"""The public functions. Each imports what it needs only when called."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from llmperf.arguments import Buffer
from llmperf.core import Launch, Measurement, Prediction
from llmperf.errors import LaunchError, LlmperfError
from llmperf.work import Work

Size = int | Sequence[int]
Args = Sequence[Any] | Mapping[str, Any]
Folder = str | os.PathLike[str]


def predict(
    kernel_src: str,
    gsize: Size,
    lsize: Size | None = None,
    *,
    args: Args | None = None,
    device: Folder | None = None,
    model: Folder | None = None,
    kernel: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[Folder] = (),
    language: str | None = None,
    local_bytes: int = 0,
    reference: Measurement | Mapping[str, Any] | None = None,
    protocol: str | None = None,
) -> Prediction:
    """Predict the time of one launch, without running it.

    `gsize` and `lsize` count work-items, in one to three dimensions. `args` is a list in
    signature order or a dict by name: numbers, NumPy arrays, `{"bytes": n}` for a buffer, `bytes`
    for a struct. What is left out is inferred, and the result's `warnings` say what was assumed.
    `device` is a GPU's name, or a YAML file that describes one. `reference` is a known time of the
    same launch on another GPU, and `protocol` how times are taken: "profiler" (the default),
    "event", "ncu" or "host". `model` is None for the shipped model, "fast" for that without its
    language model, or a folder that `python -m llmperf.finetune` or `llmperf calibrate` wrote.
    """
    request = dict(locals())
    (result,) = predict_many([request | {"model": None}], model=model)
    if isinstance(result, LlmperfError):
        raise result
    return result


def predict_many(
    requests: Iterable[Mapping[str, Any]], *, model: Folder | None = None
) -> list[Prediction | LlmperfError]:
    """Predict many launches, each a dict of `predict`'s arguments; a source is encoded once.

    A request that cannot be answered gives its error in its place.
    """
    from llmperf.model.predictor import answer_all

    return answer_all(requests, model)


def analyze(
    kernel_src: str,
    gsize: Size,
    lsize: Size | None = None,
    *,
    args: Args | None = None,
    kernel: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[Folder] = (),
    language: str | None = None,
    local_bytes: int = 0,
) -> Work:
    """Count what one launch of an OpenCL or CUDA kernel does, without a device.

    The arguments are as for `predict`. Arrays in `args` are read where a branch or an address
    depends on them. The cost does not grow with the global size or with the trips of loops.
    """
    from llmperf.analysis.analyzer import Job, work_of
    from llmperf.analysis.subject import prepare

    launch = Launch.of(gsize, lsize)
    subject = prepare(kernel_src, kernel, defines, include_dirs, language)
    return work_of(Job.of(subject, launch, args, local_bytes))


def measure(
    kernel_src: str,
    gsize: Size,
    lsize: Size | None = None,
    *,
    args: Args | None = None,
    device: str | int | None = None,
    kernel: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[Folder] = (),
) -> Measurement:
    """Run one launch in a worker process, and time it by device events.

    The arguments are as for `predict`; arrays in `args` are copied and never changed. `device`
    picks an OpenCL device by number or name, and is otherwise the first, a GPU if there is one.
    """
    from llmperf.analysis.analyzer import Job
    from llmperf.analysis.compiler import CompileError
    from llmperf.analysis.frontend import checked_folders, parse
    from llmperf.analysis.language import language_of
    from llmperf.analysis.subject import Subject
    from llmperf.harness.plan import Target, Trial
    from llmperf.harness.single import time_launch

    launch = Launch.of(gsize, lsize)
    try:
        unit = parse(kernel_src, defines, include_dirs)
    except CompileError:
        if language_of(kernel_src, None, checked_folders(include_dirs)) == "cuda":
            raise CompileError(
                "The source is CUDA, and measure times only OpenCL: use predict or analyze."
            ) from None
        raise
    chosen = unit.select(kernel)
    if chosen.unsupported:
        raise LaunchError(chosen.unsupported)
    job = Job.of(Subject.of_opencl(unit.program, chosen), launch, args)
    call = job.call
    if any(isinstance(given, Buffer) and given.is_null for given in call.arguments):
        raise LaunchError('A null pointer cannot be timed: give {"bytes": n} with n above zero.')
    target = Target(unit.program, chosen.name, chosen.parameters)
    return time_launch(target, Trial(call.launch, call.arguments), device, list(job.notes))
