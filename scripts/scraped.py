"""The GitHub kernels published with the LLMPerf paper, as they were before it instrumented them."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

_HOOK = re.compile(r"\A//\{.*\n(int hook\(int argId, int id\) \{[^}]*\}\n)?")


def sample(folder: Path, seed: int) -> Iterator[tuple[str, str]]:
    """The name and source of each .cl file, in a seeded order."""
    files = sorted(folder.glob("*.cl"))
    if not files:
        raise SystemExit(f"{folder} holds no .cl file: name the folder of scraped kernels.")
    for file in random.Random(seed).sample(files, len(files)):
        source = _HOOK.sub("", file.read_text(errors="replace"))
        yield file.name, re.sub(r"\bhook\(\d+, ", "(", source)
