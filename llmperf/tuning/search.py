"""Which configuration to measure next: Bayesian optimisation that starts from the predictions.

A Gaussian process learns how the measured lags differ from the predicted ones. The next choice is
the one of the greatest expected improvement.
"""

import math

import numpy as np
from scipy.special import ndtr

from llmperf.physics.model import Floats
from llmperf.tuning.gaussian import Kernel, posterior
from llmperf.tuning.surveying import Survey, lag_of

# Chosen by replaying public tuning spaces. Halving or doubling any one changes little.
# The share of a predicted lag that is expected to show, and the variance of that share.
_TRUST, _TRUST_VARIANCE = 0.3, 0.1
# The variances of errors that like configurations share, of each parameter's own, and of the rest.
_SHARED, _APART, _NOISE = 0.02, 0.12, 0.001
_REACH, _DECAY = 1.2, 2.0
# A failure counts as the slowest so far, and at least this, so that its neighbours come late.
_FAILED_LAG = 0.4
# Predictions closer than this are in the seed's order.
_JITTER = 0.01


class Search:
    def __init__(self, survey: Survey, seed: int = 0) -> None:
        self._survey = survey
        self._places = {row: i for i, row in enumerate(survey.rows.tolist())}
        self._is_open = np.ones(len(survey.rows), bool)
        self._is_refused = survey.is_analysed & np.isnan(survey.predicted)
        self._lags = survey.lag + np.random.default_rng(seed).normal(0, _JITTER, len(survey.rows))
        # The errors matter in every parameter, and not only in those that move the predictions.
        weights = np.sqrt(survey.kernel.weights)
        weights *= _REACH / np.sqrt(np.mean(weights**2)) if weights.size else 1
        self._kernel = Kernel(weights, _SHARED, _NOISE)
        self._log_ns: dict[int, float] = {}  # by place; NaN for a failure
        self._covariances: list[Floats] = []  # of each of those with every candidate

    def _covariance(self, place: int) -> Floats:
        points, lags = self._survey.points, self._lags
        shared = self._kernel(points[[place]], points)[0]
        apart = np.exp(-_DECAY * abs(points - points[place])).sum(1) / max(points.shape[1], 1)
        return np.asarray(1 + _TRUST_VARIANCE * lags[place] * lags + shared + _APART * apart)

    def tell(self, row: int, time_ns: float | None) -> None:
        if (place := self._places.get(row)) is not None and place not in self._log_ns:
            self._is_open[place] = False
            self._log_ns[place] = math.log(time_ns) if time_ns else math.nan
            self._covariances.append(self._covariance(place))

    def _gains(self) -> Floats:
        expected = _TRUST * self._lags
        if not self._log_ns:
            return -expected
        known, log_ns = list(self._log_ns), np.array(list(self._log_ns.values()))
        lags = log_ns if np.isnan(log_ns).all() else lag_of(log_ns)
        lags = np.nan_to_num(lags, nan=np.nanmax([*lags, _FAILED_LAG]))
        across = np.array(self._covariances)
        own = across[:, known] + _NOISE * np.eye(len(known))
        variances = 1 + _TRUST_VARIANCE * self._lags**2 + _SHARED + _APART
        errors, doubt = posterior(own, across, variances, lags - expected[known])
        z = (lags.min() - expected - errors) / doubt
        return np.asarray(doubt * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)))

    def ask(self) -> int | None:
        """Each row once. Those that the analysis refused may run all the same, and come last."""
        if not (is_open := self._is_open & ~self._is_refused).any():
            is_open = self._is_open
        if not is_open.any():
            return None
        place = int(np.where(is_open, self._gains(), -np.inf).argmax())
        self._is_open[place] = False
        return int(self._survey.rows[place])
