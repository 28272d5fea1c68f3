"""Times as people write them, and the ways of taking them."""

import math
import re

PROTOCOLS = ("profiler", "event", "ncu", "host")

_NS_PER_UNIT = {
    r"ns|nsec|nanoseconds?": 1.0,
    r"[u\u00b5\u03bc](s|sec)|microseconds?|useconds?": 1e3,
    r"ms|msec|milliseconds?|mseconds?": 1e6,
    r"s|sec|seconds?": 1e9,
}


def ns_per(unit: str) -> float | None:
    unit = unit.strip().lower()
    return next((ns for names, ns in _NS_PER_UNIT.items() if re.fullmatch(names, unit)), None)


def time_ns_of(text: str, unit: str = "") -> float | None:
    """Of "1.2ms", or of a plain number in `unit`. None unless it is a time above zero."""
    found = re.fullmatch(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\D*)", text.strip()[:80])
    if not found or (scale := ns_per(found[2] or unit)) is None:
        return None
    time_ns = float(found[1]) * scale
    return time_ns if 0 < time_ns < math.inf else None
