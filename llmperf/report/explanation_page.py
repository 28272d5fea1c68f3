"""An `Explanation` as a page, and as a notebook's cell."""

import math
from collections.abc import Iterator

from llmperf.core import format_sizes, format_time
from llmperf.explaining.results import Explanation, Finding, Roofline
from llmperf.report import explanation as words
from llmperf.report.charts import Axis, Bar, Point, bar_chart, line_chart
from llmperf.report.page import (
    Html,
    bullets,
    card,
    cards,
    faint,
    figure_card,
    fragment,
    joined,
    page,
    section,
    tag,
)
from llmperf.work import format_count

# Lines that do not run are shown only this near to one that does.
_CONTEXT = 8
_LONGEST_LINE = 1000
_RESOURCES = {
    **{"memory": "device memory", "l1": "L1 cache", "l2": "L2 cache", "local": "local memory"},
    **{"fp32": "FP32", "fp64": "FP64", "int": "integer", "special": "special functions"},
    **{"tensor": "tensor cores", "dispatch": "starting groups", "launch": "fixed cost"},
}


def _summary(own: Explanation) -> Iterator[Html]:
    time = own.prediction
    interval = f"80% interval: {format_time(time.low_ns)} to {format_time(time.high_ns)}"
    yield figure_card(f"Predicted on {time.device}", format_time(time.time_ns), interval)
    if bound := words.bound_text(own):
        yield figure_card("Bound", time.bound, f"By {bound}.")
    if own.occupancy:
        yield figure_card("Occupancy", str(own.occupancy), f"{words.limit_text(own)}.")


def _anchor(own: Explanation, file: str, line: int | None) -> str | None:
    return f"L{list(own.sources).index(file)}-{line}" if line and file in own.sources else None


def _finding(own: Explanation, finding: Finding, has_links: bool) -> Html:
    where, anchor = words.where_text(finding), _anchor(own, finding.file, finding.line)
    link = tag("a", where, href=f"#{anchor}") if anchor and has_links else where
    return card(
        joined([link, f": {finding.kind}"]),
        tag("p", finding.text),
        tag("p", finding.advice),
        tag("p", f"If mended: {words.gain_text(finding)}", class_="good"),
        is_marked=True,
    )


def _row(share: str, number: str, text: str, **attributes: str | None) -> Html:
    code = tag("code", text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}\u2026")
    return tag("div", tag("span", share), tag("span", number), code, **attributes)


def _source_rows(own: Explanation, file: str, has_links: bool) -> Iterator[Html]:
    texts = own.sources[file].rstrip("\n").split("\n")
    shares = {line.line: line.share for line in own.lines if line.file == file}
    findings = [finding for finding in own.findings if finding.file == file and finding.line]
    running = {*shares, *(finding.line or 0 for finding in findings)}
    near = {number + step for number in running for step in range(-_CONTEXT, _CONTEXT + 1)}
    was_shown = True
    for number, text in enumerate(texts, 1):
        if is_shown := number in near or not running:
            share, anchor = shares.get(number, 0), _anchor(own, file, number) if has_links else None
            if share < 0.005:
                yield _row("", str(number), text, class_="row", id=anchor)
            else:
                heat = f"--share:{share:.3f}"
                yield _row(
                    f"{share:.0%}", str(number), text, class_="row hot", id=anchor, style=heat
                )
            for finding in (finding for finding in findings if finding.line == number):
                gain = tag("span", words.gain_text(finding), class_="good")
                yield tag("div", f"{finding.text} If mended: ", gain, class_="note")
        elif was_shown:
            yield _row("", "\u22ee", "", class_="row")
        was_shown = is_shown


def _sources(own: Explanation, has_links: bool) -> Iterator[Html]:
    if own.lines:
        yield faint("Beside each line is its share of the predicted time, the fixed cost apart.")
    running = {line.file for line in own.lines} or own.sources.keys()
    for file in (file for file in own.sources if file in running):
        if file:
            yield tag("h3", file)
        yield tag("div", *_source_rows(own, file, has_links), class_="source")


def _roofline(own: Roofline) -> Html:
    at, ridge = own.ops_per_byte, own.peak_gops / own.peak_gbs
    ends = min(at / 3, ridge / 100), ridge, max(3 * at, 10 * ridge)
    roof = [Point(x, min(x * own.peak_gbs, own.peak_gops)) for x in ends]
    unit = "op" if own.kind == "integer" else "flop"
    rate, peak = (format_count(gops * 1e9, f"{unit}/s") for gops in (own.gops, own.peak_gops))
    share = own.gops / min(at * own.peak_gbs, own.peak_gops)
    remark = (
        f"The roof is {format_count(own.peak_gbs * 1e9, 'B/s')} and {peak}. The kernel is "
        f"predicted at {rate}, {share:.0%} of the roof at its intensity."
    ) + " Its data can stay in the caches from one launch to the next." * (share > 1 and at < ridge)
    chart = line_chart(
        "Roofline",
        Axis(f"{unit}s for each distinct byte", format_count),
        Axis(f"{own.kind} {unit}/s", lambda gops: format_count(gops * 1e9)),
        roof,
        [Point(at, own.gops, rate, is_marked=True)],
    )
    return card("Roofline", chart, faint(remark))


def _by_gsize(own: Explanation) -> Html:
    title, remark = "Time against global size", "Arguments that span the launch follow it."
    if not own.by_gsize:
        return card(title, faint("The launch's arrays or limits allow no other size."))
    points = [
        Point(
            math.prod(one.gsize),
            one.time_ns,
            f"{format_sizes(one.gsize)}: {format_time(one.time_ns)}",
            (one.low_ns, one.high_ns),
            one.gsize == own.gsize,
        )
        for one in own.by_gsize
    ]
    axes = Axis("work-items", format_count), Axis("predicted time", format_time)
    return card(title, line_chart(title, *axes, points), faint(remark))


def _by_lsize(own: Explanation) -> Html:
    title = "Time against local size"
    if not own.by_lsize:
        return card(title, faint("This kernel's work depends on its local size, so it is kept."))
    bars = [
        Bar(format_sizes(one.lsize), one.time_ns, (one.low_ns, one.high_ns), one.lsize == own.lsize)
        for one in own.by_lsize
    ]
    return card(title, bar_chart(title, bars, format_time))


def _charts(own: Explanation) -> Iterator[Html]:
    if own.busy_ns:
        busiest = sorted(own.busy_ns.items(), key=lambda pair: -pair[1])
        least_ns = busiest[0][1] / 100
        bars = [Bar(_RESOURCES.get(name, name), ns) for name, ns in busiest if ns >= least_ns]
        remark = faint("By the physical model, before learnt corrections. The parts overlap.")
        yield card("Busy times", bar_chart("Busy times", bars, format_time), remark)
    if own.roofline:
        yield _roofline(own.roofline)
    if own.work:
        yield _by_gsize(own)
        yield _by_lsize(own)
    if len(own.by_device) > 1:
        bars = [
            Bar(p.device, p.time_ns, (p.low_ns, p.high_ns), p.device == own.prediction.device)
            for p in own.by_device
        ]
        yield card("On other GPUs", bar_chart("Time on other GPUs", bars, format_time))


def _body(own: Explanation, has_links: bool) -> Iterator[Html]:
    yield tag("h1", words.heading_of(own))
    yield faint("Every time here is predicted. Nothing was run.")
    yield cards(_summary(own))
    found = cards(_finding(own, finding, has_links) for finding in own.findings)
    none = tag("p", words.NO_FINDINGS if own.work else words.NOT_COUNTED)
    minor = [faint(words.MINOR), bullets(list(map(words.minor_text, own.minor)))] * bool(own.minor)
    yield section("Findings", found if own.findings else none, *minor)
    yield section("Source", *_sources(own, has_links))
    if charts := list(_charts(own)):
        legend = faint("This launch is in orange. Bands and thin lines are 80% intervals.")
        yield section("Charts", legend, cards(charts))
    yield section("Assumptions and warnings", bullets(own.prediction.warnings))


def explanation_page(own: Explanation) -> str:
    return page(f"{words.heading_of(own)}: llmperf", *_body(own, has_links=True))


def explanation_fragment(own: Explanation) -> str:
    """Without links, since several cells would share their targets' names."""
    return fragment(*_body(own, has_links=False))
