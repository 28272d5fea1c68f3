"""Which file of `--sources` holds a kernel that a table only names."""

import re
from functools import cached_property
from pathlib import Path

from llmperf.analysis.unit import MAX_SOURCE_BYTES, Unit
from llmperf.data.importing.compiling import Compiler
from llmperf.data.importing.timing import Source
from llmperf.errors import DataError, SourceError
from llmperf.files import read_text


class Sources:
    def __init__(self, path: Path, compiler: Compiler) -> None:
        if not path.exists():
            raise DataError(f"--sources {path} does not exist: check the path.")
        self._root = path if path.is_dir() else path.parent
        found = path.rglob("*.[cC][lL]") if path.is_dir() else [path]
        self._files = sorted(file for file in found if file.is_file())
        if not self._files:
            raise DataError(f"--sources {path} has no .cl file: give the kernels' file or folder.")
        self._compiler = compiler
        self._by_stem: dict[str, list[Path]] = {}
        for file in self._files:
            self._by_stem.setdefault(file.stem, []).append(file)
        self._read: dict[Path, Source] = {}
        self._defining: dict[tuple[str, str], list[Source]] = {}

    def find(self, table: Path, kernel: str, options: str) -> Source:
        if len(self._files) == 1:
            return self._source(self._files[0])
        stem = Path(table.name.removesuffix(".gz")).stem
        # The paper's scripts name a table <source>_<gsize>_<lsize>, at times with a counter.
        stems = [re.sub(rf"(_\d+){{{count}}}$", "", stem) for count in (0, 2, 3)]
        named = next((self._by_stem[own] for own in stems if own in self._by_stem), [])
        if len(named) == 1 and kernel in (source := self._source(named[0])).text:
            return source
        if (kernel, options) not in self._defining:
            self._defining[kernel, options] = self._search(kernel, options)
        found = self._defining[kernel, options]
        if not found:
            raise SourceError(f"No readable file of --sources defines {kernel!r}: add its file.")
        if len(found) > 1:
            raise SourceError(
                f"Both {found[0].name} and {found[1].name} define {kernel!r}: give the one that "
                "was timed as --sources, or name the table after it."
            )
        return found[0]

    def _source(self, file: Path) -> Source:
        if file not in self._read:
            text = read_text(file, MAX_SOURCE_BYTES, SourceError)
            self._read[file] = Source(text, str(file.relative_to(self._root)), str(file.parent))
        return self._read[file]

    @cached_property
    def _by_word(self) -> dict[str, list[Source]]:
        index: dict[str, list[Source]] = {}
        texts = set()
        for file in self._files:
            try:
                source = self._source(file)
            except SourceError:
                continue
            if source.text not in texts:
                texts.add(source.text)
                for word in set(re.findall(r"\w+", source.text)):
                    index.setdefault(word, []).append(source)
        return index

    def _search(self, kernel: str, options: str) -> list[Source]:
        """Where several files have the word, the compiler tells which have the kernel."""
        mentions = self._by_word.get(kernel, [])
        if len(mentions) == 1:
            return mentions
        units = ((source, self._compiler.peek(source, options)) for source in mentions)
        return [
            source
            for source, unit in units
            if isinstance(unit, Unit) and any(own.name == kernel for own in unit.kernels)
        ]
