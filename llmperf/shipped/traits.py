"""What the learnt corrections see of a case: ratios and kinds, and few absolute sizes."""

import numpy as np

from llmperf.physics.gpu_time import Times
from llmperf.physics.model import Floats
from llmperf.shipped.table import Table

_AS_THEY_ARE = (
    *("caches_loads", "operation_cycles", "memory_lanes", "is_read_only", "gathers", "is_cuda"),
    *("divergence", "imbalance", "registers", "made_up_branches", "made_up_loops", "dimensions"),
    *("group_width", "width_twos", "divisions", "group_warps", "source_lines"),
)
_PIPES = ("fp32", "fp64", "fp16", "int", "special", "memory", "control")
_IN_THE_MIX = (
    *(*_PIPES, "trips", "barriers"),
    *("int_products", "conversions", "shuffles", "private_requests", "constant_requests"),
    *("global_requests", "local_requests", "atomic_requests"),
)


def traits_of(table: Table, times: Times) -> dict[str, Floats]:
    f, total_ns = table.figures, times.fixed_ns + times.busy_ns
    warps, slots = f["groups"] * f["group_warps"], 1 + np.sum([f[p] for p in _PIPES], 0)
    moved = f["asked_bytes"] + f["stored_bytes"]

    def ratio(part: Floats, whole: Floats) -> Floats:
        return np.asarray(np.log((part + 1) / (whole + 1)))

    return {
        **{f"share.{name}": own / total_ns for name, own in times.resources_ns.items()},
        **{f"mix.{name}": f[name] / slots for name in _IN_THE_MIX},
        **{name: f[name] for name in _AS_THEY_ARE},
        **times.state,
        "share.fixed": times.fixed_ns / total_ns,
        "groups_a_unit": np.log(f["groups"] / f["units"]),
        "warp_slots": ratio(slots, warps),
        "warp_trips": ratio(f["trips"], warps),
        "trip_slots": ratio(slots, f["trips"] + warps),
        "item_bytes": ratio(f["footprint_bytes"], f["items"]),
        "reuse": ratio(moved, f["footprint_bytes"]),
        "stored_share": f["stored_bytes"] / (moved + 1),
        "sectors": moved / 32 / (f["global_requests"] + 1),
        "lines": f["global_lines"] / (f["global_requests"] + 1),
        "irregular": f["irregular_requests"] / (f["global_requests"] + 1),
        "load_fill": ratio(f["global_load_bytes"], f["asked_bytes"]),
        "store_fill": ratio(f["global_store_bytes"], f["stored_bytes"]),
        "conflicts": f["conflicts"] / (f["local_passes"] + 1),
        "contention": np.log1p(f["atomic_contention"]),
        "chain_loads": f["chain_global_loads"] * warps / (f["global_requests"] + 1),
        "chain_operations": f["chain_operations"] * warps / slots,
        "in_l1": ratio(f["group_footprint_bytes"], f["l1_bytes"]),
        "in_l2": ratio(f["footprint_bytes"], f["l2_bytes"]),
        "local_bytes": np.log1p(f["local_bytes"]),
        "balance": np.log(f["units"] / f["cycle_ns"] / f["bandwidth_gbs"]),
    }
