"""log time = level + log(fixed x e^launch + work x e^(weights . ratios + the kernel's own offset))

Each term is held near zero by what is expected of it. A kernel's offset takes up what its launches
share, so that many launches of one kernel count as little more than one in the other terms.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmperf.calibration.base import Estimate
from llmperf.physics.model import Floats

# Expected sizes, in log time: of a launch's error beside its kernel's, of a kernel's offset, and
# of the change in the fixed cost, which is the driver's.
_ROW_DOUBT, _KERNEL_DOUBT, _LAUNCH_DOUBT = 0.25, 0.25, 0.5
# Beyond this many times its expected size, a term pulls no harder: a kernel that the base
# misjudges does not steer the rest, and a few that agree can move the level any distance.
_HUBER = 1.0
_ROUNDS, _LONGEST_STEP, _SETTLED = 40, 1.0, 0.01
# A new kernel may lie far from all that were seen, where a line is no guide.
_MOST_BY_RATIOS = math.log(4)
_MOST_STORED = 50


class Rows(NamedTuple):
    names: list[str]
    ratios: Floats  # [row, name]
    log_fixed_ns: Floats
    log_work_ns: Floats

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> "Rows":
        names = sorted({name for estimate in estimates for name in estimate.ratios})
        ratios = np.array([[own.ratios.get(name, 0.0) for name in names] for own in estimates])
        fixed, work = np.array([(own.log_fixed_ns, own.log_work_ns) for own in estimates]).T
        return cls(names, ratios, fixed, work)

    def take(self, chosen: NDArray[np.bool_]) -> "Rows":
        return Rows(self.names, *(column[chosen] for column in self[1:]))


@dataclass(frozen=True)
class Correction:
    level: float
    launch: float
    weights: dict[str, float]

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Correction":
        weights = {name: checked_term(weight) for name, weight in record["weights"].items()}
        return cls(checked_term(record["level"]), checked_term(record["launch"]), weights)

    def log_fixed_ns(self, rows: Rows) -> Floats:
        return rows.log_fixed_ns + self.level + self.launch

    def log_ns(self, rows: Rows, offsets: Floats | float = 0.0) -> Floats:
        by_ratios = rows.ratios @ np.array([self.weights.get(name, 0.0) for name in rows.names])
        change = self.level + np.clip(by_ratios, -_MOST_BY_RATIOS, _MOST_BY_RATIOS) + offsets
        return np.asarray(np.logaddexp(self.log_fixed_ns(rows), rows.log_work_ns + change))


NONE = Correction(0.0, 0.0, {})


def checked_term(stored: Any) -> float:
    if not abs(float(stored)) <= _MOST_STORED:
        raise ValueError(f"a term of {stored}")
    return float(stored)


def _precision(values: Floats, doubt: Floats | float) -> Floats:
    return np.asarray(1 / (doubt * np.maximum(np.abs(values) / _HUBER, doubt)))


def fit_correction(
    rows: Rows,
    log_ns: Floats,
    kernels: NDArray[np.int64],
    kernel_doubts: Floats,
    level_doubt: float,
    freedom: float,
) -> tuple[Correction, Floats]:
    """And the kernels' offsets. `kernels` index `kernel_doubts`, which are 1 for a usual kernel.

    `freedom` scales what is expected of the weights.
    """
    ratios = rows.ratios * freedom if freedom else rows.ratios[:, :0]
    terms, offsets = np.zeros(2 + ratios.shape[1]), np.zeros(len(kernel_doubts))
    members = kernels == np.arange(len(offsets))[:, None]  # [kernel, row]
    for _ in range(_ROUNDS):  # Gauss-Newton, with the offsets eliminated from each step
        log_work = rows.log_work_ns + ratios @ terms[2:] + offsets[kernels]
        total = np.logaddexp(rows.log_fixed_ns + terms[1], log_work)
        errors, shares = log_ns - terms[0] - total, np.exp(log_work - total)
        slopes = np.column_stack([np.ones(len(errors)), 1 - shares, ratios * shares[:, None]])
        trust = _precision(errors, _ROW_DOUBT * kernel_doubts[kernels])
        pulls = np.ones(len(terms))
        pulls[:2] = _precision(terms[:2], np.array([level_doubt, _LAUNCH_DOUBT]))
        own_pulls = _precision(offsets, _KERNEL_DOUBT * kernel_doubts)
        by_kernel = members * (trust * shares)
        coupling, firmness = by_kernel @ slopes, by_kernel @ shares + own_pulls
        own_forces = by_kernel @ errors - own_pulls * offsets
        rooted = slopes * np.sqrt(trust)[:, None]
        normal = rooted.T @ rooted + np.diag(pulls) - (coupling.T / firmness) @ coupling
        forces = slopes.T @ (trust * errors) - pulls * terms - coupling.T @ (own_forces / firmness)
        step = np.linalg.solve(normal, forces)
        own_steps = (own_forces - coupling @ step) / firmness
        longest = max(np.abs(slopes @ step).max(), np.abs(step[:2]).max())
        damping = _LONGEST_STEP / max(longest, _LONGEST_STEP)
        terms += damping * step
        offsets += np.clip(damping * own_steps, -_LONGEST_STEP, _LONGEST_STEP)
        if max(longest, np.abs(own_steps).max() / 4) < _SETTLED:
            break
    terms, offsets = (np.clip(own, -_MOST_STORED / 2, _MOST_STORED / 2) for own in (terms, offsets))
    weights = dict(zip(rows.names, (terms[2:] * freedom).tolist(), strict=False))
    return Correction(float(terms[0]), float(terms[1]), weights), offsets
