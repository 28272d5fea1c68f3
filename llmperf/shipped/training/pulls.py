"""Fit how far a doubtful count is pulled towards what the language model reads."""

from typing import Any

import numpy as np

from llmperf.physics.model import Floats

# Errors beyond `_ROBUST` count less and less. `_RIDGE` is in kernels. Both are cross-validated.
_ROUNDS, _ROBUST, _RIDGE = 15, 0.5, 1.0


def fit_pulls(gaps: dict[str, Floats], errors: Floats, weights: Floats) -> dict[str, float]:
    """`errors` are logs of the measured over the fast estimate. No pull pushes, or overshoots."""
    inputs = np.column_stack(list(gaps.values()))
    found: Any = np.zeros(len(gaps))
    for _ in range(_ROUNDS):
        trusted = inputs.T * weights / (1 + ((errors - inputs @ found) / _ROBUST) ** 2)
        found = np.linalg.solve(trusted @ inputs + _RIDGE * np.eye(len(found)), trusted @ errors)
    return dict(zip(gaps, found.clip(0, 1).round(4).tolist(), strict=True))
