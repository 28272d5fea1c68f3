"""The bytes of a launch that get past a GPU's L1 and L2, as columns over many launches."""

from types import SimpleNamespace as Columns
from typing import Any, NamedTuple

Column = Any


class Traffic(NamedTuple):
    first: Column  # loads that reach L2 since a group had not asked for them before
    again: Column  # and those that L1 had lost
    read: Column  # from memory, for the first time
    written: Column
    refetched: Column
    l2_missed: Column  # the share of the footprint that an earlier launch did not leave in L2


def _missed(working_bytes: Column, cache_bytes: Column) -> Column:
    """The share of reuse that a cache loses; it starts well before the cache is full."""
    pressure = (working_bytes / cache_bytes) ** 2
    return pressure / (1 + pressure)


def _past_l1(
    f: Columns, c: Columns, xp: Any, resident: Column, density: Column, trips: Column
) -> tuple[Column, Column]:
    least = xp.minimum
    l1_bytes = xp.maximum(f.l1_bytes - f.shares_l1 * resident * f.local_bytes, f.l1_bytes / 8)
    # A cache finds room for whole lines, however few of their sectors are asked for.
    l1_bytes = l1_bytes * c.l1_share * density**c.l1_sparse
    read_share = f.read_footprint_bytes / (f.footprint_bytes + 1)
    first = least(f.groups * f.group_footprint_bytes * read_share, f.asked_bytes)
    working = least(resident * f.group_footprint_bytes, f.footprint_bytes)
    # Most reuse is within a trip or from the one before. A further pass needs the whole footprint.
    passes = least(f.asked_bytes - first, first * c.second_pass) * _missed(working, l1_bytes)
    in_a_trip = least(resident * f.asked_bytes / f.groups / trips, working)
    # A long trip is an unrolled loop, whose reuse is mostly among neighbouring requests.
    a_trip = f.global_requests / (f.groups * f.group_warps * trips)
    in_a_trip = in_a_trip * c.near_requests / xp.maximum(a_trip, c.near_requests)
    again = passes + (f.asked_bytes - first - passes) * _missed(in_a_trip, l1_bytes)
    # What all groups read stays in L1 from one group to the next, if it fits.
    once = least(first, f.read_footprint_bytes * least(f.units, f.groups))
    kept = (1 - _missed(f.read_footprint_bytes, l1_bytes)) * (first - once)
    first = first - kept * c.shared_by_groups.clip(None, 1)
    bypassing = (1 - f.caches_loads) * (1 - f.is_read_only * c.read_only / (1 + c.read_only))
    return first, again + bypassing * c.l1_bypass.clip(None, 1) * (f.asked_bytes - first - again)


def traffic_of(f: Columns, c: Columns, xp: Any, resident: Column, density: Column) -> Traffic:
    """`resident` groups share a unit, and `density` is the share of each line that is asked for."""
    least = xp.minimum
    trips = (f.trips / (f.groups * f.group_warps)).clip(1, None)
    first, again = _past_l1(f, c, xp, resident, density, trips)
    # Groups that run at once share what they read. Their footprint lies on a power law between
    # one group's and the launch's: linear for a stream, a square root for tiles of a product.
    group, whole = f.group_footprint_bytes + 1, f.footprint_bytes + 1
    power = (xp.log(whole / group) / xp.log(f.groups + 1e-3)).clip(0, 1)
    in_a_wave = least(resident * f.units, f.groups)
    wave_bytes = least(group * in_a_wave**power, whole)
    distinct = f.read_footprint_bytes + f.write_footprint_bytes
    reaching = (first + again + f.stored_bytes - distinct).clip(0, None)
    by_waves = least((wave_bytes * f.groups / in_a_wave - whole).clip(0, None), reaching)
    room = f.l2_bytes * c.l2_reuse * density**c.l2_sparse
    refetched = by_waves * c.across_waves * _missed(wave_bytes, room)
    refetched = refetched + (reaching - by_waves) * _missed(wave_bytes / trips**c.in_step, room)
    l2_bytes = f.l2_bytes * c.l2_share
    l2_missed = _missed(f.footprint_bytes, l2_bytes)
    return Traffic(
        first=first,
        again=again,
        # Nsight Compute flushes the caches before a launch.
        read=f.read_footprint_bytes * (f.ncu + (1 - f.ncu) * l2_missed),
        written=f.write_footprint_bytes * _missed(f.footprint_bytes * c.write_back, l2_bytes),
        refetched=refetched,
        l2_missed=l2_missed,
    )
