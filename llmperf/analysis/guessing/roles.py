"""Unknown numbers by their use: sizes, the ends of rows, counts and indices.

Each is made as large as the launch and the buffers suggest, since a program allocates what it uses.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from llmperf.analysis.facts.code import Code
from llmperf.analysis.facts.endings import bare, is_ordered
from llmperf.analysis.facts.requests import split_address
from llmperf.analysis.guessing.forms import Form, Forms, Setting, is_uniform
from llmperf.analysis.ir.nodes import Instruction
from llmperf.analysis.running.fills import Fill, Indices, Rows, Spread

# The length of a row or a loop of which the buffers say nothing.
_USUAL_COUNT = 8
# Room for more than this was made for the worst case, and is seldom filled.
_LONG_ROW = 256
_MAX_SIZES, _MAX_MEMBERS = 4, 16
# With fewer rows than this, uneven ones would not average out.
_FEW_ROWS = 16


class Member(NamedTuple):
    """The same part of each element of an array. With no stride it is a single variable."""

    array: Hashable
    stride_bytes: int
    offset_bytes: int


def _multiple(code: Code, index: Instruction | None) -> tuple[int, int]:
    """The 3 and the 1 of an index such as `3 * i + 1`."""
    found, added = index and bare(code, index.result), 0
    if found and found.op in ("add", "or") and isinstance(number := found.args[1].value, int):
        found, added = bare(code, found.args[0]), number
    if found and found.op in ("mul", "shl") and isinstance(number := found.args[1].value, int):
        factor = number if found.op == "mul" else 1 << number
        if 1 < factor <= _MAX_MEMBERS:
            return factor, added
    return 1, 0


def member_of(code: Code, load: Instruction) -> Member:
    (base, *indices), offset = split_address(code, load.args[0])
    array = code.regions.of(load.args[0]) or base
    if not indices and is_uniform(code, load.args[0]):
        return Member(array, 0, offset)
    stride = 0
    for index, scale in indices:
        factor, added = _multiple(code, code.made_by.get(index))
        stride, offset = math.gcd(stride, factor * scale), offset + added * scale
    stride = max(stride, load.type.size)
    return Member(array, stride, offset % stride)


class Use(NamedTuple):
    """An access whose address moves with a member."""

    address: Form
    slope: float
    size_bytes: int


class Roles:
    def __init__(self, setting: Setting, members: dict[Instruction, Member]) -> None:
        self._setting, self._code, self._members = setting, setting.code, members
        self._loads = {member: load for load, member in members.items()}
        self._values = dict.fromkeys(self._loads, 1.0)  # the largest of each, once it is chosen
        self._fills: dict[Member, Fill] = {}
        self._look()

    def _look(self) -> None:
        assumed = {load: self._values[member] for load, member in self._members.items()}
        self._seen, self._forms = dict(self._values), Forms(self._setting, assumed)
        self._uses: dict[Member, list[Use]] = defaultdict(list)
        for access in self._code.accesses:
            sizes = [self._setting.contents.sizes[i] for i in self._code.regions.of(access.args[0])]
            address = self._forms.of(access.args[0])
            for member, slope in self._slopes(address).items():
                self._uses[member].append(Use(address, slope, max(sizes, default=0)))

    def _refresh(self) -> None:
        if self._seen != self._values:
            self._look()

    def _slopes(self, form: Form) -> dict[Member, float]:
        slopes: dict[Member, float] = defaultdict(float)
        for load, slope in form.loads.items():
            slopes[self._members[load]] += slope
        return {member: slope for member, slope in slopes.items() if slope > 0}

    def _is_uniform(self, member: Member) -> bool:
        return is_uniform(self._code, self._loads[member].args[0])

    def _is_argument(self, load: Instruction) -> bool:
        return bool(self._code.regions.of(load.args[0]) & self._setting.contents.buffers.keys())

    def _open(self, members: Iterable[Member]) -> list[Member]:
        return [member for member in dict.fromkeys(members) if member not in self._fills]

    def _set(self, member: Member, low: float, high: float) -> None:
        self._fills[member], self._values[member] = Spread(low, high), high

    def _guards(self) -> Iterator[Form]:
        """For each test such as `i < n`, by how much `n` exceeds the last `i`."""
        for test in filter(is_ordered, self._setting.steps):
            gap = self._forms.of(test.args[0]).plus(self._forms.of(test.args[1]), -1)
            if gap.loads and gap.positions:
                yield Form().plus(gap, -math.copysign(1, max(gap.positions, key=abs)))

    def _neighbours(self) -> Iterator[Form]:
        """Each `p[i + 1] - p[i]` that is worked out or tested, where `p` holds indices."""
        for found in self._setting.steps:
            if found.op == "sub" or is_ordered(found):
                gap = self._forms.of(found.args[0]).plus(self._forms.of(found.args[1]), -1)
                if len(gap.loads) != 2 or sum(gap.loads.values()) != 0:
                    continue
                first, second = gap.loads
                apart = self._forms.of(second.args[0]).plus(self._forms.of(first.args[0]), -1)
                member = self._members[first]
                is_next = not apart.slopes and abs(apart.value) == member.stride_bytes
                if is_next and member == self._members[second] and self._uses[member]:
                    yield gap

    def _integers(self, form: Form, sign: int) -> list[Member]:
        loads = (load for load, slope in form.loads.items() if slope * sign > 0)
        return [self._members[load] for load in loads if load.type.kind == "int"]

    def _room(self, member: Member, use: Use) -> float:
        """How many values keep the access in its buffer, and in its own row of that."""
        rest = use.address.value - use.slope * self._seen[member]
        pitches = [s for other, s in self._slopes(use.address).items() if other != member]
        pitches = pitches * (not self._is_uniform(member))
        if rest > use.size_bytes / 4:
            pitches += use.address.positions
        pitch = min((own for own in pitches if own > use.slope), default=use.size_bytes - rest)
        return pitch / use.slope

    def _capacity(self, member: Member) -> float:
        """Zero if no buffer of a known size says."""
        rooms = (self._room(member, use) for use in self._uses[member] if use.size_bytes)
        return min((room for room in rooms if room >= 1), default=0)

    def _entries(self, member: Member) -> float:
        if not member.stride_bytes:
            return 1
        address = self._loads[member].args[0]
        sizes = (self._setting.contents.sizes[i] for i in self._code.regions.of(address))
        if size := max(sizes, default=0):
            return max(size // member.stride_bytes, 1)
        reach = self._forms.of(address)
        is_known = reach.positions and not reach.loads
        return max(reach.value / member.stride_bytes + 1, 1) if is_known else math.inf

    def _rows(self, start: Member, other: Member, part: str) -> None:
        """They share out the arrays that they index."""
        uses = [*self._uses[start], *self._uses[other]]
        total = min((use.size_bytes / use.slope for use in uses if use.size_bytes), default=0)
        rows = max(self._entries(other) - (start == other), 1)
        length = max(total / rows or _USUAL_COUNT, 1)
        for member, own in ((other, part), (start, "start")):
            if member not in self._fills:
                self._fills[member] = Rows(length, member.stride_bytes, own, rows >= _FEW_ROWS)
                self._values[member] = length if own == "length" else total or length

    def _find_rows(self, gaps: list[Form], counts: list[Member]) -> None:
        for gap in gaps:
            for start, end in zip(self._integers(gap, -1), self._integers(gap, 1), strict=False):
                self._rows(start, end, "end")
        for count in self._open(counts):
            for use in self._uses[count] if not self._is_uniform(count) else ():
                for start, slope in self._slopes(use.address).items():
                    if slope == use.slope and start not in counts and not self._is_uniform(start):
                        self._rows(start, count, "length")

    def _extents(self, guards: list[Form]) -> dict[Member, float]:
        """What lets every work-item past the guards."""
        extents: dict[Member, float] = {}
        for gap in guards:
            rising = self._integers(gap, 1)
            if len(rising) == len(gap.loads) and len(own := self._open(rising)) == 1:
                needed = self._seen[own[0]] + (1 - gap.value) / self._slopes(gap)[own[0]]
                extents[own[0]] = max(extents.get(own[0], 1), math.ceil(needed))
        return extents

    def _find_sides(self, guards: list[Form], counts: list[Member]) -> bool:
        """Of a test such as `i < w * h`: all but the last, which takes up what remains."""
        known = len(self._fills)
        for gap in guards:
            sides = self._open(self._integers(gap, 1))
            is_product = len(sides) == len(gap.loads) > 1 and gap.value < 0
            if is_product and all(self._is_uniform(m) and m not in counts for m in sides):
                side = round((1 - gap.value) ** (1 / len(sides)))
                for member in sides[:-1]:
                    self._set(member, side, side)
        return len(self._fills) > known

    def _find_sizes(self, counts: list[Member], extents: dict[Member, float]) -> None:
        """One for the whole launch, as in `__constant__ int n`."""
        for member in filter(self._is_uniform, self._open(extents)):
            if member not in counts:
                self._set(member, extents[member], extents[member])
        sizes = list(filter(self._is_uniform, self._open(counts)))
        for i, member in enumerate(sizes[:_MAX_SIZES]):
            self._refresh()
            # Sizes that multiply each other in an index get equal shares of its buffer.
            partners = {m for use in self._uses[member] for m in self._slopes(use.address)}
            share = 1 / max(len(partners.intersection(sizes[i:])), 1)
            size = round(self._capacity(member) ** share) or extents.get(member, _USUAL_COUNT)
            self._set(member, size, size)

    def _find_indices(self, members: list[Member]) -> None:
        for member in members:
            load, capacity = self._loads[member], self._capacity(member)
            if load.type.kind == "float":
                is_alone = not any(use.address.positions for use in self._uses[member])
                if capacity and is_alone and not self._is_uniform(member):
                    self._set(member, 0, capacity)
            elif capacity and 1 < (entries := self._entries(member)) < math.inf:
                self._fills[member] = Indices(capacity, capacity / entries / member.stride_bytes)
                self._values[member] = capacity - 1
            elif capacity:
                self._set(member, (capacity - 1) * self._is_uniform(member), capacity - 1)
            elif self._uses[member] and not (self._is_uniform(member) or self._is_argument(load)):
                self._set(member, 0, math.prod(self._setting.grid.gsize) - 1)

    def _find_counts(self, counts: list[Member], extents: dict[Member, float]) -> None:
        """Each has a row that was made for the longest."""
        for member in self._open([*counts, *extents]):
            self._refresh()
            most = self._capacity(member)
            is_shared = all(
                len(use.address.slopes) <= 2 and use.slope < use.size_bytes / _FEW_ROWS**2
                for use in self._uses[member]
            )
            if is_shared:  # a long table that all read says little of how far each goes
                most = math.sqrt(most)
            most = min(most, math.sqrt(most * _LONG_ROW))
            most = most or extents.get(member, 0)
            self._fills[member] = Spread(max(most / 2, 1), most) if most else Spread(1, 16)

    def fills(self) -> dict[Instruction, Fill]:
        spans, guards = self._forms.spans, list(self._guards())
        counts = [member for span in spans for member in self._integers(span, 1)]
        if self._find_sides(guards, counts):
            self._refresh()
            spans, guards = self._forms.spans, list(self._guards())
        extents = self._extents(guards)
        self._find_rows([*spans, *guards, *self._neighbours()], counts)
        self._find_sizes(counts, extents)
        self._refresh()
        self._find_indices([member for member in self._open(self._loads) if member not in counts])
        self._find_counts(counts, extents)
        return {load: self._fills[m] for load, m in self._members.items() if m in self._fills}
