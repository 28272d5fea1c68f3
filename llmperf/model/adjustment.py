"""What a training kernel's own rows add, for its other launches.

A network fitted closely enough to recall each kernel does much worse on new ones. So it is kept
general, and each training kernel gets a small regression on what the network leaves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.model.examples import numbers
from llmperf.model.prompt import TAKEN, Prompt
from llmperf.model.regression import Floats, Regression

# Fewer rows than this leave the kernel to the network.
MIN_ROWS = 6
_FOLDS = 3
# The pull towards no change, in rows' worth: of the fixed cost, the level, and each number. It is
# strong on the numbers, which move together within a kernel and would trade off wildly beyond it.
_PENALTIES = np.array([0.5, 0.05, *[1.0] * TAKEN])


@dataclass(frozen=True)
class Adjustment:
    """Added to the log of the fixed cost, and to the log of the work."""

    fixed: float
    level: float
    weights: tuple[float, ...]

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Adjustment":
        weights = tuple(map(float, record["weights"]))
        return cls(float(record["fixed"]), float(record["level"]), weights)

    @classmethod
    def fit(
        cls, base: Regression, inputs: Floats, log_work: Floats, log_ns: Floats
    ) -> "Adjustment":
        from scipy.optimize import least_squares

        centre = base.standardise(inputs).mean(0)

        def of(p: Floats) -> Adjustment:
            return cls(float(p[0]), float(p[1] - centre @ p[2:]), tuple(p[2:].tolist()))

        def residuals(p: Floats) -> Floats:
            return np.concatenate([of(p).log_time(base, inputs, log_work) - log_ns, _PENALTIES * p])

        return of(
            least_squares(residuals, np.zeros(len(_PENALTIES)), loss="soft_l1", f_scale=0.3).x
        )

    def log_time(self, base: Regression, inputs: Floats, log_work: Floats) -> Floats:
        own = self.level + base.standardise(inputs) @ np.array(self.weights)
        return np.asarray(np.logaddexp(base.log_fixed_ns + self.fixed, log_work + own))


NONE = Adjustment(0.0, 0.0, (0.0,) * TAKEN)


def fit_adjustments(
    base: Regression, prompts: Sequence[Prompt], log_work: Floats, log_ns: Floats
) -> tuple[dict[str, Adjustment], Floats]:
    """Each kernel's adjustment by its code, and their errors on launches left out in turn."""
    kernels: dict[str, list[int]] = {}
    for position, prompt in enumerate(prompts):
        kernels.setdefault(prompt.code, []).append(position)
    inputs, adjustments, errors = numbers(prompts), {}, [np.empty(0)]

    def fit(rows: list[int]) -> Adjustment:
        return Adjustment.fit(base, inputs[rows], log_work[rows], log_ns[rows])

    for code, rows in kernels.items():
        if len(rows) >= MIN_ROWS:
            adjustments[code] = fit(rows)
            for held in (rows[fold::_FOLDS] for fold in range(_FOLDS)):
                rest = fit(sorted({*rows} - {*held}))
                errors.append(rest.log_time(base, inputs[held], log_work[held]) - log_ns[held])
    return adjustments, np.concatenate(errors)
