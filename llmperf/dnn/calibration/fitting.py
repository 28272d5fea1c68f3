"""Calibrate: time probes until the time is up, then find the costs that explain them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls

from llmperf.dnn.calibration.probes import Probe, probes
from llmperf.dnn.calibration.stored import TERMS, Calibration, amounts_of, group_of
from llmperf.dnn.calibration.timing import identify, stepper, time_ns
from llmperf.dnn.capture.step import capture
from llmperf.dnn.operators import Operator
from llmperf.errors import DeviceError, first_line

# Two turns of the probes: each layer forward, and then with its backward pass.
LEAST_PROBES = 38
_ACCELERATOR_SCALE, _FOLDS, _REWEIGHTINGS = 8, 5, 4


@dataclass(frozen=True)
class Timed:
    operators: Sequence[Operator]
    time_ns: float


@contextmanager
def _tf32(is_allowed: bool) -> Iterator[None]:
    backends: Any = (torch.backends.cuda.matmul, torch.backends.cudnn)
    before = [backend.allow_tf32 for backend in backends]
    for backend in backends:
        backend.allow_tf32 = is_allowed
    try:
        yield
    finally:
        for backend, was_allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = was_allowed


def _timed(probe: Probe, device: torch.device, precision: str) -> Timed:
    calls = capture(probe.layer, probe.inputs, probe.mode, probe.optimizer, precision).calls
    try:
        took_ns = time_ns(stepper(probe, device, precision), device)
    except RuntimeError as cause:
        raise DeviceError(
            f"{device} could not run {type(probe.layer).__name__} in {precision} "
            f"({first_line(cause)}): free its memory, or choose another precision."
        ) from None
    return Timed([call.operator for call in calls], took_ns)


def _rates(timed: Sequence[Timed], device: str) -> dict[str, list[float]]:
    """Least relative error with no negative cost, reweighted so that a stray time counts little."""
    groups = sorted({group_of(operator) for probe in timed for operator in probe.operators})
    amounts = np.zeros((len(timed), len(groups), len(TERMS)))
    for row, probe in zip(amounts, timed, strict=True):
        places = [groups.index(group_of(operator)) for operator in probe.operators]
        np.add.at(row, places, amounts_of(probe.operators, device) / probe.time_ns)
    matrix = amounts.reshape(len(timed), -1)
    scales = np.linalg.norm(matrix, axis=0) + 1e-30
    weights = np.ones(len(timed))
    for _ in range(_REWEIGHTINGS):
        found = nnls(matrix / scales * weights[:, None], weights, maxiter=10_000)[0] / scales
        weights = np.maximum(np.abs(matrix @ found - 1), 0.1) ** -0.5
    rates = dict(zip(groups, found.reshape(len(groups), -1).tolist(), strict=True))
    return {group: own for group, own in rates.items() if any(own) or group == "elementwise"}


def fit(timed: Sequence[Timed], blank: Calibration) -> Calibration:
    """A probe that the host held up says nothing of the device, and is left out."""
    timed = [own for own in timed if own.time_ns > 1.5 * blank.launch_ns * len(own.operators)]
    if len(timed) < LEAST_PROBES // 2:
        raise DeviceError("Too few probes kept the device busy: calibrate for longer.")
    errors = []
    for fold in range(_FOLDS):
        others = [own for place, own in enumerate(timed) if place % _FOLDS != fold]
        partial = replace(
            blank, ns_per_unit={"elementwise": [0.0] * len(TERMS)} | _rates(others, blank.name)
        )
        errors += [
            abs(np.log(max(partial.times_ns(own.operators).sum(), 1) / own.time_ns))
            for own in timed[fold::_FOLDS]
        ]
    width = min(float(np.quantile(errors, 0.8)), 3.0)
    return replace(blank, ns_per_unit=_rates(timed, blank.name), width=width, probes=len(timed))


def calibrate(device: torch.device, precision: str, seconds: float) -> Calibration:
    deadline, is_cpu = time.monotonic() + seconds, device.type == "cpu"
    timed: list[Timed] = []
    with torch.random.fork_rng([]), _tf32(precision == "tf32"):
        chain = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(20)))
        idle = _timed(Probe(chain, (torch.rand(8, 8),), "inference"), device, precision)
        for probe in probes(0, 1 if is_cpu else _ACCELERATOR_SCALE):
            timed.append(_timed(probe, device, precision))
            if len(timed) >= LEAST_PROBES and time.monotonic() > deadline:
                break
    launch_ns = 0.0 if is_cpu else idle.time_ns / len(idle.operators)
    return fit(timed, Calibration(*identify(device), precision, launch_ns, {}, 0.0, 0))
