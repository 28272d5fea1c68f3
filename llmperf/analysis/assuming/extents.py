"""Scalars that follow from the launch: bounds on ids, pitches, steps and the sides of arrays.

Each rule yields whether it has settled something.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile

from llmperf.analysis.assuming.conventions import usual_value
from llmperf.analysis.assuming.draft import SMALL, Draft, Ground, Trial, power_of_two
from llmperf.analysis.assuming.roles import Term
from llmperf.analysis.outline import Bound

# Terms of an index that leave wider gaps than this belong to an outer dimension.
_MAX_GAP = 4
_PROBE = 1024  # for open scalars, to rank strides: not so small that a division leaves zero
_VECTOR = 4  # elements that one test may stand for


def settle_divisors(draft: Draft, node: int, keys: set[str]) -> bool:
    """In `n / parts` the two cannot be solved for as one."""
    divisors = keys & draft.roles.divisors(node)
    if not divisors or divisors == keys:
        return False
    for key in divisors:
        draft.settle([key], usual_value(draft.names[key]) or SMALL, Ground.GUESS)
    return True


def _need(draft: Draft, guard: Bound) -> float:
    """The least bound that lets the last work-item pass."""
    need, inputs = draft.range_of(guard.small)[1] + 1, draft.kernel.outline.inputs
    # A work-item that takes several elements tests each. One that looks just ahead is at a border.
    alike = (g.small for g in draft.roles.guards if g.large == guard.large)
    most = max(draft.range_of(own)[1] + 1 for own in alike if inputs[own] == inputs[guard.small])
    need = most + -most % _VECTOR if 1.25 * need < most < math.inf else need
    # What is compared may be the end of a work-item's share, which is one past its last element.
    items = draft.launch.group_items
    return need - 1 if need > items > 2 and need % items == 1 else need


def _cover(draft: Draft, guard: Bound, keys: set[str]) -> bool:
    def reach(trial: Trial) -> float:
        return draft.range_of(guard.large, trial)[1]

    need = _need(draft, guard)
    if not 1 <= need < math.inf:
        return False
    ground = draft.ground_of(keys, guard.small, guard.large)
    # `i < n - 1` leaves out a border on purpose: n is still the global size.
    if 0.75 <= reach(dict.fromkeys(keys, need)) / need <= 1.25:
        return draft.settle(keys, int(need), ground)
    return draft.solve(keys, reach, need, ground)


def guards(draft: Draft, *, only_plain: bool) -> Iterator[bool]:
    """About every work-item passes `if (id < n)`."""
    for guard in draft.roles.guards:
        if not (keys := draft.open_in(guard.large)) or draft.open_in(guard.small):
            continue
        is_plain = len(keys) == 1 and draft.roles.dimensions(guard.small)
        if only_plain and (not is_plain or keys & draft.roles.swept):
            continue
        yield settle_divisors(draft, guard.large, keys)
        yield draft.is_first_try(guard) and _cover(draft, guard, keys)


def _stride(draft: Draft, term: Term, trial: Trial | None = None) -> float:
    return term.scale * math.prod(draft.size(factor, trial) for factor in term.factors)


def _one_row(draft: Draft, term: Term) -> Term:
    """In `4 * y * pitch` a work-item has four rows, though unrolling has left no term for them."""
    factors = tuple(dropwhile(lambda factor: not draft.roles.keys[factor], term.factors))
    return Term(term.variable, term.scale / term.lead, factors)


def _row_bytes(draft: Draft, terms: list[Term]) -> float:
    """How far the terms reach that lie close together."""
    length = 0.0
    for stride, term in sorted((_stride(draft, term), term) for term in terms):
        low, high = draft.range_of(term.variable)
        if length and stride > _MAX_GAP * length:
            break
        length = (length or stride) + stride * (high - (0 if term.is_count else low))
    return length


def pitches(draft: Draft, *, only_plain: bool) -> Iterator[bool]:
    """`row * pitch + column` leaves no gaps and no overlap if the pitch is the row's length."""
    for index in draft.roles.indices:
        rows = [term for term in index if draft.open_in(*term.factors)]
        columns = [term for term in index if term not in rows]
        variables = [term.variable for term in columns]
        if not rows or not columns or draft.open_in(*variables):
            continue
        probe = dict.fromkeys(draft.open, _PROBE)
        row = min(rows, key=lambda t: (len(draft.open_in(*t.factors)), _stride(draft, t, probe)))
        keys = draft.open_in(*row.factors)
        is_plain = len(keys) == 1 and any(map(draft.roles.dimensions, variables))
        if only_plain and (not is_plain or keys & draft.roles.swept):
            continue
        if draft.is_first_try(index) and 0 < (length := _row_bytes(draft, columns)) < math.inf:
            ground = draft.ground_of(keys, *row.factors, *variables)
            is_solved = draft.solve(
                keys, partial(_stride, draft, _one_row(draft, row)), length, ground
            )
            yield is_solved and draft.round_off(keys)


def steps(draft: Draft) -> Iterator[bool]:
    """Work-items that start side by side step past each other's elements."""
    for sweep in draft.roles.sweeps:
        starts = [end for end in sweep.ends if not draft.open_in(end)]
        if sweep.ids and starts and (keys := draft.open_in(sweep.step) - sweep.keys):
            need = draft.size(starts[0]) + 1
            yield draft.solve(keys, partial(draft.size, sweep.step), need, Ground.LAUNCH)


def sides(draft: Draft) -> Iterator[bool]:
    """Divisors take a flat id apart into the coordinates of an array of even sides."""
    divisions = [own for own in draft.roles.divisions if draft.roles.dimensions(own[0])]
    count = len(draft.open_in(*(part for _, part in divisions))) + 1
    for whole, part in divisions:
        keys = draft.open_in(part)
        if keys and not draft.open_in(whole) and (cells := draft.size(whole) + 1) < math.inf:
            side = usual_value(draft.names[min(keys)]) or power_of_two(cells ** (1 / count))
            yield draft.settle([min(keys)], side, Ground.GUESS)
