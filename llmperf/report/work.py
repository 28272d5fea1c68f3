"""A launch's `Work` as text and as JSON."""

from dataclasses import asdict
from typing import Any

from llmperf.work import Line, Work, format_count

_DERIVED = ("flops", "sectors_per_request", "bank_conflict_ways", "atomic_conflict_ways")
_LINES_SHOWN = 5


def work_record(work: Work) -> dict[str, Any]:
    record = asdict(work) | {name: getattr(work, name) for name in (*_DERIVED, "reuse")}
    for own, line in zip(record["lines"], work.lines, strict=True):
        own |= {name: getattr(line, name) for name in _DERIVED}
    return record


def _listed(counts: dict[str, int]) -> str:
    ordered = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{name} {format_count(count)}" for name, count in ordered)


def _line(line: Line, instructions: int) -> str:
    parts = [f"{sum(line.instructions.values()) / instructions:.0%} of instructions"]
    if line.global_requests:
        parts.append(f"{line.sectors_per_request:.3g} sectors a request")
    if line.bank_conflicts:
        parts.append(f"{line.bank_conflict_ways:.2g}-way bank conflicts")
    return ", ".join(parts)


def work_rows(work: Work) -> dict[str, str]:
    def size(count: int) -> str:
        return format_count(count, "B")

    uses = {
        "branches": work.data_branches,
        "loops": work.data_loops,
        "addresses": work.data_addresses,
    }
    rows = {
        "operations": _listed(work.operations),
        "global memory": work.global_requests
        and f"{work.sectors_per_request:.3g} sectors a request, footprint "
        f"{size(work.footprint_bytes)}, reuse {work.reuse:.3g}",
        "local memory": work.local_requests
        and f"{size(work.local_bytes)} a group, {size(work.local_load_bytes)} loaded, "
        f"{size(work.local_store_bytes)} stored, {work.bank_conflict_ways:.2g}-way banks",
        "barriers": work.barriers and format_count(work.barriers),
        "atomics": work.atomic_requests
        and f"{format_count(work.global_atomics)} global ({format_count(work.atomic_contention)} "
        f"an address), {format_count(work.local_atomics)} local",
        "idle lanes": f"{work.divergence:.0%}",
        "chain": f"{format_count(work.chain_operations)} operations, "
        f"{format_count(work.chain_local_loads)} local and "
        f"{format_count(work.chain_global_loads)} global loads",
        "registers": f"about {work.registers}",
        "depend on data": ", ".join(name for name, does in uses.items() if does) or "none",
    }
    total = max(sum(work.instructions.values()), 1)
    costliest = sorted(work.lines, key=lambda line: -sum(line.instructions.values()))[:_LINES_SHOWN]
    for line in sorted(costliest, key=lambda line: (line.file, line.number)):
        rows[f"{line.file}:{line.number}" if line.file else f"line {line.number}"] = _line(
            line, total
        )
    return {name: str(text) for name, text in rows.items() if text}


def work_text(work: Work) -> str:
    rows = work_rows(work)
    width = max(map(len, rows))
    return "\n".join([str(work), *(f"  {name:{width}}  {text}" for name, text in rows.items())])
