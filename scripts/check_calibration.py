"""Calibrate on the local OpenCL device, then time and predict kernels that nothing was fitted on.

    python scripts/check_calibration.py [--minutes 5] [--out DIR] [--source FOLDER]

Figures go to stdout and progress to stderr.
Keep the machine idle meanwhile. It takes up to five minutes beyond `--minutes`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import llmperf
from llmperf.calibration import ROWS
from llmperf.calibration.correction import NONE
from llmperf.calibration.fitting import scores
from llmperf.calibration.prior import shipped_prior
from llmperf.calibration.stored import Calibration
from llmperf.data.timings import read_timings
from llmperf.device_profile import Profile
from llmperf.harness.plan import FILE as PLAN
from llmperf.marks import is_generated, is_test_only
from llmperf.model.fast import FastModel
from llmperf.physics.hardware import hardware_of
from llmperf.resources import bundled

# Neither the bundled set's seed nor calibrate's, so that kernels and launches are new.
SEED = 2
GENERATED = 30
# The most that each of the three collections may spend on timing.
MINUTES = {"realistic": 1.5, "again": 0.8, "generated": 0.8}
# After so long beyond the calibration, no further collection is begun.
LAST_START_S = 180
ASKED = ("kernel", "defines", "gsize", "lsize", "args")


def run(*words):
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, stdout=sys.stderr)


def collect(out, name, device, *settings):
    common = ["experiment=corpus", "launches.per_kernel=16", f"seed={SEED}", f"out={out / name}"]
    common += [f"timing.max_minutes={MINUTES[name]}", *([f"device={device}"] if device else [])]
    run("llmperf.collect", *common, *settings)
    return read_timings(out / name)


def copy_test_only(folder):
    folder.mkdir(exist_ok=True)
    for path in bundled("kernels").iterdir():
        if path.suffix == ".h" or (path.suffix == ".cl" and is_test_only(path.read_text())):
            shutil.copy(path, folder)
    return folder


def by_sizes(fitted, asked):
    """A fixed cost, and a power of the global and local size."""

    def log_ns(terms, rows):
        sizes = np.log([[np.prod(row.gsize), np.prod(row.lsize)] for row in rows])
        return np.logaddexp(terms[0], terms[1] + sizes @ terms[2:])

    measured = np.log([row.time_ns for row in fitted])
    fit = least_squares(lambda p: log_ns(p, fitted) - measured, [7, 2, 1, 0], loss="soft_l1")
    return np.exp(log_ns(fit.x, asked))


def by_model(folder, rows):
    """The time and its interval, [row, 3]. A failure is infinitely wrong."""
    requests = [{"kernel_src": r.source, **{k: getattr(r, k) for k in ASKED}} for r in rows]
    return np.array(
        [
            [np.inf] * 3 if isinstance(p, Exception) else [p.time_ns, p.low_ns, p.high_ns]
            for p in llmperf.predict_many(requests, model=folder)
        ]
    )


def by_physics(folder, device, rows):
    profile = Profile.read(folder / ROWS, device)
    model = FastModel.unfitted(hardware_of(device, profile), profile)

    def time_ns(row):
        try:
            work = llmperf.analyze(row.source, **{name: getattr(row, name) for name in ASKED})
        except llmperf.LlmperfError:
            return np.inf
        return np.exp(model.time(work).log_ns)

    return np.array(list(map(time_ns, rows)))


def show(label, predicted_ns, measured_ns, held=None):
    own = scores(np.log(predicted_ns / measured_ns))
    figures = f"{own['median_error']:12.1%}{own['mape']:8.0%}{own['within_2x']:11.0%}"
    print(f"  {label:36}{figures}{'' if held is None else f'{held:14.0%}'}", flush=True)


def report(name, rows, out):
    folder = out / "calibration"
    calibration, fitted = Calibration.read(folder), read_timings(folder / ROWS)
    seen = {row.family for row in fitted} | {*" ".join(shipped_prior().folds).split()}
    rows = [row for row in rows if row.family not in seen]
    families, kernels = {r.family for r in rows}, {(r.family, r.kernel) for r in rows}
    print(f"\n{name}: {len(families)} families, {len(kernels)} kernels, {len(rows)} launches")
    if not rows:
        return
    print(f"  {'':36}{'median error':>12}{'MAPE':>8}{'within 2x':>11}{'80% interval':>14}")
    measured = np.array([row.time_ns for row in rows])
    replace(calibration, correction=NONE, offsets={}, widening=1).write(out / "uncalibrated")
    for label, model in (("calibrated", folder), ("uncalibrated", out / "uncalibrated")):
        times, low, high = by_model(model, rows).T
        show(label, times, measured, np.mean((low <= measured) & (measured <= high)))
    show("physical model, unfitted", by_physics(folder, calibration.device, rows), measured)
    alike = [row for row in fitted if is_generated(row.family) == (name == "generated")]
    show("sizes only", by_sizes(alike or fitted, rows), measured)


def report_floor(first, second):
    def times(rows):
        return {repr([r.family, *(getattr(r, name) for name in ASKED)]): r.time_ns for r in rows}

    first, second = times(first), times(second)
    if pairs := [(second[key], first[key]) for key in first.keys() & second.keys()]:
        show(f"floor: {len(pairs)} of them timed again", *np.array(pairs).T)


def check(options, out):
    began = time.monotonic()
    # Cold caches, as on a first use: warm ones would let calibrate time more kernels.
    os.environ.update(LLMPERF_CACHE=str(out / "cache"), POCL_CACHE_DIR=str(out / "pocl"))
    device = ["--device", options.device] if options.device else []
    run("llmperf", "calibrate", "--minutes", options.minutes, "-o", out / "calibration", *device)
    calibration, took_s = Calibration.read(out / "calibration"), time.monotonic() - began
    counts = "{rows} launches of {kernels} kernels".format(**calibration.report)
    print(f"{calibration.device}: calibrated on {counts} in {took_s:.0f} s", flush=True)
    source = options.source or copy_test_only(out / "kernels")
    realistic = collect(out, "realistic", options.device, f"source={source}")
    report("realistic", realistic, out)
    last_start = began + took_s + LAST_START_S
    if time.monotonic() < last_start:
        plan = out / "realistic" / PLAN
        report_floor(realistic, collect(out, "again", options.device, f"plan={plan}"))
    if time.monotonic() < last_start:
        report("generated", collect(out, "generated", options.device, f"generate={GENERATED}"), out)
    print(f"\nThe check took {time.monotonic() - began:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=5.0, help="for calibrate")
    parser.add_argument("--device", help="an OpenCL device; by default the first")
    parser.add_argument("--source", type=Path, help="by default the test-only bundled kernels")
    parser.add_argument("--out", type=Path, help="a new folder, to keep the rows and the model")
    options = parser.parse_args()
    if options.out and options.out.exists():
        parser.error(f"{options.out} exists, and calibrate would go on from it: name a new folder.")
    with tempfile.TemporaryDirectory() as scratch:
        check(options, (options.out or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
