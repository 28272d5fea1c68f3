"""How long each of a CPU's resources is busy with a launch, at the rates that were measured."""

import math
import re
from dataclasses import dataclass

from llmperf.physics.caches import missed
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
# What a read from the last cache costs, against one from memory.
_LAST_CACHE_SHARE = 0.25
_VECTOR_LANES = 16


@dataclass(frozen=True)
class Cpu:
    slug: str
    compute_units: int
    cache_bytes: int
    costs_ns: dict[str, float]  # with all cores busy, by the names of the micro-benchmarks


def cpu_loads(work: Work, cpu: Cpu) -> dict[str, float]:
    """Nanoseconds, by "resource.part"."""
    cost, items = cpu.costs_ns, math.prod(work.gsize)
    groups = items // math.prod(work.lsize)

    def count(pattern: str) -> int:
        """A vector's components are done at once."""
        names = (name for name in work.operations if re.fullmatch(pattern, name))
        return sum(work.operations[name] - work.packed.get(name, 0) for name in names)

    accesses, integers = count("load|store"), count("int_(add|mul|other)")
    floats = count("fp.*_(add|mul|fma|convert|fast)")
    choices = count("fp.*_other")
    # The compiler puts neighbouring work-items into one vector only where their code is straight,
    # their accesses are in a row, and a row of the group fills the vector.
    is_vector = not (
        work.loop_trips or work.unrolled_operations or work.global_atomics or work.packed
    )
    is_vector &= not work.irregular_requests and work.lsize[0] >= _VECTOR_LANES
    is_vector &= not count("fp.*_(log|pow|trig|function)")
    scalar, slow = (0, 1 / 4) if is_vector else (cost["fp32"], 1)
    far = missed(work.footprint_bytes, cpu.cache_bytes)
    beyond_core = missed(work.footprint_bytes, _CORE_CACHE_BYTES * cpu.compute_units)
    moved = work.read_footprint_bytes + work.write_footprint_bytes
    # The sectors that groups fetch anew though others have, which in a gather nothing foresees.
    refetched = max(groups * work.group_footprint_bytes - work.footprint_bytes, 0) / 32
    scattered = (
        refetched * work.data_addresses * (_LAST_CACHE_SHARE + (1 - _LAST_CACHE_SHARE) * far)
    )
    branches = work.instructions.get("control", 0) * 32 * (1 - work.divergence)
    loads = {
        "compute.vector": is_vector * (integers + floats + choices + accesses) * cost["straight"],
        "compute.items": items * scalar,
        "compute.integer": integers * scalar / 2,
        "compute.float": floats * scalar,
        # PoCL keeps the loops that a GPU's compiler unrolls.
        "compute.rolled": work.unrolled_operations * scalar,
        "compute.packed": sum(work.packed.values()) * scalar / 4,
        "compute.choices": choices * scalar,
        "compute.accesses": accesses * scalar / 2,
        "compute.branches": branches * (work.data_branches or work.data_loops) * scalar,
        "compute.division": slow
        * (count("fp.*_div") * cost["div"] + count("fp.*_sqrt") * cost["sqrt"]),
        "compute.integer_division": count("int_div") * 2 * cost["div"],
        "compute.functions": slow * sum(count(f"fp.*_{kind}") * cost[kind] for kind in _SLOW),
        "compute.double_functions": sum(count(f"fp64_{kind}") * cost[kind] for kind in _SLOW) / 2,
        "compute.barriers": work.barriers * cost["barriers"],
        # Between barriers, each work-item's values are kept in memory.
        "compute.spills": (work.barriers > items) * (integers + floats + accesses) * scalar / 2,
        "latency.float": work.carried.get("float", 0) * cost["chain"],
        "latency.int": (work.carried.get("int", 0) + work.carried.get("load", 0))
        * cost["chain"]
        / 4,
        "latency.items": items * work.chain_operations * (not work.barriers) * scalar / 4,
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
