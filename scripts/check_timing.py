"""Check the harness's times on this machine's first OpenCL device. Run nothing else meanwhile.

agreement: `llmperf.measure` against events read directly with pyopencl, in alternation.
repeat: two collections of one plan, and two controls that tell how quiet the machine is.
floor: two folders that hold some of the same launches, one taken as a prediction of the other.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyopencl as cl

import llmperf
from llmperf.harness.bench import Bench
from llmperf.harness.drivers import find_devices
from llmperf.harness.plan import Plan
from llmperf.harness.stopping import StoppingRule

SOURCE = """
kernel void stream(global const float *x, global float *y) {
    int i = get_global_id(0);
    y[i] = 2 * x[i];
}
kernel void in_place(global const float *x, global float *y) {
    int i = get_global_id(0);
    y[i] += 2 * x[i];
}
kernel void special(global const float *x, global float *y) {
    int i = get_global_id(0);
    y[i] = exp(sin(x[i]));
}
kernel void chain(global const float *x, global float *y) {
    float v = x[get_global_id(0)];
    for (int k = 0; k < 200; k++) v = v * 0.5f + 1;
    y[get_global_id(0)] = v;
}
"""
LSIZE = 64


class Direct:
    """The plain way: ordinary buffers, and the median of a loop of launches."""

    def __init__(self, name: str) -> None:
        context = cl.Context(find_devices()[:1])
        self.queue = cl.CommandQueue(
            context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self.kernel = cl.Kernel(cl.Program(context, SOURCE).build(), name)
        self._allocate(1 << 12)
        while self.time_ns(0.02) < 2e6:
            self._allocate(2 * len(self.data))

    def _allocate(self, items: int) -> None:
        self.data = np.random.default_rng(0).uniform(0.5, 1.5, items).astype(np.float32)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffers = [cl.Buffer(self.queue.context, flags, hostbuf=self.data) for _ in "xy"]

    def time_ns(self, seconds: float = 0.25) -> float:
        samples, end = [], time.monotonic() + seconds
        while len(samples) < 7 or time.monotonic() < end:
            event = self.kernel(self.queue, self.data.shape, (LSIZE,), *self.buffers)
            event.wait()
            samples.append(event.profile.end - event.profile.start)
        return float(np.median(samples[2:]))


def agreement(rounds: int) -> None:
    print("kernel      direct ms   measure / direct   direct / direct before (medians)")
    for name in ("stream", "in_place", "special", "chain"):
        direct = Direct(name)
        plain, ours = [direct.time_ns()], []
        for _ in range(rounds):
            args = [direct.data, direct.data]
            found = llmperf.measure(SOURCE, len(direct.data), LSIZE, args=args, kernel=name)
            plain.append(direct.time_ns())
            ours.append(found.time_ns / np.mean(plain[-2:]))
        drift = np.median(np.array(plain[1:]) / plain[:-1])
        print(f"{name:10} {np.median(plain) / 1e6:10.2f} {np.median(ours):18.3f} {drift:17.3f}")
    print(f"on {found.device}")


def report(first: pd.Series, second: pd.Series) -> None:
    """Differences are shares of each pair's mean."""
    found = ((first - second).abs() / (first + second) * 2).dropna()
    for label, low, high in (
        ("all launches", 0, np.inf),
        ("under 30 us", 0, 3e4),
        ("30 us to 1 ms", 3e4, 1e6),
        ("over 1 ms", 1e6, np.inf),
    ):
        own = found[first[found.index].between(low, high)]
        print(f"  {label:14} {len(own):5} rows, median difference {own.median():.1%}")


def collect(out: Path, overrides: list[str]) -> pd.Series:
    command = [sys.executable, "-m", "llmperf.collect", f"out={out}", *overrides]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return pd.read_parquet(out).set_index("id").time_ns.dropna()


def repeat(overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        first = collect(Path(scratch) / "first", overrides)
        second = collect(Path(scratch) / "second", [f"plan={scratch}/first"])
        plan = Plan.read(Path(scratch) / "first")
    print("Two collections, one after the other:")
    report(first, second)

    benches, rule, pairs = (Bench(), Bench()), StoppingRule(), []
    for entry in plan.entries:
        for trial in (trial for trial in entry.trials if entry.id_of(trial) in first.index):
            pairs.append([bench.time(entry.target, trial, rule, 10).time_ns for bench in benches])
    print("Two workers, taking turns at each launch, so that the machine's drift cancels:")
    report(*(pd.Series(times, dtype=float) for times in zip(*pairs, strict=True)))

    for direct in map(Direct, ("chain", "stream")):
        low, high = np.quantile([direct.time_ns(0.02) for _ in range(600)], [0.1, 0.9])
        name = direct.kernel.function_name
        print(f"Without llmperf, one launch of {name}: 90th / 10th percentile {high / low:.2f}")


def floor(folders: list[str]) -> None:
    first, second = (pd.read_parquet(own).set_index("id").time_ns.dropna() for own in folders)
    errors = (second / first - 1).abs().dropna()
    for label, own in (("all", errors), ("from 10 us", errors[first[errors.index] >= 1e4])):
        print(
            f"{label:10} {len(own):5} rows, MAPE {own.mean():.1%}, median error {own.median():.1%}"
        )


if __name__ == "__main__":
    os.environ.setdefault("POCL_AFFINITY", "1")  # as in the harness; see docs/collecting.md
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["agreement", "repeat", "floor"])
    parser.add_argument(
        "overrides", nargs="*", help="for collect, as source=FOLDER; or the two folders"
    )
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    if options.check == "agreement":
        agreement(options.rounds)
    elif options.check == "floor":
        floor(options.overrides)
    else:
        repeat(options.overrides)
