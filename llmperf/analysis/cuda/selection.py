"""Find the kernel that a name, a template instance, a signature or a mangled symbol means."""

import ctypes
import difflib
import re
from contextlib import suppress
from dataclasses import dataclass

from llmperf.analysis.cuda.declarations import Declaration, outside_classes
from llmperf.analysis.cuda.tokens import TOKEN, Tokens, Unbalanced, is_name
from llmperf.errors import SourceError

ENTRY = "__llmperf_entry"
_CXX_RUNTIMES = ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib")
# As the GNU and NVIDIA demanglers write it.
_UNNAMED = re.compile(r"(?:\(anonymous namespace\)|<?unnamed>)::")
_LAMBDA = re.compile(r"[{'\[]lambda\b|__nv_(?:dl|hdl)_wrapper")
_MAX_NAME_LENGTH = 10_000
_MAX_LISTED = 12


@dataclass(frozen=True)
class Choice:
    scope: tuple[str, ...]
    base: str
    arguments: str  # "<float, 256>", or empty
    parameters: str  # "(float*, int)" if it takes that to tell overloads apart
    declarations: tuple[Declaration, ...]  # with prototypes, overloads and specialisations
    forms: tuple[str, ...]  # how to write each of them, for messages
    note: str = ""

    @property
    def name(self) -> str:
        return "::".join([*self.scope, self.base]) + self.arguments + self.parameters

    @property
    def words(self) -> list[str]:
        return [found[0] for found in TOKEN.finditer(self.name)]

    @property
    def entry(self) -> str:
        """A line that takes the kernel's address, which makes clang compile it."""
        pointer = f"void (*{ENTRY}){self.parameters}" if self.parameters else f"auto {ENTRY}"
        taken = f"{pointer} = &{self.base}{self.arguments};"
        # On the host first, since a parameter's type may have members that need host functions.
        line = f'void {ENTRY}_host() {{ {taken} }} extern "C" {{ __device__ {taken} }}'
        return f"namespace {'::'.join(self.scope)} {{ {line} }}" if self.scope else line


def demangled(symbol: str) -> str:
    for library in _CXX_RUNTIMES:
        with suppress(OSError, AttributeError):
            demangle = ctypes.CDLL(library)["__cxa_demangle"]
            demangle.restype = ctypes.c_void_p
            address = demangle(symbol.encode(errors="replace"), None, None, None)
            if not address:
                return symbol
            text = ctypes.string_at(address).decode(errors="replace")
            ctypes.CDLL(None).free(ctypes.c_void_p(address))
            return text
    raise SourceError(f"No C++ library is here to demangle {symbol}: give the kernel's name.")


def _parse(request: str) -> tuple[list[str], str, str]:
    """The parts of a qualified name, its template arguments and its parameters."""
    text = demangled(request) if request.startswith("_Z") else request
    if _LAMBDA.search(text):
        raise SourceError(
            "The kernel is a template on a lambda, whose type cannot be named: make that a struct "
            "with an operator(), and name the struct in kernel."
        )
    try:
        tokens = Tokens(_UNNAMED.sub("", " ".join(text.split())))
    except Unbalanced:
        return [], "", ""
    path: list[str] = []
    i, arguments, words = 0, "", tokens.words
    while i < tokens.count and words[i] != "(":
        following = i + 1
        if words[i] == "<":
            following = tokens.after_angles(i, tokens.count)
            arguments = re.sub(r"(?<=>) (?=>)", "", tokens.span(i, following))
        elif is_name(words[i]):
            # A name that follows no `::` starts afresh: what came before was the return type.
            path, arguments = [*(path if words[i - 1] == "::" else ()), words[i]], ""
        elif words[i] != "::":
            return [], "", ""
        i = following
    return path, arguments, tokens.span(i, tokens.count)


def _path(tokens: Tokens, d: Declaration) -> tuple[str, ...]:
    first = d.name_at
    while tokens.words[first - 1] == "::" and is_name(tokens.words[first - 2]):
        first -= 2
    outer = [name for space in d.namespaces for name in space.names]
    return (*outer, *tokens.words[first : d.name_at + 1 : 2])


def _template_head(tokens: Tokens, d: Declaration) -> str:
    """The parameters of a template, as "<class T>"; "<>" for a specialisation."""
    if tokens.words[d.start : d.start + 2] != ["template", "<"]:
        return ""
    return tokens.one_line(d.start + 1, tokens.after_angles(d.start + 1, d.end))


def _written_instances(tokens: Tokens, base: str) -> list[str]:
    found, i = {}, 0
    while i < tokens.count:
        i += 1
        if tokens.words[i - 1] == base and tokens.words[i] == "<":
            start, i = i, tokens.after_angles(i, tokens.count)
            text = tokens.one_line(start, i)
            found[text.replace(" ", "")] = re.sub(r" ?, ?", ", ", text)
    return list(found.values())


def _refuse(problem: str, choices: list[str]) -> SourceError:
    return SourceError(f"{problem}: set kernel to one of {', '.join(choices[:_MAX_LISTED])}.")


def _named(tokens: Tokens, kernels: list[Declaration], request: str | None, path: list[str]) -> str:
    """The qualified name that is meant."""
    names = list(dict.fromkeys("::".join(_path(tokens, d)) for d in kernels if d.body))
    if not names:
        raise SourceError("The source defines no kernel: mark a function __global__.")
    wanted = "::".join(path)
    matches = [n for n in names if request is None or (path and f"::{n}".endswith(f"::{wanted}"))]
    if wanted in names or len(matches) == 1:
        return wanted if wanted in names else matches[0]
    if matches:
        which = "" if request is None else f" named {wanted!r}"
        raise _refuse(f"The source has {len(matches)} kernels{which}", matches)
    closest = difflib.get_close_matches(wanted or str(request), names, n=_MAX_LISTED, cutoff=0)
    raise _refuse(f"The source has no kernel named {str(request)[:200]!r}", closest)


def select(tokens: Tokens, declarations: list[Declaration], request: str | None) -> Choice:
    words = tokens.words
    kernels = [d for d in outside_classes(declarations) if d.is_kernel]
    kernels = [d for d in kernels if not d.is_instantiation(words)]
    path, arguments, parameters = _parse(str(request or "")[:_MAX_NAME_LENGTH].strip())
    name = _named(tokens, kernels, request, path)
    *scope, base = name.split("::")
    group = [d for d in kernels if _path(tokens, d) == (*scope, base)]
    heads = {d: _template_head(tokens, d) for d in group}
    primaries = [d for d in group if d.body and heads[d] != "<>"]
    plain = [d for d in primaries if not heads[d]]
    if arguments and not any(heads.values()):
        raise SourceError(f"{name} is not a template: set kernel to {name}.")
    rivals = [d for d in primaries if d not in plain] if arguments or not plain else plain
    signatures = [tokens.one_line(d.parameters, tokens.after(d.parameters)) for d in rivals]
    forms = [name + heads[d] for d in rivals]
    if len(rivals) > 1:
        forms = [form + signature for form, signature in zip(forms, signatures, strict=True)]
        if plain and not arguments and not parameters:
            raise _refuse(f"The source has {len(rivals)} kernels named {name!r}", forms)
    note = ""
    if not arguments and not plain:
        written = _written_instances(tokens, base)
        if len(written) > 1:
            raise _refuse(f"{name} is a template", [name + instance for instance in written])
        arguments = written[0] if written else "<>"
        which = "the one instance in the source" if written else "with its default arguments"
        note = f"{name} is a template: {name}{arguments} was taken, {which}."
    if plain and not arguments:
        # A prototype may be out of date, and then declares an overload that does not exist.
        is_qualified = any(words[d.name_at - 1] == "::" for d in plain)
        group = [d for d in group if not heads[d] and (d.body or is_qualified)]
    parameters = parameters if len(rivals) > 1 else ""
    return Choice(tuple(scope), base, arguments, parameters, tuple(group), tuple(forms), note)
