"""Predict how long a GPU kernel will take, without running it.

The names below and `kernel_tuner.Strategy` are the whole public API; other submodules are internal.
"""

from llmperf import dnn
from llmperf.api import analyze, explain, measure, predict, predict_many, tune
from llmperf.core import Measurement, Prediction
from llmperf.errors import LlmperfError
from llmperf.work import Work

__version__ = "0.1.0"
__all__ = [
    "LlmperfError",
    "Measurement",
    "Prediction",
    "Work",
    "analyze",
    "dnn",
    "explain",
    "measure",
    "predict",
    "predict_many",
    "tune",
]
