"""How far a loop usually runs, by what it runs over. The figures are typical of GPU benchmarks."""

import math
import statistics
from collections.abc import Iterator

from llmperf.analysis.assuming.conventions import are_alike, usual_value
from llmperf.analysis.assuming.draft import LARGEST, SMALL, Draft, Ground, Trial, power_of_two
from llmperf.analysis.assuming.extents import settle_divisors
from llmperf.analysis.assuming.roles import Sweep
from llmperf.core import Launch

# Of an array that keeps a GPU busy.
_ELEMENTS = 2**24
# A grid that ignores the data's size is a power of two up to this many groups, or CUDA's old limit.
_MAX_FIXED_GROUPS, _GRID_LIMIT = 4096, 65535
# Or it is a few groups for each compute unit, so that its largest odd factor is at most this.
_MAX_ODD_FACTOR = 255
_MAX_GRID_TRIPS = 256
_ROW_ELEMENTS = 1024, 8192  # the least and the most that a group shares out
_TABLE_ENTRIES = 32, 4096  # the least and the most that every work-item reads
_WINDOW, _REPEATS = 5, 32


def _groups(launch: Launch) -> int:
    return max(launch.items // launch.group_items, 1)


def _is_fixed_grid(launch: Launch) -> bool:
    groups = _groups(launch)
    return 1 < groups <= _MAX_FIXED_GROUPS and groups.bit_count() == 1


def _is_cut_to_size(launch: Launch) -> bool:
    """Whether the count of groups can only have come from the data's size."""
    groups = _groups(launch)
    return groups // (groups & -groups) > _MAX_ODD_FACTOR and groups != _GRID_LIMIT


def _clamped(value: float, least: int, most: int) -> int:
    return min(max(power_of_two(value), least), most)


def _nest(draft: Draft, keys: set[str]) -> list[frozenset[str]]:
    """The deepest nest of loops of unsure length that `keys` have a part in: each loop's keys."""
    unsure = draft.open | draft.guessed() - draft.roles.spanned
    nests = ([own & unsure for own in (*s.outer, s.keys)] for s in draft.roles.sweeps)
    found = ([*filter(None, nest)] for nest in nests if any(own & keys for own in nest))
    return max(found, key=len)


def _row_length(launch: Launch) -> int:
    """Of what one group shares out."""
    usual = _clamped(_ELEMENTS / 4 / _groups(launch), *_ROW_ELEMENTS)
    return max(usual, power_of_two(4 * launch.group_items))


def _shared_trips(draft: Draft, sweep: Sweep, depth: int, step: float) -> float:
    """Of a loop whose range the launch, or each group, shares out."""
    launch = draft.launch
    if sweep.spans_grid:
        trips = (_ELEMENTS / launch.items) ** (1 / depth) if _is_fixed_grid(launch) else 1
        return _clamped(trips, 1, _MAX_GRID_TRIPS)
    return max(power_of_two((_row_length(launch) / step) ** (1 / depth)), 2)


def _walked_length(draft: Draft, keys: set[str]) -> float:
    """Of a lone loop that each work-item runs through, by the indices that follow its counter."""
    roles, launch = draft.roles, draft.launch
    uses = [
        (
            frozenset[int]().union(*(roles.dimensions(term.variable) for term in index)),
            any(roles.keys[factor] for term in index for factor in term.factors),
        )
        for index in roles.indices
        if any(roles.is_counter(term) and roles.keys[term.variable] & keys for term in index)
    ]
    sizes = [n for n in draft.sure().values() if n > 16] or [n for n in launch.gsize if n > 16]
    side = round(statistics.geometric_mean(sizes or [_REPEATS]))
    matrices = {dimensions for dimensions, has_pitch in uses if dimensions and has_pitch}
    if any(a.isdisjoint(b) for a in matrices for b in matrices):  # a product of square matrices
        return side
    if matrices:  # a row of its own
        return min(side, max(power_of_two(_ELEMENTS / launch.items), 8))
    if uses and not any(dimensions for dimensions, _ in uses):  # one table for all
        return _clamped(8 * _ELEMENTS / launch.items, *_TABLE_ENTRIES)
    return 0


def _repeats(draft: Draft, keys: set[str]) -> int:
    """Rounds over a tile in local memory use up its halo, or are those of a tree."""
    if all(access.parameter is not None for access in draft.kernel.outline.accesses):
        return _REPEATS
    if keys & draft.open_in(*(guard.small for guard in draft.roles.guards)):
        return 2
    return max(round(math.log2(draft.launch.group_items)), SMALL)


def _usual_trips(draft: Draft, sweep: Sweep, keys: set[str]) -> float:
    nest, step = _nest(draft, keys), max(draft.size(sweep.step, dict.fromkeys(draft.open, 1)), 1)
    if sweep.ids:
        return _shared_trips(draft, sweep, len(nest), step)
    if sum(own == keys for own in nest) > 1:
        return max(_WINDOW / step, 1)
    if len(nest) > 1:
        return max((16 if len(nest) == 2 else 8) / step, 2)
    if length := _walked_length(draft, keys):
        return max(length / step, 1)
    return _repeats(draft, keys)


def _by_likeness(draft: Draft, key: str) -> bool:
    name = draft.names[key]
    if value := usual_value(name):
        return draft.settle([key], value, Ground.GUESS)
    alike = [n for own, n in draft.sure().items() if n > 1 and are_alike(name, draft.names[own])]
    return bool(alike) and draft.settle(
        [key], round(statistics.geometric_mean(alike)), Ground.GUESS
    )


def _lengthen(draft: Draft, sweep: Sweep, keys: set[str]) -> bool:
    if len(keys) == 1 and not sweep.ids and _by_likeness(draft, min(keys)):
        return True
    # An open scalar that only caps the loop must not be what ends it.
    others = {key: LARGEST if key in sweep.keys else 1 for key in draft.open}

    def trips(trial: Trial) -> float:
        return draft.trips(sweep, {**others, **trial})

    if trips(dict.fromkeys(keys, draft.launch.items)) < trips(dict.fromkeys(keys, 1)):
        # It divides the work: among the work-items, if each starts at a place of its own.
        is_shared = any(map(draft.roles.dimensions, sweep.ends)) and not sweep.ids
        return draft.settle(keys, draft.launch.items if is_shared else SMALL, Ground.GUESS)
    # A row's length is in elements, however many of them a trip takes.
    if sweep.ids and not sweep.spans_grid and len(keys) == len(_nest(draft, keys)) == 1:
        length = _row_length(draft.launch)
        if 1 <= trips(dict.fromkeys(keys, length)) <= length:
            return draft.settle(keys, length, Ground.GUESS)
    is_decided = sweep.spans_grid and _is_cut_to_size(draft.launch)
    ground = draft.ground_of(keys, sweep.distance) if is_decided else Ground.GUESS
    is_solved = draft.solve(keys, trips, _usual_trips(draft, sweep, keys), ground)
    return is_solved and (sweep.spans_grid or draft.round_off(keys))


def covered_loops(draft: Draft) -> Iterator[bool]:
    """A loop that strides over a grid of no fixed size most often makes one trip."""
    for sweep in () if _is_fixed_grid(draft.launch) else draft.roles.sweeps:
        if sweep.spans_grid and len(keys := draft.open & sweep.keys) == 1:
            yield draft.is_first_try(sweep) and _lengthen(draft, sweep, keys)


def loops(draft: Draft) -> Iterator[bool]:
    """Inner lengths first, as a grid covers their product."""
    roles = draft.roles
    # In `min(id * chunk + chunk, n)`, n follows from the chunk.
    waiting = [draft.open_in(g.large) for g in roles.guards if draft.open_in(g.small)]
    later = {key for keys in waiting if len(keys) == 1 for key in keys} - roles.swept
    order = sorted(roles.sweeps, key=lambda s: (s.spans_grid, len(s.keys & draft.open), not s.ids))
    for sweep in order:
        keys = draft.open & sweep.keys - later
        follows_grid = not sweep.spans_grid and any(map(roles.dimensions, sweep.ends))
        if keys and not (follows_grid and keys & roles.spanned):
            yield settle_divisors(draft, sweep.distance, keys)
            yield draft.is_first_try(sweep) and _lengthen(draft, sweep, keys)
