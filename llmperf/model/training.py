"""The training loop. Each step follows from the seed and its number, so a resumed run is exact."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch.nn.functional import smooth_l1_loss

from llmperf.config import TrainConfig
from llmperf.errors import ConfigError, ModelError
from llmperf.model import checkpoint
from llmperf.model.base import has_fast_bf16
from llmperf.model.card import FROM_TEXT, REMAINDER
from llmperf.model.checkpoint import TrainingState
from llmperf.model.examples import Example, log_times
from llmperf.model.network import Network, by_source

# Launches of one source, which share its encoding.
Pack = list[Example]

_SAVE_EVERY_S = 10.0
_WARMUP_SHARE = 0.05
# Errors in log time beyond this count linearly, so that one odd kernel does not steer the run.
_HUBER = 0.5
_MAX_SCALING_PACKS = 64


def make_accelerator(config: TrainConfig) -> Accelerator:
    device = torch.device("cuda" if torch.cuda.is_available() and not config.cpu else "cpu")
    is_bf16 = has_fast_bf16(device) if config.precision == "auto" else config.precision == "bf16"
    AcceleratorState._reset_state(reset_partial_state=True)  # a sweep's runs share one process
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="bf16" if is_bf16 else "no")
    if accelerator.num_processes > 1:
        raise ConfigError("finetune trains in one process: start it without several processes.")
    return accelerator


def schedule(examples: Sequence[Example], config: TrainConfig, seed: int) -> list[list[list[Pack]]]:
    """For each epoch its steps, and for each step its packs."""
    rng, epochs = random.Random(seed), []
    sources = list(by_source(example.prompt for example in examples))
    for _ in range(config.epochs):
        packs: list[Pack] = []
        for positions in sources:
            rows = [examples[i] for i in rng.sample(positions, len(positions))]
            count = math.ceil(len(rows) / config.launches_per_source)
            packs += [rows[start::count] for start in range(count)]
        rng.shuffle(packs)
        size = config.sources_per_step
        epochs.append([packs[start : start + size] for start in range(0, len(packs), size)])
    return epochs


def _rate(step: int, steps: int) -> float:
    """A share of the peak: up in a line, then down in one."""
    warmup = max(1, round(_WARMUP_SHARE * steps))
    return min((step + 1) / warmup, (steps - step) / max(1, steps - warmup))


def _loss(network: Network, outputs: torch.Tensor, examples: Sequence[Example]) -> torch.Tensor:
    """The mean of the text's loss and, where there is a fast time, the corrected one's."""
    targets, fixed = outputs.new_tensor(log_times(examples)), network.regression.log_fixed_ns
    predicted = torch.logaddexp(outputs[:, FROM_TEXT], outputs.new_tensor(fixed))
    loss = smooth_l1_loss(predicted, targets, beta=_HUBER)
    if not (fast := {i: example.fast[:2] for i, example in enumerate(examples) if example.fast}):
        return loss
    log_fixed, log_work = outputs.new_tensor([*fast.values()]).T
    predicted = torch.logaddexp(log_work + outputs[[*fast], REMAINDER], log_fixed)
    return (loss + smooth_l1_loss(predicted, targets[[*fast]], beta=_HUBER)) / 2


@torch.no_grad()
def _scale_head(network: Network, steps: Sequence[list[Pack]]) -> None:
    packs = [pack for step in steps for pack in step][:_MAX_SCALING_PACKS]
    states = torch.cat([network.states([e.prompt for e in pack[:2]]) for pack in packs])
    spread = states.std(0, correction=0)
    network.head.centre.copy_(states.mean(0))
    # A channel that barely moves among a few kernels may move much for the next.
    floor = 0.02 * states.abs().median()
    network.head.spread.copy_((spread + spread.median() + floor) * math.sqrt(len(spread)) / 8)


def _validation_loss(network: Network, examples: Sequence[Example]) -> float:
    outputs = network.outputs([example.prompt for example in examples])
    return _loss(network, torch.from_numpy(outputs), examples).item()


class Trainer:
    def __init__(
        self,
        network: Network,
        accelerator: Accelerator,
        epochs: list[list[list[Pack]]],
        learning_rate: float,
    ) -> None:
        self._network, self._accelerator = network, accelerator
        self._epochs, self._peak_rate = epochs, learning_rate
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, learning_rate)
        self.steps = sum(map(len, epochs))
        self.state = TrainingState()

    def resume(self, path: Path) -> None:
        self.state = checkpoint.read(path, self._network, self._optimizer)

    def run(
        self, validation: Sequence[Example], path: Path, run_id: str, on_step: Callable[[], Any]
    ) -> Iterator[int]:
        """Yields each epoch that ends, and leaves the network at its best one by validation."""
        state, saved_at = self.state, -math.inf
        if state.step == 0:
            _scale_head(self._network, self._epochs[0])
        ends = np.cumsum([len(epoch) for epoch in self._epochs]).tolist()
        for packs in [step for epoch in self._epochs for step in epoch][state.step :]:
            state.losses.append(self._step(packs))
            state.step += 1
            on_step()
            if state.step in ends:
                self._end_epoch(validation)
            if state.step in ends or time.monotonic() - saved_at > _SAVE_EVERY_S:
                checkpoint.write(path, run_id, state, self._network, self._optimizer)
                saved_at = time.monotonic()
            if state.step in ends:
                yield ends.index(state.step) + 1
        checkpoint.restore(self._network, state.best)

    def _step(self, packs: list[Pack]) -> float:
        for group in self._optimizer.param_groups:
            group["lr"] = self._peak_rate * _rate(self.state.step, self.steps)
        total = 0.0
        for pack in packs:
            with self._accelerator.autocast():
                outputs = self._network([example.prompt for example in pack])
            loss = _loss(self._network, outputs, pack) / len(packs)
            self._accelerator.backward(loss)
            total += loss.item()
        if not math.isfinite(total):
            raise ModelError(
                "Training diverged: lower train.learning_rate, or set train.precision=fp32."
            )
        self._accelerator.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _end_epoch(self, validation: Sequence[Example]) -> None:
        state = self.state
        if validation:
            with self._accelerator.autocast():
                state.validation.append((state.step, _validation_loss(self._network, validation)))
        if not validation or min(state.validation, key=lambda pair: pair[1])[0] == state.step:
            state.best, state.best_step = checkpoint.snapshot(self._network), state.step
