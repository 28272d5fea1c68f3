"""Inside the worker: prove that a device builds and runs a kernel, and see whether it is busy."""

import time
from statistics import median
from typing import Any

import numpy as np
import pyopencl as cl

from llmperf.harness.outcome import Failure, Status
from llmperf.harness.timing import event_ns
from llmperf.process import cores

_SOURCE = """
__kernel void probe(__global uint *out, uint rounds) {
    uint x = get_global_id(0);
    for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 7)) * 5u + 1u;
    out[get_global_id(0)] = x;
}
// Independent steps, which fill a core and so feel a rival that shares it.
__kernel void reference(__global uint *out, uint rounds) {
    uint a = get_global_id(0), b = 3 * a, c = 5 * a, d = 7 * a;
    for (uint i = 0; i < rounds; i++) { a += b ^ i; b ^= c + i; c += d >> 1; d ^= a + 1; }
    out[get_global_id(0)] = a + b + c + d;
}
"""
# Longer than the time slices in which a GPU or CPU is shared, so that a rival shows.
_RUN_NS = 8e6
_RUNS = 12
_REFERENCE_RUNS = 7
# An idle device repeats to a few percent, and gives this process nearly all its cores.
_BUSY_SPREAD = 1.35
_BUSY_CPU_SHARE = 0.72


class Probe:
    def __init__(self, queue: Any) -> None:
        self._queue = queue
        program = cl.Program(queue.context, _SOURCE).build()
        self._kernels = {name: cl.Kernel(program, name) for name in ("probe", "reference")}
        self._results = np.zeros(queue.device.max_compute_units * 2048, np.uint32)
        self._out = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, self._results.nbytes)
        self._run(1)
        cl.enqueue_copy(queue, self._results, self._out)
        ids = np.arange(len(self._results), dtype=np.uint32)
        if not np.array_equal(self._results, (ids ^ (ids >> 7)) * 5 + 1):
            raise Failure(Status.CRASHED, "a test kernel gave wrong results")

    def _run(self, rounds: int, name: str = "probe") -> int:
        kernel, gsize = self._kernels[name], self._results.shape
        kernel.set_args(self._out, np.uint32(rounds))
        return event_ns(cl.enqueue_nd_range_kernel(self._queue, kernel, gsize, None))

    def reference_ns(self, rounds: int) -> float:
        return max(median(self._run(rounds, "reference") for _ in range(_REFERENCE_RUNS)), 1)

    def busy(self) -> str:
        """The sign that something else is using the device; empty if there is none."""
        rounds = 64
        while rounds < 1 << 24 and min(self._run(rounds), self._run(rounds)) < _RUN_NS / 2:
            rounds *= 2
        # A second look, so that a passing hiccup raises no alarm.
        return self._look(rounds) and self._look(rounds)

    def _look(self, rounds: int) -> str:
        device = self._queue.device
        cpu_began, began = time.process_time(), time.perf_counter()
        times = [max(self._run(rounds), 1) for _ in range(_RUNS)]
        used = (time.process_time() - cpu_began) / (time.perf_counter() - began)
        expected = min(device.max_compute_units, cores())
        if device.type & cl.device_type.CPU and used < _BUSY_CPU_SHARE * expected:
            return f"a test kernel got {used:.1f} of {expected} cores"
        if (spread := median(times) / min(times)) > _BUSY_SPREAD:
            return f"a test kernel typically took {spread:.1f} times its best"
        return ""
