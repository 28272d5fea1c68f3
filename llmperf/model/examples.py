"""A data set's rows as prompts with their measured times."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llmperf import arguments
from llmperf.analysis.frontend import parse
from llmperf.core import Launch
from llmperf.data.reading import timed_rows
from llmperf.data.rows import Row
from llmperf.data.split import merge_families
from llmperf.devices import Device
from llmperf.errors import DataError, LlmperfError, first_line
from llmperf.harness.plan import digest
from llmperf.model.prompt import Prompt, compact, launch_prompt

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Example:
    family: str
    kernel: str
    code: str  # a digest of the kernel's code, whatever its name, file, layout and comments
    launch: Launch
    prompt: Prompt
    time_ns: float


def log_times(examples: Iterable[Example]) -> Floats:
    return np.log([example.time_ns for example in examples])


def numbers(prompts: Iterable[Prompt]) -> Floats:
    return np.array([prompt.numbers for prompt in prompts])


def of_families(examples: Sequence[Example], families: Iterable[str]) -> list[Example]:
    wanted = set(families)
    return [example for example in examples if example.family in wanted]


def _example(row: Row, texts: dict[str, tuple[str, str]]) -> Example:
    if not 0 < row["time_ns"] < math.inf:
        raise ValueError(f"time_ns is {row['time_ns']}")
    unit = parse(row["source"], json.loads(row["defines"]), options=row["build_options"])
    kernel, launch = unit.select(row["kernel"]), Launch.of(row["gsize"], row["lsize"])
    if kernel.excerpt not in texts:
        text = compact(kernel.excerpt)
        texts[kernel.excerpt] = text, digest(text.replace(f" {kernel.name}(", "("))
    text, code = texts[kernel.excerpt]
    args = [arguments.from_json(item) for item in json.loads(row["args"])]
    prompt = launch_prompt(text, kernel, launch, args)
    return Example(str(row["family"]), kernel.name, code, launch, prompt, row["time_ns"])


def load_examples(dataset: Path, device: Device) -> list[Example]:
    """In an order that does not depend on the files'. Families that share a kernel become one."""
    examples: list[Example] = []
    texts: dict[str, tuple[str, str]] = {}
    for row in timed_rows(dataset, device):
        try:
            examples.append(_example(row, texts))
        except (LlmperfError, KeyError, TypeError, ValueError) as cause:
            raise DataError(
                f"A row of {row['kernel']} in {dataset} is damaged ({first_line(cause)}): remove "
                "it, or collect again."
            ) from None
    leaders = merge_families((example.family, example.code) for example in examples)
    examples = [replace(example, family=leaders[example.family]) for example in examples]
    return sorted(examples, key=lambda e: (e.family, e.kernel, e.prompt.numbers, e.time_ns))
