"""The study's table and plots, from the folder that its multirun wrote; see docs/results.md.

It also refits the fast model on fewer training kernels, for its error against their number.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import yaml
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from llmperf.config import Config, DataConfig
from llmperf.data.inventory import locate_dataset
from llmperf.data.split import shuffled
from llmperf.model.card import Card
from llmperf.model.evaluation import by_kernel, kinds_of, select
from llmperf.model.loading import load_examples
from llmperf.model.run import fit_on, split
from llmperf.model.scoring import score

# Each row's arm, and the name of its score there.
ROWS = {
    "sizes only": ("whole", "sizes"),
    "the prompt's numbers, no language model": ("text", "regression"),
    "text only, untrained base": ("untrained", "model"),
    "text only (the paper's method)": ("text", "model"),
    "physical model": ("whole", "physical"),
    "fast model": ("whole", "fast"),
    "whole path": ("whole", "model"),
}
TITLES = {"generated": "generated", "test-only": "realistic"}
FIGURES = {"mape": "MAPE", "median_error": "median error"}


def sets_of(folder: Path) -> dict[str, dict]:
    metrics = json.loads((folder / "metrics.json").read_text())
    own = {title: metrics["test"]["kinds"][kind] for kind, title in TITLES.items()}
    return own | {Path(name).name: found for name, found in metrics.get("also_test", {}).items()}


def shown(error: float, digits: int = 0) -> str:
    return f"{error:.{digits if error < 1 else 0}%}" if error < 100 else "over 10,000%"


def print_table(arms: dict[str, dict]) -> None:
    sets = arms["whole"]
    sizes = (f"{len(s['families'])}, {s['kernels']}, {s['rows']:,}" for s in sets.values())
    lines = [["MAPE, median error", *sets], ["---"] * (len(sets) + 1)]
    lines.append(["families, kernels, launches", *sizes])
    for label, (arm, name) in ROWS.items():
        scores = (own["scores"][name] for own in arms[arm].values())
        lines.append([label, *(", ".join(shown(s[key], 1) for key in FIGURES) for s in scores)])
    held = (f"{own['interval_coverage']:.0%}" for own in sets.values())
    lines.append(["held by the whole path's 80% interval", *held])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


def plot_arms(arms: dict[str, dict], device: str, path: Path) -> None:
    figure, places = Figure(figsize=(11, 3.8), layout="constrained"), np.arange(len(ROWS))
    panels = figure.subplots(1, len(arms["whole"]), sharey=True, squeeze=False)[0]
    for axes, title in zip(panels, arms["whole"], strict=True):
        for shift, (key, label) in zip((-0.2, 0.2), FIGURES.items(), strict=True):
            errors = [arms[arm][title]["scores"][name][key] for arm, name in ROWS.values()]
            bars = axes.barh(places + shift, np.minimum(errors, 1), 0.4, label=label)
            axes.bar_label(bars, [f" {shown(error)}" for error in errors], fontsize="small")
        axes.set(title=title, xlim=(0, 1.7), xticks=[0, 0.5, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_yticks(places, ROWS)
    panels[0].invert_yaxis()
    panels[0].legend(loc="lower right", fontsize="small")
    figure.suptitle(f"Error on unseen families, on {device}; bars stop at 100%")
    figure.savefig(path, dpi=100)


def learning_curve(folder: Path, families: list[int]) -> dict[int, dict[str, dict]]:
    """By the number of training kernels; the last point is the arm's own."""
    card, settings = Card.read(folder), yaml.safe_load((folder / "config.yaml").read_text())
    config, dataset = (
        Config(data=DataConfig(**settings["data"])),
        locate_dataset(settings["dataset"]),
    )
    examples = load_examples(
        dataset, card.device, with_work=True, max_families=config.data.max_families
    )
    parts = split(examples, config)
    tests = {TITLES[k]: own for k, own in kinds_of(parts["test"]).items() if k in TITLES}
    for name in config.data.also_test:
        further = load_examples(locate_dataset(name), card.device, with_work=True)
        tests[Path(name).name] = select(further, card, "test")
    counted = {title: [e for e in own if e.work] for title, own in tests.items()}
    order, curve = shuffled(parts["train"].families, "curve"), {}
    for count in [*(n for n in families if n < len(order)), len(order)]:
        training = parts["train"].of_families(order[:count])
        is_all = count == len(order)
        model = card.counted.fast if is_all else fit_on(training, dataset, card.device).model
        curve[len(by_kernel(training))] = {
            title: score(
                np.exp([time.log_ns for time in model.times([e.work for e in rows])]),
                [e.time_ns for e in rows],
            )
            for title, rows in counted.items()
        }
    return curve


def plot_curve(curve: dict[int, dict[str, dict]], device: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (key, label) in zip(figure.subplots(1, 2), FIGURES.items(), strict=True):
        for title in curve[max(curve)]:
            axes.plot(list(curve), [own[title][key] for own in curve.values()], "o-", label=title)
        axes.set(title=label, xscale="log", xlabel="training kernels")
        axes.set_xticks(list(curve), map(str, curve))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.grid(alpha=0.3)
        axes.set_ylim(bottom=0)
    axes.legend()
    figure.suptitle(f"The fast model on unseen families, on {device}")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the multirun's out")
    parser.add_argument("--plots", type=Path, help="a folder for them; by default the study's")
    parser.add_argument("--families", type=int, nargs="*", default=[12, 50, 200])
    options = parser.parse_args()
    folders = {arm: options.study / f"experiment=study_{arm}" for arm, _ in ROWS.values()}
    if missing := [own for own in folders.values() if not (own / "llmperf.json").exists()]:
        raise SystemExit(f"{missing[0]} holds no model: run the study's multirun first.")
    found, plots = (
        {arm: sets_of(own) for arm, own in folders.items()},
        options.plots or options.study,
    )
    slug = Card.read(folders["whole"]).device.slug
    print_table(found)
    plot_arms(found, slug, plots / "study.png")
    points = learning_curve(folders["whole"], options.families)
    plot_curve(points, slug, plots / "learning_curve.png")
    for kernels, scores in points.items():
        errors = (f"{t} {s['mape']:.0%}, {s['median_error']:.0%}" for t, s in scores.items())
        print(f"{kernels} kernels: {'; '.join(errors)}")
