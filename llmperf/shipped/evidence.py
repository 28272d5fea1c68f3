"""What the model has seen of each GPU, and the doubt that is left about one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llmperf.gpus import Gpu

# With the times of so many kernels, half of the variance about a GPU is gone. This and the next
# four are judgements, since no row can show them.
_HALVING_KERNELS = 10
_NEW_VENDOR = math.log(2)
_ALIKE_IN_STREAMING = 0.7
_OTHER_CLOCKS = 0.1
# Of the fixed cost, where no row of the GPU was timed in that way.
_UNSEEN_OVERHEAD = {"event": math.log(1.5), "host": math.log(3)}


@dataclass(frozen=True)
class Seen:
    rows: int
    kernels: int
    protocols: Sequence[str]


_NOTHING = Seen(0, 0, ())


@dataclass(frozen=True)
class Evidence:
    gpus: Mapping[str, Seen]  # by slug
    vendors: Sequence[str]  # the one with the most kernels first
    unseen_width: float  # what a GPU without rows adds to an interval, in the log
    vendor_width: float  # and one of another vendor than the first

    def width(self, gpu: Gpu, protocol: str, fixed_share: float, streaming_share: float) -> float:
        seen = self.gpus.get(gpu.slug, _NOTHING)
        # Nsight Compute lowers the clocks, and no GPU has rows at both.
        is_rescaled = {"ncu" in seen.protocols, protocol == "ncu"} == {True, False}
        unlike = 1 - _ALIKE_IN_STREAMING * streaming_share
        return math.hypot(
            self.unseen_width / math.sqrt(1 + seen.kernels / _HALVING_KERNELS),
            self.vendor_width * (gpu.vendor != self.vendors[0]) * unlike,
            _NEW_VENDOR * (gpu.vendor not in self.vendors) * unlike,
            _OTHER_CLOCKS * is_rescaled,
            _UNSEEN_OVERHEAD.get(protocol, 0) * fixed_share * (protocol not in seen.protocols),
        )

    def cautions(self, gpu: Gpu) -> list[str]:
        if gpu.slug in self.gpus:
            return []
        whose = gpu.slug if gpu.vendor in self.vendors else f"{gpu.slug}, nor of its vendor's GPUs"
        return [
            f"The model has seen no time of {whose}, so it goes by the specification and the "
            "interval is wider; `llmperf calibrate` adapts it."
        ]
