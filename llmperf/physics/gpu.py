"""How long each of a GPU's resources is busy with a launch, at its nominal rate."""

import math

from llmperf.gpus import Gpu
from llmperf.physics.caches import missed
from llmperf.physics.occupancy import occupancy
from llmperf.work import Work

_SECTOR_BYTES = 32
# Round figures for recent NVIDIA GPUs, in cycles. Fitted constants scale each of them.
_OPERATION, _LOCAL_LOAD, _CACHED_LOAD, _L2_LOAD = 4, 25, 35, 220
_DISPATCH, _SAME_ADDRESS_ATOMIC = 100, 2
_MEMORY_LOAD_NS = 350
_L2_BYTES_A_UNIT = 32  # each cycle
_SPECIAL_LANES, _SCHEDULERS = 16, 4
# Half of a loop's own three instructions go when the compiler unrolls it.
_LOOP_INSTRUCTIONS_SAVED = 1.5


def gpu_loads(work: Work, gpu: Gpu, is_cold: bool) -> dict[str, float]:
    """Nanoseconds, by "resource.part". With `is_cold` the caches start empty."""
    groups = math.prod(work.gsize) // math.prod(work.lsize)
    units, cycle_ns = gpu.compute_units, 1000 / gpu.clock_mhz
    on_a_unit = -(-groups // units)
    resident = min(occupancy(work, gpu).groups, on_a_unit)
    # From cycles for the whole launch to the time on the busiest unit.
    unit_ns = cycle_ns * max(on_a_unit, work.imbalance) / groups
    issued = {pipe: work.instructions.get(pipe, 0) for pipe in ("fp16", "fp32", "fp64", "special")}
    warp_trips = work.loop_trips / 32 / max(1 - work.divergence, 1 / 32)
    instructions = sum(work.instructions.values()) - _LOOP_INSTRUCTIONS_SAVED * warp_trips
    integer = max(work.instructions.get("int", 0) - warp_trips, 0)
    fp64_lanes = max(gpu.fp64_gflops / gpu.fp32_gflops, 1 / 64) * gpu.lanes_per_unit
    tensor_gflops = gpu.fp16_tensor_gflops or gpu.fp32_gflops

    asked = (work.global_sectors - work.global_store_sectors) * _SECTOR_BYTES
    l1_bytes = max(gpu.l1_bytes - resident * work.local_bytes, gpu.l1_bytes / 8)
    read_share = work.read_footprint_bytes / max(work.footprint_bytes, 1)
    first = min(groups * work.group_footprint_bytes * read_share, asked)
    # Groups that share a unit share what they all read.
    working = min(resident * work.group_footprint_bytes, work.footprint_bytes)
    # Most reuse is within a trip or from the one before. A further pass needs the whole footprint.
    trips = max(work.loop_trips / math.prod(work.gsize), 1)
    passes = min(asked - first, first) * missed(working, l1_bytes)
    again = (asked - first - passes) * missed(
        min(resident * asked / groups / trips, working), l1_bytes
    )
    again += passes
    stored = work.global_store_sectors * _SECTOR_BYTES
    l2_missed = missed(work.footprint_bytes, gpu.l2_bytes)
    from_memory = 1 if is_cold else l2_missed
    refetched = max(
        first + again + stored - work.read_footprint_bytes - work.write_footprint_bytes, 0
    )
    refetched *= missed(min(units * working, work.footprint_bytes), gpu.l2_bytes)
    from_l2 = min((first + again) / max(asked, 1), 1)
    far = min(work.read_footprint_bytes * from_memory / max(asked, 1), 1)
    waves = max(-(-on_a_unit // resident), work.imbalance)
    # The compiler makes one atomic of a warp's, if they are of integers at one known address.
    is_merged = work.atomic_conflict_ways > 16 and not work.data_addresses
    merged = work.atomic_conflict_ways if is_merged and "float_atomic" not in work.operations else 1
    l2_ns = unit_ns / _L2_BYTES_A_UNIT
    return {
        "issue.all": instructions * unit_ns / min(_SCHEDULERS, max(gpu.lanes_per_unit / 16, 1)),
        "fp32.float": (issued["fp32"] + issued["fp16"]) * 32 / gpu.lanes_per_unit * unit_ns,
        "int.all": integer * 32 / min(gpu.lanes_per_unit, 64) * unit_ns,
        "fp64.all": issued["fp64"] * 32 / fp64_lanes * unit_ns,
        "special.all": issued["special"] * 32 / _SPECIAL_LANES * unit_ns,
        "tensor.all": work.tensor_flops / tensor_gflops * unit_ns * units / cycle_ns,
        "l1.lines": work.global_lines * unit_ns,
        "l1.requests": work.instructions.get("memory", 0) * unit_ns,
        "l1.private": work.private_bytes / 128 * unit_ns,
        "local.passes": work.local_passes * unit_ns,
        "local.barriers": work.barriers / 32 * unit_ns,
        "l2.first": first * l2_ns,
        "l2.again": again * l2_ns,
        "l2.stored": stored * l2_ns,
        "memory.read": work.read_footprint_bytes * from_memory / gpu.bandwidth_gbs,
        "memory.written": work.write_footprint_bytes * l2_missed / gpu.bandwidth_gbs,
        "memory.refetched": refetched / gpu.bandwidth_gbs,
        "atomics.global": work.global_atomics / merged * cycle_ns / units,
        "atomics.contended": work.atomic_contention / merged * _SAME_ADDRESS_ATOMIC * cycle_ns,
        "atomics.local": work.atomic_turns * (work.local_atomics > 0) * unit_ns,
        "latency.operations": waves * work.chain_operations * _OPERATION * cycle_ns,
        "latency.local": waves * work.chain_local_loads * _LOCAL_LOAD * cycle_ns,
        "latency.cached": waves
        * work.chain_global_loads
        * (_CACHED_LOAD + from_l2 * _L2_LOAD)
        * cycle_ns,
        "latency.memory": waves * work.chain_global_loads * far * _MEMORY_LOAD_NS,
        "latency.issue": waves
        * instructions
        / (groups * -(-math.prod(work.lsize) // 32))
        * cycle_ns,
        "dispatch.groups": on_a_unit * _DISPATCH * cycle_ns,
    }
