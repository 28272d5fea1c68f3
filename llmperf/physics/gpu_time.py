"""The time of a launch on any GPU: a fixed cost, and the norm of its resources' busy times.

Each figure and constant is a column over many launches. `xp` is NumPy, or torch while fitting.
"""

from types import SimpleNamespace as Columns
from typing import Any, NamedTuple

from llmperf.physics.traffic import Column, Traffic, traffic_of

_CORE = ("issue", "fp32", "int", "fp64", "special", "tensor")
_L2_BYTES_A_CYCLE = 32  # for a unit


class Times(NamedTuple):
    fixed_ns: Column
    busy_ns: Column
    resources_ns: dict[str, Column]
    state: dict[str, Column]  # shares and counts met on the way


def _residence(f: Columns, c: Columns, xp: Any) -> tuple[Column, Column]:
    """The groups on a unit at once, and the share of a work-item's registers that is spilled."""
    wanted = f.registers * c.registers
    held = xp.minimum(wanted, xp.minimum(f.most_registers, f.unit_registers / f.group_lanes))
    # Half a group stands for rounding down, since the count of registers is only an estimate.
    fitting = (f.unit_registers / (f.group_lanes * held) - 0.4).clip(1, None)
    return xp.minimum(xp.minimum(fitting, f.room), f.on_a_unit), 1 - held / wanted


def _pipes(f: Columns, c: Columns, xp: Any, spilled: Column) -> dict[str, Column]:
    """Cycles of one unit, if it did the whole launch."""
    floats = f.fp16 + f.fp32
    # A loop's own counting and branching shrink when the compiler unrolls it.
    saved = c.unrolled.clip(None, 1) * f.trips
    ints, control = ((own - saved).clip(0, None) for own in (f.int, f.control))
    spills = spilled * c.spill * (floats + f.fp64)
    slots = floats + f.fp64 + f.special + f.tensor + spills + c.issue_memory * f.memory
    slots = slots + c.issue_int * ints + c.issue_control * control
    slots = (slots + c.issue_product * f.int_products) * f.padding
    narrow = 32 / f.memory_lanes
    sectors = (f.asked_bytes + f.stored_bytes) / 32
    global_ = c.line * f.global_lines + c.sector * sectors + c.request * f.global_requests * narrow
    global_ = global_ + c.wide_line * sectors / 4 * (f.pass_cycles - 1)
    global_ = global_ + (c.private * f.private_requests + spills) * narrow
    plain = f.local_passes - f.conflicts
    wide = (plain - f.local_requests).clip(0, None)
    local = (
        c.local_pass * (plain - wide)
        + c.wide_pass * wide * 4 / f.bank_bytes
        + c.conflict * f.conflicts
    )
    requests = c.local_request * f.local_requests + c.shuffle * f.shuffles
    local = local * f.pass_cycles + requests * narrow
    local_share = f.local_atomics / (f.local_atomics + f.global_atomics + 1)
    a_turn = c.local_atomic + f.locks_local_atomics * c.locked_atomic
    local = local + c.barrier * f.barriers + f.atomic_turns * local_share * a_turn
    return {
        "issue": c.all_issue * c.issue * slots / f.issue,
        "fp32": c.fp32 * floats * f.padding * 32 / f.lanes,
        "int": (c.int * ints + c.int_product * f.int_products) * f.padding * 32 / f.int_lanes,
        "fp64": c.fp64 * (f.fp64 + c.fp64_conversion * f.fp64_conversions) * 32 / f.fp64_lanes,
        "special": c.special * f.special * 32 / f.special_lanes,
        "tensor": c.tensor * f.tensor_flops / 2 / f.tensor_lanes,
        "l1": c.all_l1 * (global_ + c.constant * f.constant_requests),
        "local": c.all_local * local,
        "slots": slots,
        "spills": spills,
    }


def _rewriting_cycles(f: Columns, c: Columns) -> Column:
    """A loop that stores where it loads waits for each store, and for other warps' stores there."""
    repeated = (1 - f.write_footprint_bytes / (f.stored_bytes + 1)).clip(0, 1)
    stores = f.global_store_bytes / 4 / f.items * repeated * (f.global_atomics == 0)
    trips = (f.trips / (f.groups * f.group_warps)).clip(1, None)
    sharers = (f.stored_bytes / trips / (f.write_footprint_bytes + 32)).clip(None, 64)
    return stores.clip(None, f.chain_global_loads) * (c.store_wait + c.shared_store * sharers)


def _latency_ns(f: Columns, c: Columns, pipes: dict[str, Column], moved: Traffic) -> Column:
    """How long a group takes with a unit to itself."""
    from_l2 = ((moved.first + moved.again) / (f.asked_bytes + 1)).clip(None, 1)
    far = (moved.read / (f.asked_bytes + 1)).clip(None, 1)
    warps = f.groups * f.group_warps
    cycles = f.chain_operations * c.operation * f.operation_cycles
    cycles = cycles + c.fp64_wait * f.fp64 / warps * 32 / f.fp64_lanes
    cycles = cycles + f.chain_local_loads * c.local_load + c.barrier_wait * f.barriers / warps
    cycles = cycles + f.chain_global_loads * (c.l1_load + from_l2 * c.l2_load) + c.group
    # A lone warp stalls between instructions, but less where many do not depend on each other.
    independent = pipes["slots"] / warps / (f.chain_operations + 1) / c.independent
    a_slot = c.lone_issue / (1 + independent**2) + c.free_issue
    cycles = cycles + (a_slot * pipes["slots"] + c.lone_line * f.global_lines) / warps
    missing = c.lone_miss * (moved.first + moved.again) + c.lone_store * f.stored_bytes
    cycles = cycles + (missing / 32 + c.lone_pass * f.conflicts) / warps
    cycles = cycles + (c.divergent * f.control * f.divergence + c.loop_wait * f.trips) / warps
    cycles = cycles + _rewriting_cycles(f, c)
    return cycles * f.cycle_ns + f.chain_global_loads * far * c.memory_load_ns


def _memory_ns(f: Columns, c: Columns, xp: Any, moved: Traffic, density: Column) -> Column:
    # Lone sectors waste part of each burst.
    waste = 1 + c.scatter * (1 - density) + c.gather * f.gathers
    refetch = c.refetch + c.refetch_sparse * (1 - density)
    moving = c.read * moved.read + c.write * moved.written + refetch * moved.refetched
    return (moving + c.turnaround * xp.minimum(moved.read, moved.written)) * waste / f.bandwidth_gbs


def _l2_cycles(f: Columns, c: Columns, moved: Traffic, density: Column, spills: Column) -> Column:
    partial = f.stored_bytes - f.global_store_bytes
    l2 = c.l2_read * moved.first + c.l2_again * moved.again + c.l2_write * f.stored_bytes
    l2 = l2 + c.l2_partial * partial.clip(0, None) + c.l2_colliding * (-partial).clip(0, None)
    l2 = l2 * (1 + c.l2_line * (1 - density)) + 128 * spills
    requests = f.global_requests * (moved.first + moved.again) / (f.asked_bytes + 1)
    return c.all_l2 * (l2 + c.l2_request * 32 * requests) / _L2_BYTES_A_CYCLE


def _atomic_cycles(f: Columns, c: Columns) -> Column:
    spread_out = (c.atomic + c.atomic_gather * f.gathers) * f.global_atomics / f.units
    in_turn = (c.contended + c.contended_float * f.has_float_atomics) * f.atomic_contention
    rewrites = f.stored_bytes / (f.write_footprint_bytes + 32) * (f.global_atomics == 0)
    return (spread_out + in_turn) / f.merged + c.hot_line * rewrites


def _norm(parts: list[Column], order: Column, xp: Any) -> Column:
    logs = xp.log(xp.stack(parts) + 1e-3)
    peak = xp.amax(logs, 0)
    return xp.exp(peak + xp.log(xp.exp((logs - peak) * order).sum(0)) / order)


def overlapped_ns(resources_ns: dict[str, Column], c: Columns, xp: Any) -> Column:
    own = Columns(**resources_ns)
    core = _norm([resources_ns[name] for name in _CORE], 1 + c.core_norm, xp)
    far = _norm([own.l2, own.memory], 1 + c.cache_norm, xp)
    # Global and local accesses take turns in one pipe.
    throughput_ns = _norm([core, own.l1 + own.local, far, own.atomics], 1 + c.norm, xp)
    busy_ns = _norm([throughput_ns, own.latency], 1 + c.latency_norm, xp)
    return _norm([busy_ns, own.dispatch], 1 + c.core_norm, xp)


def times_of(f: Columns, c: Columns, xp: Any) -> Times:
    f = Columns(**vars(f) | {"cycle_ns": f.cycle_ns / (f.ncu + (1 - f.ncu) * c.clock)})
    resident, spilled = _residence(f, c, xp)
    density = ((f.asked_bytes + f.stored_bytes + 1) / (128 * f.global_lines + 1)).clip(0.25, 1)
    moved, pipes = traffic_of(f, c, xp, resident, density), _pipes(f, c, xp, spilled)
    longest = 1 + (f.imbalance - 1).clip(0, None) * c.imbalance
    # From cycles for the whole launch to the time on the busiest unit.
    unit_ns = f.cycle_ns * xp.maximum(f.on_a_unit, longest) / f.groups
    # A unit's own port is the limit while few units are busy, and L2 itself when all are.
    l2_ns = xp.maximum(unit_ns * c.l2_port, f.cycle_ns / f.units)
    waves = f.on_a_unit / resident
    waves = xp.maximum(waves + c.last_wave.clip(None, 1) * (1 - 1 / waves), longest)
    resources = {name: pipes[name] * unit_ns for name in (*_CORE, "l1", "local")} | {
        "l2": _l2_cycles(f, c, moved, density, pipes["spills"]) * l2_ns,
        "memory": c.all_memory * _memory_ns(f, c, xp, moved, density),
        "atomics": _atomic_cycles(f, c) * f.cycle_ns,
        "dispatch": f.on_a_unit * (c.dispatch + c.dispatch_warp * f.group_warps) * f.cycle_ns,
        "latency": c.all_latency * waves * _latency_ns(f, c, pipes, moved),
    }
    fixed_ns = c.launch * f.cycle_ns + c.launch_ns + f.ncu * c.flushed_line_ns * f.source_lines
    fixed_ns = fixed_ns + f.event * c.event_ns + f.host * c.host_ns
    state = {
        "warps": resident * f.group_warps,
        "waves": waves,
        "spilled": spilled,
        "density": density,
        "l1_missed": (moved.first + moved.again) / (f.asked_bytes + 1),
        "l2_missed": moved.l2_missed,
        "refetched": moved.refetched / (moved.read + moved.written + moved.refetched + 1),
    }
    return Times(fixed_ns, overlapped_ns(resources, c, xp), resources, state)
