"""time = a fixed cost + the norm of the resources' busy times, each a sum of scaled loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Loads = Mapping[str, float]

# However little a launch turns out to do, it takes about its fixed cost.
LEAST_SHARE_OF_FIXED = 0.7
_BOUNDS = {"memory": "bandwidth", "l1": "cache", "l2": "cache", "local": "local memory"}
_BOUNDS |= dict.fromkeys(("issue", "fp32", "int", "fp64", "special", "tensor"), "compute")
# Kernels' worth of belief in each constant's earlier value.
_RIDGE = 0.3
# Errors in log time beyond this count less and less, so that misjudged data does not steer the fit.
_ROBUST = 0.3


class Estimate(NamedTuple):
    busy_ns: float  # without the fixed cost
    bound: str
    resources_ns: dict[str, float]


def bound_of(resource: str) -> str:
    return _BOUNDS.get(resource, resource)


def _membership(names: Sequence[str]) -> tuple[list[str], Floats]:
    resources = list(dict.fromkeys(name.partition(".")[0] for name in names))
    return resources, np.array([[n.startswith(f"{r}.") for r in resources] for n in names], float)


def _norm(resources_ns: Floats, order: float) -> Floats:
    return np.asarray((resources_ns**order).sum(-1) ** (1 / order) + 1e-3)


@dataclass(frozen=True)
class Physics:
    fixed_ns: float
    scales: dict[str, float]  # by load; 1 for one that is not named
    # Resources overlap, but not perfectly: at 3, two equally busy ones take 26% longer than one.
    norm: float = 3.0

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Physics":
        scales = {name: float(scale) for name, scale in record["scales"].items()}
        found = cls(float(record["fixed_ns"]), scales, float(record.get("norm", cls.norm)))
        if not 1 <= found.norm <= 8:
            raise ValueError("a norm that is not from 1 to 8")
        if not all(0 < value < np.inf for value in (found.fixed_ns, *found.scales.values())):
            raise ValueError("a constant that is not above zero")
        return found

    def scaled(self, loads: Loads) -> dict[str, float]:
        return {name: load * self.scales.get(name, 1) for name, load in loads.items()}

    def estimate(self, loads: Loads) -> Estimate:
        resources: dict[str, float] = {}
        for name, load in self.scaled(loads).items():
            resource = name.partition(".")[0]
            resources[resource] = resources.get(resource, 0) + load
        busy_ns = float(_norm(np.array([*resources.values()]), self.norm))
        busiest = max(resources, key=resources.__getitem__)
        bound = "launch" if busy_ns < self.fixed_ns else bound_of(busiest)
        return Estimate(busy_ns, bound, resources)

    def refitted(self, loads: Sequence[Loads], times_ns: Floats, weights: Floats) -> "Physics":
        """Near these constants where the rows say little. A kernel's `weights` sum to one."""
        from scipy.optimize import least_squares

        names = list(loads[0])
        table = np.array([[own[name] for name in names] for own in loads])
        members, roots, targets = _membership(names)[1], np.sqrt(weights), np.log(times_ns)
        start = np.log([self.fixed_ns, 1, *(self.scales.get(name, 1) for name in names)])
        # The fixed cost, and a factor on all loads, are left nearly free.
        penalties = _RIDGE * np.array([0.1, 0.1, *[1.0] * len(names)])

        def residuals(p: Floats) -> Floats:
            busy = _norm(table * np.exp(p[1] + p[2:]) @ members, self.norm)
            errors = np.log(np.exp(p[0]) + busy) - targets
            robust = np.sign(errors) * _ROBUST * np.sqrt(np.log1p((errors / _ROBUST) ** 2))
            return np.concatenate([roots * robust, penalties * (p - start)])

        found = np.exp(least_squares(residuals, start).x).tolist()
        return Physics(
            found[0],
            {n: found[1] * own for n, own in zip(names, found[2:], strict=True)},
            self.norm,
        )
