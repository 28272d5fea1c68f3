"""The correction on invented times, and tables as people save them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from conftest import SAXPY

from llmperf.calibration.correction import Rows, fit_correction
from llmperf.calibration.samples import chosen
from llmperf.calibration.table import read_table
from llmperf.errors import DataError

KERNELS = np.repeat(np.arange(20), 5)
STREAMS = KERNELS % 2 == 1
FIXED, WORK = np.full(100, np.log(2e3)), np.log(np.tile([1e2, 1e3, 1e4, 1e5, 1e6], 20))
ROWS = Rows(["memory"], 0.3 * (STREAMS[:, None] - 0.5), FIXED, WORK)
USUAL = np.logaddexp(FIXED, WORK)


def fitted(log_ns):
    return fit_correction(ROWS, log_ns, KERNELS, np.ones(20), level_doubt=0.2, freedom=1.0)


@pytest.mark.parametrize(
    "truth",
    [
        pytest.param(USUAL, id="as expected"),
        pytest.param(USUAL + np.log(30), id="a far slower device"),
        pytest.param(np.logaddexp(np.log(5e5), WORK), id="a host clock's overhead"),
        pytest.param(np.logaddexp(FIXED, WORK + np.log(2) * STREAMS), id="slower memory"),
    ],
)
def test_the_correction_finds_what_differs(truth):
    correction, _ = fitted(truth + np.random.default_rng(0).normal(0, 0.05, 100))
    assert np.abs(correction.log_ns(ROWS) - truth).max() < 0.15


def test_a_misjudged_kernel_gets_an_offset_and_steers_no_other():
    correction, offsets = fitted(np.logaddexp(FIXED, WORK + np.log(100) * (KERNELS == 3)))
    assert np.abs(correction.log_ns(ROWS) - USUAL).max() < 0.1
    assert offsets[3] == pytest.approx(np.log(100), abs=0.3)


def table_of(folder, text, encoding="utf-8"):
    (folder / "saxpy.cl").write_text(SAXPY)
    (folder / "times.csv").write_text(text, encoding)
    return read_table(folder / "times.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,gsize,args,time,unit\nsaxpy.cl,64x32,n=9 a=2.5,1.5,us\n", "utf-8"),
        ('File,GSize,Args,Time (ms)\r\nsaxpy.cl,"64,32","{""n"":9,""a"":2.5}",0.0015', "utf-8-sig"),
        ("Times;;;\n\nfile;gsize;args;time_us\nsaxpy.cl;(64, 32);n=9 a=2.5;1,5\n;;;\n", "utf-16"),
        ("time\tfile\tgsize\targs\n# warm\n1500 ns\t.\\saxpy.cl\t64 32\tn=9;a=2.5\n", "utf-8"),
    ],
)
def test_tables_mean_the_same_however_saved(tmp_path, text, encoding):
    (timing,) = table_of(tmp_path, text, encoding).timings
    assert (timing.source, timing.gsize, timing.args) == (SAXPY, (64, 32), {"n": 9, "a": 2.5})
    assert timing.time_ns == pytest.approx(1500)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("saxpy.cl,64,,3", "line 2.*unit"),
        ("saxpy.cl,64,,-3ms", "above zero"),
        ('saxpy.cl,"1,024",,3ms', "one number or several"),
        ('saxpy.cl,64,,"1,234 us"', "decimal comma"),
        ("saxpy.cl,64,n=nine,3ms", "Cannot read args"),
        ("saxpy.cl,64,[1,2],3ms", "quotes"),
        ("absent.cl,64,,3ms", "does not exist"),
        ("", "no line below its header"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    with pytest.raises(DataError, match=words):
        table_of(tmp_path, f"file,gsize,args,time\n{line}\n")


def test_a_sample_is_spread_over_kernels(tmp_path):
    (one,) = table_of(tmp_path, "file,gsize,time\nsaxpy.cl,64,1ms\n").timings
    counts = {"many": 1000, "few": 3, "gen_0123456789": 50}
    timings = [replace(one, family=k, kernel=k) for k, n in counts.items() for _ in range(n)]
    assert Counter(own.family for own in chosen(timings, 2, 20)) == {"many": 17, "few": 3}
