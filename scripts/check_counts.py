"""Compare the analysis's global bytes with Oclgrind's, on our kernels and on scraped ones.

python scripts/check_counts.py FOLDER_OF_SCRAPED_KERNELS
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import oclgrind
import scraped

from llmperf import LlmperfError
from llmperf.analysis.frontend import parse
from llmperf.analysis.subject import Subject

ROOT = Path(__file__).parent.parent
ITEMS = 12_000


def own_kernels() -> Iterator[tuple[str, Subject]]:
    for file in sorted([*ROOT.glob("kernels/*.cl"), *ROOT.glob("tests/counted/*.cl")]):
        unit = parse(file.read_text(), include_dirs=[file.parent])
        for kernel in unit.kernels:
            yield f"{file.name} {kernel.name}", Subject.of_opencl(unit.program, kernel)


def scraped_kernels(folder: Path, seed: int) -> Iterator[tuple[str, Subject]]:
    for name, source in scraped.sample(folder, seed):
        try:
            unit = parse(source)
        except LlmperfError:
            continue
        for kernel in unit.kernels[:1]:
            yield f"{name[:12]} {kernel.name}", Subject.of_opencl(unit.program, kernel)


def check(title: str, kernels: Iterable[tuple[str, Subject]], count: int, seed: int) -> list[bool]:
    verdicts, left_out = [], Counter()
    for name, subject in kernels:
        try:
            found = oclgrind.compare(subject, random.Random(f"{seed}/{name}"), ITEMS)
        except (oclgrind.Unfit, LlmperfError) as reason:
            left_out[str(reason)[:70]] += 1
            continue
        verdicts.append(found.agrees)
        if not found.agrees:
            print(f"  {name}: counted {found.counted}, Oclgrind {found.simulated}", flush=True)
        if len(verdicts) == count:
            break
    print(f"{title}: {sum(verdicts)} of {len(verdicts)} agree. Left out: {dict(left_out)}")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=100, help="kernels of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    count, seed = options.count, options.seed
    verdicts = check("Our own", own_kernels(), count, seed)
    verdicts += check("Scraped", scraped_kernels(options.folder, seed), count, seed)
    share = sum(verdicts) / len(verdicts)
    print(f"Loads and stores both within 2% for {share:.1%} of {len(verdicts)} kernels.")


if __name__ == "__main__":
    main()
