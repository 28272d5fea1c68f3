"""A run's plots, as PNG files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from llmperf.core import format_time
from llmperf.files import replacing
from llmperf.model.evaluation import Evaluation
from llmperf.report.tables import NAMES

# As many as there are colours that the eye tells apart.
_MAX_COLOURS = 10
_MAX_POINTS = 10_000


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def plot_loss(
    losses: Sequence[float], validation: Sequence[tuple[int, float]], best_step: int, path: Path
) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    window = max(1, len(losses) // 20)
    smooth = np.convolve(losses, np.ones(window) / window, "valid")
    axes.plot(np.arange(window, len(losses) + 1), smooth, label=f"training, mean of {window} steps")
    if validation:
        axes.plot(*zip(*validation, strict=True), "o-", label="validation families")
    axes.axvline(best_step, color="grey", linestyle=":", label="checkpoint kept")
    axes.set(xlabel="step", ylabel="smooth L1 loss on log time", ylim=(0, None))
    axes.legend()
    _save(figure, path)


def plot_predictions(evaluation: Evaluation, path: Path) -> None:
    """The model beside the regression on sizes."""
    metrics = evaluation.metrics
    measured = evaluation.measured_ns
    other = "text_only" if "text_only" in evaluation.predicted_ns else "sizes"
    shown = {name: evaluation.predicted_ns[name] for name in ("model", other)}
    everything = np.concatenate([measured, *shown.values()])
    ends = np.array([everything.min() / 2, everything.max() * 2])
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for axes, (name, predicted) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        axes.fill_between(ends, ends / 2, ends * 2, color="0.92", label="within 2x")
        axes.plot(ends, ends, color="0.5", linewidth=1)
        if len(metrics["families"]) > _MAX_COLOURS:
            every = -(-len(measured) // _MAX_POINTS)
            axes.scatter(measured[::every], predicted[::every], s=5, alpha=0.35, linewidths=0)
        else:
            for family in metrics["families"]:
                own = evaluation.examples.is_of([family])
                label = " " + family[-30:].replace("$", r"\$")
                axes.scatter(measured[own], predicted[own], s=12, alpha=0.7, label=label)
        title = f"{NAMES[name]}: median error {metrics['scores'][name]['median_error']:.0%}"
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title=title)
        axes.set(xlabel="measured", ylabel="predicted")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda time_ns, _: format_time(time_ns)))
            axis.set_minor_formatter(NullFormatter())
    figure.axes[0].legend(fontsize="small", loc="upper left")
    figure.suptitle(f"{metrics['split'].capitalize()} families on {metrics['device']}")
    _save(figure, path)
