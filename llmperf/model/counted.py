"""The path for launches that the analysis could count: the fast model, then the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from llmperf.model.adjustment import NONE, Adjustment, fit_adjustments
from llmperf.model.examples import Example, log_times, numbers
from llmperf.model.fast import FastModel, FastTime
from llmperf.model.interval import checked_half_width, covering
from llmperf.model.prompt import Prompt
from llmperf.model.regression import Floats, Regression

_TRUSTS = (0.0, 0.5, 1.0)


def _corrected(examples: Sequence[Example], corrections: Floats) -> Floats:
    fast = np.array([example.fast[:2] for example in examples if example.fast]).reshape(-1, 2)
    return np.asarray(np.logaddexp(fast[:, 0], fast[:, 1] + corrections))


@dataclass(frozen=True)
class Counted:
    fast: FastModel
    trust: float  # the share of the network's correction that is applied
    adjustments: dict[str, Adjustment]  # by a training kernel's code
    log_half_width: float  # of the 80% interval
    adjusted_log_half_width: float

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Counted":
        return cls(
            FastModel.from_json(record["fast"]),
            float(record["trust"]),
            {code: Adjustment.from_json(own) for code, own in record["adjustments"].items()},
            checked_half_width(record["log_half_width"]),
            checked_half_width(record["adjusted_log_half_width"]),
        )

    @classmethod
    def fit(
        cls,
        fast: FastModel,
        training: Sequence[Example],
        validation: Sequence[Example],
        corrections: Floats,
    ) -> "Counted":
        """Without adjustments. `corrections` are the network's, for `validation`."""
        corrections = corrections[np.flatnonzero([bool(example.fast) for example in validation])]
        training, validation = ([e for e in part if e.fast] for part in (training, validation))
        measured = log_times(validation)
        errors = {t: _corrected(validation, t * corrections) - measured for t in _TRUSTS}
        # The network has to earn its say on families that it never saw, where there are any.
        trust = min(errors, key=lambda t: np.abs(errors[t]).mean()) if validation else 1.0
        unseen = [errors[trust]]
        if len({example.family for example in training}) > 1:  # their fast times are out of fold
            unseen.append(_corrected(training, np.zeros(len(training))) - log_times(training))
        half_width = covering(np.concatenate(unseen))
        return cls(fast, trust, {}, half_width, half_width)

    def fit_adjustments(
        self, scaling: Regression, examples: Sequence[Example], corrections: Floats
    ) -> tuple[dict[str, Adjustment], Floats]:
        corrections = corrections[[bool(example.work) for example in examples]]
        examples = [example for example in examples if example.work]
        times = self.fast.times([example.work for example in examples if example.work])
        return fit_adjustments(
            replace(scaling, log_fixed_ns=self.fast.log_fixed_ns),
            [example.prompt for example in examples],
            np.array([time.log_work_ns for time in times]) + self.trust * corrections,
            log_times(examples),
        )

    def finish(
        self, scaling: Regression, prompt: Prompt, fast: FastTime, correction: float
    ) -> tuple[float, float]:
        """The log time, and its interval's half width."""
        own = self.adjustments.get(prompt.code)
        base = replace(scaling, log_fixed_ns=fast.log_fixed_ns)
        log_work = np.array([fast.log_work_ns + self.trust * correction])
        log_ns = float((own or NONE).log_time(base, numbers([prompt]), log_work)[0])
        return log_ns, self.adjusted_log_half_width if own else self.log_half_width
