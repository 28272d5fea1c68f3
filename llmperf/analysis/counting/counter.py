"""Count the launches of one kernel. All that does not depend on the launch is worked out once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.analysis.counting.census import CARE_FOR_DATA, USUAL_CARE, Census, take_census
from llmperf.analysis.counting.extents import Extents
from llmperf.analysis.counting.ledger import Ledger
from llmperf.analysis.counting.patterns import Patterns
from llmperf.analysis.counting.probes import Probes
from llmperf.analysis.counting.visits import GROUPS, ITEMS, WARPS
from llmperf.analysis.facts.addresses import Addresses
from llmperf.analysis.facts.chain import Chains
from llmperf.analysis.facts.code import DATA, Code
from llmperf.analysis.facts.costs import find_costs
from llmperf.analysis.facts.induction import Induction
from llmperf.analysis.facts.registers import count_registers
from llmperf.analysis.facts.requests import find_requests
from llmperf.analysis.guessing.guesser import Guesser
from llmperf.analysis.guessing.habits import search_odds, usual_odds
from llmperf.analysis.ir.nodes import Operand, Type
from llmperf.analysis.running.functions import is_known
from llmperf.analysis.running.lanes import WARP, Grid, Integers, Lanes, is_collective
from llmperf.analysis.running.machine import Machine, Observer
from llmperf.analysis.running.memory import Contents, initial_bytes, region_at, start_of
from llmperf.analysis.running.program import Program, Values
from llmperf.analysis.running.values import Value, constant, dtype_of, is_compound
from llmperf.arguments import Argument, Buffer
from llmperf.core import Launch
from llmperf.work import Line

_NAMED = 4
# Groups whose addresses are looked at as well, where the user gave the data that they follow.
_SCATTERED_ROWS = 24


@dataclass(frozen=True)
class Tally:
    fields: dict[str, Any]  # of `Work`
    reach_bytes: dict[int, int]  # how far into each pointer parameter the probes saw accesses
    dynamic_local_bytes: int  # and how far into CUDA's `extern __shared__`
    static_local_bytes: int
    doubts: list[str]  # sentences on figures that may be far off
    made_up: list[int]  # the parameters that decide branches, and whose contents are unknown
    reads_unknown: bool  # other memory decides branches too

    def to_json(self) -> dict[str, Any]:
        lines = [
            {k: v for k, v in vars(line).items() if v != 0} | {"number": line.number}
            for line in self.fields["lines"]
        ]
        return {**vars(self), "fields": self.fields | {"lines": lines}}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Tally":
        fields = record["fields"] | {
            "lines": tuple(Line(**own) for own in record["fields"]["lines"])
        }
        reach = {int(position): end for position, end in record["reach_bytes"].items()}
        return cls(**{**record, "fields": fields, "reach_bytes": reach})


def _from_bytes(raw: bytes, type_: Type) -> Value:
    if is_compound(type_):
        return tuple(_from_bytes(raw[at:], member) for at, member in type_.members())
    return np.frombuffer(raw.ljust(8, b"\0"), dtype_of(type_), 1)[0]


class Counter:
    def __init__(self, code: Code, fast_math: bool) -> None:
        self.code, flow = code, code.flow
        self.inductions = {loop: Induction(code, loop) for loop in flow.loops}
        self.addresses = Addresses(code)
        self._requests = find_requests(self.addresses)
        costs = find_costs(self.addresses, self._requests, fast_math)
        chains = Chains(code, costs, self._requests, self.inductions)
        for loop, path in chains.carried.items():
            waits = {
                "carried.int": path.operations - path.float_operations,
                "carried.float": path.float_operations,
                "carried.load": path.local_loads + path.global_loads,
            }
            costs[loop.header.instructions[-1]].items.update(waits)
        self._chains = np.array([chains.of_block[block][1:4] for block in code.blocks])
        self._ledger = Ledger(code, costs, self._requests)
        watched = {found for found, request in self._requests.items() if request.has_pattern}
        odds = usual_odds(code) | search_odds(code, self.inductions)
        self._branching = Program(code, self.inductions, set(), odds)
        self._addressing = Program(code, self.inductions, watched, odds)
        self._guesser = Guesser(self._addressing, self.inductions, odds)
        regions = code.regions.all
        self._tables = {i: initial_bytes(r.initial) for i, r in enumerate(regions) if r.initial}
        self.static_local_bytes = sum(r.size_bytes for r in regions if r.space == "local")
        exiting = {block for blocks in code.exiting.values() for block in blocks}
        self._gathers = {found for found in watched if code.depends(found.args[0]) & DATA}
        self._facts = {
            "registers": count_registers(self.addresses, self._requests),
            "data_branches": bool(code.deciding(set(code.blocks) - exiting) & DATA),
            "data_loops": bool(code.deciding(exiting) & DATA),
            "data_addresses": bool(self._gathers),
        }
        calls = {found.detail for found in self._addressing.needed if found.op == "call"}
        self._unknown_calls = sorted(
            c for c in calls - {"recursion"} if not (is_known(c) or is_collective(c))
        )
        loads = (found for found in self._branching.needed if found.op == "load")
        read = (regions[i] for found in loads for i in code.regions.of(found.args[0]) or [0])
        self._deciders = {region.parameter for region in read if region.holds_data}

    def _parameters(self, arguments: Sequence[Argument]) -> Values:
        values: Values = {}
        for (type_, name), given in zip(self.code.function.parameters, arguments, strict=True):
            if name in self.code.regions.named:
                is_null = isinstance(given, Buffer) and given.is_null
                values[name] = np.int64(0 if is_null else start_of(self.code.regions.named[name]))
            elif isinstance(given, bytes):
                values[name] = _from_bytes(given, type_)
            else:
                values[name] = constant(
                    Operand(type_, None if isinstance(given, Buffer) else given)
                )
        return values

    def count(
        self, launch: Launch, arguments: Sequence[Argument], local_bytes: int, guesses: bool = False
    ) -> Tally:
        """With `guesses`, data that was not given is the likeliest, and else the harness's."""
        grid, parameters = Grid(launch), self._parameters(arguments)
        contents = Contents(self.code, self._tables, arguments, local_bytes)

        def start(program: Program, lanes: Lanes, observer: Observer) -> Machine:
            return Machine(program, parameters, contents, lanes, observer)

        deciders = sorted(position for position in self._deciders if position is not None)
        made_up = [p for p in deciders if getattr(arguments[p], "data", None) is None]
        has_arrays = any(getattr(own, "data", None) for own in arguments) and (
            self._facts["data_addresses"] or made_up != deciders
        )
        depth = max((loop.depth for loop in self.code.flow.loops), default=0)

        def probe(census: Census, typical: Integers) -> Patterns:
            probes = Probes(grid, census, typical, depth, _SCATTERED_ROWS * has_arrays)
            start(self._addressing, probes.lanes, probes).run()
            return Patterns(probes, self._requests, self._gathers)

        with np.errstate(all="ignore"):  # idle lanes compute nonsense
            if guesses:
                contents.guesses = self._guesser.guesses(grid, parameters, contents)
            care = CARE_FOR_DATA if made_up != deciders else USUAL_CARE
            census = take_census(self._branching, grid, start, care, self._ledger.requests)
            patterns, *others = (probe(census, typical) for typical in census.typicals)
            for other in others:
                patterns.add(other)
            counts, lines = self._ledger.counts(census.totals, patterns.of)
            fields = counts | self._facts | self._shape(grid, census)
            fields |= Extents(self.code, self._requests, census, patterns).fields(contents.sizes)
        reach = self._reach(patterns)
        regions = [(self.code.regions.all[index], end) for index, end in reach.items()]
        return Tally(
            fields | {"lines": lines},
            {
                r.parameter: end
                for r, end in regions
                if r.parameter is not None and r.member_offset is None
            },
            max((end for r, end in regions if r.is_dynamic), default=0),
            self.static_local_bytes,
            self._doubts(census),
            made_up,
            None in self._deciders,
        )

    def _doubts(self, census: Census) -> list[str]:
        doubts = []
        places = sorted(
            {loop.latch.instructions[-1].place for loop in census.cut_short if loop.latch}
        )
        if places := places[:_NAMED]:
            where = ", ".join(f"{file}:{line}" if file else str(line) for file, line in places)
            doubts.append(f"The loop at line {where} was estimated from its first trips.")
        if unknown := self._unknown_calls[:_NAMED]:
            doubts.append(
                f"Branches or addresses depend on {', '.join(unknown)}, whose results were made up."
            )
        if self.code.recurses:
            doubts.append(
                "A recursive function was followed two calls deep, so counts are too low."
            )
        return doubts

    def _shape(self, grid: Grid, census: Census) -> dict[str, float]:
        groups = float(np.prod(grid.groups, dtype=np.float64))
        issued = (self._ledger.instructions @ census.totals).tolist()
        busiest = float((census.sampled @ self._ledger.instructions).max())
        # What a block adds is a difference of two depths, so a sum can fall below zero.
        chains = np.maximum(census.totals[:, GROUPS] @ self._chains, 0)
        operations, local_loads, global_loads = chains.tolist()
        return {
            "divergence": max(1 - issued[ITEMS] / (WARP * issued[WARPS]), 0)
            if issued[WARPS]
            else 0.0,
            "imbalance": busiest * groups / issued[WARPS] if issued[WARPS] else 1.0,
            "chain_operations": operations / groups,
            "chain_local_loads": local_loads / groups,
            "chain_global_loads": global_loads / groups,
        }

    def _reach(self, patterns: Patterns) -> dict[int, int]:
        reach: dict[int, int] = {}
        for track in patterns.tracks:
            if 0 < (index := region_at(track.high)) < len(self.code.regions.all):
                end = track.high - start_of(index) + self._requests[track.access].width_bytes
                reach[index] = max(reach.get(index, 0), end)
        return reach
