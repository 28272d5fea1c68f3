"""What a launch does, as `analyze` counts it. A warp is 32 neighbouring work-items of a group."""

from dataclasses import dataclass, field
from typing import Any

from llmperf.core import Sizes, format_sizes


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def format_count(count: float, unit: str = "") -> str:
    for prefix, scale in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * scale:
            return f"{count / scale:.3g} {prefix}{unit}"
    return f"{count:.3g} {unit}".strip()


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Sums over a launch, for the whole kernel or for one line of it."""

    # For each work-item.
    global_load_bytes: int = 0
    global_store_bytes: int = 0
    local_load_bytes: int = 0
    local_store_bytes: int = 0
    constant_bytes: int = 0
    image_bytes: int = 0
    private_bytes: int = 0  # of arrays that are indexed, and so cannot live in registers
    fp16_flops: int = 0
    fp32_flops: int = 0
    fp64_flops: int = 0
    tensor_flops: int = 0
    operations: dict[str, int] = field(default_factory=dict)  # by precision and kind: fp32_fma
    packed: dict[str, int] = field(default_factory=dict)  # those after a vector's first component
    calls: dict[str, int] = field(default_factory=dict)  # of built-ins, for each component
    accessed: dict[str, int] = field(default_factory=dict)  # accesses, by type: float32x4
    branches: int = 0  # conditional ones, a loop's included
    unrolled_operations: int = 0  # those in loops that the compiler wrote out in full
    global_atomics: int = 0
    local_atomics: int = 0
    barriers: int = 0
    loop_trips: int = 0
    carried: dict[str, int] = field(default_factory=dict)  # steps that wait for the trip before
    # For each warp.
    instructions: dict[str, int] = field(default_factory=dict)  # by pipe
    global_requests: int = 0
    global_sectors: int = 0  # of 32 bytes
    global_store_sectors: int = 0
    global_lines: int = 0  # of 128 bytes
    local_requests: int = 0
    local_passes: int = 0  # through the banks
    bank_conflicts: int = 0  # the passes that conflicts add
    irregular_requests: int = 0  # whose addresses do not simply follow the first id
    atomic_requests: int = 0
    atomic_turns: int = 0  # a request takes a turn for each of the lanes that share an address

    @property
    def flops(self) -> int:
        """As a GPU's counters give them: a multiply-add is 2, and a division or `exp` several."""
        return self.fp16_flops + self.fp32_flops + self.fp64_flops + self.tensor_flops

    @property
    def sectors_per_request(self) -> float:
        """4 for 32 floats in a row, and 32 where each lane has a sector of its own."""
        return _ratio(self.global_sectors, self.global_requests)

    @property
    def bank_conflict_ways(self) -> float:
        """1 without conflicts."""
        return _ratio(self.local_passes, self.local_passes - self.bank_conflicts)

    @property
    def atomic_conflict_ways(self) -> float:
        return _ratio(self.atomic_turns, self.atomic_requests)


@dataclass(frozen=True, kw_only=True)
class Line(Counts):
    file: str  # a header's name; empty for the source itself
    number: int  # 0 for code that belongs to no line


@dataclass(frozen=True, kw_only=True)
class Work(Counts):
    kernel: str
    language: str
    gsize: Sizes
    lsize: Sizes
    # Distinct global memory, in whole sectors.
    footprint_bytes: int
    read_footprint_bytes: int
    write_footprint_bytes: int
    group_footprint_bytes: int
    atomic_contention: float  # global atomics for each address that they name
    local_bytes: int  # that a group holds
    registers: int
    divergence: float  # the share of a warp's lanes that are idle, over all instructions
    imbalance: float  # the costliest group's instructions over the mean
    # The dependent chain of an average group: the steps that wait for each other.
    chain_operations: float
    chain_local_loads: float
    chain_global_loads: float
    # Whether these depend on loaded data.
    data_branches: bool
    data_loops: bool
    data_addresses: bool
    data_made_up: bool  # some of the data that decides branches or loops was not given
    lines: tuple[Line, ...] = field(repr=False)
    args: dict[str, Any]  # by name, given or assumed; a buffer as {"bytes": n}
    assumed: tuple[str, ...]  # the names of those that were assumed
    warnings: tuple[str, ...]

    @property
    def reuse(self) -> float:
        """Bytes asked of global memory, over the distinct ones."""
        asked = self.global_load_bytes + self.global_store_bytes + self.image_bytes
        return _ratio(asked, self.footprint_bytes)

    def __str__(self) -> str:
        return (
            f"{self.kernel} at gsize {format_sizes(self.gsize)}, lsize {format_sizes(self.lsize)}: "
            f"{format_count(self.flops, 'flop')}, {format_count(self.global_load_bytes, 'B')} "
            f"loaded, {format_count(self.global_store_bytes, 'B')} stored"
        )
