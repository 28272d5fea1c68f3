"""Global reads and writes. No index is negative, and no two work-items write one place."""

from collections.abc import Sequence
from typing import NamedTuple

from llmperf.corpus.generator.arithmetic import Term
from llmperf.corpus.generator.writer import Writer

_NARROW_SHARE = 0.12
_BINS = (16, 256, 4096)


class Counter(NamedTuple):
    """A loop's counter, which stays from zero to below its limit."""

    name: str
    limit: str


class Place:
    """Where a work-item is in the launch."""

    def __init__(self, out: Writer, dimensions: int, may_leave: bool) -> None:
        self._out, self.is_grid = out, dimensions > 1
        self.axes, self.extents = out.axes(dimensions)
        # A work-item that left would never reach a barrier.
        is_guarded = may_leave and out.rng.random() < 0.8
        for dimension, (axis, extent) in enumerate(zip(self.axes, self.extents, strict=True)):
            out.line(f"int {axis} = get_global_id({dimension});")
            if is_guarded:
                out.scalar(extent)
            else:
                out.line(f"int {extent} = get_global_size({dimension});")
        if is_guarded:
            beyond = (f"{a} >= {n}" for a, n in zip(self.axes, self.extents, strict=True))
            out.line(f"if ({' || '.join(beyond)}) return;")
        self.own = (
            out.variable("other", "int", self.flat(self.axes)) if self.is_grid else self.axes[0]
        )
        self.total = " * ".join(self.extents)

    def flat(self, axes: Sequence[str], extents: Sequence[str] = ()) -> str:
        """The index of a cell, the first axis being the fastest."""
        text = axes[-1]
        for axis, extent in reversed(list(zip(axes[:-1], extents or self.extents, strict=False))):
            text = f"({text}) * {extent} + {axis}" if " " in text else f"{text} * {extent} + {axis}"
        return text

    @property
    def transposed(self) -> str:
        (x, y, *rest), (width, height, *_) = self.axes, self.extents
        return self.flat([y, x, *rest], [height, width])

    def neighbour(self, dimension: int, by: int) -> str:
        axes, axis = list(self.axes), self.axes[dimension]
        edge = f"min({axis} + {by}, {self.extents[dimension]} - 1)"
        axes[dimension] = edge if by > 0 else f"max({axis} - {-by}, 0)"
        return self.flat(axes)


class Accesses:
    def __init__(self, out: Writer, place: Place) -> None:
        self._out, self._place, self._number, self._rng = out, place, out.number, out.rng

    def load(
        self, indices: Sequence[str], role: str = "input", space: str = "global"
    ) -> list[Term]:
        """Elements of a new buffer, which may be of a narrower type."""
        number, out = self._number, self._out
        stored, form = str(number), "{}"
        if self._rng.random() < _NARROW_SHARE:
            stored = self._rng.choice(["uchar", "ushort"]) + stored.removeprefix(number.scalar)
            form = f"convert_{number}({{}})" + f" * {number.constant(1 / 256)}" * number.is_float
        name = out.buffer(role, stored, space=space)
        terms = (Term(form.format(f"{name}[{index}]"), 1.5, form == "{}") for index in indices)
        return list(map(out.keep, terms))

    def through_indices(self, position: str) -> str:
        """Kept in range by the kernel itself, so that any data is safe."""
        indices = self._out.buffer("index", "uint")
        return f"{indices}[{position}] % ({self._place.total})"

    def _stencil(self) -> list[str]:
        place, reach = self._place, self._rng.choice([1, 1, 1, 2, 3])
        steps = [by for by in range(-reach, reach + 1) if by]
        return [
            place.own,
            *(place.neighbour(d, by) for d in range(len(place.axes)) for by in steps),
        ]

    def _outside_loops(self, form: str) -> list[str]:
        place, own, rng = self._place, self._place.own, self._rng
        if form == "stencil":
            return self._stencil()
        if form == "strided":
            if rng.random() < 0.5:
                return [f"{own} * {self._out.scalar(self._out.name('stride'))}"]
            stride = rng.choice([2, 3, 4, 8, 16])
            return [f"{stride} * {own} + {i}" for i in range(rng.randint(1, min(stride, 4)))]
        if form == "gathered":
            return [self.through_indices(own)]
        forms = {
            "broadcast": str(rng.randrange(4)),
            "reversed": f"{place.total} - 1 - {own}",
            "coarse": f"{own} / {rng.choice([2, 4, 32])}",
            "hashed": f"((uint){own} * 2654435761u >> 7) % ({place.total})",
            "transposed": place.transposed if place.is_grid else own,
            "by_row": place.axes[-1],
            "by_column": place.axes[0],
        }
        return [forms.get(form, own)]

    def read(self, form: str, counters: Sequence[Counter]) -> list[Term]:
        if not counters:
            return self.load(self._outside_loops(form))
        place, own = self._place, self._place.own
        names, limits = zip(*counters[:-3:-1], strict=True)  # the innermost two, inner first
        trip, trips = place.flat(names, limits), " * ".join(limits)
        column = (
            f"({trip}) * {place.total} + {own}"
            if " " in trip
            else f"{trip} * {place.total} + {own}"
        )
        if form == "table":
            return self.load([trip], "table", self._rng.choice(["global", "constant"]))
        if form == "indirect":
            return self.load([self.through_indices(column)])
        x, y = place.axes[0], place.axes[-1]
        forms = {
            "row": f"{own} * {trips} + {trip}",
            "column": column,
            "window": f"{own} + {trip}",
            "left_matrix": f"{y} * {trips} + {trip}",
            "right_matrix": f"{names[0]} * {place.extents[0]} + {x}",
            "patch": f"({y} + {names[-1]}) * {place.extents[0]} + {x} + {names[0]}",
        }
        return self.load([forms[form]])

    def write(self, form: str, value: Term) -> None:
        out, number, own, rng = self._out, self._number, self._place.own, self._rng
        if form in ("histogram", "count"):
            first, bins = (
                number.first(out.keep(value).text),
                out.buffer("bins", "uint", is_written=True),
            )
            key = (
                f"(uint)(fabs({first}) * {number.constant(997)})"
                if number.is_float
                else f"(uint){first}"
            )
            guard = f"if (({key} & 7u) == 0) " * (form == "count")
            out.line(
                f"{guard}atomic_inc(&{bins}[{0 if guard else f'{key} % {rng.choice(_BINS)}u'}]);"
            )
            return
        value, name = out.keep(value), out.buffer("output", number, is_written=True)
        if form == "several":
            count = rng.choice([2, 3, 4])
            for i in range(count):
                index = (
                    f"{count} * {own} + {i}" if count % 2 else f"{i} * {self._place.total} + {own}"
                )
                out.line(f"{name}[{index}] = {value.text} * {number.constant(i + 2)};")
            return
        index = f"{rng.choice([2, 4, 16])} * {own}" if form == "strided" else own
        index = self._place.transposed if form == "transposed" else index
        out.line(f"{name}[{index}] {'+=' if form == 'in_place' else '='} {value.text};")
