"""The GPU of the table on which imported times were taken."""

from collections.abc import Collection
from dataclasses import replace

from llmperf.devices import Device
from llmperf.errors import DeviceError
from llmperf.gpus import Gpu, find_gpu

# Part of a device's identity, so that imported rows and collected ones never share a folder.
_PLATFORM = "imported"


def name_and_driver(label: str) -> tuple[str, str]:
    """Of cldrive's `GPU|platform|name|driver|version`, or of a plain name."""
    fields = label.split("|")
    return (fields[2].replace("_", " "), fields[3]) if len(fields) == 5 else (label, "")


def device_for(gpu: Gpu) -> Device:
    return gpu.as_device(gpu.name, _PLATFORM)


def as_imported(device: Device) -> Device:
    return replace(device, platform=_PLATFORM)


def unlisted_device(name: str) -> Device:
    """For the refused rows of a GPU whose limits are not known."""
    return Device(name, "gpu", _PLATFORM, "", 0, 0, (0, 0, 0), 0, 0, 0, 0)


def is_imported(device: Device) -> bool:
    return device.platform == _PLATFORM


def _is_cpu(label: str) -> bool:
    return label.upper().startswith("CPU|")


def _listed(label: str) -> Gpu | DeviceError:
    name, _ = name_and_driver(label)
    if _is_cpu(label):
        return DeviceError(f"{name} is a CPU, and only GPUs' times can be imported: collect anew.")
    try:
        return find_gpu(name)
    except DeviceError as error:
        return DeviceError(f"{error} Choose with --device.")


def choose_gpu(labels: Collection[str], wanted: Gpu | None) -> tuple[Gpu, set[str]]:
    """The GPU, and which of the tables' device labels mean it. An empty label names none."""
    found = {label: _listed(label) for label in sorted(labels) if label}
    listing = ", ".join(dict.fromkeys(name_and_driver(label)[0][:60] for label in list(found)[:8]))
    if wanted is None:
        if "" in labels:
            raise DeviceError(
                "The table does not say which GPU it was timed on: give it with --device, as in "
                "--device V100."
            )
        first, *others = found.values()
        if any(other != first for other in others):
            raise DeviceError(
                f"The tables hold times of {listing}, and a data set is of one device: choose "
                "with --device."
            )
        if isinstance(first, DeviceError):
            raise first
        return first, set(labels)
    own = {label for label, gpu in found.items() if gpu == wanted}
    if found and not own:
        (label, gpu), *rest = found.items()
        # Only a name that the GPU table lacks is the user's to explain.
        if rest or isinstance(gpu, Gpu) or _is_cpu(label):
            raise DeviceError(
                f"The tables hold times of {listing} and none of {wanted.name}: change --device "
                "or leave it out."
            )
        own = {label}
    return wanted, own | {""}
