"""The rows of a table of HeCBench timings, as arguments for `analyze`."""

import json
from pathlib import Path

import pandas as pd

from llmperf import LlmperfError
from llmperf.files import read_text


def rows_of(timings: Path) -> pd.DataFrame:
    """With each row's part of the split. A kernel's rows are together, so it compiles once."""
    rows = pd.read_parquet(timings / "hecbench.parquet").sort_values(["program", "symbol"])
    return rows.merge(pd.read_csv(timings / "splits.csv")[["family", "split"]].drop_duplicates())


def request_of(row: pd.Series, checkout: Path) -> dict:
    files = [checkout / file for file in row.files]
    return {
        "kernel_src": "\n".join(read_text(file, 1 << 26, LlmperfError) for file in files),
        "gsize": list(row.gsize),
        "lsize": list(row.lsize),
        "args": json.loads(row.args) if isinstance(row.args, str) else None,
        "kernel": row.symbol,
        "defines": json.loads(row.defines) | ({"__USE_FAST_MATH__": 1} if row.fast_math else {}),
        "include_dirs": [
            d for d in (files[0].parent, *(checkout / d for d in row.include_dirs)) if d.is_dir()
        ],
        "local_bytes": 0 if pd.isna(row.local_bytes) else int(row.local_bytes),
    }
