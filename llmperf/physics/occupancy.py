"""How many groups a GPU's unit holds at once."""

import math
from typing import NamedTuple

from llmperf.gpus import Gpu
from llmperf.work import Work

# Registers are handed out in blocks of this many a work-item, and no work-item gets more.
_REGISTER_BLOCK, _MOST_REGISTERS = 8, 255


class Occupancy(NamedTuple):
    groups: int  # resident on a unit
    limit: str  # what keeps it from holding more


def occupancy(work: Work, gpu: Gpu) -> Occupancy:
    lanes = -(-math.prod(work.lsize) // gpu.warp_size) * gpu.warp_size
    registers = -(-min(work.registers, _MOST_REGISTERS) // _REGISTER_BLOCK) * _REGISTER_BLOCK
    limits = {
        "work-items": gpu.max_threads_per_unit // lanes,
        "groups": gpu.max_groups_per_unit,
        "registers": gpu.registers_per_unit // (lanes * registers),
        "local memory": gpu.local_bytes_per_unit // max(work.local_bytes, 1),
    }
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(max(limits[limit], 1), limit)
