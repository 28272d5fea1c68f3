"""A tuning problem: configurations, and the launch that each stands for."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from llmperf.analysis.analyzer import Job
from llmperf.analysis.frontend import checked_source
from llmperf.analysis.subject import prepare
from llmperf.core import Launch, Sizes, checked_defines
from llmperf.errors import ConfigError, LaunchError
from llmperf.tuning.expressions import Expression
from llmperf.tuning.space import (
    Config,
    Restriction,
    Space,
    Value,
    checked_params,
    restrictions_of,
)

# The parameters that stand for the local size when none is given. They are not macros.
LSIZE_NAMES = ("lsize_x", "lsize_y", "lsize_z")
_WARP, _MOST_GROUP_ITEMS = 32, 1024
# Kernel Tuner's, and of use to anyone: `#pragma unroll 0` does not compile.
_UNROLLING = "loop_unroll_factor"

Formula = Callable[[Config], Any]


@dataclass(frozen=True)
class Problem:
    space: Space
    # `predict`'s arguments for a configuration, but for `device` and `model`.
    request_of: Callable[[Config], dict[str, Any]]
    notes: tuple[str, ...] = ()
    # Nobody said that the kernel takes these local sizes.
    guesses_lsize: bool = field(default=False, kw_only=True)


def job_of(request: Mapping[str, Any]) -> Job:
    named = (request.get(key) for key in ("kernel", "defines", "include_dirs", "language"))
    kernel, defines, folders, language = named
    subject = prepare(request["kernel_src"], kernel, defines, folders or (), language)
    launch = Launch.of(request["gsize"], request.get("lsize"))
    return Job.of(subject, launch, request.get("args"), request.get("local_bytes", 0))


class _Sizes:
    """Up to three numbers or expressions."""

    def __init__(self, given: Any, name: str, known: Sequence[str]) -> None:
        items = [given] if isinstance(given, str) or not hasattr(given, "__iter__") else list(given)
        if name == "lsize" and any(isinstance(own, list | tuple | range) for own in items):
            raise _not_choices()
        numbers = Launch.of([1 if isinstance(own, str) else own for own in items]).gsize
        self.items = [
            Expression(own, known) if isinstance(own, str) else number
            for own, number in zip(items, numbers, strict=True)
        ]
        self.names = frozenset().union(*(e.names for e in self.items if isinstance(e, Expression)))

    def __call__(self, config: Config) -> list[float]:
        found = [own(config) if isinstance(own, Expression) else own for own in self.items]
        if not all(isinstance(own, int | float) and math.isfinite(own) for own in found):
            raise LaunchError(f"A size comes to {found!r:.60}: give expressions of numbers.")
        return found


def _not_choices() -> LaunchError:
    return LaunchError(
        "lsize takes one number or expression for each dimension of gsize. To choose among sizes, "
        "make them a parameter, as in params={'X': [64, 128]} with lsize='X', or leave lsize out."
    )


def _local_params(total: _Sizes, round_up: bool) -> dict[str, tuple[Value, ...]]:
    """Powers of two, whole warps in one dimension, and what else divides an awkward size."""
    params: dict[str, tuple[Value, ...]] = {}
    for name, size in zip(LSIZE_NAMES, total.items, strict=False):
        values = {2**power for power in range(_MOST_GROUP_ITEMS.bit_length())}
        if len(total.items) == 1:
            values |= set(range(_WARP, _MOST_GROUP_ITEMS, _WARP))
        if isinstance(size, int) and size % _WARP and not round_up:
            values |= {n for n in range(1, _MOST_GROUP_ITEMS) if size % n == 0}
        most = 2 * size - 1 if isinstance(size, int) else _MOST_GROUP_ITEMS
        params[name] = tuple(sorted(n for n in values if n <= most))
    return params


def _launch(total: Sequence[float], group: Sequence[float], round_up: bool) -> Launch | None:
    if any(size <= 0 for size in (*total, *group)) or any(size % 1 for size in group):
        return None
    lsize: Sizes = tuple(map(int, group))
    gsize = tuple(math.ceil(g / n) * n for g, n in zip(total, lsize, strict=True))
    return Launch(gsize, lsize) if round_up or gsize == tuple(total) else None


def _with_full_groups(space: Space) -> Space:
    """Without groups of under a warp, unless there are no others."""
    items = np.ones(len(space), int)
    for column, (name, values) in enumerate(space.params.items()):
        if name in LSIZE_NAMES:
            items = items * np.array(values)[space.rows[:, column]]
    return Space(space.params, space.rows[items >= min(_WARP, np.max(items))])


def _formula(given: Any, known: Sequence[str]) -> Formula:
    """Text in an argument, or in a buffer's size, is an expression."""
    if isinstance(given, str):
        return Expression(given, known)
    if isinstance(given, Mapping) and given.keys() == {"bytes"}:
        size = _formula(given["bytes"], known)
        return lambda config: {"bytes": size(config)}
    return lambda _: given


def _arguments(args: Any, known: Sequence[str]) -> Formula:
    if isinstance(args, Mapping):
        named = {name: _formula(own, known) for name, own in args.items()}
        return lambda config: {name: own(config) for name, own in named.items()}
    if isinstance(args, list | tuple):
        listed = [_formula(own, known) for own in args]
        return lambda config: [own(config) for own in listed]
    return lambda _: args


def without_zero_unrolling(source: str, config: Mapping[str, Value]) -> str:
    """A factor of 0 leaves the loop to the compiler."""
    for name in (k for k, value in config.items() if k.startswith(_UNROLLING) and value == 0):
        source = re.sub(rf"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll[ \t(]+{name}\b.*", "", source)
    return source


def stated_problem(
    kernel_src: str,
    gsize: Any,
    lsize: Any = None,
    *,
    params: Any = None,
    restrictions: Any = (),
    round_up: bool = False,
    args: Any = None,
    defines: Any = None,
    local_bytes: Any = 0,
    **others: Any,
) -> Problem:
    """From `tune`'s arguments. `others` are `kernel`, `include_dirs` and `language`."""
    source, fixed, macros = (
        checked_source(kernel_src),
        checked_defines(defines),
        checked_params(params),
    )
    for name in macros:
        if name in fixed:
            raise ConfigError(f"{name} is both a parameter and a fixed macro: keep one of them.")
        checked_defines({name: "".join(map(str, macros[name]))})
    total = _Sizes(gsize, "gsize", [*macros, *LSIZE_NAMES[: 3 * (lsize is None)]])
    local = _local_params(total, round_up) if lsize is None else {}
    names = list(every := local | macros)
    total = _Sizes(gsize, "gsize", names)
    group = _Sizes(list(local) if lsize is None else lsize, "lsize", names)
    if len(group.items) != len(total.items):
        raise _not_choices()
    fitting = Restriction(
        total.names | group.names,
        lambda config: _launch(total(config), group(config), round_up),
        "make gsize a multiple of some lsize, or round it up if the kernel checks its bounds",
    )
    rules = [fitting, *restrictions_of(restrictions, names)]
    if local:
        rules[:0] = restrictions_of(f"{' * '.join(local)} <= {_MOST_GROUP_ITEMS}", names)
    space = Space.of(every, rules)
    arguments, dynamic = _arguments(args, names), _formula(local_bytes, names)

    def request_of(config: Config) -> dict[str, Any]:
        try:
            given = {"args": arguments(config), "local_bytes": dynamic(config)}
        except ZeroDivisionError:
            raise ConfigError(f"An argument divides by zero at {config}: restrict it.") from None
        return {
            "kernel_src": without_zero_unrolling(source, config),
            **vars(fitting.allows(config)),
            "defines": fixed | {k: str(config[k]) for k in macros if k not in LSIZE_NAMES},
            **given,
            **others,
        }

    uses = repr([source, gsize, lsize, local_bytes, fixed, args])
    unused = [name for name in macros if name not in LSIZE_NAMES and name not in uses]
    note = f"Nothing uses {', '.join(unused)}, unless a header does: check the spelling."
    if guesses := bool(local) and not local.keys() & macros.keys():
        space = _with_full_groups(space)
    return Problem(space, request_of, (note,) * bool(unused), guesses_lsize=guesses)
