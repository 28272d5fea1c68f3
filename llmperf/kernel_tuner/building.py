"""A kernel's text and the compiler's options, as a tuner would hand them to the compiler."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llmperf.analysis.frontend import checked_source
from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.core import checked_defines
from llmperf.data.importing.inlining import joined
from llmperf.errors import ConfigError, SourceError
from llmperf.files import read_text

_LANGUAGES = dict.fromkeys(("cuda", "cupy", "nvcuda", "hip"), "cuda") | {"opencl": "opencl"}
_FAST_MATH = dict.fromkeys(("use_fast_math", "ffast-math"), "__USE_FAST_MATH__")
_FAST_MATH |= {"cl-fast-relaxed-math": "__FAST_RELAXED_MATH__"}
_WITH_VALUE = re.compile(r"(-D|-I|--define-macro|--include-path)=?(.*)", re.DOTALL)
_UNMODELLED = re.compile(r"--?(maxrregcount(=.*)?|G|O0|device-debug|cl-opt-disable)")
# A toolkit's own folder: the analysis brings its own stand-ins for these headers.
_TOOLKIT_HEADERS = ("cuda_runtime.h", "hip/hip_runtime.h")


def language_called(name: str) -> str:
    if name.lower() not in _LANGUAGES:
        raise ConfigError(f"The language is {name!r:.40}: llmperf reads CUDA, HIP and OpenCL.")
    return _LANGUAGES[name.lower()]


@dataclass(frozen=True)
class Options:
    defines: dict[str, str]
    folders: tuple[Path, ...]
    notes: tuple[str, ...]


def _words(options: Iterable[str]) -> Iterable[str]:
    for option in options:
        try:
            # One item may hold several options, or one with a space in its value.
            yield from shlex.split(option) if re.search(r"\s-|^\s*-\w\s", option) else [option]
        except ValueError:
            raise ConfigError(f"The option {option!r:.60} has an open quote: close it.") from None


def read_options(options: Iterable[str], bases: Sequence[Path]) -> Options:
    """A relative `-I` is looked for under each of `bases`, which are searched last themselves."""
    defines, folders, notes = {}, [], []
    words = (word.strip() for word in _words(options))
    for word in words:
        if found := _WITH_VALUE.fullmatch(word):
            value = found[2] or next(words, "")
            if found[1] in ("-D", "--define-macro"):
                name, equals, text = value.partition("=")
                defines[name] = text if equals else "1"
            elif present := [base / value for base in bases if _exists(base / value, Path.is_dir)]:
                folders += present
            else:
                notes.append(f"The include folder {value:.200} does not exist, and was left out.")
        elif macro := _FAST_MATH.get(word.lstrip("-")):
            defines[macro] = "1"
        elif _UNMODELLED.fullmatch(word):
            notes.append(f"The option {word:.60} changes times, and predictions leave it out.")
    own = [f for f in folders if not any(_exists(f / name) for name in _TOOLKIT_HEADERS)]
    return Options(checked_defines(defines), (*own, *bases), tuple(notes))


def _exists(path: Path, test: Callable[[Path], bool] = Path.is_file) -> bool:
    with suppress(OSError, ValueError):  # too long a name, or a NUL in it
        return test(path)
    return False


def first_file(name: str, folders: Iterable[Path]) -> Path | None:
    return next(filter(_exists, (folder / name.replace("\\", "/") for folder in folders)), None)


@dataclass(frozen=True)
class _Disk:
    """The files on disk, but for the main one, whose text is given."""

    name: str
    main_text: str

    def find(self, folder: str, name: str) -> str | None:
        if name == self.name:
            return name
        found = first_file(name, [Path(folder)])
        return os.path.realpath(found) if found else None

    def text(self, path: str) -> str:
        is_main = path == self.name
        return self.main_text if is_main else read_text(Path(path), MAX_SOURCE_BYTES, SourceError)


def whole_source(text: str, path: Path, options: Options, macros: Collection[str]) -> str:
    """With the user's headers written in. `path` need not exist: it says where to look first."""
    disk = _Disk(str(path.absolute()), checked_source(text))
    return joined(disk, [disk.name], list(map(str, options.folders)), [*macros, *options.defines])
