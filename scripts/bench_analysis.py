"""The time of `analyze` on a new kernel and on a further launch, against the bare clang call.

python scripts/bench_analysis.py [FOLDER_OF_SCRAPED_KERNELS]
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import scraped

import llmperf
from llmperf import cache
from llmperf.analysis.compiler import Refused, run_clang
from llmperf.analysis.cuda.frontend import compile_cuda
from llmperf.analysis.frontend import parse
from llmperf.analysis.opencl_ir import opencl_flags

ROOT = Path(__file__).parent.parent
GSIZES = ((1 << 20,), (1024, 1024), (128, 128, 64))


def seconds(call: Callable[..., object], *args: object, **named: object) -> float:
    began = time.perf_counter()
    call(*args, **named)
    return time.perf_counter() - began


def launches(source: str, kernel: str, dimensions: int) -> tuple[float, float]:
    """No cache has seen the source, and the further launches all differ. Nothing is given."""
    source, gsize = f"{source}\n// new", GSIZES[dimensions - 1]
    new = seconds(llmperf.analyze, source, gsize, kernel=kernel)
    sizes = ([factor * side for side in gsize] for factor in (2, 3, 4))
    return new, np.median([seconds(llmperf.analyze, source, own, kernel=kernel) for own in sizes])


def opencl(sources: Iterator[str]) -> Iterator[tuple[float, float, float]]:
    for source in sources:
        try:
            unit = parse(source, include_dirs=[ROOT / "kernels"])
            kernel, program = (
                unit.select(unit.kernels[0].name if unit.kernels else None),
                unit.program,
            )
            bare = seconds(run_clang, opencl_flags(program.options), program.text)
            yield bare, *launches(program.source, kernel.name, kernel.dimensions)
        except (llmperf.LlmperfError, Refused):
            continue


def cuda() -> Iterator[tuple[float, float, float]]:
    """The bare call is that of the OpenCL twin, since clang alone cannot compile a .cu file."""
    for file in sorted((ROOT / "tests/twins").glob("*.cu")):
        unit = parse(
            (ROOT / f"kernels/{file.stem}.cl").read_text(), include_dirs=[ROOT / "kernels"]
        )
        source = file.read_text()
        kernel = next(own for own in unit.kernels if f" {own.name}(" in source)
        bare = seconds(run_clang, opencl_flags(unit.program.options), unit.program.text)
        yield bare, *launches(source, kernel.name, kernel.dimensions)


def report(title: str, times: Iterator[tuple[float, float, float]]) -> None:
    rows = np.array(list(times))
    bare, new, further = np.median(rows, axis=0) * 1e3
    print(
        f"{title} ({len(rows)}), medians: clang {bare:.1f} ms; a new kernel {new:.1f} ms, "
        f"{new / bare:.1f} times that; a further launch {further:.1f} ms, {further / new:.3f} of it"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=300, help="of the scraped kernels")
    options = parser.parse_args()
    os.environ[cache.VARIABLE] = "off"
    # Imports and the start of the parser's process are paid once, and by no kernel here.
    llmperf.analyze("kernel void k() {}", 1)
    compile_cuda("__global__ void k() {}", None, {}, ())
    report("Bundled", opencl(file.read_text() for file in sorted(ROOT.glob("kernels/*.cl"))))
    report("CUDA twins", cuda())
    if options.folder:
        sources = (source for _, source in scraped.sample(options.folder, 0))
        report("Scraped", islice(opencl(sources), options.count))


if __name__ == "__main__":
    main()
