"""Values for the scalars that a launch leaves open, from their use and from their names."""

import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from llmperf.analysis.outline import Bound, Outline
from llmperf.analysis.unit import Kernel
from llmperf.arguments import FLOAT_RANGE
from llmperf.core import Launch

GLOBAL_IDS = ("get_global_id", "get_group_id")
# Names that overrule use: a radius is compared with the global id, yet is small.
_SMALL_BY_NAME = (
    (r"(\w+_)?(offset|off|start|begin|base|first)(_\w+)?", (0, 0)),
    (r"inc_?[a-z]?", (1, 1)),
    (r"(\w+_)?(radius|pad|padding|halo|border|margin)(_\w+)?", (1, 4)),
    (r"(k|kernel|filter|mask|pool|window)_?(size|width|height|w|h)", (2, 7)),
)
_EXTENT_NAMES = (
    r"w|(\w+_)?(width|cols|columns|pitch)|nx|ld[a-z]?",
    r"h|(\w+_)?(height|rows)|ny",
    r"(\w+_)?depth|nz",
)
TOTAL_NAMES = r"n|(\w+_)?(size|len|length|count|total|elements|items)"
# The most trips for each scalar that bounds a loop, by how many do: nests multiply them.
_MAX_TRIPS = (256, 256, 64, 16)
# Not one, which would leave whatever it multiplies as it was.
USUAL_FLOAT = 0.75


class Chosen(NamedTuple):
    values: dict[str, float]  # of every scalar, by its name in the outline
    from_launch: set[str]  # those that were solved for, so that every work-item works


def draw(low: int, high: int, rng: random.Random | None) -> int:
    """Log-uniform between the limits; their geometric middle if there is no `rng`."""
    return low if low == high else round(low * (high / low) ** (rng.random() if rng else 0.5))


def slots(kernel: Kernel) -> Iterator[tuple[str, str, str, int, int]]:
    """Each scalar passed by value: its outline name, own name, dtype, parameter and offset."""
    for position, parameter in enumerate(kernel.parameters):
        for field in parameter.fields if parameter.space == "private" else ():
            item_bytes = int(re.sub(r"\D", "", field.dtype)) // 8
            for i in range(field.count):
                component = "xyzw"[i] if field.count in (2, 4) else str(i)
                path = [field.name, component if field.count > 1 else ""]
                key = ".".join(filter(None, [str(position), *path]))
                name = field.name.rpartition(".")[2] or parameter.name
                yield key, name, field.dtype, position, field.offset + i * item_bytes


def integer_names(kernel: Kernel) -> dict[str, str]:
    """In snake case, by their names in the outline."""
    return {
        key: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        for key, name, dtype, _, _ in slots(kernel)
        if not dtype.startswith("float")
    }


def small_range(name: str) -> tuple[int, int] | None:
    return next((limits for pattern, limits in _SMALL_BY_NAME if re.fullmatch(pattern, name)), None)


def _pitches(outline: Outline) -> Iterator[Bound]:
    """`row * pitch + column` says that the column stays below the pitch."""
    for operation, *operands in outline.nodes:
        for product, column in (operands, operands[::-1]) if operation == "+" else ():
            if outline.nodes[product][0] == "*":
                _, left, right = outline.nodes[product]
                for row, pitch in ((left, right), (right, left)):
                    if outline.sources(row, *GLOBAL_IDS) - outline.sources(column, *GLOBAL_IDS):
                        yield Bound(column, pitch, False)


def _id_bounds(outline: Outline) -> list[Bound]:
    """Where scalars alone bound a global id; the plainest first."""
    found = [
        bound
        for bound in (*outline.bounds, *_pitches(outline))
        if outline.sources(bound.small, *GLOBAL_IDS)
        and not outline.sources(bound.small, "load")
        and {kind for kind, _ in outline.inputs[bound.large]} == {"scalar"}
    ]
    return sorted(found, key=lambda bound: len(outline.inputs[bound.small]))


def guards(outline: Outline) -> list[Bound]:
    """Where a branch compares a global id with scalars."""
    return [b for b in _id_bounds(outline) if not b.is_loop and b in outline.bounds]


def swept(outline: Outline) -> set[str]:
    """The scalars up to which a loop runs from a global id."""
    loops = (bound for bound in _id_bounds(outline) if bound.is_loop)
    return {key for bound in loops for key in outline.sources(bound.large, "scalar")}


def loop_limits(outline: Outline) -> set[str]:
    return {key for b in outline.bounds if b.is_loop for key in outline.sources(b.large, "scalar")}


def lengthens_a_loop(outline: Outline, launch: Launch, key: str) -> bool:
    """As a loop's limit does, and a divisor of that limit does not."""
    values = dict.fromkeys(loop_limits(outline), _MAX_TRIPS[0])
    before, after = (outline.evaluate(launch, values | {key: n * _MAX_TRIPS[0]}) for n in (1, 4))
    return any(b.is_loop and after[b.large][1] > before[b.large][1] for b in outline.bounds)


def extents(outline: Outline) -> dict[str, bool]:
    """The scalars that bound a global id, and whether a loop strides on up to each."""
    bounds = reversed(_id_bounds(outline))
    return {key: b.is_loop for b in bounds for key in outline.sources(b.large, "scalar")}


def needs_equal_sides(outline: Outline) -> bool:
    """Whether one scalar bounds several dimensions, as the order of a square matrix does."""
    dimensions: dict[frozenset[str], set[int]] = {}
    for bound in _id_bounds(outline):
        if len(own := outline.sources(bound.small, *GLOBAL_IDS)) == 1:
            scalars = frozenset(outline.sources(bound.large, "scalar"))
            dimensions.setdefault(scalars, set()).update(own)
    return any(len(found) > 1 for found in dimensions.values())


def _covering(
    outline: Outline, launch: Launch, values: Mapping[str, float], bound: Bound, keys: set[str]
) -> int | None:
    """One value for all of `keys` with which about every work-item passes the bound."""
    need = outline.evaluate(launch, values)[bound.small][1] + 1
    if not 1 <= need < math.inf:
        return None

    def reach(value: int) -> float:
        return outline.evaluate(launch, {**values, **dict.fromkeys(keys, value)})[bound.large][1]

    # `i < n - 1` leaves out a border on purpose: n is still the global size.
    if need * 0.75 <= reach(int(need)) <= need * 1.25:
        return int(need)
    low, high = 1, int(need) * 64
    if reach(high) < need:
        return None
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if reach(middle) >= need else (middle + 1, high)
    return low


def by_name(name: str, sides: Sequence[int]) -> int | None:
    """The side that is called so. The width comes first."""
    if len(sides) > 1:
        for pattern, size in zip(_EXTENT_NAMES, sides, strict=False):
            if re.fullmatch(pattern, name):
                return size
    return None


def _settled_first(
    outline: Outline, launch: Launch, names: Mapping[str, str], shares: Sequence[set[str]]
) -> list[str]:
    """Of scalars that share a bound, those that a loop or a name tells of. One is always left."""
    limits = loop_limits(outline) - swept(outline)
    first: list[str] = []
    for keys in shares:
        # One that is alone in another bound is solved there.
        left = [key for key in names if key in keys and key not in first and {key} not in shares]
        known = [key for key in left if key in limits]
        known += [key for key in left if key not in limits and by_name(names[key], launch.gsize)]
        first += known[: len(keys - {*first}) - 1]
    return first


def choose_scalars(
    kernel: Kernel, launch: Launch, given: Mapping[str, float], rng: random.Random | None
) -> Chosen:
    outline, values = kernel.outline, dict(given)
    for key, _, dtype, _, _ in slots(kernel):
        if dtype.startswith("float"):
            values.setdefault(key, round(rng.uniform(*FLOAT_RANGE), 2) if rng else USUAL_FLOAT)
    names = {key: name for key, name in integer_names(kernel).items() if key not in values}
    for key, name in names.items():
        if limits := small_range(name):
            values[key] = draw(*limits, rng)

    def open_in(bound: Bound) -> set[str]:
        return outline.sources(bound.large, "scalar") & names.keys() - values.keys()

    id_bounds = sorted(
        _id_bounds(outline), key=lambda b: (len(outline.inputs[b.small]), len(open_in(b)))
    )
    bounding, counts = extents(outline).keys(), loop_limits(outline)
    max_trips = _MAX_TRIPS[min(len(counts - bounding), len(_MAX_TRIPS) - 1)]

    def settle(key: str, is_count: bool) -> int:
        if (size := by_name(names[key], launch.gsize)) is not None:
            return size
        if is_count:
            return draw(4, max_trips, rng)
        if re.search(r"bins|buckets", names[key]):
            return 256
        if re.fullmatch(TOTAL_NAMES, names[key]):
            return launch.items
        return int(2 ** draw(1, 3, rng))  # a power of two suits strides, stages and masks alike

    for key in names:
        if key not in values and key not in bounding:
            values[key] = settle(key, key in counts)
    from_launch: set[str] = set()
    for key in _settled_first(outline, launch, names, list(map(open_in, id_bounds))):
        values[key] = settle(key, lengthens_a_loop(outline, launch, key))
        from_launch |= {key} if by_name(names[key], launch.gsize) else set()
    for bound in id_bounds:
        if (keys := open_in(bound)) and (value := _covering(outline, launch, values, bound, keys)):
            # A loop that starts at the id strides over more elements than there are work-items.
            rounds = draw(1, 16, rng) if bound.is_loop and rng else 1
            values |= dict.fromkeys(keys, value * rounds)
            from_launch |= set() if bound.is_loop else keys
    for key in names:
        if key not in values:
            values[key] = settle(key, key in counts)
    # A loop that strides by the launch's size covers any length, though a guard stands before it.
    if any(operation in ("get_global_size", "get_num_groups") for operation, *_ in outline.nodes):
        from_launch -= swept(outline)
    return Chosen(values, from_launch)
