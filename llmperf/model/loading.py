"""A data set's rows as examples."""

import json
import math
from dataclasses import replace
from pathlib import Path

from llmperf import arguments
from llmperf.analysis.frontend import parse
from llmperf.analysis.sizing import complete
from llmperf.core import Launch
from llmperf.data.reading import timed_rows
from llmperf.data.rows import Row
from llmperf.data.split import merge_families
from llmperf.devices import Device
from llmperf.errors import DataError, LlmperfError, first_line
from llmperf.model.examples import Example
from llmperf.model.prompt import launch_prompt


def _example(row: Row) -> Example:
    if not 0 < row["time_ns"] < math.inf:
        raise ValueError(f"time_ns is {row['time_ns']}")
    unit = parse(row["source"], json.loads(row["defines"]), options=row["build_options"])
    kernel, launch = unit.select(row["kernel"]), Launch.of(row["gsize"], row["lsize"])
    args = [arguments.from_json(item) for item in json.loads(row["args"])]
    if [isinstance(a, arguments.Buffer) for a in args] != [p.is_pointer for p in kernel.parameters]:
        raise ValueError("its args do not fit the kernel")
    prompt = launch_prompt(kernel, complete(kernel, launch, args))
    return Example(str(row["family"]), kernel.name, launch, prompt, row["time_ns"])


def load_examples(dataset: Path, device: Device) -> list[Example]:
    """In an order that does not depend on the files'. Families that share a kernel become one."""
    examples: list[Example] = []
    for row in timed_rows(dataset, device):
        try:
            examples.append(_example(row))
        except (LlmperfError, KeyError, TypeError, ValueError) as cause:
            raise DataError(
                f"A row of {row['kernel']} in {dataset} is damaged ({first_line(cause)}): remove "
                "it, or collect again."
            ) from None
    leaders = merge_families((example.family, example.prompt.code) for example in examples)
    examples = [replace(example, family=leaders[example.family]) for example in examples]
    return sorted(examples, key=lambda e: (e.family, e.kernel, e.prompt.numbers, e.time_ns))
