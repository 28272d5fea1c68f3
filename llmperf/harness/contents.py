"""Seeded contents for a buffer."""

import numpy as np
from numpy.typing import NDArray

from llmperf.arguments import FLOAT_RANGE, Buffer, Parameter

# Drawing numbers costs more than most launches, so plain data repeats after this many elements.
# It is prime, so that no power-of-two pitch lines up with it.
_PERIOD = 65_521


def fill(into: NDArray[np.uint8], parameter: Parameter, buffer: Buffer, seed: list[int]) -> None:
    """Write the buffer's contents over `into`, which starts as zeros."""
    if buffer.data is not None:
        into[:] = np.frombuffer(buffer.data, np.uint8)
        return
    rng = np.random.default_rng(seed)
    stride = parameter.size_bytes
    elements = len(into) // stride
    # Repeated indices would fall into the cache, and offsets have to keep rising.
    is_index = buffer.step or buffer.high > 256
    count = elements if is_index else min(elements, _PERIOD)
    for field in parameter.fields if count else ():
        dtype = np.dtype(field.dtype)
        shape = (count, field.count)
        view = np.ndarray(shape, dtype, into.data, field.offset, (stride, dtype.itemsize))
        if not field.is_integer:
            view[:] = rng.uniform(*FLOAT_RANGE, shape)
            continue
        most = int(np.iinfo(dtype).max)
        if buffer.step:
            starts = np.arange(count)[:, None] * buffer.step
            view[:] = np.minimum(starts + rng.integers(0, buffer.step, shape), min(most, 2**62))
        else:
            view[:] = rng.integers(buffer.low, min(buffer.high, most + 1), shape, dtype)
    period = count * stride
    for start in range(period, len(into), period) if period else ():
        into[start : start + period] = into[: min(period, len(into) - start)]
