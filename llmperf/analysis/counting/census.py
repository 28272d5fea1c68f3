"""How often each block is run in a whole launch, from some of its groups.

The edges and a few inner groups come first. Where neighbours among those differ, as either side of
`if (i < n)`, more are run between them. The groups that are never run are interpolated.
"""

from dataclasses import dataclass

import numpy as np

from llmperf.analysis.counting.nodes import Floats
from llmperf.analysis.counting.survey import FEW_LANES, Care, Start, Survey
from llmperf.analysis.counting.visits import ITEMS, WARPS
from llmperf.analysis.facts.code import DATA, ERRATIC
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.running.lanes import Grid, Integers
from llmperf.analysis.running.program import Program

_MAX_ROUNDS = 12
# Accesses that make up less than this share get no typical group of their own.
_MAX_TYPICALS, _MINOR = 3, 0.03
# The doubt in a block's count that is left to stand. Made-up data deserves less care.
_TOLERANCE, _TOLERANCE_ON_GUESSES = 0.002, 0.04

USUAL_CARE = Care(patience=128, effort=12_000, lanes=2**15)
# The user's own data may have a few long rows that only a close look finds.
CARE_FOR_DATA = Care(patience=1024, effort=150_000, lanes=2**19)


@dataclass(frozen=True)
class Census:
    totals: Floats  # [block, ITEMS or WARPS or GROUPS]
    active_groups: Floats  # [block, dimension]: along each, how many groups run it
    typicals: Integers  # a usual group, then one for the accesses that it does not make, and so on
    first: Integers  # the first and the last that do a fair share of work
    last: Integers
    sampled: Floats  # [group, block]: the warps' visits in the groups that were run
    cut_short: set[Loop]


def take_census(program: Program, grid: Grid, start: Start, care: Care, accesses: Floats) -> Census:
    """`accesses` gives the requests to memory in each block."""
    survey = Survey(program, grid, start, care)
    survey.run()
    budget = max(care.effort, 3 * survey.effort)
    if survey.bits & ERRATIC and survey.varying:
        lanes = max(len(survey.groups) * grid.width, FEW_LANES)
        most = care.lanes / (4 if survey.bits & DATA and care is USUAL_CARE else 1)
        survey.spread(min(most, lanes * budget / survey.effort))
        survey.run()
    tolerance = _TOLERANCE_ON_GUESSES if survey.bits & DATA else _TOLERANCE
    for _ in range(_MAX_ROUNDS if survey.varying else 0):
        if survey.effort > budget or not survey.refine(tolerance):
            break
        survey.run()
    return _summed(survey, grid, accesses)


def _typical(survey: Survey, grid: Grid, cost: Floats) -> int:
    """Of the groups like those that have most of the cost, the most central."""
    usual = float((survey.weights * cost) @ cost) / max(float(survey.weights @ cost), 1)
    off_centre = np.abs(survey.groups / grid.groups - 0.5).sum(1)
    return int(np.argmin(np.abs(cost - usual) / max(usual, 1) + 0.01 * off_centre + (cost == 0)))


def _summed(survey: Survey, grid: Grid, accesses: Floats) -> Census:
    counts, weights, groups = survey.counts, survey.weights, survey.groups
    cost = left = counts[:, :, ITEMS] @ accesses
    typicals: list[int] = []
    while not typicals or (
        len(typicals) < _MAX_TYPICALS and weights @ left > _MINOR * weights @ cost
    ):
        typicals.append(_typical(survey, grid, left))
        left = counts[:, :, ITEMS] @ (accesses * ~counts[typicals, :, ITEMS].any(0))
    busy = (
        groups[cost > min(cost.min() * 1.01, 0.5 * cost[typicals].min())] if cost.any() else groups
    )
    is_varying = [d in survey.varying for d in range(3)]
    return Census(
        np.einsum("g,gbk->bk", weights, counts),
        survey.active_groups(),
        groups[typicals],
        np.where(is_varying, busy.min(0), 0),
        np.where(is_varying, busy.max(0), np.array(grid.groups) - 1),
        counts[:, :, WARPS],
        survey.cut_short,
    )
