"""A kernel as the language model reads it, found in its source without a compiler."""

import re
from collections.abc import Iterator
from functools import lru_cache

from llmperf.data.codes import compact, without_comments

# Far more than the model's tokens hold.
_MOST_CHARACTERS = 6000
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|.)*)", re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)
_MARKS = re.compile(r'"(?:\\.|[^"\\\n])*"|[{};]')
_SCOPE = re.compile(r'\b(namespace|extern\s*"C"|struct|class)[^()]*$')
_CALLED = re.compile(r"\b(?!__\w+__\b|reqd_)(\w++)\s*+\(")
_KERNEL = re.compile(r"\b(__global__|__kernel|kernel)\b")


def _functions(code: str) -> Iterator[tuple[str, str, str]]:
    """Each one's name, head and whole text. One that is cut off ends with the source."""
    depth = start = 0
    head = ""
    for mark in _MARKS.finditer(code + "}" * 64):
        if mark[0] == "{" and not depth:
            head = code[start : mark.start()][-1000:]
            depth, start = (0, mark.end()) if _SCOPE.search(head[-200:]) else (1, start)
        elif depth and mark[0] in "{}":
            depth += 1 if mark[0] == "{" else -1
            if not depth:
                if name := _CALLED.search(head):
                    yield name[1], head, code[start : mark.end()]
                start = mark.end()
        elif not depth and mark[0] in "};":
            start = mark.end()


def _is_named(function: str, kernel: str) -> bool:
    if kernel.startswith("_Z"):
        return f"{len(function)}{function}" in kernel
    return function == re.split(r"[<(]", kernel)[0].rpartition("::")[2].strip()


@lru_cache(16)
def sketch_of(source: str, kernel: str = "") -> str:
    """The kernel, after the macros and functions that it names. A mere fragment is kept whole."""
    code = without_comments(source)
    macros: dict[str, str] = {}
    for found in _MACRO.finditer(code):
        macros.setdefault(found[1], f"#define {found[1]}{found[2]};")
    code = _DIRECTIVE.sub("", code)
    functions = list(_functions(code))
    named = [own for own in functions if _is_named(own[0], kernel)]
    chosen = [own for own in named or functions if _KERNEL.search(own[1])] or named
    texts = {name: text for name, _, text in reversed(functions)} | macros
    parts = [chosen[0][2] if chosen else code[-_MOST_CHARACTERS:]]
    texts.pop(chosen[0][0] if chosen else "", None)
    length = 0
    for part in parts:  # which grows
        if (length := length + len(part)) < _MOST_CHARACTERS:
            parts += [texts.pop(word) for word in re.findall(r"\w+", part) if word in texts]
    return text_of(" ".join(reversed(parts)))


def text_of(code: str) -> str:
    """Short, and with the kernel's own body, which comes last, kept."""
    return compact(code[-4 * _MOST_CHARACTERS :])[-_MOST_CHARACTERS:]
