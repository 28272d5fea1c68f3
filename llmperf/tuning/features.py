"""Configurations as points, near each other where their times are likely to be."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from llmperf.physics.model import Floats
from llmperf.tuning.space import Ints, Space, Value

_MOST_KINDS = 16


def _readings(values: Sequence[Value]) -> Iterator[ArrayLike]:
    """Ways to read one parameter's values as numbers."""
    numbers = [own for own in values if not isinstance(own, str)]
    if len(numbers) < len(values):
        yield from ([own == kind for own in values] for kind in values[1:_MOST_KINDS])
        return
    yield np.log(numbers) if min(numbers) > 0 else np.argsort(np.argsort(numbers))
    # Hardware works in powers of two, so 64 may be more like 128 than like 80.
    if all(isinstance(own, int) and own > 0 for own in numbers):
        twos = [math.log2(int(own) & -int(own)) for own in numbers]
        if any(2**power != own for power, own in zip(twos, numbers, strict=True)):
            yield np.minimum(twos, 6)
            yield [2**power == own for power, own in zip(twos, numbers, strict=True)]


def points_of(space: Space, rows: Ints) -> Floats:
    """[row, feature], each from 0 to 1."""
    columns = [
        np.array(reading, float)[space.rows[rows, i]]
        for i, values in enumerate(space.params.values())
        for reading in _readings(values)
    ]
    scaled = [(own - own.min()) / np.ptp(own) for own in columns if np.ptp(own)]
    return np.array(scaled).reshape(-1, len(rows)).T
