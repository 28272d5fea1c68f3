"""Which files of `llmperf import` are a tuner's results, and of which problem and device."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from llmperf.data.rows import Row
from llmperf.errors import DataError, DeviceError
from llmperf.gpus import Gpu
from llmperf.kernel_tuner.documents import Kind, kind_of
from llmperf.kernel_tuner.launching import listed_sizes
from llmperf.kernel_tuner.problems import is_problem, read_t1, recipe_for
from llmperf.kernel_tuner.results import read_results
from llmperf.kernel_tuner.rows import device_of, rows_of


def _results_under(folder: Path) -> list[Path]:
    named = (f for f in folder.rglob("*") if f.name.lower().endswith((".json", ".json.gz")))
    return sorted(file for file in named if kind_of(file) in (Kind.CACHE, Kind.T4))


def results_among(paths: Sequence[Path], sources: Path | None) -> list[Path]:
    """Empty if the paths are other tables. A folder counts where `sources` is a file."""
    has_file = sources is not None and sources.is_file()
    under = {path: _results_under(path) for path in paths if has_file and path.is_dir()}
    if not (any(map(kind_of, paths)) or any(under.values()) or (sources and is_problem(sources))):
        return []
    if sources is None or not has_file:
        raise DataError(
            "Kernel Tuner's results hold no source: import them with --sources and the file of "
            "their T1 problem, or of the kernel."
        )
    for path in paths:
        if under.get(path) == [] or (path.is_file() and kind_of(path) in (None, Kind.T1)):
            raise DataError(
                f"{path} holds no results of Kernel Tuner: give cache files or T4 results, and "
                "their problem with --sources."
            )
    return [file for path in paths for file in under.get(path, [path])]


class Importer:
    """`named` are the paths as given. A file that a folder holds is left out if it does not fit."""

    def __init__(
        self,
        named: Sequence[Path],
        sources: Path | None,
        wanted: Gpu | None,
        grid_div: str | None,
        block: str | None,
        note: Callable[[str], None],
    ) -> None:
        assert sources is not None
        self._named, self._sources, self._note = named, sources, note
        self._sizes = listed_sizes(grid_div), listed_sizes(block)
        self._t1 = read_t1(sources) if kind_of(sources) else None
        if self._t1 and any(self._sizes):
            raise DataError(f"{sources} states the sizes: leave out --grid-div and --block.")
        for text in self._t1.notes if self._t1 else ["With no T1 problem, arguments are inferred."]:
            note(text)
        self.wanted, self.read, self.of_other_devices = wanted, 0, 0

    def rows(self, file: Path) -> Iterator[Row]:
        results, is_named = read_results(file), file in self._named
        try:
            slug, device = device_of(results, self.wanted if is_named else None, self._note)
            if self._t1:
                self._t1.check(results)
        except (DataError, DeviceError) as error:
            if is_named:
                raise
            self._note(f"Left out: {error}")
            return
        self.read += len(results.entries)
        if self.wanted and slug != self.wanted.slug:
            self.of_other_devices += len(results.entries)
            return
        if self._t1:
            recipe, kernel_file = self._t1.recipe, self._t1.kernel_file
        else:
            recipe, kernel_file = recipe_for(results, self._sources, *self._sizes), self._sources
        for text in results.notes:
            self._note(text)
        yield from rows_of(results, recipe, kernel_file.name, slug, device)
