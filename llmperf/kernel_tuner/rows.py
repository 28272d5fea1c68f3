"""A tuner's results as a data set's rows."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from llmperf.core import PROTOCOL
from llmperf.data.importing.device import as_imported, device_for
from llmperf.data.rows import VERSION, Row
from llmperf.devices import Device
from llmperf.errors import ConfigError, DeviceError, LaunchError, SourceError
from llmperf.gpus import Gpu, is_gpu_file
from llmperf.harness.outcome import Status
from llmperf.harness.plan import digest
from llmperf.kernel_tuner.launching import DEVICE_SETTING, Recipe
from llmperf.kernel_tuner.results import Result, Results
from llmperf.model.targets import target_called

SET = "kernel-tuner"
# PoCL's names for a CPU, and the vendors' own.
_CPU = re.compile(r"^(pthread|basic)-|\b(cpu|processor|xeon|ryzen|epyc)\b", re.IGNORECASE)


def _known(name: str) -> Gpu | Device | None:
    """A GPU of the table, or this machine's device of just that name."""
    if not name or is_gpu_file(name):
        return None
    try:
        found = target_called(name)
    except DeviceError:
        return None
    return found if isinstance(found, Gpu) or found.name.strip() == name else None


def device_of(
    results: Results, stand_in: Gpu | None, note: Callable[[str], None]
) -> tuple[str, Device]:
    """Its name in the `device` column, and its limits. `stand_in` is for a name that is unknown."""
    name = results.device[:200]
    if not (found := _known(name)) and _CPU.search(name):
        raise DeviceError(
            f"{results.path} was timed on {name}, a CPU that this machine lacks: import it where "
            "it was timed."
        )
    if not found:
        cause = f"names {name!r}, which is not in the GPU table" if name else "names no GPU"
        if not (found := stand_in):
            raise DeviceError(
                f"{results.path} {cause}: give this file's path, and with --device the GPU's name "
                "or YAML file."
            )
        note(f"{results.path} {cause}, and was taken to be of {found.name}.")
    return found.slug, device_for(found) if isinstance(found, Gpu) else as_imported(found)


def _launch_columns(request: dict[str, Any]) -> Row:
    return {
        "kernel": request["kernel"],
        "source": request["kernel_src"],
        "defines": json.dumps(request["defines"]),
        "build_options": "",
        "gsize": request["gsize"],
        "lsize": request["lsize"],
        "args": json.dumps(request["args"]),
    }


def _outcome_columns(result: Result) -> Row:
    if result.status != Status.OK:
        return {"status": result.status, "reason": result.reason}
    if setting := next(filter(DEVICE_SETTING.fullmatch, result.config), None):
        reason = f"It was timed with {setting} set, and models learn a GPU's usual speed."
        return {"status": Status.UNSUPPORTED, "reason": reason}
    timed = {"time_ns": result.time_ns, "samples_ns": result.samples_ns or None}
    return timed | {"status": Status.OK, "reason": ""}


def rows_of(
    results: Results, recipe: Recipe, file_name: str, slug: str, device: Device
) -> Iterator[Row]:
    """A launch has one `id`, whichever format it comes in."""
    source = digest(recipe.source(results.entries[0].config))
    common = {
        "set": SET,
        # Versions and ports of a kernel keep its name, and must not be split.
        "family": recipe.kernel.partition("<")[0],
        "program": file_name,
        "files": [file_name],
        "kernel": recipe.kernel,
        "language": recipe.language,
        "group": f"{SET}/{recipe.kernel}-{digest([source, recipe.size])[:8]}/{slug}",
        "protocol": PROTOCOL,
        "cache": "warm",
        "device": slug,
        "driver": device.driver,
        "device_info": json.dumps(asdict(device)),
        "format_version": VERSION,
    }
    for result in results.entries:
        try:
            row = common | _launch_columns(recipe.request_of(result.config))
            row |= {"local_bytes": recipe.local_bytes(result.config), **_outcome_columns(result)}
        except (ConfigError, LaunchError, SourceError) as error:
            row = common | {"status": Status.INVALID_LAUNCH, "reason": str(error)}
            row["defines"] = json.dumps({name: str(own) for name, own in result.config.items()})
        facts = ("kernel", "defines", "gsize", "lsize", "args", "local_bytes", "device")
        yield row | {"id": digest([source, *map(row.get, facts)])}
