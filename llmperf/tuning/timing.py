"""Time configurations on an OpenCL device, and check each one's results against the baseline's."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from llmperf.arguments import Argument, Buffer
from llmperf.core import Measurement
from llmperf.errors import ConfigError, DeviceError, LaunchError, LlmperfError, SourceError
from llmperf.harness.bench import Bench
from llmperf.harness.outputs import Check, is_overflown
from llmperf.harness.plan import Target, Trial
from llmperf.harness.runnable import runnable
from llmperf.harness.stopping import StoppingRule
from llmperf.tuning.problem import Problem

_RULE = StoppingRule(noise=0.02, min_s=0.03, budget_s=0.2, min_samples=3)
_TIMEOUT_S = 30.0


class Timer(Protocol):
    """A device, or the record of an earlier search."""

    @property
    def device(self) -> str:
        """By the name that the model is asked for."""

    @property
    def is_live(self) -> bool:
        """Whether a second timing is a new one."""

    def time(self, problem: Problem, row: int) -> Measurement | LlmperfError:
        """The first row that gets a time is the baseline."""

    def cautions(self) -> list[str]: ...


class DeviceTimer:
    is_live = True

    def __init__(
        self,
        query: str | int | None,
        check: bool | Sequence[str] = True,
        tolerance: float | None = None,
    ) -> None:
        self._check, self._tolerance = check, tolerance
        try:
            self._bench = Bench(query)
        except DeviceError as error:
            raise DeviceError(f"{error} To rank by prediction, leave the budget out.") from None
        self._folder = tempfile.TemporaryDirectory(prefix="llmperf-")
        self._baseline: dict[str, Argument] | None = None
        self._passed: dict[int, tuple[Target, Trial]] = {}

    @property
    def device(self) -> str:
        return self._bench.device.slug

    def _launch(self, problem: Problem, row: int) -> tuple[Target, Trial]:
        request = problem.request_of(problem.space[row])
        if request.get("language") == "cuda":
            raise SourceError("The source is CUDA, and only OpenCL is timed: leave the budget out.")
        named = {
            k: request[k] for k in ("args", "kernel", "defines", "include_dirs") if k in request
        }
        target, trial, _ = runnable(
            request["kernel_src"], request["gsize"], request["lsize"], **named
        )
        arguments = list(trial.arguments)
        for i, parameter in enumerate(target.parameters):
            own, first = arguments[i], (self._baseline or {}).get(parameter.name)
            # The same data, and room for all of the baseline's results: doing less must show.
            if isinstance(own, Buffer) and isinstance(first, Buffer) and parameter.space != "local":
                size_bytes = max(own.size_bytes, first.size_bytes)
                arguments[i] = replace(first, size_bytes=size_bytes, read=own.read or first.read)
        return target, replace(trial, arguments=tuple(arguments))

    def _checking(self, target: Target) -> Check | None:
        if not self._check:
            return None
        names = None if self._check is True else list(self._check)
        buffers = [own.name for own in target.parameters if own.space == "global"]
        if unknown := set(names or ()) - set(buffers):
            raise ConfigError(
                f"{target.kernel} has no buffer {min(unknown)!r:.40} to check: choose among "
                f"{', '.join(buffers)}."
            )
        return Check(self._folder.name, self._baseline is None, names, self._tolerance)

    def time(self, problem: Problem, row: int) -> Measurement | LlmperfError:
        try:
            target, trial = self._passed.get(row) or self._launch(problem, row)
        except (LaunchError, SourceError) as error:
            return error
        check = None if row in self._passed else self._checking(target)
        outcome = self._bench.time(target, trial, _RULE, _TIMEOUT_S, check)
        if outcome.time_ns is None:
            return LaunchError(outcome.reason)
        self._passed[row] = target, trial
        if self._baseline is None:
            self._baseline = {
                p.name: a for p, a in zip(target.parameters, trial.arguments, strict=True)
            }
        return Measurement(
            outcome.time_ns, outcome.samples_ns, self.device, self._bench.device.driver
        )

    def cautions(self) -> list[str]:
        kept = {path.name: path for path in Path(self._folder.name).iterdir()}
        idle = "The baseline changed none of its buffers, so no result was checked: check args."
        target, _ = next(iter(self._passed.values()))
        overflown = [
            f"The baseline left {own.name} mostly infinite or NaN, so wrong results may pass: give "
            "arguments that keep it finite."
            for own in target.parameters
            if own.name in kept and is_overflown(np.fromfile(kept[own.name], np.uint8), own)
        ]
        found = [idle if self._check and not kept else "", *overflown, self._bench.busy_warning()]
        return [own for own in found if own]

    def close(self) -> None:
        self._bench.close()
        self._folder.cleanup()
