"""A launch, a GPU and a way of timing, as the plain numbers that the GPU model works on."""

import math
from typing import NamedTuple

from llmperf.gpus import Gpu
from llmperf.physics.generations import generation_of
from llmperf.units import PROTOCOLS
from llmperf.work import Work

# Nsight Compute holds a GPU at its base clock. The first two fit the public times; the others,
# like the usual share of the boost clock, were recalled by a language model.
_BASE_MHZ = {"rtx-3080": 1440, "a10": 885, "a100-sxm4-40gb": 1095, "h100-sxm5-80gb": 1600}
_BASE_SHARE = 0.8
_SECTOR_BYTES = 32
_PIPES = ("fp16", "fp32", "fp64", "int", "special", "memory", "control", "tensor")
_AS_THEY_ARE = (
    *("global_requests", "global_lines", "local_requests", "local_passes", "irregular_requests"),
    *("global_atomics", "local_atomics", "atomic_requests", "atomic_turns", "atomic_contention"),
    *("footprint_bytes", "read_footprint_bytes", "write_footprint_bytes", "group_footprint_bytes"),
    *("chain_operations", "chain_local_loads", "chain_global_loads", "imbalance", "divergence"),
    *("local_bytes", "registers", "tensor_flops", "global_store_bytes", "global_load_bytes"),
)


class Case(NamedTuple):
    work: Work
    gpu: Gpu
    protocol: str = "profiler"
    bypasses_l1: bool = False  # as nvcc's -dlcm=cg makes loads do
    is_read_only: bool = False  # it has restricted pointers, whose loads any L1 may keep
    guessed_limits: int = 0  # assumed scalars that its work grows with

    def on(self, gpu: Gpu, protocol: str) -> "Case":
        return self._replace(gpu=gpu, protocol=protocol)


def _of_gpu(case: Case) -> dict[str, float]:
    gpu, generation = case.gpu, generation_of(case.gpu)
    clock_mhz = gpu.clock_mhz
    if case.protocol == "ncu":
        clock_mhz = _BASE_MHZ.get(gpu.slug, _BASE_SHARE * clock_mhz)
    facts = {k: float(v) for k, v in generation._asdict().items() if k != "lineage"}
    a_cycle = gpu.lanes_per_unit / gpu.fp32_gflops
    return facts | {
        **{name: float(case.protocol == name) for name in PROTOCOLS},
        "is_read_only": case.is_read_only and not case.bypasses_l1,
        "caches_loads": generation.caches_loads and not case.bypasses_l1,
        "cycle_ns": 1000 / clock_mhz,
        "units": gpu.compute_units,
        "lanes": gpu.lanes_per_unit,
        "fp64_lanes": max(gpu.fp64_gflops * a_cycle, gpu.lanes_per_unit / 64),
        "tensor_lanes": (gpu.fp16_tensor_gflops or gpu.fp32_gflops) * a_cycle,
        "bandwidth_gbs": gpu.bandwidth_gbs,
        "l1_bytes": gpu.l1_bytes,
        "l2_bytes": gpu.l2_bytes,
        "unit_registers": gpu.registers_per_unit,
    }


def _of_launch(work: Work, gpu: Gpu) -> dict[str, float]:
    items, group_items = math.prod(work.gsize), math.prod(work.lsize)
    groups = items // group_items
    lanes = -(-group_items // gpu.warp_size) * gpu.warp_size
    on_a_unit = -(-groups // gpu.compute_units)
    room = min(
        gpu.max_threads_per_unit // lanes,
        gpu.max_groups_per_unit,
        gpu.local_bytes_per_unit // max(work.local_bytes, 1),
    )
    return {
        "items": items,
        "groups": groups,
        "group_lanes": lanes,
        "group_warps": -(-group_items // 32),
        # Counts are for warps of 32, and a wider one is paid for in full.
        "padding": lanes / (-(-group_items // 32) * 32) if gpu.warp_size > 32 else 1,
        "on_a_unit": on_a_unit,
        "room": max(room, 1),  # for groups on a unit, registers apart
    }


def figures_of(case: Case) -> dict[str, float]:
    """Instructions, trips and barriers are counted for each warp."""
    work, operations = case.work, case.work.operations
    a_warp = 1 / 32 / max(1 - work.divergence, 1 / 32)
    # The compiler makes one atomic of a warp's, if they are of integers at one address.
    is_merged = work.atomic_conflict_ways > 16
    # It cannot for a histogram, whose data gives the address, but can for a slot to store at.
    is_merged &= not work.data_addresses or work.global_store_bytes > 0
    is_merged &= "float_atomic" not in operations
    own = {
        **{name: getattr(work, name) for name in _AS_THEY_ARE},
        **{pipe: work.instructions.get(pipe, 0) for pipe in _PIPES},
        "trips": work.loop_trips * a_warp,
        "barriers": work.barriers / 32,
        "int_products": operations.get("int_mul", 0) * a_warp,
        "conversions": sum(operations.get(f"fp{n}_convert", 0) for n in (32, 64)) * a_warp,
        "fp64_conversions": operations.get("fp64_convert", 0) * a_warp,
        "shuffles": operations.get("shuffle", 0) * a_warp,
        "private_requests": work.private_bytes / 4 * a_warp,
        "constant_requests": work.constant_bytes / 4 * a_warp,
        "conflicts": work.bank_conflicts,
        "asked_bytes": (work.global_sectors - work.global_store_sectors) * _SECTOR_BYTES,
        "stored_bytes": work.global_store_sectors * _SECTOR_BYTES,
        "merged": work.atomic_conflict_ways if is_merged else 1,
        "has_float_atomics": "float_atomic" in operations,
        "gathers": work.data_addresses,
        "source_lines": len(work.lines),
    }
    return _of_gpu(case) | _of_launch(work, case.gpu) | own
