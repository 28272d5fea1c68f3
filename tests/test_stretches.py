"""Noisy stretches, on a real device whose reference kernel is made to read as each test needs."""

import itertools
import math
from unittest.mock import Mock

import pandas as pd
import pytest
from conftest import SAXPY
from test_planning import plan_of

from llmperf.config import TimingConfig
from llmperf.data import stretches
from llmperf.data.store import Store, parts
from llmperf.harness.bench import Bench
from llmperf.harness.reference import Reading, Reference


@pytest.fixture(scope="module")
def bench():
    return Bench()


def test_the_reference_runs_long_enough_to_say_something(bench):
    reading = Reference(bench).read()
    assert reading.time_ns > 0 and reading.usual_ns > 30_000


@pytest.mark.parametrize(
    ("slowdowns", "discarded", "is_flagged"),
    [
        ([1, 1.1], 0, False),
        ([1, 2, 1, 1], 2, False),  # the second attempt begins in the noise
        ([1, 3, 3, 3], 2, True),
        ([1, 0.3, 1, 1], 2, False),
    ],
)
def test_a_noisy_stretch_is_repeated_then_flagged(
    bench, tmp_path, monkeypatch, slowdowns, discarded, is_flagged
):
    readings = itertools.chain(slowdowns, itertools.repeat(1))
    monkeypatch.setattr(Reference, "read", lambda _: None)
    own = stretches.Stretches(
        bench, store := Store(tmp_path), stretches.Asides(tmp_path), TimingConfig()
    )
    own._reference = Reference(bench)
    monkeypatch.setattr(Reference, "read", lambda _: Reading(next(readings) * 1e5, 1e5))
    (tmp_path / "k.cl").write_text(SAXPY)
    (entry,) = plan_of(tmp_path).entries
    own.time(entry, entry.trials[0])
    own.end()
    own.close()
    (row,) = pd.read_parquet(*parts(tmp_path)).itertuples()
    assert row.busy == is_flagged and list(store.rows) == [row.id]
    assert list(pd.read_parquet(tmp_path / ".reference").time_ns) == [s * 1e5 for s in slowdowns]
    aside = [pd.read_parquet(part) for part in parts(tmp_path / ".discarded")]
    assert sum(map(len, aside)) == discarded
    if aside:  # the quietest attempt is the one that is kept
        assert (row.measured_at < aside[0].measured_at.min()) == is_flagged


def test_a_stop_during_the_repeats_keeps_the_flag(bench, tmp_path, monkeypatch):
    own = stretches.Stretches(bench, Store(tmp_path), stretches.Asides(tmp_path), TimingConfig())
    (tmp_path / "k.cl").write_text(SAXPY)
    (entry,) = plan_of(tmp_path).entries
    monkeypatch.setattr(stretches, "_STRETCH_S", math.inf)
    own.time(entry, entry.trials[0])
    monkeypatch.setattr(own, "_departure", Mock(side_effect=[1.0, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        own.end()
    own.close()
    assert list(pd.read_parquet(*parts(tmp_path)).busy) == [True]
