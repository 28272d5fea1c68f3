"""Fine-tune the language model on the analysis's counts. It sees no measured time.

So its readings tell nothing of any row's time, and what is fitted on them can be cross-validated.
"""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from llmperf.config import Config
from llmperf.core import Launch
from llmperf.model import checkpoint
from llmperf.model.base import add_adapter, has_fast_bf16, load_base
from llmperf.shipped.amounts import amounts_of
from llmperf.shipped.language import Base
from llmperf.shipped.reader import Reader
from llmperf.shipped.training.lessons import Lesson

_SCALING_TEXTS, _SAVE_EVERY = 96, 50
_HEAD_RATE, _HEAD_DECAY, _STATE_NOISE = 2e-3, 0.1, 0.3


def _started(config: Config, base: Base, lessons: Sequence[Lesson]) -> Reader:
    tokenizer, plain = load_base(base.name, base.layers, torch.float32, base.revision)
    torch.manual_seed(config.seed)
    lm = add_adapter(plain, config.model.lora_rank, config.model.lora_alpha)
    reader = Reader(tokenizer, lm, base)
    reader.to("cuda" if torch.cuda.is_available() and not config.train.cpu else "cpu")
    some = random.Random(config.seed).sample(lessons, min(len(lessons), _SCALING_TEXTS))
    with torch.no_grad():
        states = torch.stack([reader.state(lesson.texts[0]) for lesson in some])
        spread = states.std(0, correction=0)
        reader.head.centre.copy_(states.mean(0))
        reader.head.spread.copy_(spread + 0.1 * spread.median() + 1e-6)
        usual = np.median([amounts_of(lesson.works[0]) for lesson in lessons], 0)
        reader.head.out.bias.copy_(torch.tensor(usual))
    return reader


def _loss(reader: Reader, lesson: Lesson, rng: random.Random, is_bf16: bool) -> torch.Tensor:
    with torch.autocast(reader.head.centre.device.type, torch.bfloat16, is_bf16):
        state = reader.state(rng.choice(lesson.texts))
    launches = [Launch(work.gsize, work.lsize) for work in lesson.works]
    found = reader.head(state + _STATE_NOISE * torch.randn_like(state), launches)
    wanted = torch.tensor(np.array(list(map(amounts_of, lesson.works)))).to(found)
    return torch.nn.functional.smooth_l1_loss(found, wanted, beta=0.3)


def steps_of(config: Config, lessons: int) -> int:
    steps = config.train.epochs * -(-lessons // config.train.sources_per_step)
    return min(steps, config.train.max_steps or steps)


def teach(
    config: Config,
    base: Base,
    lessons: Sequence[Lesson],
    path: Path,
    run_id: str,
    on_step: Callable[[int], None],
) -> Reader:
    """It goes on from a checkpoint of the same `run_id` at `path`, to the same result."""
    reader, train = _started(config, base, lessons), config.train
    adapter = [own for own in reader.lm.parameters() if own.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": adapter},
        {"params": [*reader.head.parameters()], "weight_decay": _HEAD_DECAY},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0)
    rng, steps, size = (
        random.Random(config.seed),
        steps_of(config, len(lessons)),
        train.sources_per_step,
    )
    order = [
        i for _ in range(train.epochs + size) for i in rng.sample(range(len(lessons)), len(lessons))
    ]
    is_fast = has_fast_bf16(reader.head.centre.device)
    is_bf16 = is_fast if train.precision == "auto" else train.precision == "bf16"
    is_begun = checkpoint.run_id_of(path) == run_id
    on_step(done := checkpoint.read(path, reader, optimizer).step if is_begun else 0)
    for step in range(done, steps):
        rng.seed(f"{config.seed}/{step}")
        torch.manual_seed(rng.getrandbits(31))
        share = min((step + 1) / (0.05 * steps + 1), 1 - step / steps)
        for group, rate in zip(
            optimizer.param_groups, (train.learning_rate, _HEAD_RATE), strict=True
        ):
            group["lr"] = rate * share
        for i in order[step * size : (step + 1) * size]:
            (_loss(reader, lessons[i], rng, is_bf16) / size).backward()
        torch.nn.utils.clip_grad_norm_([*adapter, *reader.head.parameters()], 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            checkpoint.write(path, run_id, checkpoint.TrainingState(step + 1), reader, optimizer)
        on_step(1)
    return reader
