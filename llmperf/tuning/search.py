"""Which configuration to measure next: Bayesian optimisation that starts from the predictions."""

import math

import numpy as np
from scipy.special import ndtr

from llmperf.physics.model import Floats
from llmperf.tuning.gaussian import Kernel, posterior
from llmperf.tuning.space import Space
from llmperf.tuning.surveying import Survey


class Search:
    def __init__(self, space: Space, survey: Survey, seed: int = 0) -> None:
        self._survey, self._rng = survey, np.random.default_rng(seed)
        self._places = {row: i for i, row in enumerate(survey.rows.tolist())}
        self._is_open = ~(survey.is_analysed & np.isnan(survey.predicted))
        self._seen: dict[int, float] = {}

    def tell(self, row: int, time_ns: float | None) -> None:
        if (place := self._places.get(row)) is not None:
            self._is_open[place] = False
            if time_ns:
                self._seen[place] = math.log(time_ns)

    def ask(self) -> int | None:
        if not self._is_open.any():
            return None
        survey = self._survey
        gain: Floats = -survey.log_ns
        if self._seen:
            known, values = list(self._seen), np.array(list(self._seen.values()))
            kernel = Kernel(survey.kernel.weights, 0.1, 0.003)
            across = kernel(survey.points[known], survey.points) + 10
            own = across[:, known] + kernel.noise * np.eye(len(known))
            errors = values - survey.log_ns[known]
            means, doubt = posterior(own, across, np.full(len(gain), 10.1), errors - errors.mean())
            z = (values.min() - means - errors.mean() - survey.log_ns) / doubt
            gain = doubt * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))
        place = int(np.where(self._is_open, gain, -np.inf).argmax())
        self._is_open[place] = False
        return int(survey.rows[place])
