"""Which files to read, and with which reader."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from llmperf.data.importing import cldrive, paper
from llmperf.data.importing.sources import Sources
from llmperf.data.importing.timing import Timing
from llmperf.errors import DataError

_SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv")


def _is_table(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) and not name.startswith(".") and path.is_file()


def table_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the tables under it."""
    files = []
    for path in paths:
        if path.is_dir():
            if not (found := sorted(filter(_is_table, path.rglob("*")))):
                raise DataError(f"{path} has no {', '.join(_SUFFIXES)} file: name the tables.")
            files += found
        elif path.is_file():
            files.append(path)
        else:
            problem = "is not a plain file" if path.exists() else "does not exist"
            raise DataError(f"{path} {problem}: give the path of a saved table.")
    return files


def read_table(path: Path, sources: Sources | None) -> Iterator[Timing]:
    if paper.recognises(path):
        return paper.read(path)
    if cldrive.recognises(path):
        return cldrive.read(path, sources)
    raise DataError(
        f"{path} is in no format that llmperf imports: give Parquet or JSON lines with "
        f"{', '.join(paper.COLUMNS)}, or cldrive's CSV with its header "
        f"({', '.join(cldrive.COLUMNS)}), in UTF-8."
    )
