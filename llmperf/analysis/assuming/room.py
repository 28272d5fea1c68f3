"""Shrink guesses with which a kernel would overrun its arrays, or a device's memory."""

import math
from collections.abc import Mapping

from llmperf.analysis.assuming.draft import SMALL, Draft, power_of_two
from llmperf.analysis.outline import Access

# What every device has of each.
_ROOM_BYTES = {"local": 32 << 10, "constant": 64 << 10}
# For one buffer: an eighth of a small device's memory, unless the launch itself is that large.
_GLOBAL_BYTES, _ITEM_BYTES = 512 << 20, 64
_MAX_ROUNDS = 12


def _room_bytes(draft: Draft, access: Access, sizes: Mapping[int, int]) -> int:
    if access.parameter is None:
        return access.array_bytes or _ROOM_BYTES["local"]
    space = draft.kernel.parameters[access.parameter].space
    in_global = max(_GLOBAL_BYTES, _ITEM_BYTES * draft.launch.items)
    return sizes.get(access.parameter) or _ROOM_BYTES.get(space, in_global)


def _worst(draft: Draft, sizes: Mapping[int, int]) -> tuple[float, set[str]]:
    """How many times over its room an access reaches, and the guesses that could help it."""
    outline, worst = draft.kernel.outline, (1.0, set[str]())
    guessed = {key for key in draft.guessed() if draft.values[key] > SMALL}
    ranges = outline.evaluate(draft.launch, draft.values) if guessed else []
    for access in outline.accesses if guessed else ():
        room, keys = _room_bytes(draft, access, sizes), guessed & draft.roles.keys[access.end]
        if keys and worst[0] < (share := ranges[access.end][1] / room) < math.inf:
            # What the grid strides over is the likeliest of the guesses, so it gives way last.
            for own in filter(None, (keys - draft.roles.spanned, keys)):
                if draft.range_of(access.end, dict.fromkeys(own, SMALL))[1] <= room:
                    worst = share, own
                    break
    return worst


def fit(draft: Draft, sizes: Mapping[int, int]) -> None:
    """`sizes` has the bytes of the buffers that were given, by their positions."""
    for _ in range(_MAX_ROUNDS):
        share, keys = _worst(draft, sizes)
        if not keys:
            return
        # Half of the way, for an index may grow with a scalar's square.
        factor = max(power_of_two(share ** (0.5 / len(keys))), 2)
        draft.values |= {key: max(int(draft.values[key]) // factor, SMALL) for key in keys}
