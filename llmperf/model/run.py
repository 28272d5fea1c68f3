"""A fine-tuning run: from a data set and settings to the files of a model folder."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import set_seed

from llmperf.config import Config
from llmperf.core import PROTOCOL
from llmperf.data.split import split_families
from llmperf.device_profile import Profile
from llmperf.devices import Device
from llmperf.errors import ModelError
from llmperf.harness.plan import digest
from llmperf.model import card, checkpoint
from llmperf.model.adjustment import fit_adjustments
from llmperf.model.base import add_adapter, cached_commit, load_base, locate
from llmperf.model.card import FROM_TEXT, REMAINDER, Card
from llmperf.model.counted import Counted
from llmperf.model.examples import Example, fit_regression, log_times
from llmperf.model.fast import FastModel, Row, fit_fast
from llmperf.model.interval import covering, log_half_width
from llmperf.model.loading import load_examples
from llmperf.model.network import Network
from llmperf.model.prompt import NUMBERS, SIZE_NUMBERS
from llmperf.model.regression import Floats
from llmperf.model.training import Trainer, make_accelerator, schedule
from llmperf.model.weights import weight_dtype, write_weights
from llmperf.physics import starting
from llmperf.physics.hardware import hardware_of

PARTS = ("train", "validation", "test")


def _fit_fast(
    parts: dict[str, list[Example]], device: Device, profile: Profile | None
) -> FastModel | None:
    """Gives each counted example its fast time. None if no training row was counted."""
    if not (rows := [Row(e.family, e.work, e.time_ns) for e in parts["train"] if e.work]):
        return None
    hardware = hardware_of(device, profile)
    fast, out_of_fold = fit_fast(hardware, starting.physics(hardware, profile), rows)
    times = iter(out_of_fold)
    for part, examples in parts.items():
        examples[:] = [
            replace(e, fast=next(times) if part == "train" else fast.time(e.work)) if e.work else e
            for e in examples
        ]
    return fast


def _counted(examples: list[Example], outputs: Floats) -> tuple[list[Example], Floats]:
    positions = [i for i, example in enumerate(examples) if example.fast]
    return [examples[i] for i in positions], outputs[positions, REMAINDER]


def _held_ids(folder: Path) -> dict[str, str]:
    """The runs that a folder holds, by their files. An id is empty if its file cannot be read."""
    held = {}
    if (folder / checkpoint.FILE).exists():
        held[checkpoint.FILE] = checkpoint.run_id_of(folder / checkpoint.FILE)
    if (folder / card.FILE).exists():
        try:
            held[card.FILE] = Card.read(folder).run_id
        except ModelError:
            held[card.FILE] = ""
    return held


@dataclass(frozen=True)
class Run:
    config: Config
    device: Device
    parts: dict[str, list[Example]]
    fast: FastModel | None
    id: str
    text_id: str  # of the run with the same settings and rows that learns from the text alone

    @classmethod
    def prepare(cls, config: Config, dataset: Path, device: Device) -> "Run":
        examples = load_examples(dataset, device, with_work=not config.train.text_only)
        data, profile = (
            config.data,
            Profile.read(dataset if dataset.is_dir() else dataset.parent, device),
        )
        families = (example.family for example in examples)
        part_of = split_families(families, data.validation, data.test, data.split_seed)
        parts = {part: [e for e in examples if part_of[e.family] == part] for part in PARTS}
        fast = _fit_fast(parts, device, profile)
        rows = {
            part: [(e.prompt.code, e.prompt.suffix, e.time_ns) for e in parts[part]]
            for part in PARTS
        }
        settings: list[Any] = [config.seed, asdict(config.model), asdict(config.train)]
        del settings[2]["text_only"]  # whether there are fast times says as much
        text_id = digest([settings, rows])
        # Rounded, so that a fit's last digits do not make it another run.
        times = [round(e.fast.log_ns, 3) for part in PARTS for e in parts[part] if e.fast]
        return cls(
            config, device, parts, fast, digest([text_id, times]) if fast else text_id, text_id
        )

    def as_begun_in(self, folder: Path) -> "Run":
        """This run, or its text-only form if the folder holds that and is not to be replaced."""
        held = _held_ids(folder).values()
        if self.id in held or self.text_id not in held or self.config.overwrite:
            return self
        config = replace(self.config, train=replace(self.config.train, text_only=True))
        parts = {
            p: [replace(e, work=None, fast=None) for e in own] for p, own in self.parts.items()
        }
        return Run(config, self.device, parts, None, self.text_id, self.text_id)

    def is_done(self, folder: Path) -> bool:
        """Raises if the folder holds another run, unless that may be replaced."""
        held = _held_ids(folder)
        if held and self.id not in held.values() and not self.config.overwrite:
            raise ModelError(
                f"{folder} holds a run with other settings or data: choose a new folder for out, "
                "or add overwrite=true to replace it."
            )
        return held.get(card.FILE) == self.id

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
            tokenizer,
            lm,
            fit_regression(self.parts["train"]),
            model.max_source_tokens,
            corrects_fast=bool(self.fast),
        )
        epochs = schedule(self.parts["train"], train, self.config.seed)
        trainer = Trainer(network, accelerator, epochs, train.learning_rate)
        if checkpoint.run_id_of(folder / checkpoint.FILE) == self.id:
            trainer.resume(folder / checkpoint.FILE)
        return network, trainer

    def describe(self, network: Network) -> Card:
        training, validation = self.parts["train"], self.parts["validation"]
        model, prompts = self.config.model, [example.prompt for example in training]
        outputs, held = (
            network.outputs([e.prompt for e in rows]) for rows in (training, validation)
        )
        regression = network.regression
        adjustments, adjusted_errors = fit_adjustments(
            regression, prompts, outputs[:, FROM_TEXT], log_times(training)
        )
        errors = np.logaddexp(regression.log_fixed_ns, held[:, FROM_TEXT]) - log_times(validation)
        counted = _counted(training, outputs), _counted(validation, held)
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
            counted=Counted.fit(self.fast, regression, *counted) if self.fast else None,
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
