"""Sentences on given arguments that do not suit their launch."""

from collections.abc import Iterator, Sequence

from llmperf.analysis.scalars import GLOBAL_IDS, guards, slots, swept
from llmperf.analysis.sizing import Call, given_scalars
from llmperf.analysis.unit import Kernel
from llmperf.arguments import Argument, Buffer

# Rounding up and padding stay well below this factor; a count of blocks is off by far more.
_FAR = 8
BLOCKS_HINT = "gsize counts work-items (grid x block), not blocks."


def _unreached(kernel: Kernel, given: Sequence[Argument | None], call: Call) -> Iterator[str]:
    outline, fixed = kernel.outline, given_scalars(kernel, given)
    sizes = {i: a.size_bytes for i, a in enumerate(given) if isinstance(a, Buffer)}
    if not (fixed or sizes):
        return
    ranges = outline.evaluate(call.launch, given_scalars(kernel, call.arguments))
    strided, limits = swept(outline), guards(outline)
    for key, name, *_ in slots(kernel):
        own = [b for b in limits if outline.sources(b.large, "scalar") == {key}]
        is_far = all(0 < _FAR * (ranges[b.small][1] + 1) <= ranges[b.large][0] for b in own)
        if own and is_far and key in fixed and key not in strided:
            reached = max(ranges[b.small][1] for b in own) + 1
            yield f"{name} is {fixed[key]}, and the launch reaches only {reached:.0f}"
    for position, size in sizes.items() if outline.complete else ():
        ends = [a.end for a in outline.accesses if a.parameter == position]
        if any(outline.sources(end, *GLOBAL_IDS) for end in ends):
            reached = max(ranges[end][1] for end in ends)
            if 0 < _FAR * reached <= size:
                name = kernel.parameters[position].name
                yield f"'{name}' has {size} bytes, and the launch reaches only {reached:.0f}"


def mismatches(kernel: Kernel, given: Sequence[Argument | None], call: Call) -> Iterator[str]:
    if call.overruns_array:
        yield "The launch may index past an array that the kernel declares: check lsize."
    for name, needed_bytes in call.short_buffers:
        yield f"'{name}' may be too small: the launch seems to need {needed_bytes} bytes."
    if unreached := next(_unreached(kernel, given, call), None):
        yield f"{unreached}: {BLOCKS_HINT}"
