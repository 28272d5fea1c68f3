"""Run a loop at a cost that does not grow with its trips.

Where the counters are linear and the exits can be solved, a weighted sample of the trips runs side
by side. Where a trip needs what the one before left, dozens run in turn, each standing for many.
Where the end is unknown, trips run one by one for a while, and the rest are estimated.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from llmperf.analysis.facts.code import DATA
from llmperf.analysis.facts.induction import Exit
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import I32, I64, Instruction, Operand
from llmperf.analysis.running.trips import NEVER, search, solve_linear
from llmperf.analysis.running.values import Value, each, where

if TYPE_CHECKING:
    from llmperf.analysis.running.machine import Machine

# Three trips show whether a carried value rises evenly.
_LEAST_TRIPS = 3
# A loop that halves a 64-bit number ends within this many, and is worth this much more effort.
_HALVING_TRIPS, _HALVING_EFFORT = 65, 8
# A loop on which all lanes agree is cheap to run, and its end is no matter of chance.
_UNIFORM_EFFORT = 3
_MAX_TURNS = 6
_ZERO = np.int64(0)


class LoopRun:
    """One entry into a loop."""

    def __init__(self, machine: "Machine", loop: Loop) -> None:
        self._machine, self._loop, self._values = machine, loop, machine.values
        self._plan = machine.program.loops[loop]
        self._starts = {phi: self._values[phi.name] for phi in self._plan.phis}
        self._rises: dict[Instruction, Value] = {}
        self._left: dict[tuple[str, str], Value] = {}
        self._results: dict[str, Value] = {}

    def run(self, mask: Value) -> dict[tuple[str, str], Value]:
        """The lanes that leave by each exit, as (from, to)."""
        plan = self._plan
        for phi, counter in plan.induction.counters.items():
            if phi in self._starts:
                self._compute(counter.steps)
                self._rises[phi] = self._get(counter.following) - self._starts[phi]
        last = NEVER
        for test in plan.induction.exits:
            last = np.minimum(last, self._solve(test, mask))
        last = where(mask, last, np.int64(0)) if last.ndim else last
        if plan.induction.is_solved and (most := self._machine.guesses.trips.get(self._loop)):
            last = where(last < NEVER, np.minimum(last, most - 1), last)
        is_known = plan.induction.is_solved and last.max() < NEVER
        if is_known and not plan.carries:
            self._sample(mask, last + 1)
        else:
            self._step_through(mask, last + 1, is_known)
        self._values.update(self._results)
        return self._left

    def _get(self, operand: Operand) -> Value:
        return self._values[operand.name or self._machine.program.key(operand)]

    def _compute(self, steps: list[Instruction]) -> None:
        for found in steps:
            self._machine.program.steps[found](self._values, self._machine)
        self._machine.effort += len(steps)

    def _go_to(self, trip: Value) -> None:
        for phi, start in self._starts.items():
            rise = self._rises.get(phi)
            if rise is not None and start.dtype != bool:
                start = start + rise * trip.astype(start.dtype)
            self._values[phi.name] = start

    def _solve(self, exit_: Exit, mask: Value, start: Value = _ZERO) -> Value:
        """Counting from trip `start`."""

        def at(trip: Value, *operands: Operand) -> list[Value]:
            self._go_to(start + trip)
            self._compute(exit_.steps)
            return [self._get(operand) for operand in operands]

        if exit_.is_linear and (test := self._machine.program.code.source(exit_.test)):
            first, second = (at(np.int64(trip), *test.args) for trip in (0, 1))
            return solve_linear(test, exit_.when, first, second)
        is_fixed = not self._plan.induction.course(exit_.test)
        return search(lambda trip: at(trip, exit_.test)[0] == exit_.when, mask, is_fixed)

    def _turns(self, mask: Value) -> list[Value]:
        """For each lane, the trips on which a comparison in the body changes, and changes back."""
        turns = []
        for turn in self._plan.turns[:_MAX_TURNS]:
            trip = _ZERO
            for _ in range(2):
                both = (self._solve(turn._replace(when=when), mask, trip) for when in (True, False))
                trip = np.minimum(trip + np.maximum(*both), NEVER)
                turns += [trip] if ((trip < NEVER) & mask).any() else []
        return turns

    def _trip(self, mask: Value) -> tuple[dict[tuple[str, str], Value], Value]:
        """The lanes that leave, and those that come round again, if any do."""
        self._values.update(self._plan.unset)
        arrivals = self._machine.run_body(self._loop, mask)
        again = arrivals.pop(self._loop.header.label, {})
        left = {(source, to): own for to, by in arrivals.items() for source, own in by.items()}
        return left, next(iter(again.values()), None)

    def _leave(self, left: dict[tuple[str, str], Value]) -> None:
        leaving = None
        for edge, own in left.items():
            self._left[edge] = self._left[edge] | own if edge in self._left else own
            leaving = own if leaving is None else leaving | own
        for name in self._plan.results if left else ():
            value = self._values[name]
            self._results[name] = where(leaving, value, self._results.get(name, value))

    def _sample(self, mask: Value, trips: Value) -> None:
        machine = self._machine
        trips = np.clip(trips, 1, NEVER)
        trips = where(mask, trips, np.int64(1)) if trips.ndim else trips
        weight, ndim = machine.weight, machine.ndim + 1
        turns = partial(self._turns, mask)
        with machine.observer.sampling(self._plan, trips, turns, ndim) as (chosen, weights):
            machine.weight, machine.ndim = weight * weights, ndim
            self._go_to(chosen)
            left, _ = self._trip(mask)
        machine.weight, machine.ndim = weight, ndim - 1

        def final(value: Value) -> Value:
            return value[-1] if value.ndim == ndim else value

        for name in self._plan.results:
            self._values[name] = each(final, self._values[name])
        if len(self._plan.exits) > 1:
            left = {edge: own for edge, both in left.items() if (own := final(both)).any()}
            for own in left.values():
                mask = mask & ~own
        else:
            left = {}
        # Rounding, or a guess at the trips, may leave lanes inside.
        if self._plan.exits and mask.any():
            edge = self._plan.exits[-1]
            left[edge] = left[edge] | mask if edge in left else mask
        self._leave(left)

    def _is_tired(self, done: int, is_uniform: bool) -> bool:
        """Of a loop whose end is unknown."""
        machine, observer, code = self._machine, self._machine.observer, self._machine.program.code
        if not code.deciding(code.exiting[self._loop]) & DATA:
            if done < _HALVING_TRIPS:
                return machine.effort > observer.budget * _HALVING_EFFORT
            if is_uniform and observer.counts_trips:
                return machine.effort > observer.budget * _UNIFORM_EFFORT
        return done >= observer.patience or machine.effort > observer.budget

    def _carried(self) -> dict[Instruction, Value]:
        return {phi: self._get(self._plan.induction.carried(phi)) for phi in self._plan.phis}

    def _step_through(self, mask: Value, trips: Value, is_known: bool) -> None:
        plan, observer = self._plan, self._machine.observer
        self._go_to(_ZERO)
        history, populations = [self._starts], list[float]()
        is_short = is_known and trips.max() <= observer.patience // 4
        usual, gaps = self._machine.guesses.trips.get(self._loop), []
        while True:
            if len(populations) + 1 == usual:
                self._machine.cut_short.add(self._loop)
                self._starts = history[-1]
                return self._sample(mask, np.int64(1))
            left, mask = self._trip(mask)
            self._leave(left)
            if mask is None:
                return None
            gaps.append([(self._values.get(a), self._values.get(b)) for a, b in plan.races])
            history = [*history[-2:], now := self._carried()]
            self._values.update({phi.name: value for phi, value in now.items()})
            populations.append(np.count_nonzero(mask) / mask.size)
            if (done := len(populations)) < _LEAST_TRIPS:
                continue
            if is_known and (not is_short or self._machine.effort > observer.budget):
                break
            is_uniform = populations[-1] == populations[0] and _is_uniform(now)
            if not is_known and self._is_tired(done, is_uniform):
                break
        self._starts, remaining = now, trips - done
        if not is_known:
            self._machine.cut_short.add(self._loop)
            remaining = np.minimum(remaining, _trips_to_close(gaps))
            remaining = np.minimum(remaining, _expected_trips(populations, remaining > NEVER // 2))
            remaining = np.minimum(remaining, usual - done) if usual else remaining
        uneven = [phi for phi in plan.phis if phi not in self._rises]
        if observer.counts_trips:
            self._rises |= _rises(uneven, history, mask, plan.induction.smooth)
        else:  # an offset that goes on rising says more of the footprint than one that stands still
            offsets = (p for p in uneven if p.type.kind == "ptr" or p.type in (I32, I64))
            self._rises |= {phi: (now[phi] - history[0][phi]) // 2 for phi in offsets}
        if is_known and observer.counts_trips and (plan.stores or self._rises.keys() < now.keys()):
            self._stride(
                mask, where(mask, remaining - 1, _ZERO) if remaining.ndim else remaining - 1
            )
            remaining = np.int64(1)
        return self._sample(mask, remaining)

    def _stride(self, mask: Value, trips: Value) -> None:
        """Trips in turn, each standing for a stretch, while the counters leap over it."""
        machine, weight = self._machine, self._machine.weight
        observer, is_uniform = machine.observer, _is_uniform(self._starts)
        # Sixty has many factors, so that a short cycle of states is sampled evenly.
        most = 60 * max(observer.patience // 128, 8 * is_uniform)
        count = min(int(trips.max()), _LEAST_TRIPS if machine.effort > observer.budget else most)
        if is_uniform and count < trips.max():  # no spread among the lanes makes up for it
            machine.cut_short.add(self._loop)
        for k in range(count):
            # The effort may run out on the way, and then this trip stands for all the rest.
            is_last = machine.effort > observer.budget * _UNIFORM_EFFORT
            first = k * trips // count
            length = (trips if is_last else (k + 1) * trips // count) - first
            if (own := mask & (length > 0)).any():
                self._go_to(first)
                machine.weight = weight * length
                if self._trip(own)[1] is not None:
                    state = {p: v for p, v in self._carried().items() if p not in self._rises}
                    self._starts |= {p: where(own, v, self._starts[p]) for p, v in state.items()}
            if is_last:
                break
        machine.weight = weight
        self._go_to(trips)
        self._starts = {phi: self._values[phi.name] for phi in self._starts}


def _is_uniform(values: dict[Instruction, Value]) -> bool:
    return not any(isinstance(value, np.ndarray | tuple) for value in values.values())


def _rises(
    phis: list[Instruction],
    history: list[dict[Instruction, Value]],
    mask: Value,
    smooth: set[Instruction],
) -> dict[Instruction, Value]:
    """Of the sums that rose by the same amount on the last two trips."""
    rises = {}
    for phi in smooth.intersection(phis):
        if phi.type.kind == "ptr" or (phi.type.kind == "int" and phi.type.bits > 1):
            first, second, third = (values[phi] for values in history)
            if not ((third - second != second - first) & mask).any():
                rises[phi] = third - second
    return rises


def _trips_to_close(gaps: list[list[tuple[Value, Value]]]) -> Value:
    """Until the sides of an exit meet, if they drew nearer at a steady rate in the trips so far."""
    trips: Value = NEVER
    half = (len(gaps) - 1) // 2
    for sides in zip(gaps[-1 - 2 * half], gaps[-1 - half], gaps[-1], strict=True):
        if all(own is not None for pair in sides for own in pair):
            pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in sides]
            by_sum, unevenness = _closing(*(np.abs(a - b) for a, b in pairs))
            by_factor, other = _closing(*(np.abs(np.log(a / b)) for a, b in pairs))
            is_decay = (other < unevenness) & (sides[0][0].dtype.kind == "f")
            left = 1 + 2 * half * where(is_decay, by_factor, by_sum)
            is_steady = where(is_decay, other, unevenness) < np.log(2)
            trips = np.minimum(trips, np.where(is_steady, left.clip(1, NEVER), NEVER))
    return trips.astype(np.int64)


def _closing(first: Value, middle: Value, last: Value) -> tuple[Value, Value]:
    """From a gap at three times: how many such spans it has left, and how its rate has changed."""
    early, late = first - middle, middle - last
    is_closing = (early > 0) & (late > 0)
    return last / (first - last), np.where(is_closing, np.abs(np.log(early / late)), np.inf)


def _expected_trips(populations: list[float], is_unbounded: Value) -> Value:
    """Those left to the lanes that are still in a loop, from how quickly the others went.

    Lanes that leave at a steady rate will go on doing so. If the rate is falling, as in an
    escape-time fractal, the rest run to the loop's bound; with no bound, as long again.
    """
    count = len(populations)
    quarter, half, end = (populations[(count - 1) // part] for part in (4, 2, 1))
    early, late = np.log(quarter / half) * 4 / count, np.log(half / end) * 2 / count
    if late > 0.7 * early and late > 0:
        return np.int64(min(1 / late, NEVER) + 1)
    return where(is_unbounded, np.int64(count), NEVER)
