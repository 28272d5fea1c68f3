"""Fit an interval's widths to errors on families that the estimate had not seen."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize

from llmperf.physics.model import Floats
from llmperf.shipped.spread import Spread

# On each side.
_OUTSIDE = 0.1
# What a width stays near if no row speaks of its cause, and how firmly, in kernels.
_USUAL_WIDTH, _FIRMNESS = 0.3, 0.1
_SOFT_EDGE = 0.05


def _side(doubts: Mapping[str, Floats], errors: Floats, weights: Floats) -> dict[str, float]:
    """Quantile regression, on a scale where a wide interval's misses do not outweigh the rest."""
    causes, start = np.column_stack(list(doubts.values())), np.log(_USUAL_WIDTH)
    log_errors = np.log(errors.clip(1e-3, None))

    def loss(logs: Floats) -> tuple[float, Floats]:
        squares = causes * np.exp(2 * logs)
        beyond = (log_errors - np.log(squares.sum(1)) / 2) / _SOFT_EDGE
        total = weights @ (np.logaddexp(0, beyond) - _OUTSIDE * beyond) * _SOFT_EDGE
        slopes = weights * (_OUTSIDE - (1 + np.tanh(beyond / 2)) / 2) / squares.sum(1)
        moves = logs - start
        return total + _FIRMNESS * moves @ moves / 2, slopes @ squares + _FIRMNESS * moves

    found = minimize(loss, np.full(len(doubts), start), jac=True, method="L-BFGS-B").x
    return dict(zip(doubts, np.exp(found).round(4).tolist(), strict=True))


def fit_spread(doubts: Mapping[str, Floats], errors: Floats, weights: Floats) -> Spread:
    """`errors` are logs of the measured over the estimated."""
    return Spread(_side(doubts, -errors, weights), _side(doubts, errors, weights))


def holding(errors: Floats, weights: Floats) -> float:
    """The half width that holds 80% of the errors."""
    if not len(errors):
        return 0
    share = 1 - 2 * _OUTSIDE
    return float(np.quantile(np.abs(errors), share, weights=weights, method="inverted_cdf"))
