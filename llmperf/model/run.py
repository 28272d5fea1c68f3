"""A fine-tuning run: from a data set and settings to the files of a model folder."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from llmperf.config import Config
from llmperf.data.split import split_families
from llmperf.device_profile import Profile
from llmperf.devices import Device
from llmperf.errors import ModelError
from llmperf.harness.plan import DIGEST_LENGTH, digest
from llmperf.model import card, checkpoint
from llmperf.model.base import OWN_BASE, add_adapter, load_base, randomise
from llmperf.model.card import Card
from llmperf.model.describing import FITTED_ROWS
from llmperf.model.examples import fit_regression
from llmperf.model.fast import FastModel, FastTime
from llmperf.model.fitting import Fit, Row, fit_fast
from llmperf.model.loading import load_examples
from llmperf.model.network import Network
from llmperf.model.prompt import WITH_TRIPS, WITHOUT_TRIPS
from llmperf.model.spool import Examples
from llmperf.model.training import Schedule, Trainer
from llmperf.model.weights import weight_dtype, write_weights
from llmperf.physics import starting
from llmperf.physics.hardware import hardware_of

PARTS = ("train", "validation", "test")
# At these values a setting is no part of a run's id, which stored runs have without it.
_NEUTRAL = {
    "pretrained": True,
    "loop_trips": True,
    "adjust": True,
    "max_steps": None,
    "probe_sources": 0,
}


def split(examples: Examples, config: Config) -> dict[str, Examples]:
    data, marked = config.data, {k.family for k in examples.kernels if k.is_test_only}
    part_of = split_families(examples.families, data.validation, data.test, data.split_seed, marked)
    return {part: examples.of_families(f for f in part_of if part_of[f] == part) for part in PARTS}


def fit_on(
    training: Examples, dataset: Path, device: Device, *, as_version_2: bool = False
) -> Fit | None:
    """None if no row was counted. Models of version 2 took every row, and had no learnt costs."""
    profile = Profile.read(dataset if dataset.is_dir() else dataset.parent, device)
    hardware = hardware_of(device, profile)
    chosen = training if as_version_2 else training.sample(FITTED_ROWS)
    rows = (Row(e.family, e.work, e.time_ns) for e in chosen if e.work)
    start = starting.physics(hardware, profile)
    return fit_fast(hardware, start, rows, with_costs=not as_version_2)


def _fast_times(examples: Examples, fit: Fit) -> Iterator[FastTime | None]:
    for batch in examples.batches():
        for family, group in groupby(batch, lambda example: example.family):
            works = [example.work for example in group]
            times = iter(fit.without(family).times([work for work in works if work]))
            yield from (next(times) if work else None for work in works)


def _text_id(config: Config, parts: Mapping[str, Examples]) -> str:
    """`digest([settings, {part: rows}])`, taken a batch at a time."""
    settings: list[Any] = [config.seed, asdict(config.model), asdict(config.train)]
    del settings[2]["text_only"]  # whether there are fast times says as much
    settings[1:] = [dict(own.items() - _NEUTRAL.items()) for own in settings[1:]]
    found = hashlib.sha256(f"[{json.dumps(settings, sort_keys=True)}, {{".encode())
    for number, part in enumerate(sorted(parts)):
        found.update(f'{", " * bool(number)}"{part}": ['.encode())
        for count, batch in enumerate(parts[part].without_work().batches()):
            rows = json.dumps([(e.prompt.code, e.prompt.suffix, e.time_ns) for e in batch])
            found.update(f"{', ' * bool(count)}{rows[1:-1]}".encode())
        found.update(b"]")
    found.update(b"}]")
    return found.hexdigest()[:DIGEST_LENGTH]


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
    dataset: Path
    device: Device
    parts: dict[str, Examples]
    fast: FastModel | None
    id: str
    text_id: str  # of the run with the same settings and rows that learns from the text alone

    @classmethod
    def prepare(cls, config: Config, dataset: Path, device: Device) -> "Run":
        examples = load_examples(
            dataset,
            device,
            with_work=not config.train.text_only,
            max_families=config.data.max_families,
        )
        parts = split(examples, config)
        text_id = _text_id(config, parts)
        run = cls(config, dataset, device, parts, None, text_id, text_id)
        return run if config.train.text_only else run._with(fit_on(parts["train"], dataset, device))

    def _with(self, fit: Fit | None) -> "Run":
        if not fit:
            return self
        parts = {part: rows.with_fast(_fast_times(rows, fit)) for part, rows in self.parts.items()}
        fast = (e.fast for part in PARTS for e in parts[part].without_work() if e.fast)
        # So that a fit's last digits do not make it another run, it is rounded, and what a network
        # learnt is left out.
        logs = (math.log(own.physical_ns) if fit.model.costs else own.log_ns for own in fast)
        times = [round(log_ns, 3) for log_ns in logs]
        return replace(self, parts=parts, fast=fit.model, id=digest([self.text_id, times]))

    def as_begun_in(self, folder: Path) -> "Run":
        """This run, or an earlier form that the folder holds, unless that is to be replaced."""
        held, training = _held_ids(folder).values(), self.parts["train"]
        if not held or self.id in held or self.config.overwrite:
            return self
        if self.text_id in held:
            config = replace(self.config, train=replace(self.config.train, text_only=True))
            parts = {p: own.without_work().with_fast(None) for p, own in self.parts.items()}
            return replace(self, config=config, parts=parts, fast=None, id=self.text_id)
        if self.fast and (self.fast.costs or len(training) > FITTED_ROWS):
            earlier = self._with(fit_on(training, self.dataset, self.device, as_version_2=True))
            return earlier if earlier.id in held else self
        return self

    def is_done(self, folder: Path) -> bool:
        """Raises if the folder holds another run, unless that may be replaced."""
        held = _held_ids(folder)
        if held and self.id not in held.values() and not self.config.overwrite:
            raise ModelError(
                f"{folder} holds a run with other settings or data: choose a new folder for out, "
                "or add overwrite=true to replace it."
            )
        return held.get(card.FILE) == self.id

    def start(self, folder: Path, accelerator: Accelerator) -> tuple[Network, Trainer]:
        """Ready to train, from the folder's checkpoint if it is this run's."""
        model, train, training = self.config.model, self.config.train, self.parts["train"]
        is_mixed = accelerator.mixed_precision == "bf16"
        dtype = weight_dtype(accelerator.device) if is_mixed else torch.float32
        tokenizer, base = load_base(model.name, model.layers, dtype, model.revision)
        set_seed(self.config.seed)
        base = base if model.pretrained else randomise(base)
        lm = add_adapter(base, model.lora_rank, model.lora_alpha).to(accelerator.device)
        regression = fit_regression(
            list(training.without_work().sample(FITTED_ROWS)),
            WITH_TRIPS if model.loop_trips else WITHOUT_TRIPS,
        )
        network = Network(
            tokenizer, lm, regression, model.max_source_tokens, corrects_fast=bool(self.fast)
        )
        schedule = Schedule(training, train, self.config.seed)
        trainer = Trainer(network, accelerator, schedule, train.learning_rate)
        if checkpoint.run_id_of(folder / checkpoint.FILE) == self.id:
            trainer.resume(folder / checkpoint.FILE)
        return network, trainer


def save(network: Network, described: Card, folder: Path) -> None:
    """The card goes first and comes last, so that a mix of two models never opens."""
    (folder / card.FILE).unlink(missing_ok=True)
    write_weights(network, folder, with_base=described.base_model == OWN_BASE)
    described.write(folder)
    (folder / checkpoint.FILE).unlink(missing_ok=True)
