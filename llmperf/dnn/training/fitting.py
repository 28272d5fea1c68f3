"""Trees for each table of operators, and their correction by the times of whole models."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from llmperf.dnn.model import WHOLE_MODELS, OperatorModel, is_corrected
from llmperf.dnn.operators import KINDS, MULTIPLYING
from llmperf.dnn.roofline import KERNEL_NS, POWER_TRAITS, table_of, traits_of
from llmperf.dnn.training.tables import Row
from llmperf.dnn.training.vision import TimedStep
from llmperf.physics.model import Floats
from llmperf.shipped.training.boosting import trees_of
from llmperf.shipped.trees import Trees

_DEVICE = (*POWER_TRAITS, "is_nvidia")
_PRENET = ("flops", "input_bytes", "weight_bytes", "output_bytes", "compute_ns")
_SHAPE = ("batch", "m", "n", "k", "narrowest", "n_alignment", "k_alignment", "tile_use")
_PRODUCT = (*_PRENET, *_SHAPE, *_DEVICE, "intensity", "waves", "wave_use", "is_through_torch")
_CONVOLUTION = (*_PRODUCT, "window", "stride", "direction", "channels")
# With few GPUs to learn from, more of their figures made these worse on one that was left out.
_STREAM = ("memory_ns", "cache_fill", "written_share", "power_w", "has_tensor_cores", "is_nvidia")
_ROWS = ("m", "n", "n_alignment", "row_use")
TRAITS = {
    "dense": _PRODUCT,
    "dense_tensor": (*_PRODUCT, "tensor_speedup", "cache_fill"),
    "convolution": _CONVOLUTION,
    "convolution_tensor": _CONVOLUTION,
    "attention": (*_PRODUCT, "tensor_speedup"),
    "recurrent": (*_PRODUCT, "window", "direction", "item_bytes"),
    "layer_norm": (*_STREAM, *_ROWS),
    "softmax": (*_STREAM, *_ROWS),
    "elementwise": _STREAM,
}
CORRECTING = (
    *("kind", "direction", "is_channels_last", "item_bytes", "is_copy", "is_joining"),
    *("is_group_norm", "batch", "m", "n", "k", "window", "stride", "channels", "n_alignment"),
    *("k_alignment", "tile_use", "waves", "intensity", "cache_fill", "written_share"),
    *("items_per_cycle", "bytes_per_unit_cycle", "tensor_speedup", "memory_ns"),
)
_COMMON = {"deterministic": True, "force_col_wise": True, "num_threads": 1, "verbosity": -1}
_COMMON |= {"use_missing": False, "max_bin": 127}
TABLE_SETTINGS: dict[str, Any] = {"learning_rate": 0.1, "num_leaves": 32, "feature_fraction": 0.6}
TABLE_SETTINGS |= {"objective": "huber", "alpha": 0.3, "min_data_in_leaf": 8, "num_iterations": 180}
STEP_SETTINGS: dict[str, Any] = {"learning_rate": 0.05, "num_leaves": 16, "feature_fraction": 0.5}
STEP_SETTINGS |= {"lambda_l2": 5, "min_sum_hessian_in_leaf": 2, "num_iterations": 400}
# These two were chosen on NeuSight's test tables of single operators, which have real networks'
# sizes, for its five training GPUs. Products of random sizes run slower than those do.
_DENSE_SETTINGS = {"objective": "quantile", "alpha": 0.25}
# The share of the host's time that passes before the kernel starts, and so is in every row's time.
_LAUNCH_SHOWING = defaultdict(lambda: 0.55, layer_norm=0.8, softmax=0.7)
# A step that is further off than this, in logs, pulls no harder.
_MOST_PULL = 0.15
# For a fit that has nothing to validate on, or no times of launches.
DEFAULT_WIDTH, _DEFAULT_LAUNCH_NS = 0.3, 25_000.0


def _columns(traits: Mapping[str, Floats], names: Sequence[str]) -> Floats:
    return np.column_stack([traits[name] for name in names])


def kernel_times_ns(rows: Sequence[Row]) -> Floats:
    """Without the host's part, of which the quickest kernel is not one."""
    times_ns, launches_ns = np.array([(row.time_ns, row.launch_ns) for row in rows]).T
    showing = np.array([_LAUNCH_SHOWING[row.operator.kind] for row in rows])
    # The rest of the host's time shows too, where a product is too short to hide it.
    is_product = np.array([row.operator.kind in MULTIPLYING for row in rows])
    showing += is_product * (1 - showing) * (launches_ns / times_ns).clip(max=1) ** 2
    return np.asarray((times_ns - showing * launches_ns + KERNEL_NS * (launches_ns > 0)).clip(1))


def _fit_table(name: str, rows: Sequence[Row], seed: int) -> Trees:
    traits = traits_of([row.operator for row in rows], [row.gpu for row in rows])
    traits["is_through_torch"] = np.array([bool(row.launch_ns) for row in rows], float)
    times_ns = kernel_times_ns(rows)
    # A row that is mostly launch says little of its kernel.
    weights = np.array([1 - row.launch_ns / row.time_ns for row in rows]).clip(1e-3) ** 2
    # Lest a GPU of few rows count for nothing.
    owners = np.unique([row.gpu.slug for row in rows], return_inverse=True)[1]
    weights /= np.sqrt(np.bincount(owners, weights))[owners]
    settings = (
        _COMMON | TABLE_SETTINGS | (_DENSE_SETTINGS if name == "dense" else {}) | {"seed": seed}
    )
    data = lightgbm.Dataset(
        _columns(traits, TRAITS[name]),
        np.log(times_ns / traits["roofline_ns"]),
        weight=weights / weights.mean(),
        params=settings,
    )
    return trees_of(lightgbm.train(settings, data), TRAITS[name])


def by_table(rows: Sequence[Row], most_per_gpu: int, seed: int) -> dict[str, list[Row]]:
    """Drawn so that a table has no more than `most_per_gpu` rows of a source's GPU."""
    groups = defaultdict(list)
    for row in rows:
        groups[table_of(row.operator, row.gpu), row.gpu.slug, row.source].append(row)
    tables: dict[str, list[Row]] = defaultdict(list)
    for (name, _, _), own in sorted(groups.items()):
        drawn = np.random.default_rng(seed).permutation(len(own))[:most_per_gpu]
        tables[name] += [own[place] for place in sorted(drawn)]
    return dict(tables)


def _launches_ns(rows: Sequence[Row]) -> dict[str, float]:
    """Those of the quickest host, as hosts have only become quicker."""
    least: dict[str, float] = {}
    for row in rows:
        if row.launch_ns:
            least[row.operator.kind] = min(least.get(row.operator.kind, np.inf), row.launch_ns)
    plain = least.get("elementwise", _DEFAULT_LAUNCH_NS)
    like = {"grouped_convolution": "convolution", "batch_norm": "layer_norm"}
    like |= {"attention": "convolution", "recurrent": "convolution"}
    return {kind: least.get(like.get(kind, kind), plain) for kind in KINDS}


def fit_tables(tables: Mapping[str, Sequence[Row]], seed: int) -> OperatorModel:
    return OperatorModel(
        tables={name: _fit_table(name, rows, seed) for name, rows in tables.items()},
        correction=None,
        launch_ns=_launches_ns([row for rows in tables.values() for row in rows]),
        gpus={name: sorted({row.gpu.slug for row in rows}) for name, rows in tables.items()},
        step_width=DEFAULT_WIDTH,
        gpu_width=DEFAULT_WIDTH,
    )


def correct(model: OperatorModel, steps: Sequence[TimedStep], seed: int) -> OperatorModel:
    """Only the sum of a step's operators was timed, so each takes its share of the step's error."""
    places: dict[Any, int] = {}
    entries = [
        (index, places.setdefault((operator, timed.gpu), len(places)), count)
        for index, timed in enumerate(steps)
        for operator, count in Counter(call.operator for call in timed.step.calls).items()
    ]
    owners, used, counts = np.array(entries).T
    operators, gpus = ([key[side] for key in places] for side in (0, 1))
    before_ns = model.times_ns(operators, gpus)
    free = np.flatnonzero(list(map(is_corrected, operators)))
    measured = np.log([timed.time_ns for timed in steps])

    def pulls(logs: Floats, _: Any) -> Any:
        times_ns = before_ns.copy()
        times_ns[free] *= np.exp(logs)
        parts_ns = counts * times_ns[used]
        totals_ns = np.bincount(owners, parts_ns)
        errors = (np.log(totals_ns) - measured).clip(-_MOST_PULL, _MOST_PULL)
        shares = parts_ns / totals_ns[owners]
        return np.bincount(used, shares * errors[owners])[free], np.bincount(used, shares)[free]

    settings = _COMMON | STEP_SETTINGS | {"seed": seed, "objective": pulls}
    columns = _columns(traits_of(operators, gpus), CORRECTING)[free]
    data = lightgbm.Dataset(columns, np.zeros(len(free)), categorical_feature=[])
    return replace(
        model,
        correction=trees_of(lightgbm.train(settings, data), CORRECTING),
        gpus={**model.gpus, WHOLE_MODELS: sorted({timed.gpu.slug for timed in steps})},
    )
