"""Fit the corrections that the language model's readings give to the fast estimate."""

import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.language import GATES
from llmperf.shipped.table import Ints

_ROUNDS = 8
_ROBUST = 0.4
_TERM_RIDGE, _STATE_RIDGE = 3.0, 3000.0


def fit_heads(
    gates: Ints, terms: Floats, states: Floats, errors: Floats, weights: Floats
) -> dict[str, list[float]]:
    heads = {}
    for number, gate in enumerate(GATES):
        own = gates == number
        inputs = np.column_stack([terms[own], states[own]])
        ridge = np.diag([_TERM_RIDGE] * terms.shape[1] + [_STATE_RIDGE] * states.shape[1])
        found = np.zeros(len(ridge))
        for _ in range(_ROUNDS):
            trust = weights[own] / (1 + ((errors[own] - inputs @ found) / _ROBUST) ** 2)
            found = np.linalg.solve(
                inputs.T * trust @ inputs + ridge, inputs.T * trust @ errors[own]
            )
        heads[gate] = found.round(6).tolist()
    return heads
