"""A tuning problem from a T1 file, or from a cache file and the kernel's source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmperf.analysis.language import language_of
from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.errors import ConfigError, DataError, LaunchError, SourceError
from llmperf.files import read_text
from llmperf.kernel_tuner.building import first_file, language_called, read_options, whole_source
from llmperf.kernel_tuner.documents import Kind, Part, kind_of, load
from llmperf.kernel_tuner.launching import (
    DEVICE_SETTING,
    Recipe,
    Sizing,
    block_name,
    in_three,
)
from llmperf.kernel_tuner.results import Results
from llmperf.kernel_tuner.t1_arguments import Arguments
from llmperf.tuning.expressions import Expression
from llmperf.tuning.problem import Problem
from llmperf.tuning.space import Restriction, Space, Value, checked_params, restrictions_of

_AXES = "XYZ"


@dataclass(frozen=True)
class TunerProblem(Problem):
    device: str | None = None  # as the file names it


@dataclass(frozen=True)
class T1:
    """What a T1 file states. Its space may be too large to list, and importing does without."""

    path: Path
    kernel_file: Path
    recipe: Recipe
    params: dict[str, tuple[Value, ...]]
    restrictions: list[Restriction]
    problem_size: tuple[int | str, ...]
    device: str | None
    notes: tuple[str, ...]

    def problem(self) -> TunerProblem:
        with _naming(self.path):
            space = Space.of(self.params, self.restrictions)
            self.recipe.request_of(space[0])
        return TunerProblem(space, self.recipe.request_of, self.notes, device=self.device)

    def check(self, results: Results) -> None:
        """That they are of this problem, as far as they say."""

        def sizes(given: Sequence[Any]) -> list[str]:
            return [str(size).replace(" ", "") for size in [*given, 1, 1, 1][:3]]

        both = results.problem_size, self.problem_size
        if odd := sorted(self.params.keys() ^ set(results.names)):
            difference = f"only one of them has {', '.join(odd):.200}"
        elif results.kernel not in ("", self.recipe.kernel):
            difference = f"its kernel is {results.kernel:.80}, not {self.recipe.kernel:.80}"
        elif all(both) and sizes(both[0]) != sizes(both[1]):
            difference = f"its problem size is {list(both[0])!r:.60}, not {list(both[1])!r:.60}"
        else:
            return
        raise DataError(
            f"{results.path} is not of the problem in {self.path} ({difference}): give the "
            "problem that was tuned."
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ConfigError, LaunchError, SourceError) as error:
        raise type(error)(f"{path}: {error}") from None


def is_problem(path: Path) -> bool:
    """Whether the file is a T1 problem, whatever its name."""
    return kind_of(path) is Kind.T1


def _params(space: Part) -> dict[str, tuple[Value, ...]]:
    params = {}
    for own in space.parts("TuningParameters"):
        name, values = own.get("Name", str), own.get("Values", str, list)
        if name in params:
            raise own.error(f"{name:.60} comes twice: keep one.")
        try:
            if isinstance(values, str):  # T1's writers spell truth as JSON does, too
                values = Expression(values, ("true", "false"))({"true": 1, "false": 0})
        except ZeroDivisionError:
            raise own.error("Values divides by zero: mend it.") from None
        params[name] = values
    return checked_params(params)


def _per_axis(spec: Part, key: str, names: Sequence[str]) -> list[Expression]:
    sizes = spec.part(key)
    return in_three([sizes.get(axis, str, int, default=1) for axis in _AXES], names)


def _sizing(spec: Part, problem_size: Sequence[Any], names: Sequence[str], is_cuda: bool) -> Sizing:
    if not problem_size:
        block = _per_axis(spec, "LocalSize", names)
        kind = spec.get("GlobalSizeType", str, default="CUDA" if is_cuda else "OpenCL").lower()
        if kind not in ("opencl", "cuda", "vulkan"):
            raise spec.error(f"GlobalSizeType is {kind!r:.40}: write OpenCL or CUDA.")
        divisors = [[size] if kind == "opencl" else [] for size in block]
        return Sizing(_per_axis(spec, "GlobalSize", names), divisors, block)
    # Kernel Tuner reads neither GlobalSize nor LocalSize, so its files may have anything there.
    local = spec.part("LocalSize", optional=True)
    stated = [
        block_name(i, names) or local.get(a, str, int, default=1) for i, a in enumerate(_AXES)
    ]
    divisors = []
    for axis, size in zip(_AXES, stated, strict=True):
        given = spec.get(f"GridDiv{axis}", list, str, default=None) or size
        items = given if isinstance(given, list) else [given]
        divisors.append([Expression(str(item), names) for item in items])
    return Sizing(in_three(problem_size, names), divisors, in_three(stated, names))


def _t1(path: Path, document: Part) -> T1:
    space, spec = document.part("ConfigurationSpace"), document.part("KernelSpecification")
    language, params = language_called(spec.get("Language", str)), _params(space)
    names, is_cuda = list(params), language == "cuda"
    conditions = [own.get("Expression", str) for own in space.parts("Conditions", optional=True)]
    given = spec.get("ProblemSize", list, int, str, default=[])
    problem_size = tuple(given if isinstance(given, list) else [given])
    sizing = _sizing(spec, problem_size, names, is_cuda)
    arguments = Arguments(params, problem_size, is_cuda)
    if is_cuda:
        arguments.share(spec.get("SharedMemory", int, str, default=0))
    for argument in spec.parts("Arguments", optional=True):
        arguments.add(argument)

    folder = path.absolute().parent
    bases, name = [folder, Path.cwd(), folder.parent], spec.get("KernelFile", str)
    if not (file := first_file(name, bases)):
        raise spec.error(f"KernelFile {name!r:.200} does not exist: put it beside {path.name}.")
    flags = map(str, spec.get("CompilerOptions", list, default=[]))
    options = read_options(flags, [folder, file.parent])
    source = whole_source(read_text(file, MAX_SOURCE_BYTES, SourceError), file, options, names)
    recipe = Recipe(
        spec.get("KernelName", str),
        language,
        lambda _: source,
        sizing,
        options.defines,
        arguments.passed,
        arguments.local_bytes,
        str(sizing),
    )
    rules = [*restrictions_of(conditions, names), *sizing.restrictions()]
    device = spec.part("Device", optional=True).get("Name", str, default="").strip() or None
    notes = (*options.notes, *arguments.notes)
    return T1(path, file, recipe, params, rules, problem_size, device, notes)


def read_t1(path: Path) -> T1:
    _, document = load(path, Kind.T1)
    with _naming(path):
        return _t1(path, document)


def read_problem(path: Path, results: Results | None = None) -> TunerProblem:
    """Of a T1 file. It refuses `results` that are of another problem."""
    stated = read_t1(path)
    if results:
        stated.check(results)
    return stated.problem()


def _default_block(results: Results) -> list[str]:
    found = [block_name(axis, results.names) for axis in range(3)]
    if not found[0]:
        raise ConfigError(
            f"{results.path} has no block_size_x: give the block's size with --block, in numbers "
            f"or as some of {', '.join(results.names):.200}."
        )
    return [name or "1" for name in found]


def _check_undivided(results: Results, block: Sequence[Expression]) -> None:
    """A parameter that tiles the problem cannot be told from one that does not."""
    known = frozenset().union(*(size.names for size in block))
    doubtful = [
        name
        for name in results.names
        if name not in known
        and not (name.startswith("loop_unroll_factor") or DEVICE_SETTING.fullmatch(name))
        and len({own.config[name] for own in results.entries}) > 1
    ]
    if doubtful:
        usual = ",".join(size.text for size in block[: len(results.problem_size)])
        raise ConfigError(
            f"{results.path} does not say whether {', '.join(doubtful):.160} divide the problem "
            f"size: give --grid-div {usual} if none does, or else write each in, as in "
            f"'{block[0].text}*{doubtful[0]}'."
        )


def recipe_for(
    results: Results, kernel_file: Path, grid_div: Sequence[str] = (), block: Sequence[str] = ()
) -> Recipe:
    """`grid_div` and `block` have an expression a dimension. The arguments are left to infer."""
    if not results.problem_size:
        raise DataError(f"{results.path} does not state the problem's size: give its T1 problem.")
    names, options = results.names, read_options([], [kernel_file.parent])
    text = read_text(kernel_file, MAX_SOURCE_BYTES, SourceError)
    source = whole_source(text, kernel_file, options, names)
    sizes = in_three(block or _default_block(results), names)
    if not grid_div:
        _check_undivided(results, sizes)
    divisors = [*in_three(grid_div, names)[: len(grid_div)], *sizes[len(grid_div) :]]
    sizing = Sizing(in_three(results.problem_size, names), [[own] for own in divisors], sizes)
    return Recipe(
        results.kernel, language_of(source, None), lambda _: source, sizing, {}, size=str(sizing)
    )


def problem_of_results(
    results: Results, kernel_file: Path, grid_div: Sequence[str] = (), block: Sequence[str] = ()
) -> TunerProblem:
    """Its space is the configurations that a cache file holds."""
    recipe = recipe_for(results, kernel_file, grid_div, block)
    space = Space.listing([own.config for own in results.entries])
    return TunerProblem(space, recipe.request_of, device=results.device or None)
