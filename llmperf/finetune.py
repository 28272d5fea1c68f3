"""`python -m llmperf.finetune`: train a language model on a data set's times."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from llmperf.cli.console import Progress, emit, note
from llmperf.cli.hydra_app import Command, run
from llmperf.config import Config
from llmperf.core import counted
from llmperf.errors import ModelError
from llmperf.files import locked, read_versioned, user_path, write_json, write_text

if TYPE_CHECKING:
    from llmperf.model.run import Run

_SECTIONS = ("dataset", "out", "overwrite", "seed", "data", "model", "train")
_METRICS, _METRICS_FORMAT = "metrics.json", "llmperf-metrics"


def _train(job: "Run", out: Path) -> dict[str, Any]:
    from llmperf.model import checkpoint
    from llmperf.model.evaluation import evaluate
    from llmperf.model.run import save
    from llmperf.report.plots import plot_loss, plot_predictions

    network, trainer = job.start(out)
    state = trainer.state
    resumed = f", from step {state.step}" if state.step else ""
    note(f"Training {job.config.model.name} on {network.lm.device}{resumed}")
    if not network.shares_encoding:
        note("warning: this model cannot share a source's encoding among launches, and is slow.")
    with Progress("Training", trainer.steps, "steps", state.step) as progress:
        validation = job.parts["validation"]
        for epoch in trainer.run(validation, out / checkpoint.FILE, job.id, progress.update):
            if validation:
                progress.write(f"Epoch {epoch}: validation loss {state.validation[-1][1]:.3f}")

    note("Scoring")
    card = job.describe(network)
    parts = [part for part in ("validation", "test") if job.parts[part]] or ["train"]
    results = {part: evaluate(network, card, job.parts[part], part) for part in parts}
    metrics: dict[str, Any] = {"format": _METRICS_FORMAT, "version": 1}
    metrics |= {part: result.metrics for part, result in results.items()}
    metrics |= {"best_step": state.best_step, "validation_loss": state.validation}
    metrics |= {"training_loss": state.losses}
    write_json(out / _METRICS, metrics)
    resolved = {key: value for key, value in asdict(job.config).items() if key in _SECTIONS}
    write_text(out / "config.yaml", yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
    plot_loss(state.losses, state.validation, state.best_step, out / "loss.png")
    plot_predictions(results[parts[-1]], out / "predicted_vs_measured.png")
    save(network, card, out)
    return metrics


def _finetune(config: Config, as_json: bool) -> None:
    from llmperf.data.inventory import choose_device, timed_devices

    dataset, out = user_path(config.dataset), Path(str(config.out))
    devices = timed_devices(dataset)
    device = choose_device(devices, config.data.device)
    if len(setups := {str(d) for d in devices if d.slug == device.slug}) > 1:
        note(f"warning: the rows mix times that may not be comparable: {'; '.join(sorted(setups))}")

    from llmperf.model.base import enough_memory
    from llmperf.model.run import Run
    from llmperf.report.tables import scores_table

    note(
        "Reading the rows"
        if config.train.text_only
        else "Analysing the rows, and fitting the fast model"
    )
    job = Run.prepare(config, dataset, device)
    for part, rows in job.parts.items():
        note(
            f"{part}: {counted(len({row.family for row in rows}), 'family')}, {len(rows)} launches"
        )
    if problems := [row.problem for rows in job.parts.values() for row in rows if row.problem]:
        missed = counted(len(problems), "row")
        note(f"warning: {missed} could not be analysed. The first reason: {problems[0]}")
    if not job.fast and not config.train.text_only:
        note("warning: no training row could be analysed, so the model learns from the text alone.")
    if not job.parts["validation"]:
        note("warning: no family is held out, so nothing shows how the model does on new kernels.")
    with locked(out):
        if (begun := job.as_begun_in(out)) is not job:
            note(
                f"{out} holds this run without a fast model, so it stays text-only: add "
                "overwrite=true to train both stages."
            )
            job = begun
        if job.is_done(out):
            note(f"{out} already holds this very run.")
            metrics = read_versioned(out / _METRICS, _METRICS_FORMAT, 1, ModelError)
        else:
            with enough_memory():
                metrics = _train(job, out)
    scored = {part: metrics[part] for part in job.parts if part in metrics}
    table = scores_table(next(iter(scored.values())))
    if "validation" in scored:
        table += (
            "\nThese families also chose the model, so the figures flatter it: `python -m "
            "llmperf.evaluate` scores unseen ones."
        )
    emit({"model": str(out), **scored}, f"{table}\nThe model is in {out}", as_json)


if __name__ == "__main__":
    run(
        Command(
            "finetune",
            "Fit the fast model to a data set's times, and a language model to what it leaves.\n"
            "After a stop, the same command goes on. model= also takes a hub name or a folder.",
            _SECTIONS,
            ("dataset=my_data out=my_model model=smollm2-360m", "--multirun seed=0,1,2"),
            default_out=Config.checkpoint,
            work=_finetune,
            on_interrupt="Run the same command to go on from the last checkpoint.",
        )
    )
