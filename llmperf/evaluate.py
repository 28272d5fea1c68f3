"""`python -m llmperf.evaluate`: a model's errors on unseen kernels, beside its baselines."""

from pathlib import Path

from llmperf.cli.console import emit
from llmperf.cli.hydra_app import Command, run
from llmperf.config import Config
from llmperf.files import user_path, write_json


def _evaluate(config: Config, as_json: bool) -> None:
    from llmperf.data.inventory import check_holds, files_of, locate_dataset
    from llmperf.model.card import Card

    dataset, folder = locate_dataset(config.dataset), user_path(config.checkpoint)
    files_of(dataset)  # the data set's absence is the one to mend first
    card = Card.read(folder)
    check_holds(dataset, card.device)

    from llmperf.model.base import enough_memory
    from llmperf.model.evaluation import evaluate, select
    from llmperf.model.loading import load_examples
    from llmperf.model.weights import read_network
    from llmperf.report.plots import plot_predictions
    from llmperf.report.tables import launches_table, scores_table

    examples = select(
        load_examples(dataset, card.device, with_work=bool(card.counted)), card, config.split
    )
    with enough_memory():
        result = evaluate(read_network(folder, card), card, examples, config.split)
    if config.out:
        write_json(Path(config.out) / f"{config.split}.json", result.metrics)
        plot_predictions(result, Path(config.out) / f"{config.split}.png")
    emit(result.metrics, f"{launches_table(result)}\n\n{scores_table(result.metrics)}", as_json)


if __name__ == "__main__":
    run(
        Command(
            "evaluate",
            "Compare a model's predictions with a data set's times, beside simple baselines.\n"
            "With out, the figures and a plot are saved too.",
            ("dataset", "checkpoint", "split", "out"),
            ("dataset=my_data checkpoint=my_model", "split=validation out=report --json"),
            default_out=None,
            work=_evaluate,
        )
    )
