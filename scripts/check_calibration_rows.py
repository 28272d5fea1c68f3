"""Calibrate on a few public times of a GPU's training families, and predict its validation ones.

    python scripts/check_calibration_rows.py DATASET    # what `llmperf import` made of gpu-timings

The times are taken as they are, and changed as a user's GPU or way of timing might change them.
The shipped model has seen these families, so only the changes are new to it.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import numpy as np

from llmperf.calibration.brought import base_for
from llmperf.calibration.correction import NONE, Rows
from llmperf.calibration.fitting import calibrate, scores
from llmperf.calibration.samples import Timing, samples_of
from llmperf.data.split import shuffled, stated_splits
from llmperf.data.timings import read_timings
from llmperf.gpus import find_gpu

SET, TRAINING_FAMILIES, DRAWS, COUNTS = "hecbench", 60, 5, (3, 12, 48)
# A change to the times, and whether the GPU is given as the set's next one.
SITUATIONS = {
    "as published": (lambda ns: ns, False),
    "1.5 times as long": (lambda ns: 1.5 * ns, False),
    "10 us longer": (lambda ns: ns + 10_000, False),
    "named as another GPU": (lambda ns: ns, True),
}


def read_samples(dataset):
    """By GPU and protocol, and then by part."""
    parts = stated_splits(dataset)
    rows = [row for row in read_timings(dataset) if row.set == SET and row.args is not None]
    trained = shuffled((row.family for row in rows if parts[row.family] == "train"), 0)
    timings = defaultdict(lambda: defaultdict(list))
    for r in rows:
        if parts[r.family] == "validation" or r.family in trained[:TRAINING_FAMILIES]:
            launch = r.gsize, r.lsize, r.args, r.local_bytes, r.time_ns
            timing = Timing(r.kernel, r.family, r.source, r.kernel, r.defines, r.language, *launch)
            timings[r.device, r.protocol][parts[r.family]].append(timing)
    return {
        key: {part: samples_of(own)[0] for part, own in by_part.items()}
        for key, by_part in sorted(timings.items())
    }


def trials(samples, change, is_misnamed):
    """For each draw: its size, the log errors, and which times the interval holds."""
    keys = list(samples)
    for place, ((_, protocol), parts) in enumerate(samples.items()):
        gpu = find_gpu(keys[(place + is_misnamed) % len(keys)][0])
        base, asked = base_for(gpu, protocol), parts["validation"]
        measured = np.array([change(own.time_ns) for own in asked])
        yield 0, NONE.log_ns(Rows.of(base.estimates(asked))) - np.log(measured), []
        for count in COUNTS:
            for seed in range(DRAWS):
                drawn = random.Random(f"{place}/{seed}").sample(parts["train"], count)
                drawn = [own._replace(time_ns=change(own.time_ns)) for own in drawn]
                fitted = calibrate(gpu.as_device(gpu.slug), protocol, base, drawn)
                time, low, high = np.array([own[:3] for own in fitted.times(asked)]).T
                yield count, np.log(time / measured), (low <= measured) & (measured <= high)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    samples = read_samples(parser.parse_args().dataset)
    asked = sum(len(parts["validation"]) for parts in samples.values())
    print(f"{asked} rows of {len(samples)} GPUs: median error (share that the interval holds)\n")
    print("| times | uncalibrated |", *(f"{count} rows |" for count in COUNTS))
    print("|---" * (2 + len(COUNTS)) + "|")
    for name, situation in SITUATIONS.items():
        errors, held = defaultdict(list), defaultdict(list)
        for count, own_errors, own_held in trials(samples, *situation):
            errors[count].extend(own_errors)
            held[count].extend(own_held)
        cells = [
            f"{scores(np.array(own))['median_error']:.0%}"
            + (f" ({np.mean(held[count]):.0%})" if count else "")
            for count, own in errors.items()
        ]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
