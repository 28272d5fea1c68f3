"""What a data set holds, found quickly enough to refuse a bad one before torch is loaded."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from llmperf.data.store import device_of, parts, stream_part
from llmperf.devices import Device
from llmperf.errors import DataError
from llmperf.files import user_path
from llmperf.gpus import match_gpu
from llmperf.harness.outcome import Status
from llmperf.resources import bundled

# Those that training reads.
COLUMNS = ["family", "kernel", "source", "defines", "build_options", "gsize", "lsize", "args"]
COLUMNS += ["time_ns", "status", "device_info"]
_COLLECT = (
    "make one with `python -m llmperf.collect`, or set dataset to its folder. dataset=bundled "
    "needs no device."
)


def locate_dataset(name: str) -> Path:
    path = user_path(name)
    return bundled("datasets") / "cpu" if name == "bundled" and not path.exists() else path


def files_of(dataset: Path) -> list[Path]:
    if not dataset.exists():
        raise DataError(f"There is no data set at {dataset}: {_COLLECT}")
    if not (files := parts(dataset) if dataset.is_dir() else [dataset]):
        raise DataError(f"The data set {dataset} is empty: {_COLLECT}")
    return files


def timed_devices(dataset: Path) -> list[Device]:
    """The devices with a timed launch; there is at least one."""
    outcomes: Counter[str] = Counter()
    infos = set()
    for file in files_of(dataset):
        for row in stream_part(file, ["status", "device_info"], COLUMNS):
            outcomes[row["status"]] += 1
            if row["status"] == Status.OK:
                infos.add(row["device_info"])
    if not infos:
        found = ", ".join(f"{count} {status}" for status, count in outcomes.items()) or "no rows"
        raise DataError(
            f"The data set {dataset} has no timed launch ({found}): see its reason column, then "
            "run `python -m llmperf.collect` again."
        )
    return [device_of(info) for info in sorted(infos)]


def check_holds(dataset: Path, device: Device) -> None:
    if device.slug not in (slugs := [own.slug for own in timed_devices(dataset)]):
        raise DataError(
            f"The model predicts {device.slug}, and {dataset} holds times of "
            f"{', '.join(slugs)}: use a data set of the model's device."
        )


def devices_named(devices: Sequence[Device], query: str | None) -> list[Device]:
    """One for each slug; all of them if there is no query."""
    devices = list({device.slug: device for device in devices}.values())
    chosen = [device for device in devices if query in (None, device.slug)]
    if not chosen and (gpu := match_gpu(str(query))):  # as the `device` column may name it
        chosen = [device for device in devices if match_gpu(device.name) == gpu]
    return chosen or [device for device in devices if device.answers_to(str(query))]


def choose_device(
    devices: Sequence[Device], query: str | None, setting: str = "data.device"
) -> Device:
    """`setting` is how the user gives `query`."""
    if len(chosen := devices_named(devices, query)) == 1:
        return chosen[0]
    if query is None:
        problem = f"The data set holds times of {len(chosen)} devices, and a model learns one"
    else:
        problem = f"The data set has {len(chosen) or 'no'} devices called {query!r:.60}"
    listing = ", ".join(sorted({device.slug for device in chosen or devices}))
    raise DataError(f"{problem}: set {setting} to one of {listing}.")
