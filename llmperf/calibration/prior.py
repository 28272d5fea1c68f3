"""What calibration starts from on a CPU: a fast model of the bundled set's training families."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from llmperf.calibration.samples import COLUMNS, Sample, Timing, chosen, samples_of
from llmperf.data.inventory import locate_dataset, timed_devices
from llmperf.data.reading import timed_rows
from llmperf.device_profile import Profile
from llmperf.errors import DataError, ModelError
from llmperf.files import read_versioned, write_json
from llmperf.marks import is_generated
from llmperf.model.costs import Costs
from llmperf.model.fast import FastModel
from llmperf.physics import starting
from llmperf.physics.hardware import hardware_of
from llmperf.shipped import FOLDER

FILE = FOLDER / "cpu.json"
FORMAT, VERSION = "llmperf-cpu-prior", 1
# Every kernel, as a new one teaches more than a further launch. Counting takes some six minutes.
_KERNELS, _ROWS = 2000, 12_460


def _recoded(members: Sequence[str], before: str, after: str) -> list[str]:
    arrays = (np.frombuffer(base64.b64decode(text), before) for text in members)
    return [base64.b64encode(array.astype(after).tobytes()).decode() for array in arrays]


@dataclass(frozen=True)
class Prior:
    model: FastModel
    costs: Costs
    folds: tuple[str, ...]  # for each of the costs' networks, the families that it did not see

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Prior":
        costs = record["model"]["costs"]
        costs = Costs.from_json(costs | {"members": _recoded(costs["members"], "<f2", "<f4")})
        model = FastModel.from_json(record["model"] | {"costs": None})
        return cls(replace(model, costs=costs), costs, tuple(map(str, record["folds"])))

    def to_json(self) -> dict[str, Any]:
        """Half precision halves the file, and moves a time by well under a percent."""
        model = asdict(self.model)
        model["costs"]["members"] = _recoded(self.costs.members, "<f4", "<f2")
        return {"model": model, "folds": self.folds}

    def without(self, family: str) -> Costs:
        """So that a kernel which the prior was fitted on can stand for a new one."""
        for member, families in zip(self.costs.members, self.folds, strict=False):
            if family in families.split():
                return replace(self.costs, members=(member,))
        return self.costs


@cache
def shipped_prior() -> Prior:
    try:
        return Prior.from_json(read_versioned(FILE, FORMAT, VERSION, ModelError))
    except (KeyError, ModelError, TypeError, ValueError):
        raise ModelError(f"{FILE} is missing or damaged: reinstall llmperf.") from None


def fit_prior(samples: Sequence[Sample], profile: Profile) -> Prior:
    """Needs torch."""
    from llmperf.model.fitting import Row, fit_fast, folds_of

    hardware = hardware_of(profile.device, profile)
    rows = [Row(sample.family, sample.work, sample.time_ns) for sample in samples]
    fit = fit_fast(hardware, starting.physics(hardware, profile), rows)
    if not (fit and fit.model.costs):
        raise DataError("The rows are too few to learn costs from: use the whole bundled set.")
    families = np.array(sorted({row.family for row in rows}))
    folds = folds_of(families.tolist())
    unseen = (" ".join(families[folds == fold]) for fold in range(folds.max() + 1))
    return Prior(fit.model, fit.model.costs, tuple(unseen))


def bundled_samples() -> tuple[list[Sample], Profile]:
    dataset = locate_dataset("bundled")
    device = timed_devices(dataset)[0]
    if not (profile := Profile.read(dataset, device)):
        raise DataError(f"{dataset} has no micro-benchmarks: reinstall llmperf.")
    timings = list(map(Timing.of_row, timed_rows(dataset, device, COLUMNS)))
    written = chosen((own for own in timings if not is_generated(own.family)), _KERNELS, _ROWS)
    generated = chosen((own for own in timings if is_generated(own.family)), _KERNELS, _ROWS)
    return samples_of(written + generated)[0], profile


def write_prior(path: Path = FILE) -> None:
    prior = fit_prior(*bundled_samples())
    write_json(path, {"format": FORMAT, "version": VERSION, **prior.to_json()})
