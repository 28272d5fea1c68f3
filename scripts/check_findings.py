"""Explain pairs of kernels with one planted fault each, or count the findings in a folder.

python scripts/check_findings.py -d A100 -d "RTX 4090"
python scripts/check_findings.py --folder kernels -m fast
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import llmperf
from llmperf.analysis.frontend import parse

PLANTED = Path(__file__).parent.parent / "tests" / "planted"
SIZES = {1: 1 << 20, 2: (1024, 1024), 3: (128, 128, 64)}


class Pair(NamedTuple):
    name: str
    kind: str
    gsize: int | tuple[int, int] = 1 << 22
    lsize: int | tuple[int, int] = 256
    args: dict | None = None
    file: str = "pairs.cl"
    mended_gsize: int | None = None

    @property
    def source(self) -> str:
        return (PLANTED / self.file).read_text()

    @property
    def line(self) -> int:
        lines = enumerate(self.source.splitlines(), 1)
        return next(number for number, text in lines if text.endswith(f"// {self.name}"))

    def explained(self, version: str, device: str, model: str | None = "fast"):
        gsize = (version == "mended" and self.mended_gsize) or self.gsize
        own = {"kernel": f"{self.name}_{version}", "args": self.args, "device": device}
        return llmperf.explain(self.source, gsize, self.lsize, **own, model=model)


STEPS = {"steps": 256}
PAIRS = (
    Pair("stride", "uncoalesced", 1 << 18, args={"rows": 1 << 18, "columns": 256}),
    Pair("banks", "bank-conflict", (4096, 4096), (32, 32), {"n": 4096}),
    Pair("branch", "divergence", args=STEPS),
    Pair("constant", "fp64", args=STEPS),
    Pair("total", "atomics"),
    Pair("scratch", "occupancy", lsize=128),
    Pair("division", "integer-division", args={"modulus": 65521}),
    Pair("waves", "slow-function", args=STEPS),
    Pair("accumulate", "repeated-store", args=STEPS),
    Pair("history", "private-array", args=STEPS),
    Pair("bytes", "narrow-access", 1 << 24, mended_gsize=1 << 20),
    Pair("layout", "uncoalesced", file="pairs.cu"),
    Pair("root", "fp64", file="pairs.cu"),
    Pair("columns", "bank-conflict", args=STEPS, file="pairs.cu"),
)


def check_pairs(device: str, model: str | None) -> None:
    print(f"{device}: the gain in the finding, and that predicted from the mended source")
    passed = 0
    for pair in PAIRS:
        slow, mended = (pair.explained(own, device, model) for own in ("slow", "mended"))
        found = slow.findings + slow.minor
        named = [own for own in found if (own.kind, own.line) == (pair.kind, pair.line)]
        is_gone = all(own.kind != pair.kind for own in mended.findings + mended.minor)
        passed += bool(named) and is_gone
        gain = f"{named[0].gain:.2f}" if named else "missed"
        ratio = slow.prediction.time_ns / mended.prediction.time_ns
        others = ", ".join(own.kind for own in slow.findings if own not in named) or "-"
        left = ", ".join(own.kind for own in mended.findings) or "-"
        print(f"  {pair.name:11}{pair.kind:17}{gain:>7}{ratio:7.2f}  also {others}; mended {left}")
    print(f"  {passed} of {len(PAIRS)} are named with their line, and not in the mended kernel")


def check_folder(folder: Path, device: str, model: str | None) -> None:
    kinds, counts = Counter(), Counter()
    for file in sorted(folder.glob("*.cl")):
        source = file.read_text()
        for kernel in parse(source, None, [folder]).kernels:
            own = {"kernel": kernel.name, "include_dirs": [folder], "device": device}
            explanation = llmperf.explain(source, SIZES[kernel.dimensions], **own, model=model)
            found = explanation.findings
            kinds.update(f"minor {finding.kind}" for finding in explanation.minor)
            counts[len(found)] += 1
            kinds.update(finding.kind for finding in found)
            for finding in found:
                print(
                    f"{file}:{finding.line or ''} {kernel.name} {finding.gain:.2f} {finding.text}"
                )
    print(f"{device}: kernels by their number of findings {dict(sorted(counts.items()))}")
    print(dict(kinds.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--device", action="append")
    parser.add_argument("-m", "--model")
    parser.add_argument("--folder", type=Path, help="of OpenCL files")
    options = parser.parse_args()
    for device in options.device or ["A100"]:
        if options.folder:
            check_folder(options.folder, device, options.model)
        else:
            check_pairs(device, options.model)


if __name__ == "__main__":
    main()
