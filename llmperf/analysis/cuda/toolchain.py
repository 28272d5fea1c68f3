"""Where the headers are, and the flags that make clang a CUDA compiler. Only wheels are used."""

import importlib.util
from pathlib import Path

from llmperf.analysis.compiler import OPTIMISE, builtin_headers, package_folder

OWN_HEADERS = Path(__file__).resolve().parent / "include"
# One header from each wheel of the `nvidia` extra.
_NVIDIA_WHEELS = {"cuda_runtime": "cuda.h", "cuda_nvcc": "crt/mma.h", "cuda_cccl": "cub/cub.cuh"}
_WITH_OWN_HEADERS = (
    # A template's body is then read only if it is used, which makes the prelude nearly free.
    "-fdelayed-template-parsing",
    # These let the standard library stand in for libcu++, and halve the time to read it.
    *("-foffload-implicit-host-device-templates", "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES"),
)


def common_flags(standard: int = 17) -> list[str]:
    """The host is always x86-64 Linux, so that a source gives the same code on any machine."""
    return [
        *("-x", "cuda", f"-std=c++{standard}", "-fcuda-is-device", "-fgnuc-version=12"),
        *("-triple", "nvptx64-nvidia-cuda", "-aux-triple", "x86_64-unknown-linux-gnu"),
        *("-target-cpu", "sm_80", "-target-feature", "+ptx80", "-target-sdk-version=12.4"),
        *("-nostdsysteminc", "-nobuiltininc", "-DNDEBUG"),
        # Some warnings are errors by default, such as `register` and narrowing, which nvcc allows.
        *("-Wno-everything", "-ferror-limit", "100", "-fno-caret-diagnostics"),
        # Standard input looks for its headers in the working folder, so that must hold none.
        *("-working-directory", str(builtin_headers().parent)),
    ]


def library_folders() -> list[Path]:
    """The C++ library, clang's own headers and the C library, in the order of search."""
    libc = package_folder("ziglang") / "lib" / "libc" / "include"
    return [
        package_folder("clang") / "native" / "libcxx",
        builtin_headers(),
        *(libc / n for n in ("x86-linux-gnu", "generic-glibc", "x86-linux-any", "any-linux-any")),
    ]


def nvidia_folders() -> list[Path]:
    """The headers of the `nvidia` extra; empty unless all of it is installed."""
    spec = importlib.util.find_spec("nvidia")
    roots = list(spec.submodule_search_locations or ()) if spec else []
    folders = []
    for wheel, header in _NVIDIA_WHEELS.items():
        places = (Path(root, wheel, "include") for root in roots)
        folders += [place for place in places if (place / header).is_file()][:1]
    return folders if len(folders) == len(_NVIDIA_WHEELS) else []


def compile_flags(standard: int, *, nvidia: bool) -> list[str]:
    folders = library_folders()
    if nvidia:
        wrappers = builtin_headers() / "cuda_wrappers"
        folders = [wrappers, *folders, *nvidia_folders(), OWN_HEADERS / "stand_ins"]
    return [
        *common_flags(standard),
        *OPTIMISE,
        *("-debug-info-kind=standalone", "-fdebug-compilation-dir=/"),
        *("-fexperimental-assignment-tracking=disabled", "-fbfloat16-excess-precision=none"),
        *("-fcxx-exceptions", "-fexceptions", "-D_GNU_SOURCE", "-D__GLIBC_MINOR__=31"),
        # The cut leaves out friends, and a template's arguments may be private types.
        "-fno-access-control",
        *(() if nvidia else _WITH_OWN_HEADERS),
        # Errors are traced through the cut by their place in the text that clang was given.
        "-fno-diagnostics-use-presumed-location",
        *(flag for folder in folders for flag in ("-isystem", str(folder))),
    ]
