"""The counts that the language model learns to read off a text, and a `Work` made of them."""

import math

import numpy as np

from llmperf.core import Launch
from llmperf.physics.model import Floats
from llmperf.work import Work

_PIPES = ("fp32", "fp64", "int", "special", "memory", "control")
_FOR_A_WARP = (
    *("global_requests", "global_sectors", "global_store_sectors", "global_lines"),
    *("local_requests", "local_passes"),
)
_FOR_AN_ITEM = (
    *("read_footprint_bytes", "write_footprint_bytes", "loop_trips", "barriers", "global_atomics"),
)
_AS_THEY_ARE = ("chain_operations", "chain_local_loads", "chain_global_loads", "registers")
AMOUNTS = (*_PIPES, *_FOR_A_WARP, *_FOR_AN_ITEM, *_AS_THEY_ARE)
LAUNCH_NUMBERS = 6
# Beyond any amount that was learnt from, so that odd text cannot give an absurd time.
_MOST_LOG = 14.0


def launch_numbers(launch: Launch) -> list[float]:
    """Logs, of about unit size."""
    gsize, lsize = (*launch.gsize, 1, 1), (*(launch.lsize or ()), 1, 1)
    sizes = launch.items, gsize[0], gsize[1], gsize[2], launch.group_items, lsize[1]
    usual = 2**18, 2**14, 4, 1, 128, 2
    return [math.log(size / own) / 3 for size, own in zip(sizes, usual, strict=True)]


def _warps(launch: Launch) -> int:
    return launch.items // launch.group_items * -(-launch.group_items // 32)


def amounts_of(work: Work) -> Floats:
    """Logs of one more than each, in the order of `AMOUNTS`."""
    launch = Launch(work.gsize, work.lsize)
    warps = _warps(launch)
    own = [work.instructions.get(pipe, 0) / warps for pipe in _PIPES]
    own += [getattr(work, name) / warps for name in _FOR_A_WARP]
    own += [getattr(work, name) / launch.items for name in _FOR_AN_ITEM]
    return np.log1p(own + [getattr(work, name) for name in _AS_THEY_ARE]).clip(0, _MOST_LOG)


def imagined_work(amounts: Floats, launch: Launch, local_bytes: int) -> Work:
    own = dict(zip(AMOUNTS, np.expm1(amounts.clip(0, _MOST_LOG)).tolist(), strict=True))
    counts = {name: round(own[name] * _warps(launch)) for name in (*_PIPES, *_FOR_A_WARP)}
    counts |= {name: round(own[name] * launch.items) for name in _FOR_AN_ITEM}
    counts["global_sectors"] = max(counts["global_sectors"], counts["global_store_sectors"])
    footprint = counts["read_footprint_bytes"] + counts["write_footprint_bytes"]
    return Work(
        instructions={pipe: counts.pop(pipe) for pipe in _PIPES},
        **counts,
        global_store_bytes=32 * counts["global_store_sectors"],
        kernel="",
        language="",
        gsize=launch.gsize,
        lsize=launch.lsize or (1,),
        footprint_bytes=footprint,
        group_footprint_bytes=footprint * launch.group_items // launch.items,
        atomic_contention=0,
        local_bytes=local_bytes,
        registers=min(max(round(own["registers"]), 8), 64),
        divergence=0,
        imbalance=1,
        chain_operations=own["chain_operations"],
        chain_local_loads=own["chain_local_loads"],
        chain_global_loads=own["chain_global_loads"],
        data_branches=False,
        data_loops=False,
        data_addresses=False,
        data_made_up=False,
        lines=(),
        args={},
        assumed=(),
        warnings=(),
    )
