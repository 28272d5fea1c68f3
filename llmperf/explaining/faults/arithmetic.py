"""Arithmetic that costs more than it needs to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from llmperf.analysis.facts.costs import Cost, find_costs
from llmperf.analysis.facts.requests import find_requests
from llmperf.analysis.ir.nodes import F32, Instruction, Place, Type
from llmperf.explaining.edits import Suspect, edited, times
from llmperf.explaining.sites import Scene, Site, listed, weighed_places
from llmperf.explaining.sources import line_of
from llmperf.work import Work

_BASIC = ("add", "mul", "fma", "other")
# Comments, and constants that are cast to float.
_HARMLESS = re.compile(r"//.*|/\*.*?(\*/|$)|\(float\) *-?[\w.]+|\bfloat[>)]?\(-?[\w.]+\)")
_DOUBLE_CONSTANT = re.compile(
    r"(?<![\w.])((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?![\w.])"
    r"|\bM_(PI|PI_[24]|[12]_PI|E|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2|2_SQRTPI)\b"
)
_DOUBLE_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(.*)", re.MULTILINE)


def _recosted(scene: Scene, costs: Mapping[Site, Cost]) -> Work:
    """The chain is taken to shorten as all instructions' depths do."""
    depth = sum(site.cost.depth * site.groups for site in scene.sites)
    saved = sum((site.cost.depth - cost.depth) * site.groups for site, cost in costs.items())
    before = [times(site.counts(), -1) for site in costs]
    work = edited(scene.work, [*before, *(site.counts(cost) for site, cost in costs.items())])
    return replace(work, chain_operations=work.chain_operations * (1 - saved / max(depth, 1)))


def _instructions(site: Site) -> float:
    return sum(site.cost.warps.values()) * site.warps


def _operations(site: Site, prefix: str) -> dict[str, int]:
    start = f"operations.{prefix}"
    found = site.cost.items.items()
    return {name.removeprefix(start): n for name, n in found if n and name.startswith(start)}


def _function_of(found: Instruction) -> str:
    return str(found.detail).removeprefix("fast_") if found.op == "call" else "div"


def _as_float(site: Site) -> Cost:
    cost, found = Cost(), site.found
    for kind, count in _operations(site, "fp64_").items():
        if kind != "convert":
            cost.operate(kind if kind in _BASIC else _function_of(found), F32, count)
        elif found.op not in ("fpext", "fptrunc"):
            cost.convert(Type("int"), F32, count)
    return cost


def _is_double(type_: Type) -> bool:
    return type_.scalar.kind == "float" and type_.scalar.bits == 64


def _names_double(scene: Scene) -> bool:
    return bool(re.search(r"\bdouble\d*\b", scene.job.subject.kernel.excerpt))


def _double_constant(scene: Scene, place: Place) -> str:
    """The first on that line, which a macro may stand for."""
    text = _HARMLESS.sub("", line_of(scene.sources, place))
    if found := _DOUBLE_CONSTANT.search(text):
        return found[0]
    macros = (m for source in scene.sources.values() for m in _DOUBLE_MACRO.finditer(source))
    doubles = {m[1] for m in macros if _DOUBLE_CONSTANT.search(_HARMLESS.sub("", m[2]))}
    return next((word for word in re.findall(r"\w+", text) if word in doubles), "")


def _cause(scene: Scene, sites: list[Site], places: tuple[Place, ...]) -> tuple[Place, str, str]:
    """Where the doubles come from, with a text and an advice."""
    for place in places:
        if constant := _double_constant(scene, place):
            is_number = not constant.isidentifier()
            advice = f"Write {constant}f" if is_number else f"Make {constant} a float"
            text = f"The constant {constant} is a double, which makes this line FP64."
            return place, text, f"{advice}, and likewise any other constant."
    calls = {s: _instructions(s) for s in sites if s.found.op == "call" and s.found.place.line}
    calls = {s: n for s, n in calls.items() if _operations(s, "fp64_").keys() - {*_BASIC}}
    if calls and not _names_double(scene):
        found = max(calls, key=calls.__getitem__).found
        name = _function_of(found).replace("powi", "pow")
        advice = scene.say("Give it only floats.", f"Call {name}f, with floats.")
        return found.place, f"The call of {name} is promoted to FP64.", advice
    text = "This line computes in FP64, though the kernel's data has no doubles."
    return places[0], text, "Use float variables, arguments and constants, if that is exact enough."


def double_precision(scene: Scene) -> Iterator[Suspect]:
    sites = [site for site in scene.sites if _operations(site, "fp64_")]
    if not (places := weighed_places({site: _instructions(site) for site in sites})):
        return
    mended = _recosted(scene, {site: _as_float(site) for site in sites})
    data = (s.found for s in scene.accesses("global", "load", "store", "atomic"))
    if any(_is_double(found.type) or _is_double(found.args[-1].type) for found in data):
        text = "The data are doubles, and this device is slow at FP64."
        advice = "Compute in float wherever that is exact enough."
        yield Suspect("double-data", places, text, advice, mended)
        return
    first, text, advice = _cause(scene, sites, places)
    places = (first, *(own for own in places if own != first))
    yield Suspect("fp64", places, text, advice, mended, is_glaring=not _names_double(scene))


def slow_functions(scene: Scene) -> Iterator[Suspect]:
    addresses = scene.job.subject.counter.addresses
    fast = find_costs(addresses, find_requests(addresses), fast_math=True)
    costs = {s: fast[s.found] for s in scene.sites if fast[s.found].warps != s.cost.warps}
    saved = {s: _instructions(s) - sum(cost.warps.values()) * s.warps for s, cost in costs.items()}
    if not (places := weighed_places(saved)):
        return
    by_name: dict[str, float] = defaultdict(float)
    for site, count in saved.items():
        by_name[_function_of(site.found).replace("div", "division")] += count
    names = sorted(by_name, key=lambda name: -by_name[name])
    share = sum(map(_instructions, costs)) / max(sum(scene.work.instructions.values()), 1)
    forms = scene.say(
        "the native_ functions or -cl-fast-relaxed-math",
        "intrinsics such as __expf and __fdividef, or --use_fast_math",
    )
    yield Suspect(
        "slow-function",
        places,
        f"{share:.0%} of all instructions go on exact {listed(names)}.",
        f"Use {forms}, if a few bits less will do.",
        _recosted(scene, costs),
    )


def integer_division(scene: Scene) -> Iterator[Suspect]:
    costs: dict[Site, Cost] = {}
    for site in scene.sites:
        if (count := _operations(site, "int_").get("div")) and site.found.op != "call":
            costs[site] = Cost()
            costs[site].operate(f"i{site.found.op[1:]}_const", Type("int"), count)
    if not (places := weighed_places({site: _instructions(site) for site in costs})):
        return
    share = sum(map(_instructions, costs)) / max(sum(scene.work.instructions.values()), 1)
    yield Suspect(
        "integer-division",
        places,
        f"{share:.0%} of all instructions go on integer division by a variable.",
        "Make the divisor a constant with -D, or count instead of dividing.",
        _recosted(scene, costs),
    )
