"""Examples in a temporary file, of which memory holds only a few bytes each."""

import json
import random
import sqlite3
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from llmperf.core import Launch
from llmperf.errors import DataError, first_line
from llmperf.model.examples import Example
from llmperf.model.fast import FastTime
from llmperf.model.prompt import NUMBERS, TAKEN, Prompt
from llmperf.work import Work

Positions = NDArray[np.int32]

BATCH = 1024
_NUMBERS, _ORDER = (", ".join(f"n{i}" for i in range(n)) for n in (len(NUMBERS), TAKEN))
_UNUSED: dict[str, Any] = {"lines": (), "args": {}, "assumed": (), "warnings": ()}


class Kernel(NamedTuple):
    """What many examples share."""

    family: str
    name: str
    code: str
    source: int  # the number of the prompts' source
    is_test_only: bool


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as cause:
        raise DataError(
            f"Cannot keep the rows in a temporary file ({first_line(cause)}): free some space, or "
            "set TMPDIR to a folder that has it."
        ) from None


def _packed(work: Work) -> bytes:
    return zlib.compress(json.dumps(vars(work) | _UNUSED).encode(), 1)


def _unpacked(blob: bytes) -> Work:
    record = json.loads(zlib.decompress(blob))
    return Work(**record | _UNUSED | {size: tuple(record[size]) for size in ("gsize", "lsize")})


class Spool:
    def __init__(self) -> None:
        self._kernels: dict[Kernel, int] = {}
        self._file = sqlite3.connect("")  # on disk, and gone even after a kill
        weakref.finalize(self, self._file.close)
        self._file.executescript(f"""
            CREATE TABLE sources (text UNIQUE);
            CREATE TABLE rows (kernel, time_ns, {_NUMBERS}, rest);
            CREATE TABLE works (row INTEGER PRIMARY KEY, work);
            CREATE TABLE ranks (kernel INTEGER PRIMARY KEY, rank);""")
        self._source, self._number = lru_cache(64)(self._text), lru_cache(64)(self._number_of)

    @property
    def kernels(self) -> Iterable[Kernel]:
        return self._kernels

    def add(self, examples: Iterable[tuple[Example, bool]]) -> None:
        """Each with whether it is test-only."""
        insert = f"INSERT INTO rows VALUES ({', '.join('?' * (len(NUMBERS) + 3))})"
        with _on_disk():
            for example, is_test_only in examples:
                prompt, launch = example.prompt, example.launch
                source = self._number(prompt.source)
                kernel = Kernel(example.family, example.kernel, prompt.code, source, is_test_only)
                rest = json.dumps([launch.gsize, launch.lsize, prompt.suffix, example.problem])
                number = self._kernels.setdefault(kernel, len(self._kernels))
                row = self._file.execute(insert, (number, example.time_ns, *prompt.numbers, rest))
                if example.work:
                    values = row.lastrowid, _packed(example.work)
                    self._file.execute("INSERT INTO works VALUES (?, ?)", values)

    def sorted(self, leaders: Mapping[str, str]) -> "Examples":
        """Each family becomes its leader. In order of family, kernel, numbers and time."""
        kernels = [kernel._replace(family=leaders[kernel.family]) for kernel in self._kernels]
        ranks = {name: rank for rank, name in enumerate(sorted({k[:2] for k in kernels}))}
        with _on_disk():
            pairs = enumerate(ranks[kernel[:2]] for kernel in kernels)
            self._file.executemany("REPLACE INTO ranks VALUES (?, ?)", pairs)
            found = self._file.execute(
                "SELECT rows.rowid, kernel FROM rows JOIN ranks USING (kernel) "
                f"ORDER BY rank, {_ORDER}, time_ns, rows.rowid"
            )
            index: NDArray[Any] = np.fromiter(found, np.dtype((np.int32, 2)))
        return Examples(self, kernels, index[:, 0], index[:, 1])

    def read(self, row: int, kernel: Kernel, with_work: bool, fast: FastTime | None) -> Example:
        _, time_ns, *numbers, rest = self._one("SELECT * FROM rows WHERE rowid = ?", row)
        gsize, lsize, suffix, problem = json.loads(rest)
        blob = with_work and self._one("SELECT work FROM works WHERE row = ?", row)
        known = tuple(np.nan if number is None else number for number in numbers)  # SQLite's NaN
        prompt = Prompt(self._source(kernel.source), suffix, known, kernel.code)
        launch, work = Launch.of(gsize, lsize), _unpacked(blob[0]) if blob else None
        return Example(kernel.family, kernel.name, launch, prompt, time_ns, work, fast, problem)

    def _one(self, query: str, value: Any) -> Any:
        return self._file.execute(query, [value]).fetchone()

    def _text(self, number: int) -> str:
        return str(self._one("SELECT text FROM sources WHERE rowid = ?", number)[0])

    def _number_of(self, text: str) -> int:
        self._one("INSERT OR IGNORE INTO sources VALUES (?)", text)
        return int(self._one("SELECT rowid FROM sources WHERE text = ?", text)[0])


@dataclass(frozen=True, eq=False)
class Examples(Sequence[Example]):
    """Some rows of a spool, each read when it is asked for."""

    _spool: Spool
    _kernels: Sequence[Kernel]
    _rows: Positions
    _kernel_of: Positions
    _fast: NDArray[np.float64] | None = None  # [row, the figures of a FastTime]; NaN for none
    _with_work: bool = True

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, position: int) -> Example: ...

    @overload
    def __getitem__(self, position: slice) -> "Examples": ...

    def __getitem__(self, position: int | slice) -> "Example | Examples":
        if isinstance(position, slice):
            return self.take(position)
        kernel, fast = self._kernels[self._kernel_of[position]], None
        if self._fast is not None and not np.isnan(self._fast[position, 0]):
            fixed, work, physical = self._fast[position].tolist()
            fast = FastTime(fixed, work, physical, "")
        return self._spool.read(int(self._rows[position]), kernel, self._with_work, fast)

    def take(self, chosen: Any) -> "Examples":
        """By positions, a mask or a slice."""
        fast = None if self._fast is None else self._fast[chosen]
        return replace(
            self, _rows=self._rows[chosen], _kernel_of=self._kernel_of[chosen], _fast=fast
        )

    @property
    def kernels(self) -> list[Kernel]:
        return [self._kernels[number] for number in np.unique(self._kernel_of)]

    @property
    def families(self) -> list[str]:
        return sorted({kernel.family for kernel in self.kernels})

    def is_of(self, families: Iterable[str]) -> NDArray[np.bool_]:
        wanted = set(families)
        return np.array([k.family in wanted for k in self._kernels], np.bool_)[self._kernel_of]

    def of_families(self, families: Iterable[str]) -> "Examples":
        return self.take(self.is_of(families))

    def groups(self, key: Callable[[Kernel], Any]) -> list[Positions]:
        """The positions of the rows with each key, in the order in which the keys first come."""
        numbers: dict[Any, int] = {}
        of_kernel = [numbers.setdefault(key(kernel), len(numbers)) for kernel in self._kernels]
        of_row = np.array(of_kernel, np.int32)[self._kernel_of]
        order = np.argsort(of_row, kind="stable").astype(np.int32)
        groups = np.split(order, np.flatnonzero(np.diff(of_row[order])) + 1) if len(self) else []
        return sorted(groups, key=lambda positions: positions[0])

    def sample(self, most: int) -> "Examples":
        if len(self) <= most:
            return self
        return self.take(sorted(random.Random(0).sample(range(len(self)), most)))

    def batches(self) -> Iterator[list[Example]]:
        return (list(self[start : start + BATCH]) for start in range(0, len(self), BATCH))

    def without_work(self) -> "Examples":
        """Quicker to read."""
        return replace(self, _with_work=False)

    def with_fast(self, times: Iterable[FastTime | None] | None) -> "Examples":
        """One for each row, or none for any."""
        if times is None:
            return replace(self, _fast=None)
        figures = (time[:3] if time else (np.nan,) * 3 for time in times)
        return replace(self, _fast=np.fromiter(figures, np.dtype((np.float64, 3))))
