"""A linked table's row as a data set's row, with its source from the clones."""

import json
import re
from dataclasses import asdict
from functools import cache, lru_cache
from typing import Any

from llmperf.core import PROTOCOL, Launch, checked_defines
from llmperf.data.importing import linked
from llmperf.data.importing.clones import Clones, Commit, NotCloned
from llmperf.data.importing.device import device_for, unlisted_device
from llmperf.data.importing.inlining import joined, unroll_macros, without_unrolls
from llmperf.data.importing.timing import number
from llmperf.data.rows import VERSION, Row
from llmperf.errors import DataError, DeviceError, LaunchError, SourceError
from llmperf.gpus import Gpu, find_gpu
from llmperf.harness.outcome import Status
from llmperf.harness.plan import digest
from llmperf.units import PROTOCOLS

_TRUTHS = {"": False, "false": False, "0": False, "true": True, "1": True}
_IDENTITY = ("set", "program", "kernel", "symbol", "repo", "commit", "defines", "protocol", "group")
_SIZE = re.compile(r"[^\s,\[\]]+")
# A tuning space comes once for each device.
_KEPT_CONFIGURATIONS = 1 << 15
_KEPT_SOURCES = 64


class _Refusal(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


@lru_cache(_KEPT_CONFIGURATIONS)
def _macros(text: str, fast_math: str) -> tuple[str, str, str]:
    """As stored; then their names, and the names of those that are 0, with spaces between."""
    if fast_math.lower() not in _TRUTHS:
        raise SourceError(f"fast_math is {fast_math[:40]!r}: write true or false.")
    macros = checked_defines(_json(text or "null"))
    macros |= {"__USE_FAST_MATH__": "1"} if _TRUTHS[fast_math.lower()] else {}
    zeros = (name for name, value in macros.items() if value == "0")
    return json.dumps(macros, sort_keys=True), " ".join(macros), " ".join(zeros)


def _is_argument(item: Any) -> bool:
    if isinstance(item, dict):
        return item.keys() in ({"bytes"}, {"raw"})
    return item is None or isinstance(item, int | float)


@lru_cache(1024)
def _arguments(text: str) -> str:
    args = _json(text or "null")
    if args is not None and not (isinstance(args, list) and all(map(_is_argument, args))):
        raise SourceError(
            f'args is {text[:40]!r}: write a JSON list of numbers, {{"bytes": n}}, '
            '{"raw": "hex"} and null.'
        )
    return text or "null"


@lru_cache(_KEPT_CONFIGURATIONS)
def _launch(gsize: tuple[int, ...], lsize: tuple[int, ...]) -> Launch:
    return Launch.of(gsize, lsize)


def _choice(text: str, column: str, choices: tuple[str, ...]) -> str:
    if text.lower() not in choices:
        raise SourceError(f"{column} is {text[:40]!r}: write {' or '.join(choices)}.")
    return text.lower()


class Resolver:
    def __init__(self, clones: Clones, wanted: Gpu | None) -> None:
        self._clones, self._wanted = clones, wanted
        self.to_fetch: dict[str, None] = {}  # the next steps that would give more sources, in order
        self._device = cache(self._find_device)
        self._commit = lru_cache(8)(self._find_commit)
        self._joined = lru_cache(_KEPT_SOURCES)(self._join)
        self._without_unrolls = lru_cache(_KEPT_SOURCES)(without_unrolls)

    def is_wanted(self, record: dict[str, Any]) -> bool:
        return not self._wanted or self._device(record["device"])[0]["device"] == self._wanted.slug

    def id_of(self, record: dict[str, Any]) -> str:
        """The same whether or not the row is refused, and in Parquet as in CSV."""
        return digest(
            [
                [record[column] for column in _IDENTITY],
                [linked.paths(record.get(column)) for column in ("files", "include_dirs")],
                [_SIZE.findall(str(record[column])) for column in ("gsize", "lsize")],
                record["args"] or "null",
                str(record.get("local_bytes") or 0).removesuffix(".0"),
                _TRUTHS.get(record["fast_math"].lower()),
                record["device"] or self._device("")[0]["device"],
            ]
        )

    def row(self, record: dict[str, Any], where: str) -> Row:
        files = linked.paths(record["files"])
        program = record["program"] or "".join(files[:1])
        device, problem = self._device(record["device"])
        row = {
            **device,
            "set": record["set"],
            "family": record["family"] or program,
            "program": program,
            "kernel": record["symbol"] or record["kernel"],
            "files": files,
            "group": record["group"],
            "format_version": VERSION,
        }
        try:
            if problem:
                raise _Refusal(Status.UNSUPPORTED, problem)
            self._fill(row, record, where)
        except _Refusal as refusal:
            return row | {"status": refusal.status, "reason": str(refusal)}
        except LaunchError as error:
            return row | {"status": Status.INVALID_LAUNCH, "reason": str(error)}
        except DataError as error:
            return row | {"status": Status.UNREADABLE, "reason": str(error)}
        except SourceError as error:
            return row | {"status": Status.UNREADABLE, "reason": f"{where}: {error}"}
        return row

    def _fill(self, row: Row, record: dict[str, Any], where: str) -> None:
        is_cuda = any(file.lower().endswith((".cu", ".cuh")) for file in row["files"])
        language = record["language"] or ("cuda" if is_cuda else "opencl")
        row["language"] = _choice(language, "language", ("opencl", "cuda"))
        row["protocol"] = _choice(record["protocol"] or PROTOCOL, "protocol", PROTOCOLS)
        launch = _launch(*(linked.launch_sizes(record[n], n, where) for n in ("gsize", "lsize")))
        row["gsize"], row["lsize"] = launch.gsize, launch.lsize
        row["defines"], names, zeros = _macros(record["defines"], record["fast_math"])
        row["args"] = _arguments(record["args"])
        row["local_bytes"] = linked.local_bytes(record.get("local_bytes"), where)
        if not (time_ns := number(record["time_ns"], "time_ns", where) or 0) >= 1:
            reason = "The table's time is missing or under 1 ns: time the launch again."
            raise _Refusal(Status.BAD_TIMER, reason)
        if not row["kernel"]:
            raise _Refusal(Status.NO_KERNEL, "The table names no kernel: fill in its name.")
        folders = linked.paths(record.get("include_dirs"))
        source, unrolls = self._joined(
            record["repo"], record["commit"], row["files"], folders, names
        )
        if isinstance(source, SourceError):
            raise _Refusal(Status.NO_KERNEL, str(source))
        if idle := unrolls.intersection(zeros.split()):
            source = self._without_unrolls(source, idle)
        row |= {"source": source, "build_options": "", "time_ns": time_ns}
        row |= {"status": Status.OK, "reason": ""}

    def _find_device(self, label: str) -> tuple[Row, str]:
        """Its columns, and why its rows are refused, if they are."""
        try:
            if not (gpu := find_gpu(label[:100]) if label else self._wanted):
                raise DeviceError("The table does not say which GPU: give it with --device.")
            slug, device, problem = gpu.slug, device_for(gpu), ""
        except DeviceError as error:
            device = unlisted_device(label)
            slug, problem = device.slug, str(error)
        return {"device": slug, "driver": "", "device_info": json.dumps(asdict(device))}, problem

    def _find_commit(self, repo: str, commit: str) -> Commit | SourceError:
        try:
            return self._clones.commit(repo, commit)
        except SourceError as error:
            return error

    def _join(
        self, repo: str, commit: str, files: tuple[str, ...], folders: tuple[str, ...], names: str
    ) -> tuple[str | SourceError, frozenset[str]]:
        """The source or its failure, and the macros of its `#pragma unroll`s."""
        if isinstance(found := self._commit(repo, commit), Commit):
            try:
                source = joined(found, files, folders, names.split())
                return source, unroll_macros(source)
            except SourceError as error:
                found = error.with_traceback(None)
        if isinstance(found, NotCloned):
            self.to_fetch[str(found)] = None
        return found, frozenset()
