"""Score a model through `predict_many` on a data set's test families, as a check of its card.

python scripts/check_shipped.py outputs/gpu outputs/shipped/held_out
"""

import argparse
from pathlib import Path

import numpy as np

import llmperf
from llmperf.data.split import stated_splits
from llmperf.data.timings import Timed, read_timings

ALWAYS = ("gsize", "lsize", "kernel", "defines", "language", "device", "protocol")


def request_of(row: Timed, with_arguments: bool) -> dict:
    names = ALWAYS + ("args", "local_bytes") * with_arguments
    return {"kernel_src": row.source} | {name: getattr(row, name) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model", help="one that was not trained on the test families")
    options = parser.parse_args()
    parts = stated_splits(options.dataset)
    test = [row for row in read_timings(options.dataset) if parts.get(row.family) == "test"]
    for with_arguments in (True, False):
        rows = [row for row in test if row.args is not None or not with_arguments]
        requests = (request_of(row, with_arguments) for row in rows)
        found = llmperf.predict_many(requests, model=options.model)
        ends = [[getattr(own, f"{k}_ns", np.inf) for own in found] for k in ("time", "low", "high")]
        ratios, low, high = np.array(ends) / [row.time_ns for row in rows]
        near, held = np.mean(abs(np.log2(ratios)) <= 1), np.mean((low <= 1) & (high >= 1))
        print(
            f"with{'' if with_arguments else 'out'} arguments, {len(rows)} rows: median error "
            f"{np.median(abs(ratios - 1)):.1%}, within 2x {near:.1%}, interval holds {held:.1%}, "
            f"{np.isinf(ratios).sum()} failed"
        )


if __name__ == "__main__":
    main()
