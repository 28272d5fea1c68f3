"""Run a step for real, and time it."""

import os
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from llmperf.dnn.calibration.probes import Probe
from llmperf.dnn.capture.autocast import DTYPES
from llmperf.dnn.capture.optimizers import make_optimizer
from llmperf.dnn.capture.step import loss_of
from llmperf.errors import DeviceError, first_line

_SAMPLES = 3
# A sample is so many steps as take this long, lest the wait for the device count.
_LEAST_SAMPLE_NS = 2e6


def open_device(name: str | None) -> torch.device:
    """None is the accelerator, or else the CPU."""
    if name is None:
        is_there = torch.accelerator.is_available()
        name = str(torch.accelerator.current_accelerator()) if is_there else "cpu"
    try:
        device = torch.device(name.strip().lower())
        torch.ones(1, device=device).item()
    except Exception as cause:
        raise DeviceError(
            f"torch cannot use the device {name!r:.60} ({first_line(cause):.120}): give one such "
            "as cpu, cuda or cuda:1."
        ) from None
    return device


def identify(device: torch.device) -> tuple[str, int]:
    """Its name, and its memory in bytes."""
    if properties := getattr(torch.get_device_module(device), "get_device_properties", None):
        return properties(device).name, properties(device).total_memory
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if device.type != "cpu":
        return device.type, memory_bytes
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    name = found[1] if found else platform.machine()
    return f"{name} (CPU, {torch.get_num_threads()} threads)", memory_bytes


def stepper(probe: Probe, device: torch.device, precision: str) -> Callable[[], None]:
    """The step that `capture` records."""
    is_training = probe.mode == "train"
    layer = probe.layer.to(device).train(is_training)
    inputs = [own.detach().to(device).requires_grad_(own.requires_grad) for own in probe.inputs]
    weights = list(layer.parameters())
    optimizer: Any = probe.optimizer and make_optimizer(probe.optimizer, weights, {})

    def step() -> None:
        for tensor in (*weights, *inputs):
            tensor.grad = None
        with (
            torch.set_grad_enabled(is_training),
            torch.autocast(device.type, DTYPES.get(precision), enabled=precision in DTYPES),
        ):
            output = layer(*inputs)
            output = loss_of(output) if is_training else None
        if output is not None:
            output.backward()
        if optimizer:
            optimizer.step()

    return step


def time_ns(step: Callable[[], None], device: torch.device) -> float:
    """The least of a few samples, since whatever else runs on the machine only adds."""

    def sample_ns(steps: int) -> float:
        began = time.perf_counter_ns()
        for _ in range(steps):
            step()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return (time.perf_counter_ns() - began) / steps

    sample_ns(1)
    first_ns = sample_ns(1)
    steps = int(_LEAST_SAMPLE_NS // first_ns) + 1
    return min(first_ns, *(sample_ns(steps) for _ in range(_SAMPLES)))
