"""A table's source and build options to a `Unit`."""

import re

from llmperf.analysis.frontend import parse
from llmperf.analysis.unit import Unit
from llmperf.data.importing.timing import Source
from llmperf.errors import SourceError


def _compile(source: Source, options: str) -> Unit | SourceError:
    words = options.split()
    macros = re.findall(r"(?<!\S)-D\s*([^\s=]+)(=\S*)?", options)
    defines = {name: value[1:] if value else "1" for name, value in macros}
    if "-cl-fast-relaxed-math" in words:
        defines["__FAST_RELAXED_MATH__"] = "1"
    standard = next((word for word in words if re.fullmatch(r"-cl-std=CL[23]\.0", word)), "")
    folders = [source.folder] if source.folder else []
    try:
        return parse(
            source.text, defines, folders, options=standard, name=source.name or "kernel.cl"
        )
    except SourceError as error:
        return error


class Compiler:
    """Parses a source once, though the search for a kernel may need it before its launches do."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], Unit | SourceError] = {}

    def peek(self, source: Source, options: str) -> Unit | SourceError:
        self._kept[source.text, options] = found = self.take(source, options)
        return found

    def take(self, source: Source, options: str) -> Unit | SourceError:
        return self._kept.pop((source.text, options), None) or _compile(source, options)
