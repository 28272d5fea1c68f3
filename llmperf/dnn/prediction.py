"""What is predicted of a step."""

from dataclasses import dataclass, field

from llmperf.core import format_time


def format_bytes(size_bytes: float) -> str:
    if size_bytes < 999.5 * 2**20:
        return f"{size_bytes / 2**20:.3g} MiB"
    return (
        f"{size_bytes / 2**30:.3g} GiB"
        if size_bytes < 999.5 * 2**30
        else f"{size_bytes / 2**30:,.0f} GiB"
    )


@dataclass(frozen=True)
class Layer:
    """The operators of one kind that a module runs itself, forward and backward.

    Their time includes any wait for the host to launch them.
    """

    name: str
    kind: str
    time_ns: float
    backward_ns: float
    flops: float
    operators: tuple[str, ...]


@dataclass(frozen=True)
class StepPrediction:
    """A step's time, with an 80% interval from `low_ns` to `high_ns`. Its layers add up to it."""

    time_ns: float
    low_ns: float
    high_ns: float
    device: str
    layers: tuple[Layer, ...] = field(repr=False)
    peak_memory_bytes: int
    fits: bool
    launch_ns: float  # the part of the time in which the GPU waits for the host
    unknown: dict[str, float]  # operators that got a plain roofline, with their shares of the time
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"{format_time(self.time_ns)} a step predicted on {self.device} "
            f"(80%: {format_time(self.low_ns)} to {format_time(self.high_ns)}), with "
            f"{format_bytes(self.peak_memory_bytes)} at the peak"
            + ("" if self.fits else ", which does not fit")
        )
