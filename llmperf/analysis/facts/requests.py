"""Each access as a GPU's compiler issues it: neighbouring ones are merged into wide requests."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from llmperf.analysis.facts.addresses import Addresses, Terms
from llmperf.analysis.facts.code import Code
from llmperf.analysis.ir.flow import Loop
from llmperf.analysis.ir.nodes import Instruction, Operand

_WIDEST_BYTES = 16


class Request(NamedTuple):
    space: str  # a region's, or "register" for private memory that is never indexed
    size_bytes: int  # that the access itself asks for
    width_bytes: int  # of its request; zero if it rides on an earlier access's, or needs none

    @property
    def has_pattern(self) -> bool:
        """Whether what it costs a warp depends on the lanes' addresses."""
        return self.width_bytes > 0 and self.space in ("global", "local", "image")


def split_address(code: Code, address: Operand) -> tuple[tuple[Any, ...], int]:
    """An address as its variable parts and a constant offset."""
    parts: list[object] = []
    offset = 0
    while (found := code.source(address)) and found.op in ("gep", "addrspacecast"):
        if found.op == "gep":
            offset += found.detail[0]
            parts += zip((index.value for index in found.args[1:]), found.detail[1], strict=True)
        address = found.args[0]
    return (address.value, *parts), offset


def _sizes(code: Code, found: Instruction, space: str) -> tuple[int, int]:
    """Asked for, and requested. A vector of three is read with its padding."""
    if space == "image":
        return found.detail, found.detail
    if found.op == "load":
        size = found.type.size if found.detail >= found.type.size else found.type.stored_bytes
        return size, size
    stored, source = found.args[1].type, code.source(found.args[1])
    is_padded = source and source.op == "shufflevector" and source.args[0].type.length == 3
    return (
        stored.stored_bytes * 3 // 4 if is_padded and stored.length == 4 else stored.stored_bytes,
        stored.stored_bytes,
    )


def _indexed_arrays(code: Code) -> set[int]:
    indexed: set[int] = set()
    for found in code.accesses:
        (base, *indices), _ = split_address(code, found.args[0])
        if indices or base not in code.regions.named:
            indexed |= code.regions.of(found.args[0])
    return indexed


def _is_fixed(code: Code, terms: Terms) -> bool:
    return all(name.startswith("@") or name in code.function.by_value for name, _ in terms)


def _merge(
    addresses: Addresses, accesses: list[Instruction], requests: dict[Instruction, Request]
) -> None:
    rows: dict[tuple[str, int, Terms], dict[int, Instruction]] = defaultdict(dict)
    for found in accesses:
        terms, offset = addresses.of(found.args[0])
        rows[found.op, requests[found].size_bytes, terms][offset] = found
    for (_, size, terms), row in rows.items():
        steps = [factor for name, factor in terms if not name.startswith("@")]
        for offset, found in sorted(row.items()) if len(row) > 1 else ():
            align = found.detail
            if requests[found].space == "local" and len(steps) < len(terms):
                # The compiler lays local arrays out itself, and aligns them as suits it.
                align = max(align, math.gcd(_WIDEST_BYTES, offset, *steps))
            for width in (16, 8, 4) if requests[found].width_bytes else ():
                riders = [row.get(at) for at in range(offset + size, offset + width, size)]
                # An aligned load may also fetch what lies between the parts that are wanted.
                is_filled = all(riders) or (
                    found.op == "load" and riders.count(None) == 1 < len(riders)
                )
                if 0 < len(riders) < 4 and align >= width and is_filled:
                    requests[found] = requests[found]._replace(width_bytes=width)
                    requests |= {r: requests[r]._replace(width_bytes=0) for r in riders if r}
                    break


def kept_in_registers(code: Code, loop: Loop) -> Iterator[tuple[Instruction, Instruction | None]]:
    """The stores of `a[i] += x` in a loop, whose loads the optimiser has replaced by a phi.

    Each comes with the first trip's load, if that was moved to before the loop.
    """
    assert loop.latch
    for phi in loop.header.phis:
        carried = phi.args[phi.detail.index(loop.latch.label)]
        entry = next(
            own
            for own, label in zip(phi.args, phi.detail, strict=True)
            if label != loop.latch.label
        )
        for store in code.users[carried.name or ""]:
            if store.op != "store" or code.block_of[store].label not in loop.labels:
                continue
            earlier = (a for a in code.users[store.args[0].name or ""] if a.op in ("load", "store"))
            is_first = (
                entry in (a.result, a.args[-1])
                for a in earlier
                if code.block_of[a].label not in loop.labels
            )
            if code.space[store] == "global" and any(is_first):
                first = code.source(entry)
                is_moved = first and first.op == "load" and code.users[first.name] == [phi]
                yield store, first if is_moved else None


def find_requests(addresses: Addresses) -> dict[Instruction, Request]:
    code = addresses.code
    indexed, requests = _indexed_arrays(code), {}
    for found in code.accesses:
        space = code.space[found]
        if space in ("private", "argument") and not code.regions.of(found.args[0]) & indexed:
            space = "register"
        size, width = _sizes(code, found, space)
        space = "constant" if space == "argument" else space
        # A constant at a known place is an operand of the instruction that uses it.
        is_operand = space == "constant" and _is_fixed(code, addresses.of(found.args[0]).terms)
        is_free = is_operand or found in addresses.repeats
        requests[found] = Request(space, size or 1, 0 if is_free else width or 1)
    for block in code.blocks:
        plain = [found for found in block.instructions if found.op in ("load", "store")]
        _merge(addresses, [a for a in plain if requests[a].has_pattern], requests)
    return requests
