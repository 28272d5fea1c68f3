"""Time again a collection's launches that a model never saw, to tell its error from the noise.

It prints the repeat-to-repeat error, and writes a data set of each launch's median over all its
timings, for `evaluate`. Run nothing else meanwhile.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from check_timing import collect, floor

from llmperf.harness.plan import MAX_TARGET_MS, Plan
from llmperf.model.card import Card

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path, help="a folder that collect wrote")
    parser.add_argument("out", type=Path)
    parser.add_argument("--passes", type=int, default=2)
    options = parser.parse_args()
    families, plan = Card.read(options.model).families, Plan.read(options.dataset)
    rows = pd.read_parquet(options.dataset).dropna(subset="time_ns")
    rows = rows[~rows.family.isin(families["train"] + families["validation"])]
    wanted = set(rows.id)
    entries = (
        replace(entry, trials=tuple(t for t in entry.trials if entry.id_of(t) in wanted))
        for entry in plan.entries
    )
    path = options.out / "_unseen.json"
    Plan(tuple(entry for entry in entries if entry.trials), (), MAX_TARGET_MS).write(path)
    passes = [options.out / f".pass{number}" for number in range(options.passes)]
    times = [rows.set_index("id").time_ns]
    times += [collect(own, ["experiment=corpus", f"plan={path}"]) for own in passes]
    floor([str(options.dataset), str(passes[0])])
    medians = pd.concat(times, axis=1).median(axis=1)
    rows.assign(time_ns=rows.id.map(medians)).to_parquet(options.out / "medians.parquet")
