"""How a launch ended."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import median


class Status(StrEnum):
    OK = "ok"
    TOO_SLOW = "too_slow"  # not run: smaller launches say it would pass the target time
    SKIPPED = "skipped"  # not run: the kernel has failed too often
    DUPLICATE = "duplicate"
    UNREADABLE = "unreadable"
    NO_KERNEL = "no_kernel"
    UNSUPPORTED = "unsupported"
    BUILD_FAILED = "build_failed"
    INVALID_LAUNCH = "invalid_launch"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    OUT_OF_BOUNDS = "out_of_bounds"
    BAD_TIMER = "bad_timer"
    WRONG_RESULT = "wrong_result"  # not the reference's, when tuning


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    samples_ns: tuple[int, ...] = ()
    stop: str = ""  # which condition of the stopping rule ended the sampling
    wrote_nothing: bool = False

    @property
    def time_ns(self) -> float | None:
        return float(median(self.samples_ns)) if self.samples_ns else None


class Failure(Exception):
    """Ends a launch inside the worker."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status
