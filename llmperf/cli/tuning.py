"""`llmperf tune`."""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmperf.cli.console import AddCommand, Progress, emit, note
from llmperf.cli.launching import REPEATED, add_kernel, kernel_request_of, naming, unrun_of
from llmperf.errors import ConfigError

# A comma that no bracket encloses, as that of min(X, 8) is.
_COMMA = re.compile(r",(?![^()]*\))")


def _literal(text: str) -> int | float | str:
    """What would not be written back alike, such as 1.0f or 0x10, stays text."""
    for kind in (int, float):
        with suppress(ValueError):
            if re.search(r"\d", text) and str(kind(text)) == text:
                return kind(text)
    return text


def _sizes(text: str) -> list[Any]:
    is_plain = re.fullmatch(r"\d+( *[x ] *\d+)*", text.strip(), re.IGNORECASE)
    return [
        _literal(own.strip())
        for own in (re.findall(r"\d+", text) if is_plain else _COMMA.split(text))
    ]


def _pairs(items: list[str], flag: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, _, value in (map(str.strip, item.partition("=")) for item in items):
        if not value or name in pairs:
            problem = "is given twice" if value else "has no value"
            raise ConfigError(
                f"{flag} {name:.60} {problem}: write it once, as in {flag} {example}."
            )
        pairs[name] = value
    return pairs


def _values(text: str) -> Any:
    from llmperf.tuning.expressions import Expression

    if text.startswith(("[", "range(")):
        try:
            return Expression(text)({})
        except ZeroDivisionError:
            raise ConfigError(f"{text!r:.100} divides by zero: mend it.") from None
    return [_literal(own.strip()) for own in _COMMA.split(text) if own.strip()]


def _launch(options: argparse.Namespace) -> dict[str, Any]:
    if options.grid is None:
        return {"gsize": options.gsize, "lsize": options.lsize}
    if options.lsize is None:
        raise ConfigError("--grid counts blocks: give their size with --block.")
    count = max(len(options.grid), len(options.lsize))
    grid, block = ([*own, 1, 1][:count] for own in (options.grid, options.lsize))
    return {
        "gsize": [f"ceil({g}) * ({b})" for g, b in zip(grid, block, strict=True)],
        "lsize": block,
    }


def _stated(options: argparse.Namespace) -> Any:
    from llmperf.tuning.problem import stated_problem

    params = _pairs(options.param, "-p", "TILE=8,16,32")
    return stated_problem(
        **kernel_request_of(options),
        **unrun_of(options),
        **_launch(options),
        params={name: _values(text) for name, text in params.items()},
        restrictions=options.restrict,
        round_up=options.round_up,
    )


def _tune(options: argparse.Namespace) -> None:
    from llmperf.report.ranking import ranking_record, ranking_text
    from llmperf.tuning.settings import Settings
    from llmperf.tuning.tuner import tuned

    named = ("device", "model", "budget", "analyses", "tolerance", "seed")
    settings = Settings(
        **{name: getattr(options, name) for name in named},
        baseline=_pairs(options.baseline, "--baseline", "TILE=16"),
        check=options.check or not options.no_check,
    )
    with naming(options.file):
        ranking = tuned(_stated(options), settings, None, Progress)
    for warning in ranking.warnings:
        note(f"warning: {warning}")
    emit(ranking_record(ranking), ranking_text(ranking, options.top), options.json)


def add_commands(command: AddCommand) -> None:
    parser = command("tune", _tune, "find a kernel's fastest local size and macros")
    parser.epilog = (
        "Sizes may be expressions of the parameters: "
        "llmperf tune k.cl -p TILE=8,16,32 -p WPT=1,2,4 -g 4096/WPT,4096 -l TILE,TILE -d A100"
    )
    add_kernel(parser)
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    either("-g", "--gsize", type=_sizes, help="work-items in total: 1024x768, or 4096/WPT,768")
    either("--grid", type=_sizes, help="or blocks in total, as CUDA counts; needs --block")
    add("-l", "--lsize", "--block", type=_sizes, help="such as X,Y; searched if left out")
    add("-p", "--param", metavar="NAME=VALUES", help="a macro to vary: TILE=8,16,32", **REPEATED)
    add("-r", "--restrict", metavar="CONDITION", help="such as 'X * Y <= 256'", **REPEATED)
    add("--round-up", action="store_true", help="gsize to a multiple of lsize, for guarded kernels")
    add("--language", choices=("opencl", "cuda"), help="detected if left out")
    add("--local-bytes", type=_literal, default=0, metavar="N", help="dynamic shared memory")
    add("-d", "--device", help="a GPU's name or YAML file; with a budget, an OpenCL device")
    add("-m", "--model", help="a folder of your own; by default the shipped fast model")
    add("-b", "--budget", type=int, default=0, metavar="N", help="measure so many; by default none")
    add("--analyses", type=int, metavar="N", help="predict at most so many")
    add("--baseline", metavar="NAME=VALUE", help="the configuration to compare with", **REPEATED)
    either = parser.add_mutually_exclusive_group().add_argument
    either("--check", metavar="BUFFER", help="compare only this buffer's results", **REPEATED)
    either("--no-check", action="store_true", help="compare no results")
    add("--tolerance", type=float, metavar="SHARE", help="by which results may differ")
    add(
        "--replay",
        type=Path,
        metavar="RESULTS",
        help="take times from a Kernel Tuner cache or T4 file",
    )
    add("--seed", type=int, default=0, help="of the search")
    add("--top", type=int, default=10, metavar="N", help="the rows to print; --json has all")
