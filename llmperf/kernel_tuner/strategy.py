"""The object that `tune_kernel` takes as its `strategy`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True, eq=False)
class Strategy:
    """For `kernel_tuner.tune_kernel(..., strategy=Strategy())`, with CUDA, HIP or OpenCL.

    It measures first what llmperf predicts to be fastest, and learns from each measurement, until
    `max_fevals` or `time_limit` of `strategy_options`. `device` is the GPU to predict for, by
    default the one that is tuned on. `model` is "fast", the default, or a model's folder.
    `analyses` is the most configurations to analyse beforehand. `compiler_options` are needed
    only in simulation mode, where Kernel Tuner does not pass its own on.
    """

    device: str | os.PathLike[str] | None = None
    model: str | os.PathLike[str] | None = None
    analyses: int | None = None
    compiler_options: Sequence[str] = ()

    def tune(self, searchspace: Any, runner: Any, tuning_options: Any) -> list[dict[str, Any]]:
        """Kernel Tuner calls this."""
        from llmperf.kernel_tuner.steering import steer
        from llmperf.tuning.settings import Settings

        seed, flags = tuning_options.get("seed") or 0, self.compiler_options
        settings = Settings(self.device, self.model, analyses=self.analyses, seed=seed)
        flags = [flags] if isinstance(flags, str) else flags
        return steer(searchspace, runner, tuning_options, settings, flags)
