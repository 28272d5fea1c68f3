"""The peak memory of `finetune` on 50,000 rows and on 500,000.

The rows are copies of those of the bundled data set's shortest files, so that it takes minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from llmperf.data.inventory import locate_dataset

BRIEF = ["model.layers=1", "train.max_steps=20", "train.adjust=false"]
BRIEF += ["data.validation=0.02", "data.test=0.02"]


def write_rows(folder: Path, count: int, files: int) -> None:
    rows = pd.read_parquet(locate_dataset("bundled"), filters=[("status", "==", "ok")])
    shortest = sorted(rows.source.unique(), key=len)[:files]
    rows = rows[rows.source.isin(shortest)]
    rows = rows.iloc[np.arange(count) * len(rows) // count]
    jitter = np.random.default_rng(0).lognormal(0, 0.05, count)
    rows.assign(time_ns=rows.time_ns * jitter).to_parquet(folder / "rows.parquet")


def peak_mib(folder: Path, overrides: list[str]) -> float:
    args = [f"dataset={folder}", f"out={folder}/model", *BRIEF, *overrides]
    child = subprocess.Popen([sys.executable, "-m", "llmperf.finetune", *args], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("finetune failed: see its message above.")
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for finetune, as experiment=text_only")
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--files", type=int, default=60)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options, peaks = parser.parse_args(), []
    if options.write:
        write_rows(options.write, options.rows[0], options.files)
        sys.exit()
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own, since a child starts with its parent's peak.
            own = [f"--write={scratch}", f"--rows={rows}", f"--files={options.files}"]
            subprocess.run([sys.executable, __file__, *own], check=True)
            peaks.append(peak_mib(Path(scratch), options.overrides))
        print(f"{rows:7} rows: {peaks[-1]:5.0f} MiB, {peaks[-1] / peaks[0]:.2f} of the first")
