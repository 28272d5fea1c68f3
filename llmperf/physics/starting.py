"""The constants of a device that has no rows of its own."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from llmperf.device_profile import Profile
from llmperf.errors import ModelError
from llmperf.physics.cpu import Cpu
from llmperf.physics.hardware import Hardware
from llmperf.physics.model import Physics
from llmperf.work import Work

# Written by scripts/fit_gpu_constants.py.
GPU_FILE = Path(__file__).with_name("gpu_constants.json")
_USUAL_CPU_LAUNCH_NS = 2000.0
# A core has no other warp to turn to, so it overlaps less. The best of 1.1 to 3, out of fold.
_CPU_NORM = 1.5


@cache
def _gpu_constants() -> Any:
    try:
        return json.loads(GPU_FILE.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        raise ModelError(f"{GPU_FILE} is missing or damaged: reinstall llmperf.") from None


def physics(hardware: Hardware, profile: Profile | None) -> Physics:
    launch_ns = profile.costs_ns.get("launch") if profile else None
    if isinstance(hardware, Cpu):
        return Physics(launch_ns or _USUAL_CPU_LAUNCH_NS, {}, _CPU_NORM)
    fitted = Physics.from_json(_gpu_constants()["physics"])
    return Physics(launch_ns or fitted.fixed_ns, fitted.scales)


def kind_of(work: Work) -> str:
    """How much of a launch's course is left to made-up data: the more, the less sure its time."""
    if not work.data_made_up:
        return "plain"
    return "data_loops" if work.data_loops else "data_branches"


def gpu_half_width(work: Work) -> float:
    """Of the 80% interval, in log time."""
    return float(_gpu_constants()["log_half_widths"][kind_of(work)])
