"""Published timings of single operators, as rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from llmperf.dnn import operators as ops
from llmperf.dnn.operators import Operator
from llmperf.errors import DataError, LlmperfError, first_line
from llmperf.gpus import Gpu, find_gpu

# NeuSight's vector operators, with the tensors that each reads.
_VECTORS = dict.fromkeys(("addu", "mulu", "divu", "powu", "relu", "gelu", "tanh"), 1)
_VECTORS |= dict.fromkeys(("add", "mul", "div", "pow"), 2) | {"ln": 1, "softmax": 1}
_VECTOR_KINDS = {"ln": "layer_norm", "softmax": "softmax"}
# A table's quickest rows are all launch. Its very quickest is a fluke.
_LAUNCH_QUANTILE = 0.005
# This table reaches a fifth of the peak, where the same card's three other tables of products reach
# a half to four fifths.
_THROTTLED = ("neusight", "linear", "p4")


@dataclass(frozen=True)
class Row:
    operator: Operator
    gpu: Gpu
    time_ns: float
    launch_ns: float  # how much of that is the host's
    source: str


named_gpu = cache(find_gpu)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:
        what = f"it has no column {cause}" if isinstance(cause, KeyError) else first_line(cause)
        advice = "" if isinstance(cause, LlmperfError) else ": restore it as it was published"
        raise DataError(f"Cannot read the table {path} ({what}){advice}.") from None


def read_csv(path: Path) -> list[dict[str, Any]]:
    return list(pyarrow.csv.read_csv(path).to_pylist())


def _neusight_operator(row: dict[str, Any]) -> Operator | None:
    name = row["OPName"]
    if name == "linear":  # N is the summed dimension
        return ops.dense("addmm", "fp32", 1, row["B"] * row["M"], row["K"], row["N"])
    if name == "bmm":
        return ops.dense("bmm", "fp32", row["B"], row["M"], row["K"], row["N"])
    if name == "conv":
        side, taps, stride = row["Input_Size"], row["Kernel_Szie"], row["Stride"]
        out = (side + 2 * row["Padding"] - taps) // stride + 1
        source = (row["B"], row["Input_Channel"], side, side)
        weight = (row["Output_Channel"], row["Input_Channel"], taps, taps)
        return ops.convolution("fp32", source, weight, (row["B"], weight[0], out, out), stride**2)
    if name not in _VECTORS:
        return None
    size, kind = 4 * row["B"] * row["H"], _VECTOR_KINDS.get(name, "elementwise")
    return ops.streaming(name, kind, "fp32", row["B"], row["H"], _VECTORS[name] * size, size)


def read_neusight(folder: Path) -> list[Row]:
    """Its tables named test are the source neusight-test."""
    timed: list[tuple[Operator, Gpu, float, str, str]] = []
    for path in sorted(folder.glob("data/dataset*/**/*.csv*")):
        source = "neusight-test" if "test" in path.relative_to(folder).parts else "neusight"
        with reading(path):
            for row in read_csv(path):
                if (operator := _neusight_operator(row)) and row["Latency"] > 0:
                    gpu = named_gpu(row["Device"])
                    timed.append((operator, gpu, row["Latency"] * 1e6, source, row["OPName"]))
    groups: dict[tuple[str, str], list[float]] = {}
    for _, gpu, time_ns, source, name in timed:
        if source == "neusight":
            groups.setdefault((name, gpu.slug), []).append(time_ns)
    launches = {key: float(np.quantile(own, _LAUNCH_QUANTILE)) for key, own in groups.items()}
    # No convolution is that small, and the test tables have no small rows at all.
    launches = {(name, slug): ns for (name, slug), ns in launches.items() if name != "conv"}
    least = {
        name: min((ns for key, ns in launches.items() if key[0] == name), default=0.0)
        for name in {"linear"} | {row[4] for row in timed}
    }
    least["conv"] = least["linear"]
    return [
        Row(operator, gpu, time_ns, launches.get((name, gpu.slug), least[name]), source)
        for operator, gpu, time_ns, source, name in timed
        if (source, name, gpu.slug) != _THROTTLED
    ]


def _aiconfigurator_operator(row: dict[str, Any]) -> Operator | None:
    """Of the bf16 rows that eager PyTorch could also run."""
    if "gemm_dtype" in row:
        is_wanted = row["gemm_dtype"] == "bfloat16"
        return ops.dense("mm", "bf16", 1, row["m"], row["n"], row["k"]) if is_wanted else None
    is_plain = row["attn_dtype"] == row["kv_cache_dtype"] == "bfloat16"
    if not is_plain or row.get("window_size") or row["head_dim"] > 256:
        return None
    heads = (row["batch_size"] * row[key] for key in ("num_heads", "num_key_value_heads"))
    return ops.attention(
        "bf16", next(heads), next(heads), row["isl"], row["isl"], row["head_dim"], True
    )


def read_aiconfigurator(folder: Path) -> list[Row]:
    rows = []
    for path in sorted(folder.glob("*/*_perf.parquet")):
        with reading(path):
            for batch in pyarrow.parquet.read_table(path).to_batches(8192):
                for row in batch.to_pylist():
                    if (operator := _aiconfigurator_operator(row)) and row["latency"] > 0:
                        gpu = named_gpu(row["device"])
                        rows.append(Row(operator, gpu, row["latency"] * 1e6, 0, "aiconfigurator"))
    return rows
