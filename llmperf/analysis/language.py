"""Whether a source is OpenCL C or CUDA."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmperf.analysis.cuda.frontend import looks_like_cuda
from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.errors import SourceError
from llmperf.files import read_text

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)


def _with_headers(source: str, folders: tuple[str, ...]) -> str:
    """Roughly, and only to tell the language of a file whose kernels are all in its headers."""
    texts, room = [(source, folders)], MAX_SOURCE_BYTES
    seen: set[Path] = set()
    for text, searched in texts:
        for name in _INCLUDE.findall(text):
            paths = (Path(folder, name) for folder in searched)
            with suppress(OSError, SourceError):
                if (path := next(filter(Path.is_file, paths), None)) and path.resolve() not in seen:
                    seen.add(path.resolve())
                    texts.append((read_text(path, room, SourceError), (str(path.parent), *folders)))
                    room -= len(texts[-1][0])
    return "\n".join(text for text, _ in texts)


def language_of(source: str, language: Any, folders: tuple[str, ...] = ()) -> str:
    if language is None:
        is_cuda = looks_like_cuda(source) or looks_like_cuda(_with_headers(source, folders))
        return "cuda" if is_cuda else "opencl"
    if not re.fullmatch("opencl|cuda", str(language).lower()):
        raise SourceError(f"language is {language!r}: give 'opencl' or 'cuda', or leave it out.")
    return str(language).lower()
