"""OpenCL C to optimised IR, for the same target as CUDA."""

from functools import lru_cache
from pathlib import Path

from llmperf.analysis.compiler import (
    LENIENT,
    OPTIMISE,
    CompileError,
    Refused,
    builtin_headers,
    run_clang,
)

# Clang moves a kernel's body into a function of its own, which it never inlines.
BODY_PREFIX = "__clang_ocl_kern_imp_"


def opencl_flags(options: str) -> list[str]:
    return [
        *("-triple", "nvptx64-nvidia-nvcl", "-target-cpu", "sm_80", "-x", "cl"),
        options or "-cl-std=CL1.2",
        # The front end reads signatures for SPIR, which has every extension.
        *("-cl-ext=+all", "-D__SPIR__", "-D__OPENCL_VERSION__=120", "-fgnu89-inline", *LENIENT),
        *("-fdeclare-opencl-builtins", "-finclude-default-header"),
        *("-internal-isystem", str(builtin_headers())),
        *OPTIMISE,
    ]


@lru_cache(8)
def compile_opencl(text: str, options: str) -> str:
    """`text` has its includes written in."""
    ids = str(Path(__file__).with_name("opencl_ids.h"))
    flags = [*opencl_flags(options), "-include", ids, "-debug-info-kind=line-tables-only"]
    try:
        return run_clang(flags, text)
    except Refused as refusal:
        file, line, column, problem = refusal.errors[0]
        file = "kernel.cl" if file in ("", "<stdin>") else Path(file).name
        raise CompileError(f"{file}:{line}:{column}: {problem}. Mend it, or set defines.") from None
