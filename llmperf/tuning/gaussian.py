"""Gaussian-process regression with a Matern 3/2 kernel and a weight for each feature."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from llmperf.physics.model import Floats

_ROOT3 = 3**0.5


class Kernel(NamedTuple):
    weights: Floats  # one over each feature's length scale
    variance: float
    noise: float  # a variance too

    def __call__(self, left: Floats, right: Floats) -> Floats:
        distance = _ROOT3 * cdist(left * self.weights, right * self.weights)
        return np.asarray(self.variance * (1 + distance) * np.exp(-distance))


def fitted(points: Floats, values: Floats, prior: Kernel, spread: float) -> Kernel:
    """The likeliest for `values`, whose mean is 0. Its logs lie about `spread` from `prior`'s."""
    centre = np.log([*prior.weights, prior.variance, prior.noise])

    def kernel_of(logs: Floats) -> Kernel:
        return Kernel(np.exp(logs[:-2]), *np.exp(logs[-2:]))

    def cost(logs: Floats) -> tuple[float, Floats]:
        own, unit = kernel_of(logs), np.eye(len(values))
        scaled = points * own.weights
        distance = _ROOT3 * cdist(scaled, scaled)
        decay = own.variance * np.exp(-distance)
        signal = (1 + distance) * decay
        factor = cho_factor(signal + own.noise * unit, lower=True, check_finite=False)
        inverse = cho_solve(factor, unit, check_finite=False)
        alpha = inverse @ values
        inner = inverse - np.outer(alpha, alpha)
        pull = inner * decay
        by_weight = -3 * (pull.sum(1) @ scaled**2 - (scaled * (pull @ scaled)).sum(0))
        gradient = [*by_weight, (inner * signal).sum() / 2, np.trace(inner) * own.noise / 2]
        off = (logs - centre) / spread
        total = values @ alpha / 2 + np.log(np.diag(factor[0])).sum() + off @ off / 2
        return total, gradient + off / spread

    bounds = [(own - 4, own + 4) for own in centre]
    options = {"maxiter": 30}
    return kernel_of(minimize(cost, centre, jac=True, bounds=bounds, options=options).x)


def posterior(
    own: Floats, across: Floats, variances: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Means and standard deviations at new points, whose prior `variances` are given.

    `own` is the covariance of `values`, with their noise, and `across` is [value, new point].
    """
    lower = np.linalg.cholesky(own)
    reach = solve_triangular(lower, across, lower=True, check_finite=False)
    means = solve_triangular(lower, values, lower=True, check_finite=False) @ reach
    return means, np.sqrt((variances - np.einsum("ij,ij->j", reach, reach)).clip(1e-8))
