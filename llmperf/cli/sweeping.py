"""Several devices and sizes on one command line."""

import argparse
import math
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from llmperf.cli.launching import read_sizes, sizes_of_grid
from llmperf.errors import LaunchError

ALL = "all"
MOST_LAUNCHES = 10_000
_RANGE = re.compile(r"(?P<first>[^.]+)\.\.(?P<last>[^.*+]+)(?:(?P<how>[*+]) *(?P<step>[^.*+]+))?")
_HINT = "write 1024..65536 to double, 1024..65536*4, or 256x256..1024x1024+256"


def _steps(first: list[int], last: list[int], how: str, step: int) -> Iterator[list[int]]:
    """Each dimension moves until it comes to its own end."""
    sizes = first
    while True:
        yield sizes
        moved = (size * step if how == "*" else size + step for size in sizes)
        later = [
            new if new <= end else old for old, new, end in zip(sizes, moved, last, strict=True)
        ]
        if later == sizes:
            return
        sizes = later


def read_sweep(text: str) -> list[list[int]]:
    """One size, or a range of them."""
    if ".." not in text:
        return [read_sizes(text)]
    problem = argparse.ArgumentTypeError(f"'{text:.60}' is not a range of sizes: {_HINT}")
    found = _RANGE.fullmatch(text.strip())
    if not found or not re.fullmatch(r"\d{1,18}", step := (found["step"] or "2").strip()):
        raise problem
    first, last, how = read_sizes(found["first"]), read_sizes(found["last"]), found["how"] or "*"
    if len(first) != len(last) or int(step) < (2 if how == "*" else 1):
        raise problem
    if not all((how == "*") <= low <= high for low, high in zip(first, last, strict=True)):
        raise problem
    sizes: list[list[int]] = []
    for own in _steps(first, last, how, int(step)):
        if len(sizes) == MOST_LAUNCHES:
            raise argparse.ArgumentTypeError(
                f"'{text:.60}' has over {MOST_LAUNCHES} sizes: take larger steps"
            )
        sizes.append(own)
    return sizes


def add_devices(parser: argparse.ArgumentParser) -> None:
    text = "a GPU's name or YAML file, several with commas, or all; by default the model's own"
    parser.add_argument("-d", "--device", action="append", default=[], help=text)


def devices_of(given: Sequence[str]) -> list[str | None]:
    """None stands for the model's own."""
    from llmperf.gpus import all_gpus

    names: list[str | None] = []
    for text in given:
        # A path may have a comma, and so may the brackets in a local device's name.
        parts = [text] if _is_one(text) else [part.strip() for part in text.split(",")]
        for part in [part for part in parts if part] or [text]:
            names += [gpu.slug for gpu in all_gpus()] if part.lower() == ALL else [part]
    return list(dict.fromkeys(names)) or [None]


def _is_one(text: str) -> bool:
    try:
        return Path(text).is_file() or bool(re.search(r"\([^)]*,", text))
    except (OSError, ValueError):
        return False


def swept_arguments(items: Sequence[str]) -> tuple[list[str], dict[str, list[int]]]:
    """The plain items of `--arg`, and by name the values of those that are ranges."""
    plain, ranges = [], {}
    for item in items:
        name, _, value = item.partition("=")
        if not re.match(r"\s*\d+\s*\.\.", value):
            plain.append(item)
            continue
        try:
            ranges[name] = [sizes[0] for sizes in read_sweep(value)]
        except argparse.ArgumentTypeError as cause:
            raise LaunchError(f"Cannot read --arg {name}: {cause}.") from None
    return plain, ranges


def launches_of(options: argparse.Namespace, ranges: dict[str, list[int]]) -> list[dict[str, Any]]:
    """Every combination, as `device`, `gsize`, `lsize` and the swept `args`."""
    axes: list[Sequence[Any]] = [
        options.grid or options.gsize,
        options.lsize or [None],
        devices_of(options.device),
        *ranges.values(),
    ]
    if (count := math.prod(map(len, axes))) > MOST_LAUNCHES:
        raise LaunchError(
            f"That makes {count} launches, and the limit is {MOST_LAUNCHES}: sweep less, or use "
            "llmperf.predict_many."
        )
    launches = []
    for total, group, *values, device in product(*axes[:2], *axes[3:], axes[2]):
        sizes = sizes_of_grid(total, group) if options.grid else {"gsize": total, "lsize": group}
        launches.append({"device": device, **sizes, "args": dict(zip(ranges, values, strict=True))})
    return launches
