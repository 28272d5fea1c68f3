"""Fit the physical model's GPU constants on HeCBench's training families, and report its errors.

python scripts/fit_gpu_constants.py FOLDER_OF_TIMINGS CHECKOUT_OF_HECBENCH [--write]
"""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import hecbench
import numpy as np
import pandas as pd

import llmperf
from llmperf.files import write_json
from llmperf.gpus import find_gpu
from llmperf.physics import starting
from llmperf.physics.hardware import loads_of
from llmperf.physics.model import Physics

# Nsight Compute timed these rows at the GPUs' base clocks, with flushed caches.
BASE_CLOCKS_MHZ = {"rtx-3080": 1440, "a10": 885, "a100-sxm4-40gb": 1095, "h100-sxm5-80gb": 1600}
NOMINAL = Physics(2500.0, {})


def analysed(rows: pd.DataFrame, checkout: Path) -> pd.DataFrame:
    found = {}
    for index, row in rows.iterrows():
        with suppress(llmperf.LlmperfError):
            work = llmperf.analyze(**hecbench.request_of(row, checkout))
            gpu = replace(find_gpu(row.device), clock_mhz=BASE_CLOCKS_MHZ[row.device])
            roofline = max(work.flops / gpu.fp32_gflops, work.footprint_bytes / gpu.bandwidth_gbs)
            found[index] = loads_of(work, gpu, is_cold=True), starting.kind_of(work), roofline
    return rows.join(pd.DataFrame.from_dict(found, "index", columns=["loads", "kind", "roofline"]))


def predicted(rows: pd.DataFrame, physics: Physics) -> pd.Series:
    return rows.loads.dropna().map(lambda own: physics.fixed_ns + physics.estimate(own).busy_ns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the package's constants")
    options = parser.parse_args()
    rows = hecbench.rows_of(options.timings)
    rows = analysed(rows[rows.args.notna() & (rows.split != "test")], options.checkout)
    train = rows[(rows.split == "train") & rows.loads.notna()]
    # A family of many near-identical kernels counts for more than one, but not for all of them.
    weights = 0.5 / np.sqrt(train.groupby("family").time_ns.transform("size").to_numpy())
    physics = NOMINAL.refitted(list(train.loads), train.time_ns.to_numpy(), weights)
    models = {
        "fitted": predicted(rows, physics),
        "nominal": predicted(rows, NOMINAL),
        "roofline": rows.roofline + physics.fixed_ns,
    }
    for name, times in models.items():
        # A row that could not be analysed counts as wrong.
        for split, ratios in (times / rows.time_ns).fillna(np.inf).groupby(rows.split):
            error, near = (ratios - 1).abs().median(), ratios.between(0.5, 2).mean()
            print(f"{name}, {len(ratios)} {split} rows: median error {error:.0%}, 2x {near:.0%}")
    misses = np.log(models["fitted"] / rows.time_ns).abs().groupby(rows.kind).quantile(0.8)
    constants = {
        "fixed_ns": round(physics.fixed_ns),
        "scales": {k: round(v, 3) for k, v in physics.scales.items()},
    }
    if options.write:
        write_json(
            starting.GPU_FILE, {"physics": constants, "log_half_widths": misses.round(3).to_dict()}
        )


if __name__ == "__main__":
    main()
