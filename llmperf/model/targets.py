"""What a request's `device` stands for: a GPU with a specification, or another local device."""

import threading
from functools import cache

from llmperf.devices import Device
from llmperf.errors import DeviceError
from llmperf.gpus import Gpu, find_gpu, is_gpu_file, listed_gpu, match_gpu

_lock = threading.Lock()


def _local(query: str, unlisted: DeviceError) -> Gpu | Device | DeviceError:
    from llmperf.harness.bench import Bench

    try:
        bench = Bench(query)
    except DeviceError as absent:
        return absent if query.lower() in ("cpu", "gpu") else unlisted
    bench.close()
    return match_gpu(bench.device.name) or bench.device


@cache
def _named(query: str) -> Gpu | Device | DeviceError:
    try:
        return listed_gpu(query)
    except DeviceError as unlisted:
        return _local(query, unlisted)


def target_called(query: str) -> Gpu | Device:
    if is_gpu_file(query):
        return find_gpu(query)
    with _lock:
        found = _named(query)
    if isinstance(found, DeviceError):
        raise DeviceError(str(found))
    return found


def gpu_called(query: str) -> Gpu:
    if isinstance(found := target_called(query), Device):
        raise DeviceError(
            f"{found.slug} is not a GPU of the table, so no time is carried to or from it: name "
            "such a GPU or a YAML file, or use `llmperf calibrate`."
        )
    return found
