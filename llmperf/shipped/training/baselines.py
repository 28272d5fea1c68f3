"""What the model must beat."""

import numpy as np
from scipy.optimize import least_squares

from llmperf.core import Launch
from llmperf.physics.model import Floats
from llmperf.shipped.amounts import launch_numbers
from llmperf.shipped.table import Flags
from llmperf.shipped.training.sample import Sample

# In the unit of `launch_numbers`: about 13,000 and 5 million work-items, and between.
_KNOTS = np.array([-1, 0, 1])
_ROBUST = 0.3


def sizes_of(sample: Sample) -> Floats:
    """The launch's sizes, with bends in the number of work-items, and the GPU's two peak rates."""
    sizes = np.array([launch_numbers(Launch(r.timed.gsize, r.timed.lsize)) for r in sample.rows])
    rates = np.log([(row.gpu.bandwidth_gbs, row.gpu.fp32_gflops) for row in sample.rows])
    bends = (sizes[:, :1] - _KNOTS).clip(0, None)
    return np.column_stack([np.ones(len(sizes)), sizes, bends, rates - rates.mean(0)])


def by_sizes(sample: Sample, sizes: Floats, trained: Flags) -> Floats:
    """Each row's log time, by a robust regression on the `trained` ones."""
    own = trained & sample.is_fitted
    inputs, targets, roots = sizes[own], sample.log_ns[own], np.sqrt(sample.weights[own])

    def residuals(weights: Floats) -> Floats:
        errors = (inputs @ weights - targets) / _ROBUST
        return np.asarray(roots * errors / (1 + errors**2) ** 0.25)

    return np.asarray(sizes @ least_squares(residuals, np.linalg.lstsq(inputs, targets)[0]).x)
