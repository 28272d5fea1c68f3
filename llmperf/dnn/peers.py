"""A GPU with no timings takes the efficiency of those that have some, the more the liker they are.

Trees that have seen ten cards know each by its power, and would take a new one for whichever
happens to lie next to it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from llmperf.dnn.roofline import power_traits
from llmperf.gpus import Gpu, all_gpus
from llmperf.physics.model import Floats

# In squared logs. It did best on single operators, with NeuSight's training GPUs left out in turn.
_REACH = 2.0


def _place(gpu: Gpu) -> Floats:
    return np.log(np.maximum([gpu.power_w, gpu.bandwidth_gbs, gpu.fp32_gflops], 1))


def peers_of(gpu: Gpu, timed: Sequence[str]) -> list[tuple[Gpu, float]]:
    """With shares that add up to 1. `timed` are the slugs of the GPUs in a table."""
    peers = [own for own in all_gpus() if own.slug in timed]
    if gpu.slug in timed or not peers:
        return [(gpu, 1.0)]
    peers = [own for own in peers if own.vendor == gpu.vendor] or peers
    distances = np.array([np.square(_place(own) - _place(gpu)).sum() for own in peers])
    weights = np.exp((distances.min() - distances) / _REACH)
    return list(zip(peers, (weights / weights.sum()).tolist(), strict=True))


def as_on(peer: Gpu, traits: Mapping[str, Floats]) -> dict[str, Floats]:
    """The operators' traits, with those that tell the trees which card it is."""
    rows = len(traits["roofline_ns"])
    return {**traits, **{name: np.full(rows, own) for name, own in power_traits(peer).items()}}
