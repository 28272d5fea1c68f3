"""What a tuning run measured, from a cache file or T4 results."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean, median
from typing import Any

from llmperf.core import counted
from llmperf.errors import DataError
from llmperf.harness.outcome import Status
from llmperf.kernel_tuner.documents import Kind, Part, load
from llmperf.tuning.space import Config, Value

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,18})(\.\d+)?")
_UNIT_NS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "second": 1e9}
# Kernel Tuner long wrote "miliseconds".
_UNIT_NS |= {"nanosecond": 1, "microsecond": 1e3, "millisecond": 1e6, "milisecond": 1e6}
# Its early releases gave a failure the time 1e20 ms.
_LONGEST_NS = 2**62
# Between a stated time and the mean of its runs, far beyond any rounding.
_TOLERANCE = 0.01

_BUILD = Status.BUILD_FAILED, "The tuner could not compile it."
_RUN = Status.CRASHED, "The tuner could not launch it."
_INVALID = Status.INVALID_LAUNCH, "The tuner ruled it out, by a restriction or the device's limits."
_FAILED = Status.CRASHED, "The tuner reports that it failed."
_UNTIMED = Status.BAD_TIMER, "The time is missing or under 1 ns: time it again."
_ERRORS = {
    "CompilationFailedConfig": _BUILD,
    "RuntimeFailedConfig": _RUN,
    "InvalidConfig": _INVALID,
    "ErrorConfig": _FAILED,
}
_INVALIDITIES = {
    "compile": _BUILD,
    "runtime": _RUN,
    "constraints": _INVALID,
    "timeout": (Status.TIMEOUT, "It ran past the tuner's time limit."),
    "correctness": (Status.SKIPPED, "Its output was wrong, so its time does not count."),
}


@dataclass(frozen=True, slots=True)
class Result:
    config: Config
    status: Status
    reason: str = ""  # empty if the status is OK
    time_ns: float | None = None  # the median of the runs; None unless the status is OK
    samples_ns: tuple[int, ...] = field(default=(), repr=False)


def plain_value(given: Any) -> Value:
    """As a `Space` holds it: a parameter of Kernel Tuner may be anything that prints."""
    if isinstance(given, int | float) and abs(given) < 2**64:
        return int(given) if isinstance(given, bool) else given
    return str(given)


def _numeric(value: Value) -> Value:
    """KTT writes numbers as text."""
    found = _NUMBER.fullmatch(value) if isinstance(value, str) else None
    return (float if found[2] else int)(value) if found else value


def _key(config: Mapping[str, Any], names: Iterable[str]) -> tuple[Value, ...]:
    return tuple(_numeric(plain_value(config[name])) for name in names)


@dataclass(frozen=True)
class Results:
    """Each configuration once, in the file's order. All have the same parameters."""

    path: Path
    entries: tuple[Result, ...] = field(repr=False)
    device: str  # as the driver named it; this and the next two are empty where the file is silent
    kernel: str
    problem_size: tuple[int | str, ...]
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return list(self.entries[0].config)

    @cached_property
    def _by_key(self) -> dict[tuple[Value, ...], Result]:
        return {_key(own.config, self.names): own for own in self.entries}

    def find(self, config: Mapping[str, Any]) -> Result | None:
        """None if it was not tried."""
        if config.keys() != self.entries[0].config.keys():
            return None
        return self._by_key.get(_key(config, self.names))


class _Reader:
    def __init__(self) -> None:
        self.entries: dict[tuple[Value, ...], Result] = {}
        self._names: list[str] = []
        self.disagreeing = 0

    def add(self, entry: Part, result: Result) -> None:
        self._names = self._names or list(result.config)
        if odd := sorted(result.config.keys() ^ set(self._names)):
            raise entry.error(f"only some results have {odd[0]:.60}: keep one run's in a file.")
        key = _key(result.config, self._names)
        # A search may come back to a configuration.
        if key not in self.entries or (result.time_ns and not self.entries[key].time_ns):
            self.entries[key] = result

    def timed(self, entry: Part, config: Config, stated: Any, runs: Any, unit_ns: float) -> Result:
        if isinstance(stated, str) and isinstance(stated := _numeric(stated.strip()), str):
            if stated not in _ERRORS and stated[:1].isdigit():
                raise entry.error(f"the time is {stated!r:.40}: write a plain number.")
            return Result(config, *_ERRORS.get(stated, _FAILED))
        given = runs or ([] if stated is None else [stated])
        if not all(type(own) in (int, float) for own in [*given, stated or 0]):
            raise entry.error("a time is not a number: mend or remove the result.")
        if not all(0 <= own < _LONGEST_NS / unit_ns for own in [*given, stated or 0]):
            return Result(config, *_UNTIMED)
        if not given or (time_ns := round(median(given) * unit_ns)) < 1:
            return Result(config, *_UNTIMED)
        self.disagreeing += bool(stated) and abs(fmean(given) / stated - 1) > _TOLERANCE
        samples_ns = tuple(round(own * unit_ns) for own in runs)
        return Result(config, Status.OK, "", float(time_ns), samples_ns)


def _read_cache(document: Part, reader: _Reader) -> None:
    names = list(map(str, document.get("tune_params_keys", list)))
    for entry in document.parts("cache"):
        fields = entry.fields
        if missing := [name for name in names if name not in fields]:
            raise DataError(f"{entry.where} has no {missing[0]:.60}: mend or remove the result.")
        config = {name: plain_value(fields[name]) for name in names}
        # Older releases put the failure in place of the objective, whichever that was.
        errors = [_ERRORS[v] for v in fields.values() if isinstance(v, str) and v in _ERRORS]
        if errors or fields.get("__error__") is not None:
            reader.add(entry, Result(config, *(errors or [_FAILED])[0]))
        else:
            runs = entry.get("times", list, default=[])
            reader.add(entry, reader.timed(entry, config, fields.get("time"), runs, _UNIT_NS["ms"]))


def _unit_ns(part: Part, key: str) -> float | None:
    if not (unit := part.get(key, str, default="").strip().lower()):
        return None
    if not (found := _UNIT_NS.get(unit) or _UNIT_NS.get(unit.removesuffix("s"))):
        raise part.error(f"{key} is {unit!r:.40}: write ns, us, ms or s.")
    return found


def _read_t4(document: Part, reader: _Reader) -> list[str]:
    common, is_assumed = _unit_ns(document.part("metadata", optional=True), "timeunit"), False
    for entry in document.parts("results"):
        given = entry.part("configuration").fields
        config = {name: _numeric(plain_value(value)) for name, value in given.items()}
        invalidity = entry.get("invalidity", str, default="correct").lower()
        if invalidity == "correct" and entry.fields.get("correctness") == 0:
            invalidity = "correctness"
        if invalidity != "correct":
            reader.add(entry, Result(config, *_INVALIDITIES.get(invalidity, _FAILED)))
            continue
        measurements = entry.parts("measurements", optional=True)
        time = next((m for m in measurements if m.fields.get("name") == "time"), Part({}, ""))
        runs = entry.part("times", optional=True).get("runtimes", list, default=[])
        stated, own = time.fields.get("value"), _unit_ns(time, "unit")
        unit_ns = (common or own) if runs else (own or common)
        if own and own != unit_ns and not isinstance(stated, str):
            stated = None  # the runs serve, and are in another unit
        is_assumed |= unit_ns is None
        reader.add(entry, reader.timed(entry, config, stated, runs, unit_ns or _UNIT_NS["ms"]))
    note = f"{document.where} has no metadata.timeunit, so its times were taken as milliseconds."
    return [note] * is_assumed


def _problem_size(document: Part) -> tuple[int | str, ...]:
    given = document.get("problem_size", list, int, float, str, default="callable")
    sizes = [] if given == "callable" else given if isinstance(given, list) else [given]
    return tuple(int(n) if isinstance(n, int | float) and n % 1 == 0 else str(n) for n in sizes)


def read_results(path: Path) -> Results:
    kind, document = load(path, Kind.CACHE, Kind.T4)
    reader, notes = _Reader(), []
    if kind is Kind.CACHE:
        _read_cache(document, reader)
        device = document.get("device_name", str, default="")
    else:
        notes = _read_t4(document, reader)
        device = str(document.part("metadata", optional=True).fields.get("device") or "")
    if not (entries := tuple(reader.entries.values())):
        raise DataError(f"{path} holds no result: let the tuner run for longer.")
    if reader.disagreeing:
        notes.append(
            f"In {counted(reader.disagreeing, 'result')} of {path} the time is not the mean of "
            "the runs, so the file was edited. The runs were used."
        )
    kernel = document.get("kernel_name", str, default="")
    return Results(path, entries, device.strip(), kernel, _problem_size(document), tuple(notes))
