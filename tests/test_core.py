import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmperf import LlmperfError, Prediction
from llmperf.core import Launch, checked_defines, format_time
from llmperf.devices import Device
from llmperf.files import locked, read_text, replacing

GPU = Device(
    "NVIDIA GeForce RTX 4090", "gpu", "NVIDIA CUDA", "580", 128, 1024, (1024, 1024, 64),
    49152, 24 << 30, 6 << 30, 65536,
)  # fmt: skip


@pytest.mark.parametrize(
    ("gsize", "lsize", "expected"),
    [
        (1024, None, Launch((1024,), None)),
        (1e6, np.int64(100), Launch((1_000_000,), (100,))),
        (np.array([64, 32]), [8, 8], Launch((64, 32), (8, 8))),
    ],
)
def test_sizes_as_people_give_them(gsize, lsize, expected):
    assert Launch.of(gsize, lsize) == expected


@pytest.mark.parametrize(
    ("gsize", "lsize", "message"),
    [
        (0, None, "positive integer"),
        ("64", None, "positive integer"),
        (True, None, "positive integer"),
        (6.5, None, "positive integer"),
        (None, None, "positive integer"),
        ((1, 2, 3, 4), None, "up to three"),
        (64, -1, "lsize is -1"),
        (100, 64, "round gsize up to 128"),
        ((64, 64), 8, "number of dimensions"),
        (10**30, None, "no device runs"),
    ],
)
def test_impossible_sizes(gsize, lsize, message):
    with pytest.raises(LlmperfError, match=message):
        Launch.of(gsize, lsize)


@pytest.mark.parametrize(
    ("time_ns", "text"), [(12, "12 ns"), (999.7, "1 us"), (1.234e6, "1.23 ms"), (5e12, "5000 s")]
)
def test_format_time(time_ns, text):
    assert format_time(time_ns) == text


def test_prediction_prints_as_one_line():
    prediction = Prediction(2e3, 1e3, 4e3, "a100", "launch")
    assert str(prediction) == "2 us predicted on a100 (80%: 1 us to 4 us, launch-bound)"


def test_defines_cannot_carry_code():
    assert checked_defines({"B": True, "A": None, "C": 0.5}) == {"A": "1", "B": "1", "C": "0.5"}
    for defines in ({"A": "1\n#include <x>"}, {"A B": 1}, {"A": "1 \\"}, ["A=1"]):
        with pytest.raises(LlmperfError):
            checked_defines(defines)


@pytest.mark.parametrize(
    ("query", "matches"),
    [("rtx 4090", True), ("RTX4090", True), ("gpu", True), ("409", False), ("", False)],
)
def test_device_names(query, matches):
    assert GPU.answers_to(query) == matches


def test_a_variant_is_another_device():
    variant = replace(GPU, name="NVIDIA GeForce RTX 4070 Ti")
    assert variant.answers_to("4070 ti") and not variant.answers_to("RTX 4070")


def test_a_cpu_is_named_as_one():
    assert replace(GPU, name="Intel(R) Xeon(TM)", kind="cpu").slug == "cpu-intel-xeon"


@given(
    st.text("abé \n{}", min_size=1).map("x".__add__),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_the_same_however_saved(tmp_path_factory, text, encoding, line_end):
    path = tmp_path_factory.getbasetemp() / "saved.cl"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(path, 1 << 20, LlmperfError) == text


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(LlmperfError, match="No space"), replacing(path) as scratch:
        scratch.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_a_folder_takes_one_run_at_a_time(tmp_path):
    with locked(tmp_path), pytest.raises(LlmperfError, match="Another run"), locked(tmp_path):
        pass


def test_import_and_help_load_nothing_heavy():
    code = "import sys, llmperf.cli.main as m; m._parser().format_help(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "torch", "pyopencl", "pyarrow", "hydra", "clang"} & set(loaded)
