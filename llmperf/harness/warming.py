"""Fill PoCL's cache of machine code on all cores, between spells of timing.

PoCL compiles a kernel anew for each local size, on one core, at its first launch. That takes
longer than all the timing.
"""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

from llmperf.errors import DeviceError
from llmperf.harness.bench import Bench
from llmperf.harness.history import History
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Entry
from llmperf.harness.stopping import StoppingRule
from llmperf.process import cores

# PoCL has one version of the code for launches that are narrower than this, and one for the rest.
_SMALL_GRID = 65_535
# Fewer kernels do not pay for starting the workers.
_FEWEST_KERNELS, _MAX_WORKERS = 8, 8
_ONCE, _TIMEOUT_S = StoppingRule(min_s=0, min_samples=1, max_samples=1), 3.0


class Warmer:
    def __init__(self, bench: Bench, target_ms: float) -> None:
        device, self._index, self._target_ms = bench.device, bench.index, target_ms
        is_pocl = device.kind == "cpu" and device.platform == "Portable Computing Language"
        self._workers = min(cores(), _MAX_WORKERS) if is_pocl else 0
        # Otherwise a few, so that a file's kernels mostly share a device and its build.
        self.batch_size = 4 * _FEWEST_KERNELS if self._workers > 1 else 4
        self._idle, self._benches = queue.SimpleQueue[Bench](), list[Bench]()
        self._stopped = threading.Event()

    def warm(self, entries: Sequence[Entry]) -> None:
        """Whatever goes wrong here is left for the timing to find."""
        if self._workers < 2 or len(entries) < _FEWEST_KERNELS:
            return
        programs = (list(own) for _, own in groupby(entries, lambda entry: entry.target.program))
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                list(pool.map(self._warm_program, programs))
            except BaseException:  # Ctrl-C
                self.close()
                raise

    def close(self) -> None:
        self._stopped.set()
        for bench in self._benches:
            bench.close()

    def _warm_program(self, entries: list[Entry]) -> None:
        with suppress(DeviceError):
            try:
                bench = self._idle.get_nowait()
            except queue.Empty:
                self._benches.append(bench := Bench(self._index, pinned=False))
            for entry in entries:
                self._warm_kernel(bench, entry)
            self._idle.put(bench)

    def _warm_kernel(self, bench: Bench, entry: Entry) -> None:
        history, done = History(self._target_ms), set()
        for trial in entry.trials:
            version = trial.launch.lsize, max(trial.launch.gsize) < _SMALL_GRID
            if version in done or history.objection(trial) or self._stopped.is_set():
                continue
            outcome = bench.time(entry.target, trial, _ONCE, _TIMEOUT_S)
            if outcome.status != Status.OK:
                return
            history.note(trial, outcome.status, outcome.time_ns)
            done.add(version)
