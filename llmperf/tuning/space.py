"""The configurations that parameters and restrictions allow."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmperf.errors import ConfigError, first_line
from llmperf.tuning.expressions import MAX_ITEMS, Expression

Value = int | float | str
Config = dict[str, Value]
Ints = NDArray[np.int64]

MAX_CONFIGURATIONS, MAX_PARAMETERS = 500_000, 64
# Before the restrictions on the last parameter added have thinned them.
_MAX_COMBINATIONS = 8 * MAX_CONFIGURATIONS


class Restriction(NamedTuple):
    names: frozenset[str]  # that `allows` reads
    allows: Callable[[Config], Any]
    advice: str  # for when it leaves nothing


def restrictions_of(given: Any, names: Sequence[str]) -> list[Restriction]:
    """From expressions, or functions of a dict of all parameters."""

    def restriction(own: Any) -> Restriction:
        if isinstance(own, str):
            found = Expression(own, names)
            return Restriction(found.names, found, f"loosen {found.text!r:.100}")
        if not callable(own):
            raise ConfigError(
                f"A restriction is {own!r:.60}: give text such as 'X * Y <= 256', or a function of "
                "a dict."
            )

        def allows(config: Config) -> Any:
            try:
                return own(config)
            except (LookupError, TypeError) as cause:
                raise ConfigError(
                    f"A restriction failed ({type(cause).__name__}: {first_line(cause)}): let it "
                    f"take one dict, of {', '.join(names)}."
                ) from cause

        return Restriction(frozenset(names), allows, "loosen the restriction that is a function")

    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [] if given is None else list(map(restriction, [given] if is_one else given))


def _value(name: str, given: Any) -> Value:
    given = given.item() if isinstance(given, np.generic) else given
    if isinstance(given, str) or (isinstance(given, int | float) and abs(given) < 2**64):
        return int(given) if isinstance(given, bool) else given
    raise ConfigError(f"{name} has the value {given!r:.40}: give finite numbers, or text.")


def checked_params(params: Any) -> dict[str, tuple[Value, ...]]:
    if not isinstance(params, Mapping | None):
        raise ConfigError("params must map names to their values, such as {'TILE': [8, 16, 32]}.")
    if len(params := params or {}) > MAX_PARAMETERS:
        raise ConfigError(f"There are over {MAX_PARAMETERS} parameters: fix some with defines.")
    checked = {}
    for name, given in params.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ConfigError(f"A parameter is called {name!r:.40}: give it a C identifier.")
        is_one = isinstance(given, str | np.generic) or not isinstance(given, Iterable)
        values = [_value(name, own) for own in islice([given] if is_one else given, MAX_ITEMS + 1)]
        if not 0 < len(values) <= MAX_ITEMS:
            raise ConfigError(f"{name} needs from 1 to {MAX_ITEMS} values, such as [8, 16, 32].")
        checked[name] = tuple(dict.fromkeys(values))
    return checked


def _allowed(
    restriction: Restriction, params: Mapping[str, Sequence[Value]], rows: NDArray[np.int16]
) -> NDArray[np.bool_]:
    """It is asked once for each combination of the values that it reads."""
    read = [(i, name) for i, name in enumerate(params) if name in restriction.names]
    kinds = np.zeros(len(rows), np.int64)
    for column, name in read:
        kinds = np.unique(kinds * len(params[name]) + rows[:, column], return_inverse=True)[1]

    def allows(row: list[int]) -> bool:
        try:
            return bool(restriction.allows({name: params[name][row[i]] for i, name in read}))
        except ZeroDivisionError:
            return False

    examples = rows[np.unique(kinds, return_index=True)[1]]
    return np.array([allows(row.tolist()) for row in examples], bool)[kinds]


def _too_many() -> ConfigError:
    return ConfigError(
        f"The space has over {MAX_CONFIGURATIONS} configurations: give fewer values, or add "
        "restrictions and list the parameters that they name first."
    )


@dataclass(frozen=True, eq=False)
class Space:
    """A configuration is known by its row. The first has the earliest values that are allowed."""

    params: dict[str, tuple[Value, ...]]
    rows: NDArray[np.int16]  # [configuration, parameter]: positions among the values

    @classmethod
    def of(
        cls, params: Mapping[str, tuple[Value, ...]], restrictions: Sequence[Restriction] = ()
    ) -> "Space":
        """Each restriction applies as soon as it can, so the whole product is never made."""
        rows, pending, names = np.zeros((1, 0), np.int16), list(restrictions), list(params)
        for bound in range(len(names) + 1):
            if bound:
                count = len(params[names[bound - 1]])
                if len(rows) * count > _MAX_COMBINATIONS:
                    raise _too_many()
                column = np.tile(np.arange(count, dtype=np.int16), len(rows))
                rows = np.column_stack([rows.repeat(count, 0), column])
            for own in [own for own in pending if own.names <= set(names[:bound])]:
                pending.remove(own)
                if not len(rows := rows[_allowed(own, params, rows)]):
                    raise ConfigError(f"No configuration is allowed: {own.advice}.")
        if len(rows) > MAX_CONFIGURATIONS:
            raise _too_many()
        return cls(dict(params), rows)

    @classmethod
    def listing(cls, configs: Sequence[Mapping[str, Any]]) -> "Space":
        """Of just these, in their order. All have the same parameters."""
        if len(configs) > MAX_CONFIGURATIONS:
            raise _too_many()
        params = checked_params({k: dict.fromkeys(own[k] for own in configs) for k in configs[0]})
        places = {k: {value: i for i, value in enumerate(own)} for k, own in params.items()}
        rows = [[places[name][own[name]] for name in params] for own in configs]
        return cls(params, np.array(rows, np.int16).reshape(len(configs), len(params)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Config:
        places = zip(self.params.items(), self.rows[row].tolist(), strict=True)
        return {name: values[place] for (name, values), place in places}

    def first_with(self, values: Mapping[str, Any]) -> int | None:
        fits = np.ones(len(self), bool)
        for name, value in values.items():
            if name not in self.params:
                return None
            column, texts = list(self.params).index(name), list(map(str, self.params[name]))
            fits &= self.rows[:, column] == (texts.index(str(value)) if str(value) in texts else -1)
        return int(fits.argmax()) if fits.any() else None

    @cached_property
    def shuffled(self) -> Ints:
        """An order that follows from the values alone.

        So another GPU, or a slightly different space, starts from the same configurations, and
        finds their analyses in the cache.
        """
        names = list(self.params)
        columns = [i for i in np.argsort(names) if np.ptp(self.rows[:, i])]
        words = [[f"{names[i]}={value}" for value in self.params[names[i]]] for i in columns]
        texts = (
            ",".join(map(list.__getitem__, words, row)) for row in self.rows[:, columns].tolist()
        )
        return np.argsort([hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts])
