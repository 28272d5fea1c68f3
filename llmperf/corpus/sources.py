"""The source files of a collection: a user's, and generated ones."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.corpus.generator.families import generate
from llmperf.corpus.likeness import leaders
from llmperf.errors import SourceError
from llmperf.files import read_text
from llmperf.harness.outcome import Status
from llmperf.harness.plan import Refusal


class Source(NamedTuple):
    file: str  # as the rows will name it
    family: str
    text: str
    folders: tuple[Path | str, ...] = ()  # of its headers


def kernel_files(source: Path) -> list[Path]:
    if not source.exists():
        raise SourceError(f"{source} does not exist: set source to a .cl file or a folder of them.")
    if not source.is_dir():
        return [source]
    found = [
        path
        for path in sorted(source.rglob("*.[cC][lL]"))
        if not path.is_dir() and not any(p.startswith(".") for p in path.relative_to(source).parts)
    ]
    if not found:
        raise SourceError(f"{source} holds no .cl file: set source to a folder of OpenCL kernels.")
    return found


def _read(
    paths: Iterable[Path], root: Path, include_dirs: Sequence[str]
) -> Iterator[Source | Refusal]:
    firsts: dict[tuple[str, Path | None], str] = {}
    for path in paths:
        file = path.relative_to(root).as_posix().encode(errors="replace").decode()
        family = file.rpartition(".")[0] or file
        try:
            text = read_text(path, MAX_SOURCE_BYTES, SourceError)
        except SourceError as error:
            yield Refusal(file, family, "", Status.UNREADABLE, str(error).replace(str(path), file))
            continue
        # In another folder the same text may include other headers.
        first = firsts.setdefault((text, path.parent if "include" in text else None), file)
        if first == file or "(" not in text:
            yield Source(file, family, text, (path.parent, *include_dirs, root))
        else:
            yield Refusal(file, family, "", Status.DUPLICATE, f"It is a copy of {first}.")


def users_sources(source: Path, include_dirs: Sequence[str]) -> list[Source | Refusal]:
    """Exact copies are refused. Files that are nearly alike take the first one's family."""
    found = list(
        _read(kernel_files(source), source if source.is_dir() else source.parent, include_dirs)
    )
    sources = [own for own in found if isinstance(own, Source)]
    families = (sources[i].family for i in leaders([own.text for own in sources]))
    return [
        own._replace(family=next(families)) if isinstance(own, Source) else own for own in found
    ]


def generated_sources(count: int, seed: int) -> list[Source]:
    """Named by seed too, since another seed gives the same skeleton other kernels."""
    found = generate(count, seed).items()
    return [Source(f"generated/{seed}/{family}.cl", family, text) for family, text in found]
