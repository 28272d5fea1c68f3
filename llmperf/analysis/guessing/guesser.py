"""The guesses for each launch of one kernel."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from llmperf.analysis.facts.code import DATA, condition
from llmperf.analysis.facts.endings import Limit, limits
from llmperf.analysis.facts.induction import Induction
from llmperf.analysis.guessing.bits import random_loads
from llmperf.analysis.guessing.forms import Setting, reads_data
from llmperf.analysis.guessing.habits import usual_trips
from llmperf.analysis.guessing.roles import Roles, member_of
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Instruction, Operand
from llmperf.analysis.running.fills import Bits, Fill, Guesses
from llmperf.analysis.running.lanes import Grid
from llmperf.analysis.running.memory import Contents
from llmperf.analysis.running.program import Program, Values

# A bound that was made up is not believed beyond what keeps a GPU busy for tens of milliseconds.
_MOST_TRIPS_A_LAUNCH, _MOST_TRIPS_AN_ITEM, _LONG_LOOP = 2**32, 2**18, 4096


class Guesser:
    def __init__(
        self,
        program: Program,
        inductions: Mapping[Loop, Induction],
        odds: Mapping[Instruction, float],
    ) -> None:
        code = self._code = program.code
        self._inductions, self._odds = inductions, odds
        self._steps = [found for found in code.instructions if found in program.needed]
        self._trips = usual_trips(code, inductions)
        solved = (loop for loop, induction in inductions.items() if induction.is_solved)
        self._bounded = [loop for loop in solved if code.deciding(code.exiting[loop]) & DATA]
        loads = [i for i in self._steps if i.op == "load" and reads_data(code, i)]
        makes_integers = any(found.op in ("fptosi", "fptoui") for found in self._steps)
        kinds = ("int", "float") if makes_integers else ("int",)
        self._members = {load: member_of(code, load) for load in loads if load.type.kind in kinds}
        self._random = random_loads(code, self._members)
        self._limits: dict[Instruction, list[Limit]] = defaultdict(list)
        for loop, induction in inductions.items() if self._members else ():
            for limit in limits(code, loop, induction):
                self._limits[limit.counter].append(limit)

    def guesses(self, grid: Grid, parameters: Values, contents: Contents) -> Guesses:
        """Nothing is guessed of what follows from an array that the user gave."""
        code, given = self._code, contents.known.keys() & contents.buffers.keys()

        def is_open(values: Iterable[Operand | None]) -> bool:
            steps = code.feeding(filter(None, values)) if given else ()
            return not any(i.op == "load" and given & code.regions.of(i.args[0]) for i in steps)

        members = {a: m for a, m in self._members.items() if not given & code.regions.of(a.args[0])}
        setting = Setting(
            code, self._inductions, self._limits, self._steps, grid, parameters, contents
        )
        bits: dict[Instruction, Fill] = {load: Bits() for load in self._random if load in members}
        most = max(_MOST_TRIPS_A_LAUNCH // math.prod(grid.gsize), _LONG_LOOP)
        trips = (dict.fromkeys(self._bounded, min(most, _MOST_TRIPS_AN_ITEM)) | self._trips).items()
        return Guesses(
            bits | Roles(setting, members).fills() if members else {},
            {test: odds for test, odds in self._odds.items() if is_open([test.result])},
            {own: n for own, n in trips if is_open(map(condition, code.exiting[own]))},
        )
