"""Predict the time and memory of a neural network's step on any GPU, without running it.

The names below are its whole public API; submodules are internal.
"""

from llmperf.dnn.predicting import predict_step
from llmperf.dnn.prediction import StepPrediction

__all__ = ["StepPrediction", "predict_step"]
