"""From a step to an epoch and its price, on one GPU or on several in data parallel."""

import math
from dataclasses import dataclass

from llmperf.dnn.prediction import StepPrediction

UNVALIDATED = "The data-parallel estimate is unvalidated: it was never compared with a real run."
# DistributedDataParallel's bucket, and a rule of thumb for one hop of a ring.
_BUCKET_BYTES, _HOP_NS = 25 << 20, 10_000
_NS_PER_HOUR = 3.6e12


@dataclass(frozen=True)
class Span:
    """A figure with the ends of its 80% interval."""

    middle: float
    low: float
    high: float

    def times(self, factor: float) -> "Span":
        return Span(self.middle * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Job:
    batch: int  # on each GPU
    samples: int | None = None  # of an epoch
    gpus: int = 1
    link_gbs: float = math.inf  # what each GPU can send, in 1e9 bytes a second

    @property
    def steps(self) -> int | None:
        return self.samples and -(-self.samples // (self.batch * self.gpus))


def all_reduce_ns(size_bytes: float, job: Job) -> float:
    """Round a ring, a bucket at a time."""
    hops, buckets = 2 * (job.gpus - 1), math.ceil(size_bytes / _BUCKET_BYTES)
    return hops * (size_bytes / job.gpus / job.link_gbs + buckets * _HOP_NS)


def step_ns(found: StepPrediction, gradient_bytes: int, job: Job) -> Span:
    """The exchange runs beside the backward pass, but for its last bucket; at worst, after it."""
    whole_ns = all_reduce_ns(gradient_bytes, job)
    last_ns = all_reduce_ns(min(gradient_bytes, _BUCKET_BYTES), job)
    exposed_ns = max(whole_ns - sum(layer.backward_ns for layer in found.layers), last_ns)
    return Span(found.time_ns + exposed_ns, found.low_ns + exposed_ns, found.high_ns + whole_ns)


def cost(time_ns: Span, hourly_price: float, job: Job) -> Span:
    return time_ns.times(hourly_price * job.gpus / _NS_PER_HOUR)
