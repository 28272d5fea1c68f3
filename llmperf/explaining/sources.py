"""The text of the lines that the analysis names."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from llmperf.analysis.ir.nodes import Place
from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.errors import SourceError
from llmperf.files import read_text

_RENUMBERING = re.compile(r'\s*#\s*(?:line\s+)?(\d{1,6})\b(?:\s+"([^"]*)")?')
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def _as_numbered(source: str) -> dict[str, str]:
    """Generated code has `#line`, and the compiler's numbers follow that."""
    files: dict[str, dict[int, str]] = defaultdict(dict, {"": {}})
    name, number = "", 1
    for text in source.split("\n"):
        if found := _RENUMBERING.match(text):
            name, number = Path(found[2]).name if found[2] else name, int(found[1])
        else:
            files[name][number], number = text, number + 1
    return {
        name: "\n".join(lines.get(n, "") for n in range(1, max(lines, default=0) + 1))
        for name, lines in files.items()
    }


def sources_of(source: str, folders: Sequence[str], wanted: set[str]) -> dict[str, str]:
    """By a line's `file`, which is a header's bare name. The source itself comes first."""
    if not wanted:
        return {"": source}
    found = _as_numbered(source)
    pending, seen = [(source, list(map(Path, folders)))], set[Path]()
    while pending and wanted - found.keys():
        text, searched = pending.pop()
        for name in _INCLUDE.findall(text):
            with suppress(SourceError, OSError, StopIteration):
                path = next(p for folder in searched if (p := folder / name).is_file()).resolve()
                if path not in seen:
                    seen.add(path)
                    header = read_text(path, MAX_SOURCE_BYTES, SourceError)
                    found.setdefault(Path(name).name, header)
                    pending.append((header, [path.parent, *searched]))
    return {name: text for name, text in found.items() if name in wanted or not name}


def line_of(sources: Mapping[str, str], place: Place) -> str:
    lines = sources.get(place.file, "").split("\n", place.line)
    return lines[place.line - 1].strip() if 0 < place.line <= len(lines) else ""
