"""Refuse a launch that a GPU would refuse. What was only assumed gets a warning at most."""

import math
import re

from llmperf.analysis.analyzer import Job
from llmperf.analysis.binding import lsize_note
from llmperf.arguments import Buffer
from llmperf.core import Launch, format_sizes
from llmperf.errors import LaunchError
from llmperf.gpus import Gpu
from llmperf.work import Work

# From the CUDA programming guide's table of technical specifications.
_MOST_BLOCKS, _MOST_BLOCKS_IN_X = 65_535, 2**31 - 1
_LOCAL_BYTES_WITHOUT_OPT_IN = 48 << 10
# A footprint is counted on a sample of the groups.
_FOOTPRINT_DOUBT = 1.5


def check_launch(
    gpu: Gpu, job: Job | None, launch: Launch, local_bytes: int, work: Work | None = None
) -> list[str]:
    """Raises `LaunchError`, or returns warnings on what the launch needs in order to run.

    `job` is None for a source that does not compile. Only `work` tells of double precision and of
    the memory that buffers of no given size need.
    """
    is_lsize_assumed = job is not None and lsize_note(launch) in job.notes
    given = Launch(launch.gsize, None) if is_lsize_assumed else launch
    static_bytes = job.subject.kernel.static_local_bytes if job else 0
    local_bytes += static_bytes + sum(_given_bytes(job, "local"))
    gpu.as_device(gpu.slug).check(given, local_bytes)
    if job is None:
        return []
    notes = []
    if gpu.vendor == "NVIDIA" and job.subject.language == "cuda":
        _check_grid(gpu, given)
        notes += _check_shared_memory(gpu, static_bytes, local_bytes)
    elif gpu.vendor == "NVIDIA":
        _check_nvidia_opencl(gpu, job, local_bytes)
    notes += _check_memory(gpu, job, work)
    if work:
        _check_precision(gpu, job, work)
        notes += _unit_cautions(gpu, work)
        if job.subject.language == "cuda" and _is_certain(job, work):
            gpu.as_device(gpu.slug).check(given, work.local_bytes)
        if work.local_bytes > gpu.max_local_bytes_per_group:
            notes.append(
                f"{gpu.slug} would refuse the {work.local_bytes} bytes of local memory that were "
                f"assumed, as it has {gpu.max_local_bytes_per_group}: give the true size."
            )
    if launch.group_items > gpu.max_group_items:
        notes.append(f"{gpu.slug} would refuse the lsize that was assumed: give a smaller one.")
    return notes


def _given_bytes(job: Job | None, *spaces: str) -> list[int]:
    if job is None:
        return []
    pairs = enumerate(zip(job.subject.kernel.parameters, job.call.arguments, strict=True))
    return [
        argument.size_bytes
        for position, (parameter, argument) in pairs
        if isinstance(argument, Buffer)
        and parameter.space in spaces
        and position not in job.assumed
    ]


def _check_grid(gpu: Gpu, launch: Launch) -> None:
    if launch.lsize is None:
        return
    grid = [total // group for total, group in zip(launch.gsize, launch.lsize, strict=True)]
    in_x = _MOST_BLOCKS if gpu.architecture == "Fermi" else _MOST_BLOCKS_IN_X
    limits = (in_x, _MOST_BLOCKS, _MOST_BLOCKS)
    if any(blocks > limit for blocks, limit in zip(grid, limits, strict=False)):
        raise LaunchError(
            f"A grid of {format_sizes(grid)} blocks is too large for {gpu.slug}, which takes at "
            f"most {format_sizes(limits)}: use larger blocks, or move some to another dimension."
        )


def _check_shared_memory(gpu: Gpu, static_bytes: int, total_bytes: int) -> list[str]:
    if static_bytes > _LOCAL_BYTES_WITHOUT_OPT_IN:
        raise LaunchError(
            f"The kernel declares {static_bytes} bytes of __shared__ memory and {gpu.slug} allows "
            f"{_LOCAL_BYTES_WITHOUT_OPT_IN}: use smaller arrays, or `extern __shared__` with "
            "local_bytes."
        )
    if total_bytes <= _LOCAL_BYTES_WITHOUT_OPT_IN:
        return []
    return [
        f"Over {_LOCAL_BYTES_WITHOUT_OPT_IN} bytes of shared memory, the launch runs only after "
        "cudaFuncSetAttribute raises cudaFuncAttributeMaxDynamicSharedMemorySize."
    ]


def _check_nvidia_opencl(gpu: Gpu, job: Job, local_bytes: int) -> None:
    constant_bytes = max(_given_bytes(job, "constant"), default=0)
    for space, needed, limit in (
        ("local", local_bytes, _LOCAL_BYTES_WITHOUT_OPT_IN),
        ("constant", constant_bytes, gpu.as_device(gpu.slug).max_constant_bytes),
    ):
        if needed > limit:
            raise LaunchError(
                f"The launch needs {needed} bytes of {space} memory and {gpu.slug} gives OpenCL "
                f"{limit}: use smaller __{space} buffers."
            )


def _is_certain(job: Job, work: Work) -> bool:
    """Whether the memory that it touches follows from what was given."""
    parameters = job.subject.kernel.parameters
    is_guessed = any(not parameters[position].is_pointer for position in job.assumed)
    return not (is_guessed or work.data_made_up or work.data_addresses)


def _check_memory(gpu: Gpu, job: Job, work: Work | None) -> list[str]:
    certain = likely = sum(_given_bytes(job, "global", "constant"))
    if work:
        likely = max(likely, work.footprint_bytes)
        if _is_certain(job, work):
            certain = max(certain, math.floor(work.footprint_bytes / _FOOTPRINT_DOUBT))
    sizes = f"{likely / 2**30:.1f} GiB of memory and {gpu.slug} has {gpu.memory_bytes / 2**30:g}"
    if certain > gpu.memory_bytes and "memory_bytes" not in gpu.estimated:
        raise LaunchError(
            f"The launch needs {sizes}: use a smaller gsize, or give smaller buffers in args."
        )
    return [f"The launch seems to need {sizes}: it may not fit."] * (likely > gpu.memory_bytes)


def _check_precision(gpu: Gpu, job: Job, work: Work) -> None:
    # A compiler for such a GPU makes floats of literals like 0.5, and refuses only the type.
    if (
        work.fp64_flops
        and not gpu.fp64_gflops
        and "fp64_gflops" not in gpu.estimated
        and re.search(r"\bdouble\d*\b", job.subject.kernel.excerpt)
    ):
        raise LaunchError(
            f"The kernel computes in double precision, which {gpu.slug} lacks: use float."
        )


def _unit_cautions(gpu: Gpu, work: Work) -> list[str]:
    notes = []
    if work.tensor_flops and not gpu.fp16_tensor_gflops:
        notes.append(f"{gpu.slug} has no tensor cores, so this kernel will not build for it.")
    if work.fp64_flops and "fp64_gflops" in gpu.estimated:
        notes.append(
            f"The FP64 rate of {gpu.slug} is an estimate: give fp64_gflops in a YAML file."
        )
    return notes
