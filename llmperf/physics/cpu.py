"""How long each of a CPU's resources is busy with a launch, at the rates that were measured."""

import math
from dataclasses import dataclass

from llmperf.work import Work

# For one core, where a data set has no micro-benchmarks: round figures for x86 servers under PoCL.
USUAL_COSTS_NS = {
    **{"group": 8, "cached_byte": 0.03, "memory_byte": 0.08, "scattered": 10, "straight": 0.03},
    **{"fp32": 0.2, "fp64": 0.2, "chain": 1, "barriers": 0.5, "global_atomics": 20},
    **{"local_atomics": 6, "div": 1, "sqrt": 1.5, "exp": 5, "log": 20, "pow": 100, "trig": 20},
    "function": 30,
}
_SLOW = ("exp", "log", "pow", "trig", "function")
# A core's own cache, which no OpenCL query reports.
_CORE_CACHE_BYTES = 1 << 20
# About how long it takes to wake the other cores, during which one works alone.
_WAKING_NS = 5000


@dataclass(frozen=True)
class Cpu:
    slug: str
    compute_units: int
    cache_bytes: int
    costs_ns: dict[str, float]  # with all cores busy, by the names of the micro-benchmarks


def _missed(working_bytes: float, cache_bytes: float) -> float:
    pressure = (working_bytes / cache_bytes) ** 2
    return pressure / (1 + pressure)


def cpu_loads(work: Work, cpu: Cpu) -> dict[str, float]:
    """Nanoseconds, by "resource.part"."""
    cost, items = cpu.costs_ns, math.prod(work.gsize)
    groups = items // math.prod(work.lsize)

    def count(*kinds: str) -> int:
        return sum(n for name, n in work.operations.items() if name.rpartition("_")[2] in kinds)

    accesses, calls = count("load", "store"), count(*_SLOW)
    plain = max(count("add", "mul", "fma", "other", "convert", "fast") - work.packed_operations, 0)
    # The compiler vectorises across work-items only where their code is straight.
    is_straight = not (work.loop_trips or calls or work.global_atomics or work.packed_operations)
    far = _missed(work.footprint_bytes, cpu.cache_bytes)
    beyond_core = _missed(work.footprint_bytes, _CORE_CACHE_BYTES * cpu.compute_units)
    moved = work.read_footprint_bytes + work.write_footprint_bytes
    scattered = max(work.global_lines - work.global_requests, 0) * work.data_addresses
    branches = work.instructions.get("control", 0) * 32 * (1 - work.divergence)
    loads = {
        "compute.items": items * cost["fp32"],
        "compute.straight": is_straight * (plain + accesses) * cost["straight"],
        "compute.plain": (not is_straight) * plain * cost["fp32"],
        "compute.accesses": (not is_straight) * accesses * cost["fp32"],
        "compute.branches": branches * (work.data_branches or work.data_loops) * cost["chain"],
        "compute.division": count("div") * cost["div"] + count("sqrt") * cost["sqrt"],
        "compute.functions": sum(count(kind) * cost[kind] for kind in _SLOW),
        "compute.barriers": work.barriers * cost["barriers"],
        # Between barriers, each work-item's values are kept in memory.
        "compute.spills": bool(work.barriers and work.loop_trips) * (plain + accesses) * cost["fp32"],
        "latency.float": work.carried.get("float", 0) * cost["chain"],
        "latency.int": (work.carried.get("int", 0) + work.carried.get("load", 0)) * cost["chain"] / 4,
        "cache.streamed": moved * (1 - far) * cost["cached_byte"],
        "memory.streamed": moved * far * cost["memory_byte"],
        "memory.scattered": scattered * beyond_core * cost["scattered"],
        "atomics.global": work.global_atomics * cost["global_atomics"],
        "atomics.local": work.local_atomics * cost["local_atomics"],
        "compute.groups": groups * cost["group"],
    }
    units = cpu.compute_units
    idle = -(-groups // units) * units / groups
    alone = max(sum(loads.values()) * units, 1)
    slowdown = min(idle + _WAKING_NS * units / alone, units)
    return {name: load * slowdown for name, load in loads.items()}
