"""The counts of some of a launch's groups: a grid of rows, each with nodes of its own along x."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.analysis.counting.nodes import (
    MAX_PIECES,
    Floats,
    doubts_of,
    first_nodes,
    split,
    spread_nodes,
    weights_of,
)
from llmperf.analysis.counting.visits import ITEMS, Visits
from llmperf.analysis.facts.code import ERRATIC
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.running.lanes import Grid, Lanes
from llmperf.analysis.running.machine import Machine
from llmperf.analysis.running.program import Program

Start = Callable[[Program, Lanes, Visits], Machine]
Row = tuple[int, int]  # y and z
Gap = tuple[float, int, Row, int, int]  # doubt, dimension, row, and the nodes either side

FEW_LANES, _LANES_A_ROUND, _LANES_A_RUN = 2**12, 2**14, 2**16
_GOLDEN = 0.618


@dataclass(frozen=True)
class Care:
    patience: int  # trips of a loop that are run one by one
    effort: int  # for one run, and for all the further ones together
    lanes: int  # spread over a launch whose groups differ erratically, if the effort allows


def _sides(machine: Machine) -> Floats:
    """[group, bound]: on which side of each bound a group lies; NaN where that is not known."""
    bounds, shape = machine.program.bounds, machine.lanes.shape
    sides = np.full((shape[0], len(bounds)), np.nan)
    for i, (name, first, second, is_unsigned, _) in enumerate(bounds):
        if name in machine.values:
            a, b = machine.values[first], machine.values[second]
            below = (a < b).astype(np.int8) + (a <= b)
            if is_unsigned:  # the optimiser's form of a range, whose other bound is zero
                below = below + (a < 0) + (b < 0)
            sides[:, i] = below.mean(-1) if below.ndim else below
    return sides


class Survey:
    def __init__(self, program: Program, grid: Grid, start: Start, care: Care) -> None:
        self._program, self._grid, self._start, self._care = program, grid, start, care
        self.bits = program.code.deciding(program.code.blocks)
        self.varying = [d for d in range(3) if self.bits >> d & 1 and grid.groups[d] > 1]
        is_small = math.prod(grid.groups[d] for d in self.varying) * grid.width <= FEW_LANES
        nodes = [[count // 2] for count in grid.groups]
        for d in self.varying:
            count = grid.groups[d]
            nodes[d] = list(range(count)) if is_small else first_nodes(count, len(self.varying))
        self._across = nodes[1:]
        self.rows: dict[Row, list[int]] = dict.fromkeys(self._grid_of_rows(), nodes[0])
        self._seen: dict[tuple[int, ...], tuple[Floats, Floats]] = {}
        self.cut_short: set[Loop] = set()
        self.effort = 0.0

    def _grid_of_rows(self) -> Iterator[Row]:
        return itertools.product(self._across[0], self._across[1])

    def run(self) -> None:
        """Sets, for each of `groups`, its `counts` [block, kind] and its `weights`."""
        grid, care = self._grid, self._care
        groups = [(x, *row) for row, own in self.rows.items() for x in own]
        new = [group for group in groups if group not in self._seen]
        height = max((plan.height for plan in self._program.loops.values()), default=0)
        batch = max((_LANES_A_RUN >> 2 * max(height - 1, 0)) // grid.width, 1)
        for own in (new[i : i + batch] for i in range(0, len(new), batch)):
            budget = care.effort * (1 + len(own) * grid.width // _LANES_A_ROUND)
            visits = Visits(grid, len(own), len(self._program.blocks), care.patience, budget)
            machine = self._start(self._program, Lanes(grid, np.array(own)), visits)
            machine.run()
            found = zip(visits.counts.transpose(2, 0, 1), _sides(machine), strict=True)
            self._seen |= zip(own, found, strict=True)
            self.cut_short |= machine.cut_short
            self.effort += machine.effort
        self.groups = np.array(groups)
        self.counts, self._sides = map(
            np.array, zip(*map(self._seen.__getitem__, groups), strict=True)
        )
        self._weights_across = list(map(weights_of, self._across, grid.groups[1:]))
        self._row_weights = np.outer(*self._weights_across).ravel()
        sizes = [len(own) for own in self.rows.values()]
        self._firsts = np.array([0, *itertools.accumulate(sizes)])
        self._in_row = np.concatenate(
            [weights_of(own, grid.groups[0]) for own in self.rows.values()]
        )
        self.weights = self._in_row * self._row_weights.repeat(sizes)

    def _by_row(self, values: Floats) -> Floats:
        """From [group, k] to sums along x: [y, z, k]."""
        sums = np.add.reduceat(values * self._in_row[:, None], self._firsts[:-1])
        return np.asarray(sums.reshape(*map(len, self._across), values.shape[1]))

    def _along(self, by_row: Floats, dimension: int) -> Floats:
        """Summed over the other of y and z: [node, k]."""
        rows = by_row if dimension == 2 else by_row.swapaxes(0, 1)
        return np.asarray(np.einsum("a,abk->bk", self._weights_across[2 - dimension], rows))

    def active_groups(self) -> Floats:
        """[block, dimension]: along each, how many groups run the block."""
        active = np.tile(np.array(self._grid.groups, np.float64), (self.counts.shape[1], 1))
        by_row = self._by_row((self.counts[..., ITEMS] > 0).astype(float))
        for d in self.varying:
            if d:
                active[:, d] = self._weights_across[d - 1] @ (self._along(by_row, d) > 0)
            else:
                active[:, 0] = by_row.max((0, 1))
        return active

    def spread(self, lanes: float) -> None:
        """An even sample, in which each row is shifted against the one before."""
        groups, wanted = lanes / self._grid.width, {}
        for i, d in enumerate(sorted(self.varying, key=self._grid.groups.__getitem__)):
            share = max(int(groups ** (1 / (len(self.varying) - i))), 1)
            wanted[d] = min(self._grid.groups[d], share)
            groups /= wanted[d]
        for d in wanted.keys() - {0}:
            self._across[d - 1] = spread_nodes(self._grid.groups[d], wanted[d])
        count = self._grid.groups[0]
        self.rows = {
            row: spread_nodes(count, wanted[0], (0.5 + i * _GOLDEN) % 1)
            if 0 in wanted
            else [count // 2]
            for i, row in enumerate(self._grid_of_rows())
        }

    def _doubtful(self, tolerance: float) -> list[Gap]:
        counts = self.counts[..., ITEMS]
        totals, lines = self.weights @ counts, []
        if 0 in self.varying:
            is_step = (counts[1:] != counts[:-1]).any(1) | (
                self._sides[1:] != self._sides[:-1]
            ).any(1)
            is_step &= np.diff(self.groups[:, 0]) > 1
            for i, (row, nodes) in enumerate(self.rows.items()) if is_step.any() else ():
                own = slice(self._firsts[i], self._firsts[i + 1])
                if is_step[own].any():
                    share = totals / self._row_weights.sum()
                    lines.append((0, row, nodes, counts[own], self._sides[own], share))
        # A diagonal crosses each row at a place of its own, so rows are settled first.
        is_straight = [own.dimensions.bit_count() == 1 for own in self._program.bounds]
        gaps = self._gaps(lines, tolerance)
        if gaps and not all(is_straight):
            return gaps
        lines = []
        for d in (d for d in self.varying if d):
            along, sides = (
                self._along(self._by_row(own), d) for own in (counts, self._sides[:, is_straight])
            )
            if (along[1:-1] != along[1:2]).any() or (sides[1:-1] != sides[1:2]).any():
                others = math.prod(self._grid.groups) / self._grid.groups[d]
                lines.append((d, (0, 0), self._across[d - 1], along, sides / others, totals))
        return gaps + self._gaps(lines, tolerance)

    def _gaps(self, lines: list[Any], tolerance: float) -> list[Gap]:
        is_fine = bool(self.bits & ERRATIC)
        return [
            (doubt, d, row, nodes[i], nodes[i + 1])
            for d, row, nodes, own, sides, whole in lines
            for i, doubt in enumerate(doubts_of(nodes, own, sides, whole, is_fine).tolist())
            if doubt > tolerance
        ]

    def refine(self, tolerance: float) -> bool:
        """Adds nodes in the gaps that are in doubt, and says whether there were any."""
        gaps = sorted(self._doubtful(tolerance), reverse=True)
        room = max(_LANES_A_ROUND / self._grid.width, len(self.rows))
        share = room / max(len(gaps), 1)
        for _, d, row, low, high in gaps:
            cost = len(self.groups) / len(self._across[d - 1]) if d else 1
            pieces = max(min(int(share / cost) + 1, MAX_PIECES), 2)
            if d:
                self._across[d - 1] = sorted({*self._across[d - 1], *split(low, high, pieces)})
            else:
                self.rows[row] = sorted({*self.rows[row], *split(low, high, pieces)})
            if (room := room - cost * (pieces - 1)) <= -share:
                break

        def nearest(row: Row) -> list[int]:
            return self.rows[min(self.rows, key=lambda old: math.dist(old, row))]

        self.rows = {row: self.rows.get(row) or nearest(row) for row in self._grid_of_rows()}
        return bool(gaps)
