"""A fine-tuning run: from a data set and settings to the files of a model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import set_seed

from llmperf.config import Config
from llmperf.core import PROTOCOL
from llmperf.data.split import split_families
from llmperf.devices import Device
from llmperf.errors import ModelError
from llmperf.harness.plan import digest
from llmperf.model import card, checkpoint
from llmperf.model.adjustment import fit_adjustments
from llmperf.model.base import add_adapter, cached_commit, load_base, locate
from llmperf.model.card import Card
from llmperf.model.examples import Example, fit_regression, log_times
from llmperf.model.interval import covering, log_half_width
from llmperf.model.loading import load_examples
from llmperf.model.network import Network
from llmperf.model.prompt import NUMBERS, SIZE_NUMBERS
from llmperf.model.training import Trainer, make_accelerator, schedule
from llmperf.model.weights import weight_dtype, write_weights

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Run:
    config: Config
    device: Device
    parts: dict[str, list[Example]]
    id: str

    @classmethod
    def prepare(cls, config: Config, dataset: Path, device: Device) -> "Run":
        examples, data = load_examples(dataset, device), config.data
        families = (example.family for example in examples)
        part_of = split_families(families, data.validation, data.test, data.split_seed)
        parts = {part: [e for e in examples if part_of[e.family] == part] for part in PARTS}
        rows = {
            part: [(e.prompt.code, e.prompt.suffix, e.time_ns) for e in parts[part]]
            for part in PARTS
        }
        settings = [config.seed, asdict(config.model), asdict(config.train)]
        return cls(config, device, parts, digest([settings, rows]))

    def is_done(self, folder: Path) -> bool:
        """Raises if the folder holds another run, unless that may be replaced."""
        saved, earlier = folder / checkpoint.FILE, set()
        if saved.exists():
            earlier.add(checkpoint.run_id_of(saved))
        if (folder / card.FILE).exists():
            try:
                if (finished := Card.read(folder).run_id) == self.id:
                    return True
            except ModelError:
                finished = ""
            earlier.add(finished)
        if earlier and self.id not in earlier and not self.config.overwrite:
            raise ModelError(
                f"{folder} holds a run with other settings or data: choose a new folder for out, "
                "or add overwrite=true to replace it."
            )
        return False

    def start(self, folder: Path) -> tuple[Network, Trainer]:
        """Ready to train, from the folder's checkpoint if it is this run's."""
        model, train = self.config.model, self.config.train
        accelerator = make_accelerator(train)
        is_mixed = accelerator.mixed_precision == "bf16"
        dtype = weight_dtype(accelerator.device) if is_mixed else torch.float32
        tokenizer, base = load_base(model.name, model.layers, dtype, model.revision)
        set_seed(self.config.seed)
        lm = add_adapter(base, model.lora_rank, model.lora_alpha).to(accelerator.device)
        network = Network(
            tokenizer, lm, fit_regression(self.parts["train"]), model.max_source_tokens
        )
        epochs = schedule(self.parts["train"], train, self.config.seed)
        trainer = Trainer(network, accelerator, epochs, train.learning_rate)
        if checkpoint.run_id_of(folder / checkpoint.FILE) == self.id:
            trainer.resume(folder / checkpoint.FILE)
        return network, trainer

    def describe(self, network: Network) -> Card:
        training, validation = self.parts["train"], self.parts["validation"]
        model, prompts = self.config.model, [example.prompt for example in training]
        adjustments, adjusted_errors = fit_adjustments(
            network.regression, prompts, network.log_work(prompts), log_times(training)
        )
        errors = network.log_times([e.prompt for e in validation]) - log_times(validation)
        items = [example.launch.items for example in training]
        return Card(
            run_id=self.id,
            base_model=locate(model.name),
            base_revision=model.revision or cached_commit(locate(model.name)),
            numbers=list(NUMBERS),
            layers=model.layers,
            max_source_tokens=model.max_source_tokens,
            device=self.device,
            protocol=PROTOCOL,
            regression=network.regression,
            sizes_baseline=fit_regression(training, SIZE_NUMBERS),
            constant_ns=float(np.exp(np.median(log_times(training)))),
            adjustments=adjustments,
            log_half_width=log_half_width(training, errors),
            adjusted_log_half_width=covering(adjusted_errors),
            item_range=(min(items), max(items)),
            families={part: sorted({e.family for e in rows}) for part, rows in self.parts.items()},
            codes={
                part: sorted({e.prompt.code for e in rows}) for part, rows in self.parts.items()
            },
        )


def save(network: Network, described: Card, folder: Path) -> None:
    """The card goes first and comes last, so that a mix of two models never opens."""
    (folder / card.FILE).unlink(missing_ok=True)
    write_weights(network, folder)
    described.write(folder)
    (folder / checkpoint.FILE).unlink(missing_ok=True)
