"""The training loop. Each step follows from the seed and its number, so a resumed run is exact."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import InitProcessGroupKwargs, broadcast
from torch.nn.functional import smooth_l1_loss

from llmperf.config import TrainConfig
from llmperf.errors import ModelError
from llmperf.model import checkpoint
from llmperf.model.base import has_fast_bf16
from llmperf.model.card import FROM_TEXT, REMAINDER
from llmperf.model.checkpoint import TrainingState
from llmperf.model.examples import Example, log_times
from llmperf.model.network import Network
from llmperf.model.probing import probe
from llmperf.model.spool import Examples, Positions

# Launches of one source, which share its encoding.
Pack = Sequence[Example]

_SAVE_EVERY_S = 10.0
_WARMUP_SHARE = 0.05
# Errors in log time beyond this count linearly, so that one odd kernel does not steer the run.
_HUBER = 0.5
_MAX_SCALING_PACKS = 64
# The other processes wait while the first scores the validation rows or a sweep's last run.
_PATIENCE = timedelta(hours=6)


def make_accelerator(config: TrainConfig) -> Accelerator:
    device = torch.device("cuda" if torch.cuda.is_available() and not config.cpu else "cpu")
    is_bf16 = has_fast_bf16(device) if config.precision == "auto" else config.precision == "bf16"
    AcceleratorState._reset_state(reset_partial_state=True)  # a sweep's runs share one process
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if is_bf16 else "no",
        kwargs_handlers=[InitProcessGroupKwargs(None, timeout=_PATIENCE)],
    )


class Schedule:
    """The steps of a run, each a list of packs. Only one epoch's order is held at a time."""

    def __init__(self, examples: Examples, config: TrainConfig, seed: int) -> None:
        self._examples, self._config, self._seed = examples.without_work(), config, seed
        self._sources = examples.groups(lambda kernel: kernel.source)
        packs = sum(math.ceil(len(own) / config.launches_per_source) for own in self._sources)
        each = math.ceil(packs / config.sources_per_step)
        self.steps = min(each * config.epochs, config.max_steps or each * config.epochs)
        self.probes = config.probe_sources > 0
        self.ends = [*range(each, self.steps, each), self.steps]  # of the epochs

    def _positions(self) -> Iterator[list[Positions]]:
        rng, size = random.Random(self._seed), self._config.sources_per_step
        while True:
            packs: list[Positions] = []
            for positions in self._sources:
                rows = positions[rng.sample(range(len(positions)), len(positions))]
                count = math.ceil(len(rows) / self._config.launches_per_source)
                packs += [rows[start::count] for start in range(count)]
            rng.shuffle(packs)
            yield from (packs[start : start + size] for start in range(0, len(packs), size))

    def probed(self) -> Iterator[Pack]:
        """A pack of each of `probe_sources` sources."""
        rng, config = random.Random(f"{self._seed}/probe"), self._config
        for positions in rng.sample(self._sources, min(config.probe_sources, len(self._sources))):
            count = min(config.launches_per_source, len(positions))
            yield list(self._examples.take(positions[rng.sample(range(len(positions)), count)]))

    def starting_at(self, step: int) -> Iterator[list[Pack]]:
        for packs in islice(self._positions(), step, self.steps):
            yield [self._examples.take(positions) for positions in packs]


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
def _scale_head(network: Network, schedule: Schedule) -> None:
    steps = islice(schedule.starting_at(0), schedule.ends[0])
    packs = islice((pack for step in steps for pack in step), _MAX_SCALING_PACKS)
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
    """Several processes share each step's packs, and so learn what one would."""

    def __init__(
        self,
        network: Network,
        accelerator: Accelerator,
        schedule: Schedule,
        learning_rate: float,
    ) -> None:
        self._network, self._accelerator = network, accelerator
        self._schedule, self._peak_rate = schedule, learning_rate
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, learning_rate)
        self.steps = schedule.steps
        self.state = TrainingState()

    def resume(self, path: Path) -> None:
        self.state = checkpoint.read(path, self._network, self._optimizer)

    def begin(self, validation: Sequence[Example]) -> None:
        """What comes before the first step, and is not done again in a resumed run."""
        if self.state.step == 0:
            _scale_head(self._network, self._schedule)
            if self._accelerator.is_main_process and self._schedule.probes:
                probe(self._network, self._schedule.probed())
                self._end_epoch(validation)  # so that the steps have to improve on it
        broadcast([tensor.data for tensor in checkpoint.learnt(self._network).values()])

    def run(
        self, validation: Sequence[Example], path: Path, run_id: str, on_step: Callable[[], Any]
    ) -> Iterator[int]:
        """Yields each epoch that ends, and leaves the network at its best one by validation.

        Only the first process validates and saves.
        """
        state, saved_at, ends = self.state, -math.inf, self._schedule.ends
        is_first = self._accelerator.is_main_process
        for packs in self._schedule.starting_at(state.step):
            state.losses.append(self._step(packs))
            state.step += 1
            on_step()
            is_end = is_first and state.step in ends
            if is_end:
                self._end_epoch(validation)
            if is_end or (is_first and time.monotonic() - saved_at > _SAVE_EVERY_S):
                checkpoint.write(path, run_id, state, self._network, self._optimizer)
                saved_at = time.monotonic()
            if is_end:
                yield ends.index(state.step) + 1
        if is_first:
            checkpoint.restore(self._network, state.best)

    def _step(self, packs: list[Pack]) -> float:
        for group in self._optimizer.param_groups:
            group["lr"] = self._peak_rate * _rate(self.state.step, self.steps)
        accelerator, total = self._accelerator, 0.0
        for pack in map(list, packs[accelerator.process_index :: accelerator.num_processes]):
            with accelerator.autocast():
                outputs = self._network([example.prompt for example in pack])
            loss = _loss(self._network, outputs, pack) / len(packs)
            loss.backward()
            total += loss.item()
        if accelerator.num_processes > 1:
            total = self._pool(total)
        if not math.isfinite(total):
            raise ModelError(
                "Training diverged: lower train.learning_rate, or set train.precision=fp32."
            )
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _pool(self, loss: float) -> float:
        """Sums all processes' gradients and losses, in one message."""
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        flat = torch.cat([*(gradient.flatten() for gradient in own), own[0].new_tensor([loss])])
        *sums, total = self._accelerator.reduce(flat).split([*map(torch.numel, own), 1])
        for parameter, gradient in zip(self._parameters, sums, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return float(total)

    def _end_epoch(self, validation: Sequence[Example]) -> None:
        state = self.state
        if validation:
            with self._accelerator.autocast():
                state.validation.append((state.step, _validation_loss(self._network, validation)))
        if not validation or min(state.validation, key=lambda pair: pair[1])[0] == state.step:
            state.best, state.best_step = checkpoint.snapshot(self._network), state.step
