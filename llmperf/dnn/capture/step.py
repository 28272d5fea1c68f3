"""Capture a whole step: forward, backward and the optimizer."""

import traceback
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from llmperf.dnn.capture.autocast import autocasting
from llmperf.dnn.capture.borrowing import borrowed
from llmperf.dnn.capture.hollow import Hollow, is_sparse
from llmperf.dnn.capture.optimizers import check_optimizer, make_optimizer
from llmperf.dnn.capture.recorder import Recorder
from llmperf.dnn.capture.routing import Routing
from llmperf.dnn.operators import PRECISIONS, Step, streaming
from llmperf.errors import ConfigError, LlmperfError, ModelError, first_line

MODES = ("train", "inference")
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parent)


def _first_tensor(output: Any) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, Mapping):
        output = list(output.values())
    elif is_dataclass(output):
        output = [getattr(output, field.name) for field in fields(output)]
    found = map(_first_tensor, output if isinstance(output, list | tuple) else ())
    return next((tensor for tensor in found if tensor is not None), None)


def loss_of(output: Any) -> torch.Tensor:
    loss = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
    loss = loss if isinstance(loss, torch.Tensor) else _first_tensor(output)
    if loss is None or not loss.requires_grad:
        raise ModelError(
            "The model returns no loss or first tensor that depends on a trainable weight: "
            "return one, or predict with mode='inference'."
        )
    return loss.sum() if loss.dim() else loss


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if isinstance(inputs, tuple | list):
        return tuple(inputs), {}
    if isinstance(inputs, torch.Tensor):
        return (inputs,), {}
    raise ConfigError(
        f"example_inputs is a {type(inputs).__name__}: give a tuple of the model's arguments, or "
        "a dict of them by name."
    )


def _update(recorder: Recorder, optimizer: torch.optim.Optimizer, scaled_bytes: int) -> None:
    """The second step is recorded. The first makes the state, which later ones hold throughout."""
    memory, count = recorder.memory, len(recorder.calls)
    peak_bytes, before_bytes = memory.peak_bytes, memory.live_bytes
    optimizer.step()
    del recorder.calls[count:]
    memory.peak_bytes = peak_bytes + memory.live_bytes - before_bytes
    if scaled_bytes:  # GradScaler unscales the gradients, and waits to hear that they are finite
        amounts = (max(scaled_bytes // 4096, 1), 1024, scaled_bytes, scaled_bytes)
        recorder.add([streaming("unscale", "optimizer", "fp32", *amounts)], waits=True)
    optimizer.step()


def _record(
    recorder: Recorder, model: Any, inputs: Any, is_training: bool, optimizer: Any, precision: str
) -> Step:
    def lend(tensor: torch.Tensor) -> torch.Tensor:
        if is_sparse(tensor):
            return tensor
        made = Hollow.like(tensor, recorder.memory, with_contents=not tensor.requires_grad)
        return made.requires_grad_(tensor.requires_grad)

    with borrowed(model, recorder) as stand_ins:
        args, kwargs = tree_map_only(torch.Tensor, lend, inputs)
        if model.training != is_training:  # or else layers that its user froze stay so
            with suppress(NotImplementedError):  # an exported program has its mode built in
                model.train(is_training)
        weights = list(model.parameters())
        with recorder, torch.set_grad_enabled(is_training):
            with Routing(recorder):
                with autocasting(precision):
                    output = model(*args, **kwargs)
                    loss = loss_of(output) if is_training else None
                del output
                if loss is not None:
                    recorder.phase = "backward"
                    # Tensor.backward would leave the routing, which checkpointed layers need.
                    _backward(loss)
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            gradient_bytes = sum(own.numel() * own.element_size() for own in gradients)
            if optimizer is not None and gradients:
                recorder.phase = "optimizer"
                trained = [weight for weight in weights if weight.requires_grad]
                made = make_optimizer(optimizer, trained, stand_ins)
                _update(recorder, made, gradient_bytes * (precision == "fp16"))
    return Step(
        tuple(recorder.calls),
        sum(weight.numel() for weight in weights),
        gradient_bytes,
        recorder.memory.peak_bytes,
        tuple(recorder.warnings),
    )


def _backward(loss: torch.Tensor) -> None:
    torch.autograd.graph._engine_run_backward(
        (loss,), (torch.ones_like(loss),), False, False, (), True, True
    )


def _refusal(cause: Exception, phase: str) -> LlmperfError:
    if isinstance(cause, LlmperfError):
        return cause
    place = ""
    for frame in traceback.extract_tb(cause.__traceback__):
        if (path := Path(frame.filename)).is_file() and not set(_LIBRARIES) & set(path.parents):
            place = f" at {path.name}:{frame.lineno}"
    gist = f"{type(cause).__name__}: {first_line(cause)}".replace(Hollow.__name__, "Tensor")
    made = ModelError(
        f"The optimizer's step failed{place} ({gist}): give another optimizer, or none."
        if phase == "optimizer"
        else f"The model's {phase} pass failed{place} ({gist}): check that it runs on these "
        "inputs, with no kernel that only a GPU has."
    )
    made.__cause__ = cause
    return made


def capture(
    model: Any, inputs: Any, mode: str = "train", optimizer: Any = None, precision: str = "fp32"
) -> Step:
    if not isinstance(model, torch.nn.Module):
        raise ModelError(f"The model is a {type(model).__name__}: give a torch.nn.Module.")
    for name, value, choices in (("mode", mode, MODES), ("precision", precision, PRECISIONS)):
        if value not in choices:
            raise ConfigError(f"{name}={value!r:.60} cannot work: give {' or '.join(choices)}.")
    check_optimizer(optimizer)
    if optimizer is not None and mode != "train":
        raise ConfigError("Inference has no optimizer: leave it out, or give mode='train'.")
    inputs = _arguments(inputs)
    refusals = []
    # A model that asserts something of its activations fails at first, and gets the other answer.
    for answer in (False, True):
        recorder = Recorder(uses_tf32=precision == "tf32", answer=answer)
        try:
            with torch.random.fork_rng([]), torch.inference_mode(False), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                torch.default_generator.manual_seed(0)
                return _record(recorder, model, inputs, mode == "train", optimizer, precision)
        except Exception as error:
            refusals.append(_refusal(error, recorder.phase))
            if not recorder.answers:
                break
    raise refusals[0]
