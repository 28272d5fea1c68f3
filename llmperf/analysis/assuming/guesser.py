"""Rules are tried from the surest down, and from the top again whenever one settles a scalar."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from llmperf.analysis.assuming import extents, lengths, room
from llmperf.analysis.assuming.conventions import firm_value, is_step, launch_value, usual_value
from llmperf.analysis.assuming.draft import SMALL, Draft, Ground
from llmperf.analysis.assuming.roles import Sweep
from llmperf.analysis.assuming.stated import Stated, stated_scalars
from llmperf.analysis.scalars import TOTAL_NAMES, USUAL_FLOAT, slots
from llmperf.analysis.unit import Kernel
from llmperf.core import Launch

_SLACK = 0.25  # the share by which a size in the source may miss the launch's, as with halos
_SIDE = 32  # of an array of which nothing is known


class Guess(NamedTuple):
    values: dict[str, float]  # of every scalar, by its name in the outline
    limits: frozenset[str] = frozenset()  # those that loops grow with, and that nothing decided
    stated: frozenset[str] = frozenset()  # those that were read from the host code


def _by_name(draft: Draft, key: str) -> bool:
    name, roles = draft.names[key], draft.roles
    if value := launch_value(name, draft.launch):
        return draft.settle([key], value, Ground.LAUNCH)
    factors = (factor for index in roles.indices for term in index for factor in term.factors)
    is_inner = key in roles.limits or key in draft.open_in(*factors)
    is_side = key in roles.used - roles.shifts and not is_step(name)
    usual = _SIDE if is_side else SMALL
    usual = draft.launch.items if re.fullmatch(TOTAL_NAMES, name) and not is_inner else usual
    return draft.settle([key], usual_value(name) or usual, Ground.GUESS)


def _rest(draft: Draft) -> Iterator[bool]:
    """First one that others wait for, then all that the outline does not use."""
    roles = draft.roles
    waiting = [guard.small for guard in roles.guards if draft.open_in(guard.large)]
    waiting += [term.variable for index in roles.indices for term in index]
    first = draft.open_in(*waiting) - draft.open_in(*(guard.large for guard in roles.guards))
    yield from (_by_name(draft, key) for key in draft.names if key in first)
    for key in draft.open - roles.used:
        _by_name(draft, key)
    yield from (_by_name(draft, key) for key in draft.names if key in draft.open)


def _attempts(draft: Draft) -> Iterator[bool]:
    yield from extents.guards(draft, only_plain=True)
    yield from extents.pitches(draft, only_plain=True)
    yield from extents.steps(draft)
    yield from lengths.covered_loops(draft)
    yield from lengths.loops(draft)
    yield from extents.sides(draft)
    yield from extents.guards(draft, only_plain=False)
    yield from extents.pitches(draft, only_plain=False)
    yield from _rest(draft)


def _limits(draft: Draft) -> frozenset[str]:
    def lengthens(sweep: Sweep, key: str) -> bool:
        before = draft.trips(sweep)
        after = draft.trips(sweep, {key: 4 * draft.values[key] + 64})
        return after > max(before, 1) or before == math.inf

    return frozenset(
        key
        for key, ground in draft.grounds.items()
        if ground is not Ground.LAUNCH
        and any(key in sweep.keys and lengthens(sweep, key) for sweep in draft.roles.sweeps)
    )


def _drafted(kernel: Kernel, launch: Launch, given: Mapping[str, float]) -> Draft:
    draft = Draft(kernel, launch, given)
    for key in sorted(draft.open):
        if (value := firm_value(draft.names[key], draft.names.values())) is not None:
            draft.settle([key], value, Ground.NAME)
    while draft.open and any(_attempts(draft)):
        pass
    return draft


def _agreeing(stated: Stated, plain: Draft) -> dict[str, float]:
    """Without those that would keep the work from following the launch, which `plain` does."""

    def agrees(key: str, value: float) -> bool:
        if key in stated.confirmed or key not in plain.grounds:
            return True
        if stated.is_resized and key in plain.roles.spanned | bounding:
            return False
        is_decided = plain.grounds[key] is Ground.LAUNCH and key not in plain.roles.spanned
        return not is_decided or abs(value - plain.values[key]) <= _SLACK * plain.values[key]

    bounding = {key for guard in plain.roles.guards for key in plain.roles.keys[guard.large]}
    return {key: value for key, value in stated.values.items() if agrees(key, value)}


def guess_scalars(
    kernel: Kernel, launch: Launch, given: Mapping[str, float], sizes: Mapping[int, int]
) -> Guess:
    """`sizes` has the bytes of the buffers that were given, by their positions."""
    dtypes = {key: dtype for key, _, dtype, _, _ in slots(kernel)}
    values = {key: USUAL_FLOAT for key in dtypes if dtypes[key].startswith("float")} | dict(given)
    if given.keys() >= dtypes.keys():
        return Guess(values)
    stated = stated_scalars(kernel, launch, given)
    if values.keys() >= dtypes.keys():
        return Guess(values | stated.values, stated=frozenset(stated.values))
    draft = _drafted(kernel, launch, values)
    if read := _agreeing(stated, draft):
        draft = _drafted(kernel, launch, values | read)
        draft.grounds |= dict.fromkeys(
            stated.doubtful & read.keys() & draft.names.keys(), Ground.NAME
        )
    room.fit(draft, sizes)
    for key, ground in draft.grounds.items():
        most = int(np.iinfo(dtypes[key]).max)
        # Only a launch with more work-items than its bound can count is left to be refused.
        if ground is not Ground.LAUNCH or launch.items <= most:
            draft.values[key] = min(draft.values[key], most)
    return Guess(draft.values, _limits(draft), frozenset(read))
