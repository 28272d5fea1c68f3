"""The Python entry point, which loads torch only when it is called."""

import os
from typing import TYPE_CHECKING, Any

from llmperf.dnn.prediction import StepPrediction

if TYPE_CHECKING:
    import torch


def predict_step(
    model: "torch.nn.Module",
    example_inputs: Any,
    *,
    device: "str | os.PathLike[str]",
    mode: str = "train",
    optimizer: Any = None,
    precision: str = "fp32",
    fitted: "str | os.PathLike[str] | None" = None,
) -> StepPrediction:
    """The time and peak memory of one step. The model may be on the meta device, and is unchanged.

    `example_inputs` is a tuple or a dict of the model's arguments. `device` is a GPU's name or
    YAML file, or a folder that `llmperf dnn-calibrate` wrote. `mode` is "train" or "inference". A
    training step is forward and backward, from the output's `loss` or else the sum of its first
    tensor. `optimizer` is "sgd", "momentum", "adam", "adamw", or a torch.optim optimizer or class.
    `precision` is "fp32", "tf32", or "fp16" or "bf16" under autocast. `fitted` is a folder that
    `finetune experiment=dnn` wrote.
    """
    from llmperf.dnn.targets import find_target

    target = find_target(device, fitted)

    from llmperf.dnn.capture.step import capture
    from llmperf.dnn.timeline import predict_captured

    return predict_captured(capture(model, example_inputs, mode, optimizer, precision), target)
