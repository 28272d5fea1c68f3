"""What the learnt costs see of a launch: amounts that take time, and traits that price them."""

import math
from collections.abc import Mapping

from llmperf.model.residual import ratios_of
from llmperf.physics.model import Estimate
from llmperf.work import Work

_AMOUNTS = (
    *("branches", "loop_trips", "barriers", "unrolled_operations", "global_atomics"),
    *("local_atomics", "global_sectors", "global_store_sectors", "global_lines", "local_passes"),
    *("irregular_requests", "read_footprint_bytes", "write_footprint_bytes", "private_bytes"),
    *("global_load_bytes", "global_store_bytes", "local_load_bytes", "constant_bytes"),
)
_SIZES = ("footprint_bytes", "group_footprint_bytes", "local_bytes", "registers")
# Below this many work-items a side, a compiler may know that the ids fit in 16 bits.
_NARROW = 65_535
_FLAGS = ("data_branches", "data_loops", "data_addresses")


def _counts(work: Work) -> dict[str, float]:
    items = math.prod(work.gsize)
    counts: dict[str, float] = {name: getattr(work, name) for name in _AMOUNTS}
    counts |= {f"op.{name}": n - work.packed.get(name, 0) for name, n in work.operations.items()}
    for kind in ("packed", "calls", "accessed", "carried"):
        counts |= {f"{kind}.{name}": count for name, count in getattr(work, kind).items()}
    return counts | {"chain": work.chain_operations * items}


def amounts_of(work: Work, loads: Mapping[str, float]) -> dict[str, float]:
    """Each of which grows in proportion to the work, but for the first."""
    items = math.prod(work.gsize)
    sizes = {"launch": 1.0, "items": items, "groups": items / math.prod(work.lsize)}
    return sizes | _counts(work) | {f"load.{name}": load for name, load in loads.items()}


def traits_of(work: Work, estimate: Estimate) -> dict[str, float]:
    """One that is left out is zero."""
    items, group_items = math.prod(work.gsize), math.prod(work.lsize)
    counts = {name: count for name, count in _counts(work).items() if count > 0}
    operations, trips = max(sum(work.operations.values()), 1), max(work.loop_trips, 1)
    groups, width = items // group_items, work.gsize[0]
    return {
        **ratios_of(work, estimate),
        **{f"each.{name}": math.log1p(count / items) for name, count in counts.items()},
        **{f"has.{name}": 1.0 for name in counts},
        **{f"share.{k}": math.sqrt(n / operations) for k, n in work.operations.items()},
        **{f"trip.{name}": math.log1p(count / trips) for name, count in work.carried.items()},
        **{name: math.log1p(getattr(work, name)) for name in _SIZES},
        **{name: float(getattr(work, name)) for name in _FLAGS},
        f"dimensions.{len(work.gsize)}": 1.0,
        f"groups.{min(groups, 6)}": 1.0,
        "groups": math.log(groups),
        "group_items": math.log(group_items),
        "width": math.log(width),
        # Rows whose length is a multiple of a large power of two share the caches' sets.
        "width_twos": math.log(width & -width) * (len(work.gsize) > 1),
        "is_narrow": float(max(work.gsize) < _NARROW),
        "busy": math.log(estimate.busy_ns + 1),
        "trip": math.log1p(operations / trips) * (work.loop_trips > 0),
        "choices": math.log1p(max(work.branches - work.loop_trips, 0) / items),
        "lines_a_request": math.log1p(work.global_lines / max(work.global_requests, 1)),
        "imbalance": math.log(max(work.imbalance, 1)),
        "contention": math.log1p(work.atomic_contention),
    }
