"""What a kernel's launches so far say about running its next one."""

from llmperf.core import format_time
from llmperf.harness.outcome import Outcome, Status
from llmperf.harness.plan import Trial

# One bad launch may be the fault of its sizes; three are the kernel's.
_MAX_FAILURES = 3
_FAILURES = (Status.CRASHED, Status.OUT_OF_BOUNDS)
# Each further try would cost a whole deadline.
_FINAL = (Status.BUILD_FAILED, Status.TIMEOUT)
# Below this a time is mostly the launch's fixed cost, and says nothing of larger ones.
_FIXED_COST_NS = 200_000
# So from such a time, only a leap of this size or more is held back.
_SAFE_LEAP = 64


class History:
    def __init__(self, target_ms: float) -> None:
        self._target_ns = target_ms * 1e6
        self._failures: list[Status] = []
        self._last: tuple[float, float] | None = None  # effort and time

    def note(self, trial: Trial, status: Status, time_ns: float | None) -> None:
        if time_ns is not None:
            self._last = trial.effort, time_ns
        elif status in (*_FAILURES, *_FINAL):
            self._failures.append(status)

    def objection(self, trial: Trial) -> Outcome | None:
        """The outcome to record in place of running `trial`, if it should not run."""
        failures = self._failures
        if len(failures) >= _MAX_FAILURES or any(status in _FINAL for status in failures):
            return Outcome(
                Status.SKIPPED, f"Earlier launches of the kernel failed: {failures[-1]}."
            )
        if self._last is None:
            return None
        effort, time_ns = self._last
        growth = trial.effort / effort
        is_small_step = time_ns < min(_FIXED_COST_NS, self._target_ns) and growth < _SAFE_LEAP
        if time_ns * growth > self._target_ns and not is_small_step:
            return Outcome(
                Status.TOO_SLOW,
                f"It would take about {format_time(time_ns * growth)}, over the target of "
                f"{format_time(self._target_ns)}.",
            )
        return None
