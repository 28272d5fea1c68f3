"""The look of every page: one file, with no script and nothing fetched.

`tag` escapes all that is not already `Html`, so a user's text stays text.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from pathlib import Path

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Html(str):
    """Markup that is safe as it stands."""


def joined(parts: Iterable[str | None]) -> Html:
    return Html("".join(own if isinstance(own, Html) else escape(own or "") for own in parts))


def tag(name: str, *children: str | None, **attributes: str | float | None) -> Html:
    """`class_` and `text_anchor` stand for `class` and `text-anchor`. None leaves one out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="'
        f'{escape(own) if isinstance(own, str) else format(own, ".5g")}"'
        for key, own in attributes.items()
        if own is not None
    )
    return Html(f"<{name}{written}>{joined(children)}</{name}>")


def faint(text: str) -> Html:
    return tag("p", text, class_="faint")


def card(title: str, *children: str | None, is_marked: bool = False) -> Html:
    return tag("div", tag("h3", title), *children, class_="card" + " marked" * is_marked)


def figure_card(title: str, figure: str, remark: str = "") -> Html:
    return card(title, tag("p", figure, class_="figure"), faint(remark))


def cards(children: Iterable[Html | None]) -> Html:
    """Side by side where there is room."""
    return tag("div", *children, class_="cards")


def section(title: str, *children: str | None) -> Html:
    return tag("section", tag("h2", title), *children) if any(children) else Html()


def bullets(items: Sequence[str]) -> Html:
    return tag("ul", *(tag("li", item) for item in items), class_="faint") if items else Html()


def table(rows: Iterable[Sequence[str]], headings: Sequence[str] = ()) -> Html:
    head = tag("tr", *(tag("th", own) for own in headings)) if headings else None
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


@cache
def _style() -> Html:
    return tag("style", Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8")))


def fragment(*children: str | None) -> str:
    """For a notebook's cell. Its classes ask MathJax not to read a `$` as mathematics."""
    return str(tag("div", _style(), *children, class_="llmperf tex2jax_ignore mathjax_ignore"))


def page(title: str, *children: str | None) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,">{tag("title", title)}{_style()}</head>'
        f"{tag('body', tag('main', *children), class_='llmperf')}</html>\n"
    )
