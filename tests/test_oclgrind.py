"""The analysis samples a launch; Oclgrind runs all of it."""

import random
import shutil

import oclgrind
import pytest
from conftest import ROOT

from llmperf.analysis.frontend import parse
from llmperf.analysis.subject import Subject

pytestmark = pytest.mark.skipif(
    not shutil.which("oclgrind-kernel"), reason="install oclgrind to run these"
)
FILES = [
    *sorted((ROOT / "tests/counted").glob("*.cl")),
    *(ROOT / "kernels" / f"{name}.cl" for name in ("convolution", "reduction", "scan", "stencil")),
]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_global_bytes_are_within_two_percent(file):
    unit = parse(file.read_text())
    found = {
        kernel.name: oclgrind.compare(
            Subject.of_opencl(unit.program, kernel), random.Random(0), 5000
        )
        for kernel in unit.kernels
    }
    assert {name: own for name, own in found.items() if not own.agrees} == {}
