"""How much real code the analysis takes, and how near its flops are to a GPU's counters.

python scripts/check_coverage.py scraped FOLDER_OF_SCRAPED_KERNELS
python scripts/check_coverage.py hecbench FOLDER_OF_TIMINGS CHECKOUT_OF_HECBENCH
"""

import argparse
import re
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import hecbench
import pandas as pd
import scraped

import llmperf
from llmperf.analysis.frontend import parse

GSIZES = ((1 << 20,), (1024, 1024), (128, 128, 64))
FLOPS_TOLERANCE = 0.1


def _reason(error: llmperf.LlmperfError) -> str:
    return re.sub(r"^\S+:\d+:\d+: |^.* cannot be analysed: |'[^']*'", "", str(error))[:80]


def _report(title: str, reasons: list[str]) -> None:
    done = reasons.count("")
    print(f"{title}: {done} of {len(reasons)} analysed ({done / len(reasons):.1%})")
    for reason, count in Counter(filter(None, reasons)).most_common(12):
        print(f"  {count:4} {reason}")


def check_scraped(options: argparse.Namespace) -> None:
    reasons, slowest_s = [], 0.0
    for name, source in islice(scraped.sample(options.folder, options.seed), options.count):
        began = time.perf_counter()
        try:
            unit = parse(source)
            for kernel in unit.kernels or [unit.select(None)]:
                sides = zip(
                    GSIZES[kernel.dimensions - 1], kernel.required_lsize or (1,) * 3, strict=False
                )
                llmperf.analyze(source, [g - g % n for g, n in sides], kernel=kernel.name)
            reasons.append("")
        except llmperf.LlmperfError as error:
            reasons.append(_reason(error))
            if options.verbose:
                print(name, error)
        slowest_s = max(slowest_s, time.perf_counter() - began)
    _report("Scraped files, with no arguments", reasons)
    print(f"The slowest took {slowest_s:.1f} s.")


def check_hecbench(options: argparse.Namespace) -> None:
    rows = hecbench.rows_of(options.timings)
    rows = rows[rows.split.isin(options.split or rows.split)]
    results = []
    for _, row in rows.iterrows():
        began, flops, reason = time.perf_counter(), float("nan"), ""
        try:
            work = llmperf.analyze(**hecbench.request_of(row, options.checkout))
            flops = work.fp32_flops + work.fp64_flops  # the counter for halves is unreliable
        except llmperf.LlmperfError as error:
            reason = _reason(error)
        results.append((flops, reason, time.perf_counter() - began))
    rows = rows.join(pd.DataFrame(results, rows.index, ["counted", "reason", "seconds"]))
    _report("Kernels", list(rows.groupby(["program", "symbol"]).reason.max()))
    print(f"The slowest launch took {rows.seconds.max():.1f} s.")
    measured = rows.flops_fp32 + rows.flops_fp64
    # A row that could not be analysed counts as wrong.
    rows["is_near"] = (rows.counted / measured - 1).abs() <= FLOPS_TOLERANCE
    judged = rows[rows.args.notna() & (measured > 0)]
    for split, own in [*judged.groupby("split"), ("all", judged)]:
        print(f"Flops within 10%, {split}: {own.is_near.mean():.1%} of {len(own)} rows")
    if options.out:
        rows.to_parquet(options.out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    own = commands.add_parser("scraped")
    own.add_argument("folder", type=Path)
    own.add_argument("--count", type=int, default=1000)
    own.add_argument("--seed", type=int, default=0)
    own.add_argument("--verbose", action="store_true", help="name each file that fails")
    own.set_defaults(check=check_scraped)
    own = commands.add_parser("hecbench")
    own.add_argument("timings", type=Path)
    own.add_argument("checkout", type=Path)
    own.add_argument("--split", action="append", help="only these families")
    own.add_argument("--out", type=Path, help="a Parquet file for each row's result")
    own.set_defaults(check=check_hecbench)
    options = parser.parse_args()
    options.check(options)


if __name__ == "__main__":
    main()
