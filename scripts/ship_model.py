"""Put a run of `experiment=shipped` into the package, and its figures into the model card.

python scripts/ship_model.py outputs/shipped
"""

import argparse
import re
import shutil
from pathlib import Path

from llmperf import shipped
from llmperf.report.gpus import (
    WITH_CONTROL,
    Figures,
    errors_table,
    markdown,
    overall,
    percent,
    reference_table,
)
from llmperf.shipped.training.figures import KINDS
from llmperf.shipped.training.run import FIGURES, read_figures

CARD = Path(__file__).parent.parent / "docs/model-card.md"
FILES = (
    *(shipped.FILE, FIGURES, "config.yaml"),
    *("adapter_config.json", "adapter_model.safetensors", "head.safetensors"),
)


def by_kind(ways: Figures) -> dict[str, Figures]:
    return {
        f"{way}: {kind}": slices[kind]
        for way, slices in ways.items()
        for kind in ("all", *KINDS)
        if kind in slices
    }


def by_device(slices: Figures) -> dict[str, Figures]:
    return {k: v for k, v in slices.items() if k not in ("all", "depends on data", *KINDS)}


def bootstrap(figures: Figures) -> str:
    def span(ends: list[float], sign: str = "") -> str:
        return " to ".join(f"{100 * end:{sign},.1f}" if end < 1e6 else "failed" for end in ends)

    def spans(own: Figures) -> list[str]:
        return [span(own["first"]), span(own["second"]), span(own["change"], "+")]

    rows = (
        [f"{way}: {name}", WITH_CONTROL[rival], *spans(own)]
        for way, slices in figures["bootstrap"].items()
        for name, rivals in slices.items()
        for rival, own in rivals.items()
    )
    return markdown(["", "against", "its median error, %", "the whole path's", "change"], rows)


def narrow_devices(figures: Figures) -> str:
    rows = (
        [name, ", ".join(f"{gpu} {percent(own['fast']['median_error'])}" for gpu, own in gpus)]
        for name, slices in figures["narrow sets"].items()
        for gpus in [by_device(slices).items()]
    )
    return markdown(["", "the fast model's median error"], rows)


def tables(figures: Figures) -> dict[str, str]:
    narrow, left_out = figures["narrow sets"], figures["gpu left out"]["with arguments"]
    ablation, klaraptor = figures["ablation"], narrow["klaraptor"]["all"]
    further = {"clblast, K40": narrow["clblast"]["tesla-k40"]}
    further["klaraptor, L1 not declared"] = {"fast": klaraptor["undeclared"]}
    return {
        "ablation": errors_table(overall(ablation), WITH_CONTROL),
        "bootstrap": bootstrap(figures),
        "kinds": errors_table({k: v for k, v in by_kind(ablation).items() if "all" not in k}),
        "devices": errors_table(by_device(ablation["with arguments"])),
        "left out": errors_table({"all": left_out["all"]} | by_device(left_out)),
        "reference": reference_table(figures["reference"]),
        "narrow": errors_table(overall(narrow) | further),
        "narrow devices": narrow_devices(figures),
        "out of fold": errors_table(by_kind(figures["out of fold"])),
    }


def filled(card: str, figures: Figures) -> str:
    found = tables(figures)
    return re.sub(r"(<!-- table: (.+) -->\n)(\|.*\n)*", lambda m: f"{m[1]}{found[m[2]]}\n", card)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    card = filled(CARD.read_text(encoding="utf-8"), read_figures(run))
    for name in FILES:
        shutil.copyfile(run / name, shipped.FOLDER / name)
    CARD.write_text(card, encoding="utf-8")


if __name__ == "__main__":
    main()
