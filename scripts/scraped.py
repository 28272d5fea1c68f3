"""The GitHub kernels published with the LLMPerf paper, as they were before it instrumented them.

As a command, it writes a seeded sample of them to a folder, for `collect`.
"""

import argparse
import random
import re
from collections.abc import Iterator
from itertools import islice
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, text in islice(sample(options.folder, options.seed), options.files):
        (options.out / name).write_text(text)
