"""Time one launch, on a bench that stays open for the next call."""

import threading
import time

from llmperf.core import Measurement
from llmperf.errors import LaunchError, SourceError
from llmperf.harness.bench import Bench
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Target, Trial
from llmperf.harness.stopping import StoppingRule

# One launch can afford more care than each of a plan's thousands.
_RULE = StoppingRule(noise=0.01, min_s=0.2, budget_s=1.0, min_samples=7, max_samples=500)
_TIMEOUT_S = 30.0
_BUSY_CHECK_S = 30.0

_lock = threading.Lock()
_benches: dict[str, Bench] = {}
_found_idle_at: dict[str, float] = {}


def time_launch(
    target: Target, trial: Trial, device: str | int | None, notes: list[str]
) -> Measurement:
    key = repr(device)
    with _lock:
        if key not in _benches:
            _benches[key] = Bench(device)
        bench = _benches[key]
        outcome = bench.time(target, trial, _RULE, _TIMEOUT_S)
        if outcome.status == Status.BUILD_FAILED:
            raise SourceError(outcome.reason)
        if outcome.time_ns is None:
            raise LaunchError(" ".join([outcome.reason, *notes]))
        busy = ""
        if key not in _found_idle_at or time.monotonic() - _found_idle_at[key] > _BUSY_CHECK_S:
            busy = bench.busy_warning()
            if not busy:
                _found_idle_at[key] = time.monotonic()
    idle = "The launch changed none of its buffers: check its arguments." * outcome.wrote_nothing
    warnings = tuple(filter(None, [*notes, idle, busy]))
    device_used = bench.device
    return Measurement(
        outcome.time_ns, outcome.samples_ns, device_used.slug, device_used.driver, warnings
    )
