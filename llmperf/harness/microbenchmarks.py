"""Measure what a device's operations cost, in a few seconds."""

from dataclasses import asdict
from pathlib import Path

from llmperf import cache
from llmperf.arguments import Buffer, Field, Parameter
from llmperf.core import Launch, Program
from llmperf.device_profile import Profile
from llmperf.harness.bench import Bench
from llmperf.harness.plan import Target, Trial
from llmperf.harness.stopping import StoppingRule

_FLOATS = (Field("", 0, "float32", 1),)
_PARAMETERS = (
    Parameter("in", "const float *", "global", 4, _FLOATS),
    Parameter("out", "float *", "global", 4, _FLOATS),
    Parameter("n", "int", "private", 4, (Field("", 0, "int32", 1),)),
)
# The kernels with a loop, and the operations of their kind in one trip.
_LOOPS = {"fp32": 8, "fp64": 8, "chain": 4, "barriers": 2, "global_atomics": 1, "local_atomics": 1}
_FUNCTIONS = ("div", "sqrt", "exp", "log", "pow", "trig", "function")
_STRAIGHT_OPERATIONS = 64
_GROUP_ITEMS = 64
# Enough to fill a GPU's unit twice, and to fit a CPU core's own cache.
_ITEMS_A_UNIT = {"cpu": 1 << 14}
_USUAL_ITEMS_A_UNIT = 1 << 12
# Larger than any but the largest caches.
_LARGE_ITEMS = 1 << 24
_LONG_ENOUGH_NS, _MAX_TRIPS = 1e6, 1 << 14
_RULE, _TIMEOUT_S = StoppingRule(budget_s=0.05), 20.0


class _Runs:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._program = Program(Path(__file__).with_suffix(".cl").read_text())
        self._group_items = min(_GROUP_ITEMS, bench.device.max_group_items)

    def time_ns(self, kernel: str, items: int, n: int = 1, *, group_items: int = 0) -> float | None:
        """None if the device cannot run it, as one with no doubles."""
        launch = Launch((items,), (group_items or self._group_items,))
        size = 4 * (max(items, n, 256) if kernel != "nothing" else 1)
        trial = Trial(launch, (Buffer(size), Buffer(min(size, 4 * max(items, 256)), read=False), n))
        target = Target(self._program, kernel, _PARAMETERS)
        return self._bench.time(target, trial, _RULE, _TIMEOUT_S).time_ns

    def each_trip(self, kernel: str, items: int) -> float | None:
        trips = 8
        while (time_ns := self.time_ns(kernel, items, trips)) and time_ns < _LONG_ENOUGH_NS / 2:
            if trips == _MAX_TRIPS:
                break
            trips = min(int(trips * _LONG_ENOUGH_NS / time_ns), _MAX_TRIPS)
        return time_ns and time_ns / trips / items


def _measure(bench: Bench) -> dict[str, float]:
    device, runs = bench.device, _Runs(bench)
    items = device.compute_units * _ITEMS_A_UNIT.get(device.kind, _USUAL_ITEMS_A_UNIT)
    large = min(_LARGE_ITEMS, device.max_buffer_bytes // 16 // 1024 * 1024)
    launch_ns = runs.time_ns("nothing", 1, group_items=1)

    def net(time_ns: float | None, count: int) -> float | None:
        return time_ns and max(time_ns - (launch_ns or 0), time_ns / 4) / count

    costs = {
        "launch": launch_ns,
        "group": net(runs.time_ns("nothing", 4 * items, group_items=1), 4 * items),
        "cached_byte": net(runs.time_ns("copy", 4 * items), 32 * items),
        "memory_byte": net(runs.time_ns("copy", large), 8 * large),
        "scattered": net(runs.time_ns("scattered", large // 64, large), large // 64),
        "straight": net(runs.time_ns("straight", 4 * items), 4 * items * _STRAIGHT_OPERATIONS),
    }
    for kernel, count in _LOOPS.items():
        costs[kernel] = (cost := runs.each_trip(kernel, items)) and cost / count
    costs |= {name: runs.each_trip(f"{name}_calls", items // 4) for name in _FUNCTIONS}
    return {name: cost for name, cost in costs.items() if cost}


def profile_of(bench: Bench) -> Profile:
    """Measured once for a device and its driver, unless something else was using it then."""
    key = cache.key_of("profile", asdict(bench.device))
    if record := cache.read([key]).get(key):
        return Profile.from_json(record)
    profile = Profile(bench.device, bench.query(), _measure(bench))
    if not bench.sign_of_rival():
        cache.write({key: asdict(profile)})
    return profile
