"""The work that a launch would do if its source were changed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from llmperf.analysis.counting.warps import SECTOR_BYTES
from llmperf.analysis.ir.nodes import Place
from llmperf.work import Work

WARP = 32
# A waste of this factor is glaring, in code that is this share of its kind.
GLARING, MUCH = 4, 0.25
# By the fields of `Work`, an entry of a dict as "instructions.fp64".
Changes = Mapping[str, float]


class Suspect(NamedTuple):
    """A fault that is reported if mending it gains enough."""

    kind: str
    places: tuple[Place, ...]  # the worst first; none for a fault of the launch
    text: str
    advice: str
    mended: Work
    is_glaring: bool = False  # worth a word even where it costs little


def groups_of(work: Work) -> int:
    return math.prod(work.gsize) // math.prod(work.lsize)


def times(changes: Changes, factor: float) -> Changes:
    return {name: count * factor for name, count in changes.items()}


def edited(work: Work, changes: Iterable[Changes]) -> Work:
    """With the changes added. No count falls below zero."""
    sums: dict[str, float] = defaultdict(float)
    for own in changes:
        for name, change in own.items():
            sums[name] += change
    fields: dict[str, Any] = {}
    for name, change in sums.items():
        field, _, key = name.partition(".")
        before = getattr(work, field)
        if not key:
            fields[field] = max(before + change, 0)
        elif (count := before.get(key, 0) + change) >= 1:
            fields.setdefault(field, dict(before))[key] = count
        else:
            fields.setdefault(field, dict(before)).pop(key, None)
    return replace(work, **fields)


def within_sectors(work: Work) -> Work:
    """With footprints that are no larger than what is asked for."""
    stored = work.global_store_sectors * SECTOR_BYTES
    asked = work.global_sectors * SECTOR_BYTES
    # An atomic reads what it writes, and counts among the stores.
    loaded = asked if work.global_atomics else max(asked - stored, 0)
    return replace(
        work,
        read_footprint_bytes=min(work.read_footprint_bytes, loaded),
        write_footprint_bytes=min(work.write_footprint_bytes, stored),
        footprint_bytes=min(work.footprint_bytes, asked),
        group_footprint_bytes=min(work.group_footprint_bytes, math.ceil(asked / groups_of(work))),
    )


def with_idle_lanes_gone(before: Work, after: Work) -> Work:
    """`after` has the same work-items' instructions in fewer warps'."""
    fewer = sum(after.instructions.values()) / max(sum(before.instructions.values()), 1)
    return replace(after, divergence=max(1 - (1 - before.divergence) / max(fewer, 1 / WARP), 0))
