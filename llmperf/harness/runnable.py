"""A launch as users give it, made into what the harness runs."""

from typing import Any

from llmperf.analysis.analyzer import Job
from llmperf.analysis.compiler import CompileError
from llmperf.analysis.frontend import checked_folders, parse
from llmperf.analysis.language import language_of
from llmperf.analysis.subject import Subject
from llmperf.arguments import Buffer
from llmperf.core import Launch
from llmperf.errors import LaunchError
from llmperf.harness.plan import Target, Trial


def runnable(
    kernel_src: Any,
    gsize: Any,
    lsize: Any,
    args: Any = None,
    kernel: Any = None,
    defines: Any = None,
    include_dirs: Any = (),
) -> tuple[Target, Trial, list[str]]:
    """With notes on what was assumed."""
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
    return target, Trial(call.launch, call.arguments), list(job.notes)
