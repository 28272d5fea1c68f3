"""What a collection yielded: its launches, kernels and files, and why the other files gave none."""

import argparse

import pandas as pd

from llmperf.core import format_time
from llmperf.data.collection import NOT_RUN
from llmperf.data.inventory import locate_dataset
from llmperf.marks import is_generated

KERNEL = ["program", "kernel", "defines"]


def report(rows: pd.DataFrame) -> None:
    timed = rows[rows.status == "ok"]
    kernels = rows.groupby(KERNEL, dropna=False).status
    failed = kernels.agg(lambda own: "ok" not in set(own) or not {"ok", *NOT_RUN} >= set(own))
    times = timed.time_ns.quantile([0, 0.01, 0.5, 0.99, 1])
    print(f"  {len(timed)} timed launches, {timed.busy.mean():.0%} of them flagged busy")
    print(f"  least, 1%, median, 99%, most: {', '.join(map(format_time, times))}")
    print(f"  {timed.groupby(KERNEL).ngroups} kernels timed, in {timed.family.nunique()} families")
    print(f"  {failed.sum()} of {len(failed)} kernels have a failed launch, or no timed one")
    wrote = timed[~timed.wrote_nothing.astype(bool)].program.nunique()
    print(f"  {timed.program.nunique()} of {rows.program.nunique()} files have a timed launch,")
    print(f"  and {wrote} have one that changed a buffer")
    others = rows[~rows.program.isin(timed.program) & (rows.status != "skipped")]
    print(f"  the rest: {others.groupby('program').status.first().value_counts().to_dict()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a folder that collect wrote, or bundled")
    table = pd.read_parquet(locate_dataset(parser.parse_args().dataset))
    for generated, own in table.groupby(table.family.map(is_generated)):
        print("Generated kernels:" if generated else "Other kernels:")
        report(own)
