"""Plan and time kernels on a local device, a few at a time, until the time is up."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.calibration.samples import COLUMNS, Sample, Timing, samples_of
from llmperf.config import TimingConfig
from llmperf.corpus.planner import Sampling, make_plan
from llmperf.corpus.sources import Source, generated_sources, kernel_files
from llmperf.data.collection import remaining, run_plan
from llmperf.data.reading import timed_rows
from llmperf.data.split import shuffled
from llmperf.data.store import Store, parts
from llmperf.device_profile import Profile
from llmperf.errors import DataError, SourceError
from llmperf.files import read_text
from llmperf.harness.bench import Bench
from llmperf.harness.plan import FILE, Plan
from llmperf.marks import is_test_only
from llmperf.model.fast import FastModel
from llmperf.physics.hardware import hardware_of
from llmperf.resources import bundled

# A build costs as much as a dozen launches, and a kernel's further launches say less and less.
_SAMPLING = Sampling(
    compute_units=1,
    band_launches=5,
    growth=2.2,
    local_sizes=(32, 64, 128, 256),
    memory_bytes=64 << 20,
    target_ms=10.0,
    seed=0,
    per_kernel=13,
    local_sizes_per_kernel=2,
)
# Beyond a GPU's last cache.
_GPU_MEMORY_BYTES = 256 << 20
# The machine's drift outweighs the error of a median of five.
_TIMING = TimingConfig(noise=0.04, budget_s=0.03, repeats=1, timeout_s=5.0)
# The bundled set's kernels. The prior knows them, so what it gets wrong is the device's doing.
_GENERATED, _SEED = 1500, 0
# In a shorter run the realistic kernels need all the time.
_MIXED_FROM_S = 200
_FIRST_FILES, _MOST_FILES, _FIRST_GUESS_S = 6, 24, 3.0
# What is kept back for the fit.
_FIT_S, _FIT_S_A_ROW = 2.0, 0.005


def calibration_sources(is_mixed: bool) -> Iterator[Source]:
    """The bundled kernels but the test-only ones, and generated ones between or after them."""
    folder = bundled("kernels")
    files = {path.stem: path for path in kernel_files(folder)}
    generated = iter(generated_sources(_GENERATED, _SEED))
    for family in shuffled(files, "calibration"):
        text = read_text(files[family], MAX_SOURCE_BYTES, SourceError)
        if not is_test_only(text):
            yield Source(files[family].name, family, text, (folder,))
            yield from islice(generated, int(is_mixed))
    yield from generated


class _Reporter:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._told = tell, set[str]()

    def update(self) -> None:
        """Progress is told by the batch, as the launches to come are not yet planned."""

    def write(self, text: str) -> None:
        if (start := text.partition("(")[0]) not in self._told:
            self._told.add(start)
            self._tell(text)


class Measuring:
    """Rows go into a data set, whose plan grows with them. The caller holds its lock."""

    def __init__(self, bench: Bench, profile: Profile, store: Store) -> None:
        self._bench, self._store, self._folder = bench, store, store.folder
        self._estimator = FastModel.unfitted(hardware_of(bench.device, profile), profile)
        self._sampling = replace(_SAMPLING, compute_units=self._estimator.hardware.compute_units)
        if bench.device.kind != "cpu":
            self._sampling = replace(self._sampling, memory_bytes=_GPU_MEMORY_BYTES)
        self._plan = _earlier_plan(self._folder)
        self._counted: set[str] = set()
        self.samples: list[Sample] = []

    def run(self, ends_at: float, tell: Callable[[str], None]) -> None:
        """`ends_at`, on the monotonic clock, is when the fit that follows should be done."""
        reporter = _Reporter(tell)

        def left_s() -> float:
            left = ends_at - time.monotonic() - _FIT_S - _FIT_S_A_ROW * len(self._store.rows)
            # On a slow device, ending late is better than ending with nothing.
            return left if self._store.rows else max(left, 2 * _FIRST_GUESS_S)

        self._count_new_rows()
        unfinished = (e for e in self._plan.entries if remaining(Plan((e,), (), 1), self._store))
        self._time(replace(self._plan, entries=tuple(unfinished)), left_s(), reporter)
        planned = {entry.file for entry in self._plan.entries}
        planned |= {refusal.file for refusal in self._plan.refusals}
        sources = calibration_sources(left_s() > _MIXED_FROM_S)
        sources = (source for source in sources if source.file not in planned)
        began, done, file_s = time.monotonic(), 0, _FIRST_GUESS_S
        # Planning and building cannot be cut short, so a batch gets half of the time that is left.
        while (count := min(int(left_s() / file_s / 2), _MOST_FILES if done else _FIRST_FILES)) > 0:
            if not (batch := list(islice(sources, count))):
                break
            own = make_plan(batch, {}, self._sampling, self._estimator)
            whole = self._plan
            self._plan = Plan(
                whole.entries + own.entries, whole.refusals + own.refusals, own.target_ms
            )
            self._plan.write(self._folder / FILE)
            self._time(own, left_s(), reporter)
            done += len(batch)
            file_s = (time.monotonic() - began) / done
            tell(f"Timed {len(self.samples)} launches, {max(left_s(), 0):.0f} s left")

    def _time(self, plan: Plan, seconds: float, reporter: _Reporter) -> None:
        if plan.entries and seconds > 0:
            timing = replace(_TIMING, max_minutes=seconds / 60)
            run_plan(plan, [self._bench], self._store, timing, reporter)
            self._count_new_rows()

    def _count_new_rows(self) -> None:
        rows = timed_rows(self._folder, self._bench.device, COLUMNS) if parts(self._folder) else []
        new = {row["id"]: row for row in rows if row["id"] not in self._counted}
        self._counted |= new.keys()
        try:
            timings = [Timing.of_row(row) for row in new.values()]
        except (TypeError, ValueError):
            raise DataError(f"A row in {self._folder} is damaged: remove the folder.") from None
        self.samples += samples_of([own for own in timings if not is_test_only(own.source)])[0]


def _earlier_plan(folder: Path) -> Plan:
    return Plan.read(folder) if (folder / FILE).exists() else Plan((), (), _SAMPLING.target_ms)
