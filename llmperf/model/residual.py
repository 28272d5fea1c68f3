"""What the physical model gets wrong, learnt from ratios alone so that it holds at any size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.physics.model import Estimate, Floats
from llmperf.work import Work

Ratios = Mapping[str, float]

_ROUNDS = 6
# Errors in log time beyond this count linearly.
_HUBER = 0.3
# A new kernel may lie far from all that were seen, where a line is no guide.
_MOST_DEVIATIONS, _MOST_CORRECTION = 3.0, math.log(3)
_KINDS = ("int", "fp", "load", "store")


def ratios_of(work: Work, estimate: Estimate) -> dict[str, float]:
    items, operations = math.prod(work.gsize), max(sum(work.operations.values()), 1)
    busy = max(sum(estimate.resources_ns.values()), 1e-9)
    accesses = max(work.operations.get("load", 0) + work.operations.get("store", 0), 1)
    moved = work.global_load_bytes + work.global_store_bytes
    requests = max(work.global_requests + work.local_requests, 1)
    mix = {k: sum(n for name, n in work.operations.items() if name.startswith(k)) for k in _KINDS}
    chain = work.chain_operations * math.prod(work.gsize) / operations
    return {
        **{f"busy.{name}": own / busy for name, own in estimate.resources_ns.items()},
        **{f"mix.{kind}": count / operations for kind, count in mix.items()},
        "packed": sum(work.packed.values()) / operations,
        "operations_an_item": math.log1p(operations / items),
        "has_loops": float(work.loop_trips > 0),
        "trips_an_operation": work.loop_trips / operations,
        "barriers_an_item": math.log1p(work.barriers / items),
        "bytes_an_access": math.log1p(moved / accesses),
        "irregular": work.irregular_requests / requests,
        "local": work.local_requests / requests,
        "sectors_a_request": math.log1p(work.sectors_per_request),
        "reuse": math.log1p(work.reuse),
        "chain": min(chain, 1.0),
        "divergence": work.divergence,
        "group_width": math.log(work.lsize[0]),
        "data_control": float(work.data_branches or work.data_loops),
    }


@dataclass(frozen=True)
class Residual:
    """A ridge regression, added to the log of the busy time. With no terms it adds nothing."""

    terms: dict[str, tuple[float, float, float]]  # each ratio's mean, deviation and weight

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Residual":
        terms = {k: (float(m), float(s), float(w)) for k, (m, s, w) in record["terms"].items()}
        for name, (mean, scale, weight) in terms.items():
            if not (scale > 0 and math.isfinite(mean + scale + weight)):
                raise ValueError(f"the residual's {name}")
        return cls(terms)

    @classmethod
    def fit(
        cls, ratios: Sequence[Ratios], errors: Floats, shares: Floats, weights: Floats, ridge: float
    ) -> "Residual":
        """`shares` is the part of each time that is not the fixed cost."""
        names = list(ratios[0])
        table = np.array([[own[name] for name in names] for own in ratios])
        mean, scale = table.mean(0), np.maximum(table.std(0), 0.05)
        inputs = (
            np.clip((table - mean) / scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS) * shares[:, None]
        )
        found = np.zeros(len(names))
        for _ in range(_ROUNDS):
            robust = weights * _HUBER / np.maximum(np.abs(errors - inputs @ found), _HUBER)
            normal = (inputs.T * robust) @ inputs + ridge * np.eye(len(names))
            found = np.linalg.solve(normal, (inputs.T * robust) @ errors)
        columns = zip(mean.tolist(), scale.tolist(), found.tolist(), strict=True)
        return cls(dict(zip(names, columns, strict=True)))

    def of(self, ratios: Ratios) -> float:
        total = 0.0
        for name, (mean, scale, weight) in self.terms.items():
            deviations = (ratios.get(name, mean) - mean) / scale
            total += weight * min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
        return min(max(total, -_MOST_CORRECTION), _MOST_CORRECTION)
