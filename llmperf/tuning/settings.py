"""How a problem is to be tuned."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llmperf.errors import ConfigError

# Each measurement and analysis adds a row and a column to a matrix that is then factored.
MAX_BUDGET, MAX_ANALYSES = 1000, 50_000


def _check_count(name: str, value: Any, least: int, most: int) -> None:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= most):
        raise ConfigError(f"{name} is {value!r:.40}: give a whole number from {least} to {most}.")


@dataclass(frozen=True)
class Settings:
    """As `tune` describes them."""

    device: Any = None
    model: Any = None
    budget: int = 0
    analyses: int | None = None
    baseline: Mapping[str, Any] | None = None
    check: bool | Sequence[str] = True
    tolerance: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        _check_count("budget", self.budget, 0, MAX_BUDGET)
        _check_count("seed", self.seed, 0, 2**63)
        if self.analyses is not None:
            _check_count("analyses", self.analyses, 1, MAX_ANALYSES)
        if not isinstance(self.baseline, Mapping | None):
            raise ConfigError("baseline must give parameters' values, such as {'TILE': 16}.")
        if not isinstance(self.check, bool | list | tuple):
            raise ConfigError("check must be True, False, or a list of buffers' names.")
        given: Any = self.tolerance
        if given is not None and not (isinstance(given, int | float) and 0 <= given < 1):
            raise ConfigError(f"tolerance is {given!r:.40}: give a share under 1, such as 1e-3.")
