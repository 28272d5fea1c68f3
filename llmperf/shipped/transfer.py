"""Carry a launch's known time on one GPU over to another."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.centre import Estimates
from llmperf.shipped.spread import Sides, Spread
from llmperf.shipped.table import Table
from llmperf.shipped.trees import Trees

# A known time below the fixed cost says that the fixed cost is off, not that there is no work.
_LEAST_BUSY_SHARE = 0.3


class Pairs(NamedTuple):
    """Each launch twice: there, where its time is known, and here."""

    known_log_ns: Floats
    there: Estimates
    here: Estimates
    there_table: Table
    here_table: Table

    @property
    def surprise(self) -> Floats:
        return self.known_log_ns - self.there.log_ns

    def physical_log_ratio(self) -> Floats:
        """Once the work is as large as the known time says."""
        there, here = self.there, self.here
        whole_ns = np.exp(self.surprise) * (there.fixed_ns + there.busy_ns)
        least_ns = _LEAST_BUSY_SHARE * whole_ns * there.busy_share
        scale = np.maximum(whole_ns - there.fixed_ns, least_ns) / there.busy_ns
        here_ns, there_ns = (own.fixed_ns + scale * own.busy_ns for own in (here, there))
        return np.asarray(np.log(here_ns / there_ns))


def _paces(table: Table) -> dict[str, Floats]:
    """What a time would go by, if one resource alone bound it."""
    f = table.figures
    a_unit = f["cycle_ns"] / f["units"]
    paces = {"clock": f["cycle_ns"], "units": a_unit, "memory": 1 / f["bandwidth_gbs"]}
    paces |= {"fp32": a_unit / f["lanes"], "fp64": a_unit / f["fp64_lanes"]}
    return paces | {"l2": 1 / f["l2_bytes"]}


def pair_traits(pairs: Pairs) -> dict[str, Floats]:
    ratio, f = pairs.physical_log_ratio(), pairs.here_table.figures
    there, here = _paces(pairs.there_table), _paces(pairs.here_table)
    traits = {"ratio": ratio, "surprise": pairs.surprise, "busy": pairs.there.busy_share}
    traits |= {f"pace.{name}": np.log(here[name] / there[name]) - ratio for name in here}
    for name, own in pairs.here.resources_ns.items():
        shares = own / pairs.here.busy_ns, pairs.there.resources_ns[name] / pairs.there.busy_ns
        traits |= {f"share.{name}": shares[0] + shares[1], f"shift.{name}": shares[0] - shares[1]}
    return traits | {name: f[name] for name in ("gathers", "made_up_loops", "guessed_limits")}


def pair_doubts(pairs: Pairs) -> dict[str, Floats]:
    there, here = _paces(pairs.there_table), _paces(pairs.here_table)
    apart = np.mean([np.log(here[name] / there[name]) ** 2 for name in ("units", "memory")], 0)
    return {
        "always": np.ones(len(apart)),
        "apart": apart,
        "ratio": pairs.physical_log_ratio() ** 2,
        "surprise": apart * np.minimum(np.abs(pairs.surprise), 1),
    }


@dataclass(frozen=True)
class Transfer:
    trees: Trees
    spread: Spread

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Transfer":
        return cls(Trees.from_json(record["trees"]), Spread(**record["spread"]))

    def to_json(self) -> dict[str, Any]:
        return {"trees": self.trees.to_json(), "spread": asdict(self.spread)}

    def carried(self, pairs: Pairs) -> tuple[Floats, Sides]:
        log_ns = pairs.known_log_ns + pairs.physical_log_ratio() + self.trees(pair_traits(pairs))
        return log_ns, self.spread.sides(pair_doubts(pairs))


# Where no launch was timed on two GPUs. The width is about that of the shipped model's.
_NO_TREES = Trees.from_json(
    {"names": ["ratio"], "roots": [], "traits": [], "values": [], "uppers": []}
)
UNTRAINED = Transfer(_NO_TREES, Spread({"always": 0.3}, {"always": 0.3}))
