"""One of `predict`'s requests, checked and turned into a prompt. Needs no weights."""

import inspect
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llmperf.analysis.binding import resolve
from llmperf.analysis.compiler import CompileError
from llmperf.analysis.frontend import checked_source, parse
from llmperf.analysis.groups import usual_lsize
from llmperf.arguments import buffer_bytes
from llmperf.core import Launch, Measurement, checked_defines, format_sizes
from llmperf.errors import LaunchError, ModelError, SourceError
from llmperf.model.card import Card
from llmperf.model.prompt import Prompt, launch_prompt, text_prompt

_CUDA = re.compile(r"\b__global__\b")
_OPENCL = re.compile(r"\b(__kernel|kernel|get_global_id|get_local_id)\b")
# Launches this many times beyond those of training get a warning.
_FAR = 4


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    warnings: tuple[str, ...]
    is_text_only: bool
    known_ns: float | None  # the same launch's time on the same device


def _check_device(card: Card, device: Any, role: str) -> None:
    if not card.device.answers_to(str(device)):
        raise ModelError(
            f"This model knows only {card.device.slug}, and {role} is {device!r}: leave it out, or "
            "collect and finetune on that device."
        )


def _known_time(card: Card, reference: Any) -> float | None:
    if reference is None:
        return None
    record = vars(reference) if isinstance(reference, Measurement) else reference
    time_ns: Any = record.get("time_ns") if isinstance(record, Mapping) else None
    if not (
        isinstance(time_ns, numbers.Real) and 0 < float(time_ns) < math.inf and "device" in record
    ):
        raise LaunchError("reference must be a Measurement, or {'device': name, 'time_ns': time}.")
    _check_device(card, record["device"], "the reference's device")
    return float(time_ns)


def _from_text(
    card: Card, source: str, launch: Launch, local_bytes: int
) -> tuple[Prompt, list[str]]:
    notes = []
    if launch.lsize is None:
        launch = Launch(launch.gsize, usual_lsize(launch.gsize))
        notes.append(f"Assumed lsize {format_sizes(launch.lsize)}.")
    card.device.check(launch, local_bytes)
    return text_prompt(source, launch), notes


def _question(
    card: Card,
    kernel_src: Any,
    gsize: Any,
    lsize: Any = None,
    *,
    args: Any = None,
    device: Any = None,
    kernel: Any = None,
    defines: Any = None,
    include_dirs: Any = (),
    language: Any = None,
    local_bytes: Any = 0,
    reference: Any = None,
    protocol: Any = None,
) -> Question:
    source, launch = checked_source(kernel_src), Launch.of(gsize, lsize)
    if device is not None:
        _check_device(card, device, "device")
    if protocol not in (None, card.protocol):
        raise ModelError(
            f"This model knows only times by protocol '{card.protocol}', not {protocol!r}: leave "
            "protocol out."
        )
    if not isinstance(local_bytes, numbers.Integral) or local_bytes < 0:
        raise LaunchError(f"local_bytes is {local_bytes!r}: give a count of bytes, zero or more.")
    if str(language).lower() not in ("none", "opencl", "cuda"):
        raise SourceError(f"language is {language!r}: give 'opencl' or 'cuda', or leave it out.")
    known_ns, problem = _known_time(card, reference), ""
    try:
        if str(language).lower() == "cuda":
            raise CompileError("It is CUDA, and the model was trained on OpenCL.")
        chosen = parse(source, defines, include_dirs).select(kernel)
    except CompileError as error:
        problem = str(error)
        if _CUDA.search(source):
            problem = "It is CUDA, and the model was trained on OpenCL."
        elif language is None and not _OPENCL.search(source):
            raise SourceError(f"The source does not look like a kernel. {problem}") from None
        macros = "".join(f"#define {k} {v}\n" for k, v in checked_defines(defines).items())
        prompt, notes = _from_text(card, macros + source, launch, int(local_bytes))
        notes.insert(0, f"Predicted from the text alone, without args. {problem}")
    else:
        call, notes = resolve(chosen, launch, args)
        local = sum(buffer_bytes(chosen.parameters, call.arguments, "local"))
        largest = max(buffer_bytes(chosen.parameters, call.arguments, "global"), default=0)
        card.device.check(
            call.launch, local + chosen.static_local_bytes + int(local_bytes), largest
        )
        prompt = launch_prompt(chosen, call)
    fewest, most = card.item_range
    if not fewest / _FAR <= launch.items <= most * _FAR:
        notes.append(f"The model has seen only launches of {fewest} to {most} work-items.")
    if not card.families["validation"] and prompt.code not in card.adjustments:
        notes.append("The model was never tried on an unseen kernel, so its interval is a guess.")
    return Question(prompt, tuple(notes), bool(problem), known_ns)


def question(card: Card, request: Mapping[str, Any]) -> Question:
    try:
        inspect.signature(_question).bind(card, **request)
    except TypeError as cause:
        raise LaunchError(f"A request must hold predict's arguments by name: {cause}.") from None
    return _question(card, **request)
