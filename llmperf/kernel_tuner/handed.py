"""A tuning problem from the objects that `tune_kernel` hands to a strategy."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from kernel_tuner import util
from kernel_tuner.accuracy import Tunable

from llmperf.analysis.analyzer import work_of
from llmperf.errors import ConfigError, LlmperfError
from llmperf.kernel_tuner.building import language_called, read_options, whole_source
from llmperf.kernel_tuner.launching import BLOCK_NAMES, Grid, Recipe
from llmperf.kernel_tuner.results import plain_value
from llmperf.tuning.problem import Problem, job_of
from llmperf.tuning.space import MAX_CONFIGURATIONS, Config, Space, Value

# Each analysis copies and hashes the arrays that it is given.
_MOST_ARRAY_BYTES = 16 << 20

Element = tuple[Any, ...]  # a configuration as Kernel Tuner holds it


def _plain(value: Any) -> Value:
    return plain_value(value.item() if isinstance(value, np.generic) else value)


def _argument(given: Any, params: dict[str, Any], with_contents: bool) -> Any:
    if isinstance(given, Tunable):
        given = given.select_for_configuration(params)
    if isinstance(given, np.generic):
        return given.item() if given.dtype.kind in "biuf" else {"raw": given.tobytes().hex()}
    if isinstance(given, int | float):
        return given
    if isinstance(given, np.ndarray) and with_contents and 0 < given.nbytes <= _MOST_ARRAY_BYTES:
        return np.frombuffer(given.tobytes("A"), np.uint8)  # uncast, as the device gets it
    # The second is that of pyopencl's LocalMemory and Buffer.
    size = getattr(given, "nbytes", None) or getattr(given, "size", None)
    return {"bytes": size} if isinstance(size, int) else None


class Handed:
    """Row `i` of `problem.space` is `elements[i]`. `flags` are more compiler options."""

    def __init__(
        self, searchspace: Any, runner: Any, tuning_options: Any, flags: Sequence[str]
    ) -> None:
        if not hasattr(runner, "kernel_options"):
            raise ConfigError(
                "Kernel Tuner's parallel runner keeps the kernel from a strategy: leave parallel "
                "out, and unset KERNEL_TUNER_PARALLEL."
            )
        self._options, self._source = runner.kernel_options, runner.kernel_source
        self._originals = {
            name: {_plain(value): value for value in values}
            for name, values in tuning_options.tune_params.items()
        }
        self.elements = _elements(searchspace, runner, tuning_options)
        space = self._space()
        known = runner.get_environment(tuning_options).get("compiler_options") or ()
        recipe, notes = self._recipe([*known, *flags])
        if self.elements and _reads_data(recipe, space[0]):
            recipe = replace(recipe, args=self._arguments(with_contents=True))
        self.problem = Problem(space, recipe.request_of, notes)

    def _space(self) -> Space:
        rows = np.zeros((len(self.elements), len(self._originals)), np.int16)
        for column, values in enumerate(self._originals.values()):
            places = {value: i for i, value in enumerate(values)}
            rows[:, column] = [places[_plain(element[column])] for element in self.elements]
        return Space({name: tuple(values) for name, values in self._originals.items()}, rows)

    def _params(self, config: Config) -> dict[str, Any]:
        """As the user's own functions expect them."""
        return {name: self._originals[name][value] for name, value in config.items()}

    def _arguments(self, with_contents: bool) -> Callable[[Config], list[Any]]:
        return lambda config: [
            _argument(own, self._params(config), with_contents) for own in self._options.arguments
        ]

    def _defines(self, config: Config) -> dict[str, str]:
        params = self._params(config)

        def text(given: Any) -> str:
            if isinstance(given, str):
                return str(util.replace_param_occurrences(given, params))
            return str(given(params) if callable(given) else given)

        return {name: text(own).replace("\n", " ") for name, own in self._source.defines.items()}

    def _recipe(self, flags: Sequence[str]) -> tuple[Recipe, tuple[str, ...]]:
        given, language = self._options, language_called(self._source.lang)
        block_names = list(given.block_size_names or BLOCK_NAMES)
        divisors = given.grid_div_x, given.grid_div_y, given.grid_div_z
        first = self._source.kernel_sources[0]
        is_file = isinstance(first, Path) or util.looks_like_a_filename(first)
        path = Path(first if is_file else "kernel.cu" if language == "cuda" else "kernel.cl")
        options = read_options(flags, [Path.cwd()])
        whole = lru_cache(16)(lambda text: whole_source(text, path, options, self._originals))

        def grid(config: Config) -> Grid:
            params = self._params(config)
            block, groups = util.setup_block_and_grid(
                given.problem_size, divisors, params, block_names
            )
            return Grid(groups, block)

        def shared_bytes(config: Config) -> int:
            return int(
                util.get_smem_args(given.smem_args or {}, self._params(config)).get("size", 0)
            )

        recipe = Recipe(
            given.kernel_name,
            language,
            lambda config: whole(self._source.get_kernel_string(0, self._params(config))),
            grid,
            options.defines,
            self._arguments(with_contents=False),
            shared_bytes,
            block_names=block_names,
            defines=None if self._source.defines is None else self._defines,
        )
        return recipe, options.notes


def _reads_data(recipe: Recipe, config: Config) -> bool:
    """If not, sizes serve: workers can share the analyses, and the cache outlasts random arrays."""
    with suppress(LlmperfError):
        work = work_of(job_of(recipe.request_of(config)))
        return work.data_branches or work.data_loops or work.data_addresses
    return False


def _elements(searchspace: Any, runner: Any, tuning_options: Any) -> Sequence[Element]:
    elements: list[Element] = searchspace.list
    if runner.simulation_mode:  # where a configuration that the cache lacks is an error
        elements = [own for own in elements if ",".join(map(str, own)) in tuning_options.cache]
    if len(elements) <= MAX_CONFIGURATIONS:
        return elements
    kept = np.random.default_rng(0).choice(len(elements), MAX_CONFIGURATIONS, replace=False)
    return [elements[i] for i in np.sort(kept)]
