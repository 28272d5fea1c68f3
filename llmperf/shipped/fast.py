"""The shipped model without its language model. It needs only NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from llmperf.physics.figures import Case
from llmperf.physics.model import Floats
from llmperf.shipped.centre import Centre, Estimates
from llmperf.shipped.constants import Constants
from llmperf.shipped.evidence import Evidence, Seen
from llmperf.shipped.spread import Sides, Spread, doubts_of
from llmperf.shipped.table import Table
from llmperf.shipped.trees import Trees


@dataclass(frozen=True)
class FastGpuModel:
    centre: Centre
    spread: Spread
    evidence: Evidence

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "FastGpuModel":
        gpus = {slug: Seen(**own) for slug, own in record["evidence"]["gpus"].items()}
        constants = Constants(record["constants"], record.get("nominal", {}))
        return cls(
            Centre(constants, Trees.from_json(record["trees"])),
            Spread(**record["spread"]),
            Evidence(**record["evidence"] | {"gpus": gpus}),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "constants": self.centre.constants.changes,
            "nominal": self.centre.constants.nominal,
            "trees": self.centre.trees.to_json(),
            "spread": asdict(self.spread),
            "evidence": asdict(self.evidence),
        }

    def device_widths(self, cases: Sequence[Case], estimates: Estimates) -> Floats:
        shares = zip(cases, 1 - estimates.busy_share, estimates.streaming_share, strict=True)
        return np.array([self.evidence.width(own.gpu, own.protocol, *two) for own, *two in shares])

    def estimate(self, cases: Sequence[Case]) -> tuple[Estimates, Sides]:
        table = Table.of(cases)
        estimates = self.centre.estimate(table)
        sides = self.spread.sides(doubts_of(table, estimates)).floored(estimates)
        return estimates, sides.widened(self.device_widths(cases, estimates))
