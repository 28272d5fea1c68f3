"""The figures of a model of many GPUs, as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]

_MODELS = {"sizes": "sizes only", "physical": "physical", "fast": "fast", "whole": "whole path"}
WITH_CONTROL = {"sizes": "", "physical": "", "fast": "", "blind": "text hidden"} | _MODELS
_RATIOS = {"bandwidths": "by bandwidths", "estimates": "by two estimates", "whole": "`reference=`"}


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def percent(share: float | None, digits: int = 0) -> str:
    return "failed" if share is None else f"{share:,.{digits}%}"


def _errors(scores: Figures | None) -> str:
    if not scores or scores["failed"] == 1:
        return "-"
    median, rest = percent(scores["median_error"], 1), (scores["within_2x"], scores["mape"])
    return " / ".join([median, *map(percent, rest)])


def _interval(scores: Figures) -> str:
    if scores.get("coverage") is None:
        return "-"
    return f"{scores['coverage']:.0%}, {scores['median_width']:.1f}x"


def errors_table(slices: Mapping[str, Figures], names: Mapping[str, str] = _MODELS) -> str:
    """Each cell is the median error, the share within a factor of two, and the MAPE."""
    shown = [name for name in names if any(name in own for own in slices.values())]
    header = ["", "rows", "families", *(names[name] for name in shown)]
    has_interval = any("coverage" in own[shown[-1]] for own in slices.values())
    rows = (
        [
            *(label, f"{own[shown[-1]]['rows']:,}", own[shown[-1]]["families"]),
            *(_errors(own.get(name)) for name in shown),
            *[_interval(own[shown[-1]])] * has_interval,
        ]
        for label, own in slices.items()
    )
    return markdown(header + ["interval: holds, width"] * has_interval, rows)


def reference_table(ways: Mapping[str, Figures]) -> str:
    return errors_table(ways, _RATIOS)


def overall(parts: Mapping[str, Figures]) -> dict[str, Figures]:
    return {name: slices["all"] for name, slices in parts.items() if slices}


def summary(figures: Figures) -> str:
    tables = {
        f"{figures['split'].capitalize()} families": overall(figures["ablation"]),
        "The same, with their GPU left out of training": overall(figures["gpu left out"]),
        "Sets with few families, each left out in turn": overall(figures["narrow sets"]),
    }
    parts = [f"{title}:\n{errors_table(own)}" for title, own in tables.items() if own]
    if figures["reference"]:
        parts.append(f"From a time on another GPU:\n{reference_table(figures['reference'])}")
    return "\n\n".join([*parts, "A cell is the median error / the share within 2x / the MAPE."])
