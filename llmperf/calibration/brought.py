"""Rows that the user brings, and the device that they are of."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from llmperf.calibration.base import Base
from llmperf.calibration.cpu import CpuBase
from llmperf.calibration.gpu import GpuBase
from llmperf.calibration.prior import shipped_prior
from llmperf.calibration.samples import COLUMNS, Timing, chosen
from llmperf.calibration.table import read_table
from llmperf.core import PROTOCOL, counted
from llmperf.data.inventory import choose_device, devices_named, timed_devices
from llmperf.data.reading import all_timed_rows
from llmperf.device_profile import Profile
from llmperf.devices import Device
from llmperf.errors import DataError, DeviceError, first_line
from llmperf.gpus import Gpu, find_gpu, is_gpu_file, match_gpu
from llmperf.marks import is_test_only
from llmperf.physics.cpu import Cpu
from llmperf.physics.hardware import Hardware, hardware_of
from llmperf.shipped.model import shipped
from llmperf.units import PROTOCOLS

# A correction of this size gains nothing from more, and each has to be analysed.
_MOST_KERNELS, _MOST_ROWS = 400, 5000


class Brought(NamedTuple):
    device: Device
    hardware: Hardware
    protocol: str
    timings: list[Timing]
    notes: list[str]


def base_for(hardware: Hardware, protocol: str) -> Base:
    if isinstance(hardware, Cpu):
        return CpuBase(shipped_prior(), hardware)
    return GpuBase(shipped().fast, hardware, protocol)


def _named(query: str) -> tuple[Device, Hardware]:
    """A GPU of the table or of a file, or else a local OpenCL device."""
    from llmperf.harness.bench import Bench
    from llmperf.harness.microbenchmarks import profile_of

    try:
        gpu = find_gpu(query)
    except DeviceError:
        with suppress(DeviceError):
            if not is_gpu_file(query):
                with closing(Bench(query)) as bench:
                    return bench.device, hardware_of(bench.device, profile_of(bench))
        raise
    return gpu.as_device(gpu.slug), gpu


def _device_in(dataset: Path, query: str | None) -> tuple[Device, Gpu | None]:
    """And the GPU that `query` gives for it, as for one that the table lacks."""
    devices = timed_devices(dataset)
    if query is None or (not is_gpu_file(query) and devices_named(devices, query)):
        return choose_device(devices, query, "--device"), None
    gpu = find_gpu(query) if is_gpu_file(query) else match_gpu(query)
    gpus = [device for device in devices_named(devices, None) if device.kind != "cpu"]
    if gpu and is_gpu_file(query):
        gpus = devices_named(gpus, gpu.name) or gpus
    else:
        gpus = [device for device in gpus if not match_gpu(device.name)]
    if gpu and len(gpus) == 1:
        return gpus[0], gpu
    return choose_device(devices, gpu.name if gpu else query, "--device"), None


def _timings_in(dataset: Path, device: Device) -> Iterator[Timing]:
    for row in all_timed_rows(dataset, device, COLUMNS):
        try:
            yield Timing.of_row(row)
        except (TypeError, ValueError) as cause:
            raise DataError(
                f"A row of {row['kernel']} in {dataset} is damaged ({first_line(cause)}): remove "
                "it, or collect again."
            ) from None


def _of_protocol(
    timings: Iterable[Timing], wanted: str | None, usual: str
) -> tuple[str, list[Timing], list[str]]:
    """Times by different protocols are never pooled."""
    protocols, marked = Counter[str](), 0

    def usable() -> Iterator[Timing]:
        nonlocal marked
        for timing in timings:
            protocols[own := timing.protocol or wanted or usual] += 1
            if wanted in (None, own):
                marked += is_test_only(timing.source)
                yield timing

    kept = chosen(usable(), _MOST_KERNELS, _MOST_ROWS)
    if wanted not in protocols and (wanted or len(protocols) > 1):
        raise DataError(
            f"The rows are timed by protocol {' and '.join(sorted(protocols))}, and a calibration "
            "is of one: name it with --protocol."
        )
    if not kept:
        raise DataError("Every kernel of the rows is marked test-only: bring others.")
    if (protocol := wanted or next(iter(protocols))) not in PROTOCOLS:
        raise DataError(
            f"The rows' protocol is {protocol!r:.40}: make it {' or '.join(PROTOCOLS)}."
        )
    notes = [f"Left out {counted(marked, 'row')} of test-only kernels."] * bool(marked)
    if len(kept) < protocols[protocol] - marked:
        notes.append(f"Took a sample of {len(kept)} of the {protocols[protocol] - marked} rows.")
    return protocol, kept, notes


def read_brought(path: Path, query: str | None, protocol: str | None) -> Brought:
    if path.is_dir() or path.suffix.lower() == ".parquet" or not path.exists():
        device, gpu = _device_in(path, query)
        hardware = gpu or hardware_of(device, Profile.read(path, device))
        return Brought(
            device, hardware, *_of_protocol(_timings_in(path, device), protocol, PROTOCOL)
        )
    timings, names, ignored = read_table(path)
    if len(names) > 1:
        raise DataError(
            f"{path} holds times of {', '.join(sorted(names)):.200}, and a calibration is of one "
            "device: give each a file."
        )
    if (query := query or min(names, default=None)) is None:
        raise DataError(
            f"{path} does not say what it was timed on: give a GPU's name or YAML file, or cpu, "
            "with --device."
        )
    device, hardware = _named(query)
    usual = PROTOCOL if isinstance(hardware, Cpu) else "profiler"
    protocol, timings, notes = _of_protocol(timings, protocol, usual)
    notes += [f"Ignored the columns {', '.join(ignored):.200}."] * bool(ignored)
    return Brought(device, hardware, protocol, timings, notes)
