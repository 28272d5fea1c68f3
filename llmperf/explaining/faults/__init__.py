"""The faults that are looked for. Each finder gives the work that mending would leave."""

from collections.abc import Callable, Iterator

from llmperf.explaining.edits import Suspect
from llmperf.explaining.faults import arithmetic, control, launch, memory, sharing
from llmperf.explaining.sites import Scene

_FINDERS: tuple[Callable[[Scene], Iterator[Suspect]], ...] = (
    *(memory.uncoalesced, memory.repeated_stores, memory.private_arrays, memory.narrow_accesses),
    *(sharing.bank_conflicts, sharing.global_atomics, sharing.local_atomics, sharing.reloads),
    *(arithmetic.double_precision, arithmetic.slow_functions, arithmetic.integer_division),
    *(control.divergence, control.barriers, control.imbalance),
    *(launch.local_memory, launch.registers, launch.few_groups, launch.small_groups),
)


def suspects_of(scene: Scene) -> list[Suspect]:
    return [suspect for find in _FINDERS for suspect in find(scene)]
