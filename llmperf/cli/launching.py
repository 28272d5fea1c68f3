"""A kernel and its launch on the command line: the flags, and the request that they make."""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from llmperf.errors import LaunchError, SourceError
from llmperf.units import time_ns_of


def read_sizes(text: str) -> list[int]:
    if not re.fullmatch(r"-?\d+( *[x, ] *-?\d+)*", text.strip(), re.IGNORECASE):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size: write 4096, or 1024x768")
    return [int(size) for size in re.findall(r"-?\d+", text)]


def read_reference(text: str) -> dict[str, Any]:
    device, _, known = text.rpartition("=")
    if not device.strip() or (time_ns := time_ns_of(known)) is None:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a device and a time with its unit: write A100=1.2ms"
        )
    return {"device": device.strip(), "time_ns": time_ns}


def _json(text: str, flag: str, example: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise LaunchError(f"Cannot read {flag} {text[:60]}: write it as in {example}") from None


def arguments_of(options: argparse.Namespace) -> Any:
    if options.args and options.arg:
        raise LaunchError("Give the arguments with --args or with --arg, not both.")
    if options.args:
        return _json(options.args, "--args", """'[{"bytes": 4096}, null, 2.5]'.""")
    pairs = (item.partition("=") for item in options.arg)
    example = """-a n=1024, -a scale=2.5, -a 'vector=[1,2]' or -a 'x={"bytes": 4096}'."""
    return {name: _json(value, f"--arg {name}=", example) for name, _, value in pairs}


def request_of(options: argparse.Namespace) -> dict[str, Any]:
    from llmperf.analysis.unit import MAX_SOURCE_BYTES
    from llmperf.files import read_text

    macros = (item.partition("=") for item in options.define)
    return {
        "kernel_src": read_text(options.file, MAX_SOURCE_BYTES, SourceError),
        "gsize": options.gsize,
        "lsize": options.lsize,
        "args": arguments_of(options),
        "kernel": options.kernel,
        "defines": {name: value if equals else None for name, equals, value in macros},
        "include_dirs": [options.file.parent, *options.include_dir],
    }


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """The API is given only text, so its errors call the source kernel.cl or kernel.cu."""
    try:
        yield
    except SourceError as error:
        message = re.sub(r"(?<!\S)kernel\.c[lu](?=:\d)", lambda _: str(file), str(error))
        raise type(error)(message) from None


def unrun_request_of(options: argparse.Namespace) -> dict[str, Any]:
    language = options.language or {".cu": "cuda", ".cuh": "cuda"}.get(options.file.suffix.lower())
    return request_of(options) | {"language": language, "local_bytes": options.local_bytes}


def add_launch(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="the kernel's source")
    add(
        "-g",
        "--gsize",
        type=read_sizes,
        required=True,
        help="work-items in total: 4096 or 1024x768",
    )
    add("-l", "--lsize", type=read_sizes, help="work-items a group; chosen if left out")
    add("-k", "--kernel", help="its name, if the file has several, or a template instance")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("-a", "--arg", metavar="NAME=VALUE", help="one argument; the rest are inferred", **repeated)
    add("--args", metavar="JSON", help="the arguments as a list, or as an object by name")
    add("-D", "--define", metavar="NAME[=VALUE]", help="a macro", **repeated)
    add("-I", "--include-dir", metavar="DIR", help="a folder of headers", **repeated)
