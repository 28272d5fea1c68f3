"""How often each block is run in a whole launch, from a grid of its groups.

The edges and a few inner groups come first. Where neighbours in that grid differ, as either side of
`if (i < n)`, more are run between them. The groups that are never run are interpolated.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llmperf.analysis.counting.visits import ITEMS, WARPS, Visits
from llmperf.analysis.facts.code import DATA, ERRATIC
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.running.lanes import Grid, Integers, Lanes
from llmperf.analysis.running.machine import Machine
from llmperf.analysis.running.program import Program

Floats = NDArray[np.float64]
Start = Callable[[Program, Lanes, Visits], Machine]

# Where in the interior the first groups lie, by the number of dimensions that matter.
_INNER = ((), (0.28, 0.5, 0.77), (0.5,), (0.5,))
_FEW_LANES, _LANES_A_ROUND = 2**12, 2**14
_MAX_ROUNDS, _PIECES, _NOISY = 8, 16, 0.1
# The doubt in a block's count that is left to stand. Made-up data deserves less care.
_TOLERANCE, _TOLERANCE_ON_GUESSES = 0.002, 0.04


@dataclass(frozen=True)
class Care:
    patience: int  # trips of a loop that are run one by one
    effort: int  # for one run, and for all the further ones together
    lanes: int  # spread over a launch whose groups differ erratically, if the effort allows


USUAL_CARE = Care(patience=128, effort=12_000, lanes=2**15)
# The user's own data may have a few long rows that only a close look finds.
CARE_FOR_DATA = Care(patience=1024, effort=150_000, lanes=2**19)


@dataclass(frozen=True)
class Census:
    totals: Floats  # [block, ITEMS or WARPS or GROUPS]
    active_groups: Floats  # [block, dimension]: along each, how many groups run it
    typical: Integers  # a group with the usual number of accesses
    first: Integers  # the first and the last that do a fair share of work
    last: Integers
    sampled: Floats  # [group, block]: the warps' visits in the groups that were run
    cut_short: set[Loop]


def _first_nodes(count: int, dimensions: int) -> list[int]:
    inner = (int(count * share) // 2 * 2 + i % 2 for i, share in enumerate(_INNER[dimensions]))
    return sorted({n for n in (0, 1, *inner, count - 2, count - 1) if 0 <= n < count})


def _spread_nodes(count: int, wanted: int) -> list[int]:
    """At an even step with no small factor, so as to fall on every phase of a periodic pattern."""
    step = max(round(count / wanted), 1)
    while step > 2 and math.gcd(step, 2 * 3 * 5 * 7) > 1:
        step += 1
    nodes = {0, 1, *range(step // 2, count, 1 if step == 2 else step), count - 2, count - 1}
    return sorted(node for node in nodes if 0 <= node < count)


def _weights(nodes: list[int], count: int) -> Floats:
    """How many groups each node stands for."""
    if len(nodes) == 1:
        return np.array([float(count)])
    halves = (np.diff(nodes) - 1) / 2
    return np.asarray(1 + np.concatenate([halves, [0]]) + np.concatenate([[0], halves]))


def _doubts(nodes: list[int], counts: Floats, totals: Floats) -> Floats:
    """For each gap, the most by which a block's total may be wrong. `counts` is [node, block]."""
    gaps = np.diff(nodes)[:, None]
    slopes = np.diff(counts, axis=0) / gaps
    # A gap whose slope goes on into a neighbour lies on a straight line.
    bends = np.abs(np.diff(slopes, axis=0, prepend=np.inf, append=np.inf))
    change = np.minimum(np.abs(slopes), np.minimum(bends[:-1], bends[1:])) * gaps
    doubts: Floats = (change * (gaps - 1) / 2 / np.maximum(totals, 1)).max(1)
    return doubts


def _sides(machine: Machine) -> Floats:
    """[group, edge]: on which side of each bound a group lies; NaN where that is not known.

    Groups either side of `low <= i && i < high`, or of `i == n`, do the same work but differ here.
    """
    edges, shape = machine.program.edges, machine.lanes.shape
    sides = np.full((shape[0], len(edges)), np.nan)
    for i, (found, keys) in enumerate(edges):
        if found.name in machine.values:
            a, b = (machine.values[key] for key in keys)
            # The optimiser turns a range into one unsigned comparison, whose other bound is zero.
            below = 1 * (a < b) + (a <= b) + (found.detail[0] == "u") * (1 * (a < 0) + (b < 0))
            sides[:, i] = np.broadcast_to(below, shape).mean(1)
    return sides


class _Survey:
    def __init__(self, program: Program, grid: Grid, start: Start, care: Care) -> None:
        self._program, self._grid, self._start, self._care = program, grid, start, care
        self.bits = program.code.deciding(program.code.blocks)
        self.varying = [d for d in range(3) if self.bits >> d & 1 and grid.groups[d] > 1]
        is_small = math.prod(grid.groups[d] for d in self.varying) * grid.width <= _FEW_LANES
        self.nodes = [[count // 2] for count in grid.groups]
        for d in self.varying:
            count = grid.groups[d]
            self.nodes[d] = (
                list(range(count)) if is_small else _first_nodes(count, len(self.varying))
            )
        self._seen: dict[tuple[int, ...], Floats] = {}
        self._sides: dict[tuple[int, ...], Floats] = {}
        self.cut_short: set[Loop] = set()
        self.effort = 0.0

    def run(self) -> None:
        """Sets `counts`, [x, y, z, block, kind], and `weights` for each dimension."""
        wanted = list(itertools.product(*self.nodes))
        new, care = [group for group in wanted if group not in self._seen], self._care
        batch = max(4 * _LANES_A_ROUND // self._grid.width, 1)
        for groups in (new[i : i + batch] for i in range(0, len(new), batch)):
            blocks = len(self._program.blocks)
            budget = care.effort * (1 + len(groups) * self._grid.width // _LANES_A_ROUND)
            visits = Visits(self._grid, len(groups), blocks, care.patience, budget)
            machine = self._start(self._program, Lanes(self._grid, np.array(groups)), visits)
            machine.run()
            self._seen |= zip(groups, visits.counts.transpose(2, 0, 1), strict=True)
            self._sides |= zip(groups, _sides(machine), strict=True)
            self.cut_short |= machine.cut_short
            self.effort += machine.effort
        counts = np.array([self._seen[group] for group in wanted])
        self.counts = counts.reshape(*map(len, self.nodes), *counts.shape[1:])
        self.weights = list(map(_weights, self.nodes, self._grid.groups))

    def along(self, dimension: int) -> Floats:
        """Work-items' visits, summed over the other two dimensions: [node, block]."""
        others = [self.weights[d] for d in range(3) if d != dimension]
        counts = np.moveaxis(self.counts[..., 0], dimension, 0)
        sums: Floats = np.einsum("abck,b,c->ak", counts, *others)
        return sums

    def _crossings(self, dimension: int) -> list[int]:
        """The gaps in which a comparison changes sides."""
        sides = np.array([self._sides[group] for group in itertools.product(*self.nodes)])
        sides = sides.reshape(*map(len, self.nodes), sides.shape[1])
        changes = np.moveaxis(np.abs(np.diff(sides, axis=dimension)) > 0, dimension, 0)
        is_open = changes.any((1, 2, 3)) & (np.diff(self.nodes[dimension]) > 1)
        return [int(i) for i in np.flatnonzero(is_open)]

    def spread(self, lanes: float) -> None:
        groups = lanes / self._grid.width
        for i, d in enumerate(sorted(self.varying, key=self._grid.groups.__getitem__)):
            count = min(self._grid.groups[d], max(int(groups ** (1 / (len(self.varying) - i))), 1))
            self.nodes[d] = _spread_nodes(self._grid.groups[d], count)
            groups /= count

    def refine(self, tolerance: float, is_spread: bool) -> bool:
        """Adds nodes in the gaps that are in doubt, and says whether there were any."""
        gaps = []
        for d in self.varying:
            counts = self.along(d)
            # Where most neighbours differ, new nodes would only unbalance an even sample.
            changes = (np.diff(counts, axis=0) != 0).mean(0)
            counts = counts[:, changes < _NOISY] if len(counts) > _PIECES and is_spread else counts
            doubts = np.zeros(len(counts) - 1)
            if (counts[1:-1] != counts[1:2]).any():
                doubts = _doubts(self.nodes[d], counts, self.weights[d] @ counts)
            # Where the counts differ, they say how much a crossing matters.
            doubts[[i for i in self._crossings(d) if (counts[i] == counts[i + 1]).all()]] = 1
            gaps += [(doubt, d, i) for i, doubt in enumerate(doubts) if doubt > tolerance]
        before, room = [list(own) for own in self.nodes], _LANES_A_ROUND / self._grid.width
        for _, d, i in sorted(gaps, reverse=True):
            cost = math.prod(map(len, self.nodes)) / len(self.nodes[d])
            pieces = max(min(int(room / cost / len(gaps)) + 1, _PIECES), 2)
            low, high = before[d][i : i + 2]
            added = {low + (high - low) * k // pieces for k in range(1, pieces)}
            self.nodes[d] = sorted({*self.nodes[d], *added})
            if (room := room - cost * (pieces - 1)) <= 0:
                break
        return bool(gaps)


def take_census(program: Program, grid: Grid, start: Start, care: Care, accesses: Floats) -> Census:
    """`accesses` gives the requests to memory in each block."""
    survey = _Survey(program, grid, start, care)
    survey.run()
    budget = max(care.effort, 3 * survey.effort)
    if survey.bits & ERRATIC and survey.varying:
        lanes = max(math.prod(map(len, survey.nodes)) * grid.width, _FEW_LANES)
        most = care.lanes / (4 if survey.bits & DATA and care is USUAL_CARE else 1)
        survey.spread(min(most, lanes * budget / survey.effort))
        survey.run()
    tolerance = _TOLERANCE_ON_GUESSES if survey.bits & DATA else _TOLERANCE
    for _ in range(_MAX_ROUNDS):
        if survey.effort > budget or not survey.refine(tolerance, bool(survey.bits & ERRATIC)):
            break
        survey.run()
    return _summed(survey, grid, accesses)


def _summed(survey: _Survey, grid: Grid, accesses: Floats) -> Census:
    counts = survey.counts.reshape(-1, *survey.counts.shape[3:])
    x, y, z = survey.weights
    weights = (x[:, None, None] * y[:, None] * z).ravel()
    active = np.tile(np.array(grid.groups, np.float64), (len(accesses), 1))
    for d in survey.varying:
        active[:, d] = survey.weights[d] @ (survey.along(d) > 0)
    groups = np.array(list(itertools.product(*survey.nodes)))
    cost = counts[:, :, ITEMS] @ accesses
    # Of the groups like those that make most of the accesses, the most central.
    usual = float((weights * cost) @ cost) / max(float(weights @ cost), 1)
    off_centre = np.abs(groups / grid.groups - 0.5).sum(1)
    typical = groups[np.argmin(np.abs(cost - usual) / max(usual, 1) + 0.01 * off_centre)]
    busy = groups[cost > min(cost.min() * 1.01, 0.5 * usual)] if cost.any() else groups
    is_varying = [d in survey.varying for d in range(3)]
    return Census(
        np.tensordot(weights, counts, 1),
        active,
        typical,
        np.where(is_varying, busy.min(0), 0),
        np.where(is_varying, busy.max(0), np.array(grid.groups) - 1),
        counts[:, :, WARPS],
        survey.cut_short,
    )
