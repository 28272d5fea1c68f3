"""Small charts as inline SVG, which take their colours from the page."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llmperf.report.page import Html, tag

# About a phone's width, so that the text there has its natural size.
_WIDTH, _HEIGHT = 340, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 324, 22, 194
_ROW, _LETTER, _LONGEST_LABEL = 19, 7.2, 18
_MOST_TICKS = 6

Format = Callable[[float], str]


class Bar(NamedTuple):
    label: str
    value: float
    interval: tuple[float, float] | None = None
    is_marked: bool = False


class Point(NamedTuple):
    x: float
    y: float
    hint: str = ""  # shown under the pointer
    interval: tuple[float, float] | None = None
    is_marked: bool = False


class Axis(NamedTuple):
    title: str
    format: Format
    is_log: bool = True


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float
    is_log: bool

    @classmethod
    def of(cls, values: Sequence[float], start: float, end: float, is_log: bool) -> "_Scale":
        low, high = min(values), max(values)
        if is_log:
            room = max((high / low) ** 0.04, math.sqrt(4 * low / high))
            return cls(low / room, high * room, start, end, is_log)
        low = min(low, 0)
        return cls(low, high + 0.04 * (high - low) or 1, start, end, is_log)

    def __call__(self, value: float) -> float:
        stretch: Callable[[float], float] = math.log if self.is_log else float
        share = (stretch(value) - stretch(self.low)) / (stretch(self.high) - stretch(self.low))
        return self.start + share * (self.end - self.start)

    def ticks(self) -> list[float]:
        if not self.is_log:
            least = (self.high - self.low) / _MOST_TICKS
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(n * unit for n in (1, 2, 5, 10) if n * unit >= least)
            return [i * step for i in range(math.ceil(self.low / step), int(self.high // step) + 1)]
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            ticks = [
                t for p in powers for n in leads if self.low <= (t := n * 10.0**p) <= self.high
            ]
            if len(ticks) <= _MOST_TICKS:
                break
        return ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]


def _svg(label: str, height: float, parts: Iterable[Html]) -> Html:
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {height}", role="img", aria_label=label)


def _text(text: str, x: float, y: float, anchor: str, is_marked: bool = False) -> Html:
    return tag("text", text, x=x, y=y, text_anchor=anchor, class_="marked" if is_marked else None)


def _datum(is_marked: bool) -> str:
    return "marked" if is_marked else "datum"


def bar_chart(label: str, bars: Sequence[Bar], format_: Format) -> Html:
    """Bars from zero, each with its figure. An interval that runs far beyond them is cut."""
    left = _LETTER * min(max(len(bar.label) for bar in bars), _LONGEST_LABEL) + 10
    right = _WIDTH - _LETTER * max(len(format_(bar.value)) for bar in bars) - 10
    ends = (bar.interval[1] if bar.interval else bar.value for bar in bars)
    most = min(max(ends), 2 * max(bar.value for bar in bars)) or 1

    def x(value: float) -> float:
        return left + min(value / most, 1) * (right - left)

    def row(y: float, bar: Bar) -> Iterator[Html]:
        span = " ({} to {})".format(*map(format_, bar.interval)) if bar.interval else ""
        yield tag("title", f"{bar.label}: {format_(bar.value)}{span}")
        short = bar.label[: _LONGEST_LABEL - 1] + "\u2026"
        name = bar.label if len(bar.label) <= _LONGEST_LABEL else short
        yield _text(name, left - 6, y + 4, "end", bar.is_marked)
        width = max(x(bar.value) - left, 1)
        yield tag("rect", x=left, y=y - 6, width=width, height=12, class_=_datum(bar.is_marked))
        if bar.interval:
            low, high = map(x, bar.interval)
            yield tag("line", x1=low, x2=high, y1=y, y2=y, class_="whisker")
        yield _text(format_(bar.value), _WIDTH - 2, y + 4, "end", bar.is_marked)

    rows = (tag("g", *row(_ROW * (i + 0.5) + 2, bar)) for i, bar in enumerate(bars))
    return _svg(label, _ROW * len(bars) + 4, rows)


def _axes(x_axis: Axis, y_axis: Axis, x: _Scale, y: _Scale) -> Iterator[Html]:
    for tick in x.ticks():
        yield tag("line", x1=x(tick), x2=x(tick), y1=_TOP, y2=_BOTTOM, class_="grid")
        yield _text(x_axis.format(tick), x(tick), _BOTTOM + 14, "middle")
    for tick in y.ticks():
        yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), class_="grid")
        yield _text(y_axis.format(tick), _LEFT - 5, y(tick) + 4, "end")
    yield _text(x_axis.title, (_LEFT + _RIGHT) / 2, _HEIGHT - 5, "middle")
    yield _text(y_axis.title, 2, 11, "start")


def line_chart(
    label: str, x_axis: Axis, y_axis: Axis, line: Sequence[Point], apart: Sequence[Point] = ()
) -> Html:
    """A line with its intervals as a band, and points `apart` from it. Those with a hint show."""
    points = [*line, *apart]
    ys = [value for own in points for value in (own.y, *(own.interval or ()))]
    x = _Scale.of([own.x for own in points], _LEFT, _RIGHT, x_axis.is_log)
    y = _Scale.of(ys, _BOTTOM, _TOP, y_axis.is_log)

    def path(pairs: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{x(across):.1f},{y(up):.1f}" for across, up in pairs)

    parts = list(_axes(x_axis, y_axis, x, y))
    if banded := [(own.x, own.interval) for own in line if own.interval]:
        outline = [(at, ends[0]) for at, ends in banded]
        outline += [(at, ends[1]) for at, ends in reversed(banded)]
        parts.append(tag("polygon", points=path(outline), class_="band"))
    parts.append(tag("polyline", points=path(own[:2] for own in line), class_="line"))
    for own in (own for own in points if own.hint):
        place = {"cx": x(own.x), "cy": y(own.y), "r": 5 if own.is_marked else 3}
        parts.append(tag("circle", tag("title", own.hint), **place, class_=_datum(own.is_marked)))
    return _svg(label, _HEIGHT, parts)
