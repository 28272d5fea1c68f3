"""A data set's timed launches on all of its devices, thinned for training."""

import hashlib
import heapq
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from llmperf.core import Sizes
from llmperf.data.inventory import files_of
from llmperf.data.store import batches_of
from llmperf.errors import DataError, first_line
from llmperf.harness.outcome import Status


@dataclass(frozen=True, slots=True)
class Timed:
    """`source` to `local_bytes` are as `predict` takes them. Equal values are one object."""

    set: str
    family: str
    program: str
    kernel: str
    language: str
    source: str = field(repr=False)
    defines: dict[str, str]
    gsize: Sizes
    lsize: Sizes | None
    args: list[Any] | None
    local_bytes: int
    device: str
    device_info: str = field(repr=False)  # JSON, for `store.device_of`
    protocol: str
    group: str
    time_ns: float
    build_options: str


class _Cells(NamedTuple):
    """A row as stored, in the order that sorts the result."""

    set: str
    program: str
    source: str
    kernel: str
    defines: str
    gsize: Sizes
    lsize: Sizes
    args: str
    device: str
    time_ns: float
    local_bytes: int
    family: str
    language: str
    device_info: str
    protocol: str
    group: str
    build_options: str


def _timed_cells(folder: Path) -> Iterator[_Cells]:
    shared: dict[Any, Any] = {}

    def share(value: Any) -> Any:
        return shared.setdefault(value, value)

    def cells(name: str, column: Any) -> list[Any]:
        if name == "source":  # made into text once a batch, and not once a row
            column = column.dictionary_encode()
            indices = column.indices.to_pylist()
            texts = {i: share(column.dictionary[i].as_py()) for i in set(indices) - {None}}
            return [texts.get(index, "") for index in indices]
        if name in ("gsize", "lsize"):
            return [share(tuple(sizes or ())) for sizes in column.to_pylist()]
        if name in ("time_ns", "local_bytes"):
            return [number or 0 for number in column.to_pylist()]
        return [share(str(text or "")) for text in column.to_pylist()]

    for file in files_of(folder):
        for batch in batches_of(file, [*_Cells._fields, "status"]):
            timed = batch.filter([status == Status.OK for status in batch["status"].to_pylist()])
            yield from map(_Cells, *(cells(name, timed[name]) for name in _Cells._fields))


def _thinned(
    rows: Iterator[_Cells], per_group: Mapping[str, int] | int | None, seed: int
) -> list[_Cells]:
    digest_of = cache(lambda source: hashlib.sha256(source.encode()).hexdigest())
    kept: list[_Cells] = []
    heaps: dict[tuple[str, ...], list[tuple[bytes, _Cells]]] = {}
    for row in rows:
        most = per_group.get(row.set) if isinstance(per_group, Mapping) else per_group
        if most is None:
            kept.append(row)
            continue
        # Without the device, so that devices keep the same configurations, analysed once.
        facts = seed, digest_of(row.source), row.kernel, row.defines, row.gsize, row.lsize, row.args
        within = (row.group,) if row.group else (row.program, row.kernel)
        heap = heaps.setdefault((row.set, row.device, *within), [])
        push = heapq.heappush if len(heap) < most else heapq.heappushpop
        push(heap, (hashlib.sha256(repr(facts).encode()).digest(), row))
    return kept + [row for heap in heaps.values() for _, row in heap]


def _arguments(text: str) -> list[Any] | None:
    """A buffer's record may also say how the harness filled it."""
    if (args := json.loads(text or "null")) is None:
        return None
    return [{"bytes": a["bytes"]} if isinstance(a, dict) and "bytes" in a else a for a in args]


def read_timings(
    folder: Path, per_group: Mapping[str, int] | int | None = None, seed: int = 0
) -> list[Timed]:
    """The `ok` rows, those of one source together, in an order that does not depend on the files'.

    `per_group` is the most rows to keep of each group, for all sets or by a set's name; a set that
    it does not name is kept whole. Rows with no group are grouped by program, kernel and device.
    """
    defines_of = cache(lambda text: dict(json.loads(text or "{}")))
    args_of, timings = cache(_arguments), []
    for row in sorted(_thinned(_timed_cells(Path(folder)), per_group, seed)):
        try:
            if not 0 < row.time_ns < math.inf:
                raise ValueError(f"time_ns is {row.time_ns}")
            read = {"defines": defines_of(row.defines), "args": args_of(row.args)}
        except (TypeError, ValueError) as cause:
            raise DataError(
                f"A row of {row.kernel} in {folder} is damaged ({first_line(cause)}): remove it, "
                "or make the data set again."
            ) from None
        # In OpenCL the column is the total of the __local arguments, which `predict` would add.
        is_in_args = row.language == "opencl" and read["args"] is not None
        sizes = {"lsize": row.lsize or None, "local_bytes": 0 if is_in_args else row.local_bytes}
        fields: dict[str, Any] = row._asdict() | read | sizes
        timings.append(Timed(**fields))
    return timings
