"""What the physical model makes of a launch: each resource's busy time, and each line's share."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from llmperf.explaining.edits import Changes, edited, times
from llmperf.gpus import Gpu
from llmperf.physics import starting
from llmperf.physics.figures import Case
from llmperf.physics.hardware import Hardware, loads_of
from llmperf.physics.model import Floats
from llmperf.shipped.model import shipped
from llmperf.shipped.table import Table
from llmperf.work import Counts, Line, Work

# A line's share is the slope of the time against its counts, taken over this small step.
_STEP = 0.01


class Physical:
    """Smooth in the counts, unlike a model's learnt corrections."""

    def __init__(self, hardware: Hardware, protocol: str) -> None:
        self._hardware, self._protocol = hardware, protocol

    def times(self, works: Sequence[Work]) -> tuple[Floats, Floats, dict[str, Floats]]:
        """The fixed costs, the busy times, and the resources' own."""
        if isinstance(gpu := self._hardware, Gpu):
            table = Table.of([Case(work, gpu, self._protocol) for work in works])
            return shipped().fast.centre.constants.times(table)[:3]
        physics = starting.physics(self._hardware, None)
        found = [physics.estimate(loads_of(work, self._hardware)) for work in works]
        names = found[0].resources_ns
        resources = {name: np.array([own.resources_ns[name] for own in found]) for name in names}
        busy_ns = np.array([own.busy_ns for own in found])
        return np.full(len(works), physics.fixed_ns), busy_ns, resources

    def parts_ns(self, works: Sequence[Work]) -> dict[str, Floats]:
        """The resources' busy times, with the fixed cost as "launch"."""
        fixed_ns, _, resources_ns = self.times(works)
        return resources_ns | {"launch": fixed_ns}

    def line_shares(self, work: Work) -> list[float]:
        """In the order of `work.lines`. They sum to one."""
        weights = [_weights(work, line) for line in work.lines]
        totals = {name: sum(own[name] for own in weights) for name in weights[0]} if weights else {}
        lighter = []
        for line, own in zip(work.lines, weights, strict=True):
            parts = {k: getattr(work, k) * v / totals[k] for k, v in own.items() if totals[k]}
            lighter.append(edited(work, [times(_counts(line), -_STEP), times(parts, -_STEP)]))
        busy_ns = self.times([work, *lighter])[1]
        slopes = (busy_ns[0] - busy_ns[1:]).clip(0, None)
        return list((slopes / (slopes.sum() or 1)).tolist())


def _counts(line: Line) -> Changes:
    counts: dict[str, float] = {}
    for field in fields(Counts):
        if isinstance(own := getattr(line, field.name), dict):
            counts |= {f"{field.name}.{key}": count for key, count in own.items()}
        elif own:
            counts[field.name] = own
    return counts


def _weights(work: Work, line: Line) -> dict[str, float]:
    """By which lines share the figures that only the whole launch has."""
    loaded, stored = line.global_sectors - line.global_store_sectors, line.global_store_sectors
    read = min(32 * loaded, work.read_footprint_bytes)
    written = min(32 * stored, work.write_footprint_bytes)
    return {
        "read_footprint_bytes": read,
        "write_footprint_bytes": written,
        "footprint_bytes": read + written,
        "group_footprint_bytes": read + written,
        "atomic_contention": line.global_atomics,
        "chain_operations": sum(line.instructions.values()) - line.instructions.get("memory", 0),
        "chain_local_loads": line.local_load_bytes + 4 * line.barriers,
        "chain_global_loads": line.global_requests * bool(loaded),
    }
