"""One kernel, written in both languages, must be counted as the same work."""

import dataclasses
import re

import pytest
from conftest import ROOT

import llmperf
from llmperf.analysis.frontend import parse

GSIZES = {1: (1 << 16,), 2: (256, 256), 3: (64, 32, 32)}
TWINS = [
    (file.stem, name)
    for file in sorted((ROOT / "tests/twins").glob("*.cu"))
    for name in re.findall(
        r"__global__[^;{]*?(\w+)\s*\((?:const|float|int|uns|uchar)", file.read_text()
    )
]
# Where the optimiser treats the two differently.
DIFFERENCES = {
    # It drops the unused members of a CUDA vector, which is a struct, and not of an OpenCL one.
    "rgba_to_grey": "global_load_bytes|registers",
    "nbody_tiled": "global_load_bytes|chain_operations",
    "runge_kutta": "carried|chain_operations|registers",
    "triad4": "registers",
    # OpenCL's built-ins are calls, which it neither simplifies nor unrolls as readily.
    "heat_1d": ".*int|chain_operations",
    "lbm_d2q9": "(?!global|footprint|read|write|group|data)",
    "transpose_tiled": "registers",
}


def figures(work):
    """Every number in it, but for how OpenCL's vector types group the operations."""
    found = {}
    for name, value in dataclasses.asdict(work).items():
        if isinstance(value, int | float):
            found[name] = float(value)
        elif name in ("operations", "instructions", "carried"):
            for kind, count in value.items():
                # Whether a sum of indices fuses with a product is a matter of their order.
                key = f"{name}.{'int' if kind in ('int_add', 'int_mul', 'int_other') else kind}"
                found[key] = found.get(key, 0) + count
    return found


def works_of(stem, name):
    folder = ROOT / "kernels"
    source = (folder / f"{stem}.cl").read_text()
    kernel = parse(source, include_dirs=[folder]).select(name)
    opencl = llmperf.analyze(source, GSIZES[kernel.dimensions], kernel=name, include_dirs=[folder])
    shared = [opencl.args[p.name]["bytes"] for p in kernel.parameters if p.space == "local"]
    # The CUDA twin is given nothing: it has to infer the same arguments.
    cuda = llmperf.analyze(
        (ROOT / f"tests/twins/{stem}.cu").read_text(),
        opencl.gsize,
        opencl.lsize,
        kernel=name,
        local_bytes=sum(shared),
    )
    return opencl, cuda


def test_at_least_twenty_agree_in_everything():
    assert len({name for _, name in TWINS} - DIFFERENCES.keys()) >= 20


@pytest.mark.parametrize(("stem", "name"), TWINS)
def test_both_languages_give_the_same_work(stem, name):
    opencl, cuda = works_of(stem, name)
    assert (opencl.language, cuda.language) == ("opencl", "cuda")
    expected = {
        k: v for k, v in figures(opencl).items() if not re.match(DIFFERENCES.get(name, "$"), k)
    }
    found = {k: v for k, v in figures(cuda).items() if not re.match(DIFFERENCES.get(name, "$"), k)}
    assert found == pytest.approx(expected, rel=0.05, abs=0.005)
