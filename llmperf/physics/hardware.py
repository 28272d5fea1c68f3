"""A device's entry for the physical model: from the table, or from its queries and benchmarks."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from llmperf.device_profile import Profile
from llmperf.devices import Device
from llmperf.gpus import Gpu, find_gpu, match_gpu
from llmperf.physics.cpu import USUAL_COSTS_NS, Cpu, cpu_loads
from llmperf.physics.gpu import gpu_loads
from llmperf.work import Work

Hardware = Gpu | Cpu

# Stands in for what a GPU that is not in the table cannot be asked or timed for.
_ORDINARY_GPU = "rtx-3080"
_USUAL_CPU_CACHE_BYTES = 16 << 20
# The figures that are zero on a device without the feature, or are not known of it.
_MAY_BE_ZERO = {"fp64_gflops", "fp16_tensor_gflops", "tf32_gflops", "power_w"}
_TEXTS = {"slug", "name", "aliases", "vendor", "architecture", "checked", "estimated"}


def ordinary_gpu(compute_units: int) -> Gpu:
    device = Device("gpu", "gpu", "", "", compute_units, 1024, (1024,) * 3, 48 << 10, 0, 0, 0)
    return _unlisted_gpu(device, {}, {})


def _unlisted_gpu(device: Device, queries: Mapping[str, float], costs: Mapping[str, float]) -> Gpu:
    like, units = find_gpu(_ORDINARY_GPU), device.compute_units
    share = units / like.compute_units
    clock_mhz = queries.get("clock_mhz") or like.clock_mhz
    fp32_gflops = 2 / costs["fp32"] if "fp32" in costs else like.fp32_gflops * share
    figures: dict[str, Any] = {
        "compute_units": units,
        "clock_mhz": clock_mhz,
        "lanes_per_unit": max(round(fp32_gflops * 500 / clock_mhz / units), 1),
        "fp32_gflops": fp32_gflops,
        "fp64_gflops": 2 / costs["fp64"] if "fp64" in costs else 0.0,
        "bandwidth_gbs": 1 / costs.get("memory_byte", 1 / (like.bandwidth_gbs * share)),
        "memory_bytes": device.global_mem_bytes,
        "l2_bytes": int(queries.get("cache_bytes") or like.l2_bytes * share),
        "local_bytes_per_unit": max(device.local_mem_bytes, like.local_bytes_per_unit),
        "max_group_items": device.max_group_items,
        "max_local_bytes_per_group": device.local_mem_bytes,
    }
    names: dict[str, Any] = {
        "slug": device.slug,
        "name": device.name,
        "vendor": "",
        "architecture": "",
    }
    absent: dict[str, Any] = {
        "fp16_tensor_gflops": 0,
        "tf32_gflops": 0,
        "aliases": (),
        "checked": (),
    }
    guessed = asdict(like).keys() - {*figures, *names, *absent, "estimated"}
    return replace(like, **figures | names | absent, estimated=tuple(sorted(guessed)))


def hardware_of(device: Device, profile: Profile | None) -> Hardware:
    queries, costs = (profile.queries, profile.costs_ns) if profile else ({}, {})
    if device.kind != "cpu":
        return match_gpu(device.name) or _unlisted_gpu(device, queries, costs)
    units = device.compute_units
    usual = {name: costs.get(name, cost / units) for name, cost in USUAL_COSTS_NS.items()}
    return Cpu(device.slug, units, int(queries.get("cache_bytes") or _USUAL_CPU_CACHE_BYTES), usual)


def hardware_from_json(record: Mapping[str, Any]) -> Hardware:
    """Raises `KeyError`, `TypeError` or `ValueError` unless the physical model can use it."""
    figures = {name: value for name, value in record.items() if name not in _TEXTS}
    if "costs_ns" in record:
        costs = figures.pop("costs_ns")
        figures |= {name: costs[name] for name in USUAL_COSTS_NS}
    for name, value in figures.items():
        is_number = isinstance(value, int | float) and 0 <= value < math.inf
        if not is_number or not (value or name in _MAY_BE_ZERO):
            raise ValueError(name)
    if "costs_ns" in record:
        return Cpu(**record)
    return Gpu(**{k: tuple(v) if isinstance(v, list) else v for k, v in record.items()})  # type: ignore[arg-type]


def loads_of(work: Work, hardware: Hardware, is_cold: bool = False) -> dict[str, float]:
    if isinstance(hardware, Cpu):
        return cpu_loads(work, hardware)
    return gpu_loads(work, hardware, is_cold)
