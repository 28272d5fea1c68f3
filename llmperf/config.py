"""The typed settings of collect, finetune and evaluate. `conf/` holds presets over them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any

from llmperf.errors import ConfigError

# A description of the values that are allowed, and the test of it.
Rule = tuple[str, Callable[[Any], bool]]


def _between(low: float, high: float) -> Rule:
    return f"from {low:g} to {high:g}", lambda value: low <= value <= high


def _one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


_POSITIVE: Rule = ("above zero", lambda value: 0 < value < math.inf)
_PATH: Rule = ("a path", lambda value: bool(value.strip()))


def _setting(default: Any, text: str, rule: Rule | None = None) -> Any:
    metadata = {"help": text, "rule": rule}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass
class LaunchesConfig:
    bands: int = _setting(14, "launches a kernel in the three occupancy bands", _between(3, 10_000))
    growth: float = _setting(1.5, "factor between the larger launches", _between(1.05, 16))
    local_sizes: list[int] = _setting(
        [32, 64, 128, 256],
        "work-items a group",
        ("a list of sizes from 1 to 8192", lambda v: bool(v) and 1 <= min(v) <= max(v) <= 8192),
    )
    local_sizes_per_kernel: int | None = _setting(
        None, "each kernel draws so many of them, to save builds; null for all", _POSITIVE
    )
    target_ms: float = _setting(
        10.0, "launches grow up to this time; kept under a display's watchdog", _between(0.001, 500)
    )
    memory_mb: int = _setting(64, "the most that a launch's buffers may take", _POSITIVE)
    per_kernel: int | None = _setting(
        None, "the most launches of a kernel; null for all", _POSITIVE
    )
    sizing: str = _setting(
        "analysis", "simple gives every argument the global size", _one_of("analysis", "simple")
    )
    compute_units: int | None = _setting(
        None, "plan for a device of this many; null asks the device", _between(1, 100_000)
    )


@dataclass
class TimingConfig:
    noise: float = _setting(0.02, "stop once the median is this certain", _between(0.0001, 1))
    budget_s: float = _setting(0.1, "or after sampling a launch this long", _between(0.001, 3600))
    timeout_s: float = _setting(10.0, "a run that takes longer has hung", _between(1, 86_400))
    drift: float = _setting(
        0.3, "a stretch is noisy if the reference kernel is this far off", _between(0.001, 1000)
    )
    repeats: int = _setting(2, "how often a noisy stretch may be timed again", _between(0, 100))
    retry: bool = _setting(False, "run again the launches that failed before")
    max_minutes: float | None = _setting(None, "stop, resumably, after this long", _POSITIVE)


@dataclass
class DataConfig:
    validation: float = _setting(0.15, "share of families that choose the model", _between(0, 0.45))
    test: float = _setting(0.15, "share of families that are only reported", _between(0, 0.45))
    split_seed: int = _setting(0, "which families those are")
    max_families: int | None = _setting(None, "use only so many; null for all", _POSITIVE)
    also_test: list[str] = _setting([], "further data sets, on which the model is only scored")
    device: str | None = _setting(None, "whose rows to use, if the data set has several devices'")


@dataclass
class ModelConfig:
    name: str = _setting("???", "hub name or folder of a causal language model", _PATH)
    revision: str | None = _setting(None, "its branch or commit on the hub; null for main")
    layers: int | None = _setting(None, "use only its first layers; null for all", _POSITIVE)
    pretrained: bool = _setting(True, "false gives the base model random weights")
    loop_trips: bool = _setting(True, "tell it the analysis's estimate of the loops' trips")
    max_source_tokens: int = _setting(768, "longer source is shortened", _between(16, 1 << 17))
    lora_rank: int = _setting(8, "rank of the adapter", _between(1, 1024))
    lora_alpha: float = _setting(16.0, "scale of the adapter", _POSITIVE)


@dataclass
class TrainConfig:
    epochs: int = _setting(3, "passes over the training rows", _POSITIVE)
    max_steps: int | None = _setting(None, "but no more optimizer steps than this", _POSITIVE)
    probe_sources: int = _setting(
        0, "first fit the head in closed form, on so many sources", _between(0, 20_000)
    )
    learning_rate: float = _setting(5e-4, "peak rate of AdamW", _between(1e-9, 1))
    launches_per_source: int = _setting(12, "launches that share one encoding", _between(1, 256))
    sources_per_step: int = _setting(2, "encodings in an optimizer step", _POSITIVE)
    precision: str = _setting(
        "auto", "bf16 where the hardware has it, if auto", _one_of("auto", "fp32", "bf16")
    )
    text_only: bool = _setting(False, "learn from the text alone, with no fast model")
    adjust: bool = _setting(True, "fit each training kernel's own times more closely")
    cpu: bool = _setting(False, "train on the CPU even if there is a CUDA device")


@dataclass
class GpusConfig:
    together: bool = _setting(False, "train one model of all the data set's GPUs, as is shipped")
    per_group: dict[str, int] = _setting({}, "by set, the most rows to use of a tuning group")
    weights: dict[str, float] = _setting({}, "by set, how much its kernels count; else 1")
    bypass_l1: list[str] = _setting([], "sets whose kernels were built to load past L1")
    folds: int = _setting(6, "of families, for the corrections and intervals", _between(2, 100))
    generated: int = _setting(
        0, "it also reads so many generated kernels, and if any the bundled", _between(0, 10**6)
    )


@dataclass
class DnnConfig:
    fit: bool = _setting(False, "fit the model of networks' operators; dataset holds its tables")
    unseen_gpus: list[str] = _setting([], "GPUs that the fit in held_out has no row of")
    rows_per_gpu: int = _setting(4000, "the most of a table, from one source", _POSITIVE)
    models_per_family: int = _setting(1, "of timm's to capture; 0 for none", _between(0, 1000))
    folds: int = _setting(3, "of GPUs, for the errors on unseen ones", _between(2, 100))


@dataclass
class Config:
    source: str | None = _setting(
        None, "a .cl file or a folder; null for the bundled kernels, unless generating", _PATH
    )
    generate: int = _setting(0, "so many generated kernels, beside any source", _between(0, 10**6))
    variants: int = _setting(0, "settings to try of each file's tunable macros", _between(0, 10**4))
    defines: dict[str, Any] = _setting({}, "macros, as defines.TILE=8")
    args: dict[str, Any] = _setting({}, "fix a scalar in each kernel that has it, as args.K=64")
    include_dirs: list[str] = _setting([], "folders of headers, beside each file's own")
    device: str | None = _setting(
        None, "OpenCL device: a number, a name, gpu or cpu; null for the first"
    )
    devices: list[str] = _setting([], "several equal devices that share the work, as [0,1,2,3]")
    shards: int = _setting(1, "split the files into so many parts", _between(1, 10**6))
    shard: int = _setting(0, "and take this one, counted from 0", _between(0, 10**6))
    plan: str | None = _setting(None, "run this plan file instead of making one", _PATH)
    run: bool = _setting(True, "false only writes the plan")
    dataset: str = _setting("outputs/dataset", "a folder that collect wrote, or bundled", _PATH)
    checkpoint: str = _setting("outputs/model", "a folder that finetune wrote", _PATH)
    split: str = _setting(
        "test",
        "test is every family that the model has not seen",
        _one_of("test", "validation", "train"),
    )
    out: str | None = _setting(None, "folder for the results", _PATH)
    overwrite: bool = _setting(False, "replace a different run in that folder")
    seed: int = _setting(0, "of all random choices", _between(0, 2**31 - 1))
    launches: LaunchesConfig = field(default_factory=LaunchesConfig)
    timing: TimingConfig = field(default_factory=TimingConfig)
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    gpus: GpusConfig = field(default_factory=GpusConfig)
    dnn: DnnConfig = field(default_factory=DnnConfig)


def settings(section: Any, prefix: str = "") -> Iterator[tuple[str, Any, "Field[Any]"]]:
    """Each setting's dotted key, value and declaration."""
    for declared in fields(section):
        value = getattr(section, declared.name)
        if is_dataclass(value):
            yield from settings(value, f"{prefix}{declared.name}.")
        else:
            yield prefix + declared.name, value, declared


def check(config: Config) -> None:
    for key, value, declared in settings(config):
        rule = declared.metadata["rule"]
        if rule and value is not None and not rule[1](value):
            raise ConfigError(f"{key}={value} cannot work: it must be {rule[0]}.")
    if config.shard >= config.shards:
        raise ConfigError(
            f"shard={config.shard} cannot work with shards={config.shards}: shards are counted "
            "from 0, so raise shards or lower shard."
        )
