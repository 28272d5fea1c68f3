"""An estimate of the registers a work-item needs, from the values that are alive at once."""

from llmperf.analysis.facts.addresses import Addresses
from llmperf.analysis.facts.code import DATA
from llmperf.analysis.facts.requests import Request
from llmperf.analysis.ir.nodes import I64, Block, Instruction

# From ptxas on the bundled kernels: what it always adds, and what unrolling a loop's loads does.
_SPARE, _UNROLLING = 7, 12
_VIEWS = {"zext", "sext", "trunc", "bitcast", "addrspacecast", "freeze", "fneg", "ptrtoint"}


def _owners(
    addresses: Addresses, requests: dict[Instruction, Request]
) -> tuple[dict[str, str], dict[str, int]]:
    """Whose registers each value uses, and how many those are. Arguments and sizes need none."""
    code = addresses.code
    owners: dict[str, str] = {}
    words: dict[str, int] = {}
    operands = {a for a, r in requests.items() if r.space == "constant" and not r.width_bytes}
    operands |= addresses.spare
    # A repeated load stays a value of its own: the scheduler brings its uses together.
    for found in code.instructions:
        is_size = found.op == "id" and found.detail[0] in ("local_size", "groups")
        if found.op in _VIEWS or (found.op == "gep" and len(found.args) == 1):
            if (name := found.args[0].name) in owners:
                owners[found.name] = owners[name or ""]
        elif found.name and found.op != "alloca" and not is_size and found not in operands:
            owners[found.name] = found.name
            is_short = found.type.kind == "ptr" and code.regions.space(found.result) != "global"
            is_flag = found.type.scalar.kind == "int" and found.type.scalar.bits == 1
            # Arithmetic on ids is done in 32 bits, whatever its type in the source.
            is_short |= found.type == I64 and not code.depends(found.result) & DATA
            words[found.name] = (
                0 if is_flag else 1 if is_short else -(-found.type.stored_bytes // 4)
            )
    return owners, words


def count_registers(addresses: Addresses, requests: dict[Instruction, Request]) -> int:
    code = addresses.code
    owners, words = _owners(addresses, requests)

    def used(found: Instruction) -> set[str]:
        return {owners[arg.value] for arg in found.args if arg.name in owners}

    handed: dict[str, set[str]] = {block.label: set() for block in code.blocks}
    for phi in (phi for block in code.blocks for phi in block.phis):
        for arg, label in zip(phi.args, phi.detail, strict=True):
            if arg.name in owners and label in handed:
                handed[label].add(owners[arg.value])
    live_in: dict[str, set[str]] = {block.label: set() for block in code.blocks}

    def walk(block: Block) -> int:
        live = handed[block.label].union(*(live_in[label] for label in block.targets))
        peak = now = sum(words[name] for name in live)
        for found in reversed(block.instructions):
            if found.name in live:
                live.remove(found.name)
                now -= words[found.name]
            for name in used(found) - live if found.op != "phi" else ():
                live.add(name)
                now += words[name]
            peak = max(peak, now)
        live_in[block.label] = live
        return peak

    # Each pass carries what is alive round one more level of loops.
    for _ in range(1 + min(max((loop.depth for loop in code.flow.loops), default=0), 2)):
        peak = max(map(walk, reversed(code.blocks)))
    held = {
        i for a, r in requests.items() if r.space == "register" for i in code.regions.of(a.args[0])
    }
    regions = (code.regions.all[index] for index in held)
    loads = (
        code.block_of[a] for a, r in requests.items() if a.op == "load" and r.space == "global"
    )
    is_unrolled = any(
        len(loop.labels) == 1 for b in loads if (loop := code.flow.loop_of[b.label]).parent
    )
    return (
        _SPARE
        + _UNROLLING * is_unrolled
        + peak
        + sum(r.size_bytes // 4 for r in regions if r.space == "private")
    )
