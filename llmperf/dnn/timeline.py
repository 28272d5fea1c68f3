"""Play a step's operators through the host and the GPU's queue."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from llmperf.dnn.operators import Call, Step
from llmperf.dnn.prediction import Layer, StepPrediction, format_bytes
from llmperf.dnn.targets import Costs, Target, usable_bytes
from llmperf.physics.model import Floats

# Autograd launches from C++, without Python's share of the host's time. An assumption.
_BACKWARD_LAUNCH = 0.6
# At the interval's upper end, an unknown operator takes so many times its roofline.
_UNKNOWN_SLACK = 4.0


def play(calls: Sequence[Call], times_ns: Floats, launches_ns: Floats) -> Floats:
    """What each call adds to the step. A kernel starts once it is launched and the GPU is free."""
    host_ns = free_ns = 0.0
    ends_ns = []
    for call, time_ns, launch_ns in zip(
        calls, times_ns.tolist(), launches_ns.tolist(), strict=True
    ):
        host_ns += launch_ns
        free_ns = max(free_ns, host_ns) + time_ns
        host_ns = free_ns if call.waits else host_ns
        ends_ns.append(free_ns)
    return np.diff(np.array(ends_ns), prepend=0.0)


def _launch_ns(call: Call, costs: Costs) -> float:
    launch_ns = costs.launch_ns[call.operator.kind]
    return launch_ns * _BACKWARD_LAUNCH if call.phase == "backward" else launch_ns


def _layers(calls: Sequence[Call], added_ns: Floats) -> tuple[Layer, ...]:
    groups = defaultdict(list)
    for call, time_ns in zip(calls, added_ns.tolist(), strict=True):
        name = "(optimizer)" if call.phase == "optimizer" else call.layer or "(model)"
        groups[name, call.operator.kind].append((call, time_ns))
    return tuple(
        Layer(
            name,
            kind,
            sum(time_ns for _, time_ns in own),
            sum(time_ns for call, time_ns in own if call.phase == "backward"),
            sum(call.operator.flops for call, _ in own),
            tuple(dict.fromkeys(call.operator.name for call, _ in own)),
        )
        for (name, kind), own in groups.items()
    )


def _unknown_shares(calls: Sequence[Call], added_ns: Floats) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for call, share in zip(calls, (added_ns / (added_ns.sum() or 1)).tolist(), strict=True):
        if call.operator.kind == "unknown":
            shares[call.operator.name] += share
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def predict_captured(step: Step, target: Target) -> StepPrediction:
    calls = step.calls
    places = {own: place for place, own in enumerate(dict.fromkeys(c.operator for c in calls))}
    costs = target.costs(list(places))
    times_ns = costs.times_ns[[places[call.operator] for call in calls]]
    launches_ns = np.array([_launch_ns(call, costs) for call in calls])
    added_ns = play(calls, times_ns, launches_ns)

    factor = math.exp(costs.width)
    slack = np.array([_UNKNOWN_SLACK if c.operator.kind == "unknown" else factor for c in calls])
    low_ns = play(calls, times_ns / factor, launches_ns / costs.host_factor).sum()
    high_ns = play(calls, times_ns * slack, launches_ns * costs.host_factor).sum()

    warnings, unknown = [*step.warnings, *costs.warnings], _unknown_shares(calls, added_ns)
    if unknown:
        listed = ", ".join(f"{name} ({share:.1%})" for name, share in unknown.items())
        warnings.append(f"Unknown operators got a roofline estimate: {listed}.")
    fits = step.peak_memory_bytes <= usable_bytes(target.memory_bytes)
    if not fits:
        warnings.append(
            f"The step needs {format_bytes(step.peak_memory_bytes)}, and {target.name} has "
            f"{format_bytes(usable_bytes(target.memory_bytes))} to give."
        )
    return StepPrediction(
        time_ns=float(added_ns.sum()),
        low_ns=float(low_ns),
        high_ns=float(high_ns),
        device=target.name,
        layers=_layers(calls, added_ns),
        peak_memory_bytes=step.peak_memory_bytes,
        fits=fits,
        launch_ns=max(float(added_ns.sum() - times_ns.sum()), 0.0),
        unknown=unknown,
        warnings=tuple(warnings),
    )
