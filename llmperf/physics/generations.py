"""What a GPU's architecture says beyond its table entry, from the vendors' tuning guides."""

from typing import NamedTuple

from llmperf.gpus import Gpu


class Generation(NamedTuple):
    """Rates are for a unit and a cycle, in warps of 32 lanes."""

    lineage: tuple[str, ...]  # ever narrower kinds of GPU, which share fitted constants
    issue: float = 4
    operation_cycles: float = 4  # before a result can be used
    int_lanes: float = 64
    memory_lanes: float = 32  # of the load-store pipe
    special_lanes: float = 16
    caches_loads: bool = True  # global ones, in L1, without being asked to
    shares_l1: bool = True  # with local memory
    bank_bytes: int = 4  # of local memory
    pass_cycles: int = 1  # for 128 bytes of L1 or local memory
    most_registers: int = 255
    locks_local_atomics: bool = False  # in a loop, for want of an instruction


_OLD, _NEW = ("nvidia", "before volta"), ("nvidia", "since volta")
_MAXWELL = Generation((*_OLD, "maxwell"), 4, 6, 128, 32, 32, caches_loads=False, shares_l1=False)
_GCN = Generation(("amd", "gcn"), 2.5, 8, 64, 32, 16, shares_l1=False)
_RDNA = Generation(("amd", "rdna"), 2.5, 5, 64, 16, 16, shares_l1=False)
_BY_ARCHITECTURE = {
    "Fermi": Generation(
        (*_OLD, "fermi"),
        1,
        18,
        32,
        16,
        4,
        pass_cycles=2,
        most_registers=63,
        locks_local_atomics=True,
    ),
    "Kepler": Generation(
        (*_OLD, "kepler"), 4, 10, 160, 32, 32, False, bank_bytes=8, locks_local_atomics=True
    ),
    "Maxwell": _MAXWELL,
    "Pascal": _MAXWELL._replace(lineage=(*_MAXWELL.lineage, "pascal")),
    "Turing": Generation((*_NEW, "graphics", "turing"), memory_lanes=16, pass_cycles=2),
    "GCN": _GCN,
    "CDNA": _GCN._replace(lineage=(*_GCN.lineage, "cdna")),
    "RDNA": _RDNA,
    "Gen7.5": Generation(("intel", "gen"), 0.25, 8, 4, 1.6, 4, shares_l1=False, most_registers=128),
    "Adreno": Generation(("adreno",), 8, 8, 128, 32, 32, shares_l1=False, most_registers=128),
}
# The first Pascal has half a Maxwell's unit, and caches loads.
_GP100 = Generation((*_OLD, "gp100"), 2.5, 6, 64, 16, 16, shares_l1=False)


def generation_of(gpu: Gpu) -> Generation:
    """An unknown architecture is taken to be like a recent one of its vendor."""
    has_fp64 = gpu.fp64_gflops >= gpu.fp32_gflops / 4
    if gpu.architecture == "Pascal" and has_fp64:
        return _GP100
    if known := _BY_ARCHITECTURE.get(gpu.architecture.partition(" ")[0]):
        return known
    if gpu.vendor == "AMD":
        return _GCN if gpu.warp_size == 64 else _RDNA
    if gpu.vendor != "NVIDIA":
        return Generation((), max(gpu.lanes_per_unit / 32, 0.25), int_lanes=gpu.lanes_per_unit)
    if has_fp64 or gpu.max_threads_per_unit > 1536:
        return Generation((*_NEW, "compute", gpu.architecture.lower()))
    return Generation((*_NEW, "graphics", "ampere on"), memory_lanes=16)
