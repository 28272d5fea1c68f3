"""Keep the declarations that a kernel reaches by name, and write them out as a source."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from llmperf.analysis.cuda.declarations import Declaration, Kind, outside_classes
from llmperf.analysis.cuda.tokens import Tokens, is_name

VECTOR_TYPE = re.compile(r"(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]")
_LIBRARY_NAMESPACES = ("std", "cooperative_groups", "nvcuda", "wmma", "cub", "thrust", "cuda")
# What a range-based `for` and the built-in variables use without naming it.
_IMPLIED = ("operator", "begin", "end", "uint3")
_EMPTY_NAMESPACE = re.compile(r"^namespace [\w:]+\s*\{\n\}\n", re.MULTILINE)
_MARKER_LINE = re.compile(r'# \d+ ".*"')


@dataclass(frozen=True)
class _Piece:
    text: str
    token: int  # where it starts in the source
    owner: Declaration


class Cut:
    """The part of a source that `roots` and `names` reach, without what is `dropped`.

    If `narrow`, an overload is left out unless the types of its parameters are named too.
    """

    def __init__(
        self,
        tokens: Tokens,
        declarations: list[Declaration],
        roots: Collection[Declaration],
        names: Iterable[str] = (),
        dropped: Collection[Declaration] = (),
        narrow: bool = True,
    ) -> None:
        self._tokens, self._dropped, self.narrow = tokens, dropped, narrow
        self.kept: set[Declaration] = set()
        self.names: set[str] = set()
        self.launches = False  # device code launches a kernel
        self._waiting: dict[str, list[Declaration]] = defaultdict(list)
        self._ready = list(roots)
        everything = outside_classes(declarations)
        usable = [d for d in everything if not d.is_host_only]
        self._classes = {d.names[0] for d in usable if d.kind is Kind.TYPE and d.names}
        self._overloads = Counter(n for d in usable if d.body for n in d.names)
        self._want([*_IMPLIED, *names])
        for declaration in usable:
            if declaration in roots or not declaration.is_kernel:
                self._offer(declaration)
        self._close()
        self._keep_directives(everything)
        self._pieces = list(self._write(declarations))
        self.text, self._starts = self._join()

    def _want(self, words: Iterable[str]) -> None:
        new = set(words) - self.names
        # `make_float4` implies `float4`.
        for word in new | {word.removeprefix("make_") for word in new}:
            if is_name(word):
                self.names.add(word)
                self._ready += self._waiting.pop(word, ())

    def _offer(self, d: Declaration) -> None:
        """Have `d` kept once it is named, or now if it is needed without being named."""
        words = self._tokens.words
        if d in self._dropped or d.kind in (Kind.NAMESPACE, Kind.DIRECTIVE):
            return
        if d.is_instantiation(words):
            return  # it would compile more than is asked for
        if d.kind is Kind.FUNCTION:
            if d.is_member and d.specifiers & {"virtual", "override"}:
                self._ready.append(d)  # it gives the class a hidden pointer
                return
            if d.is_host_only:
                return
        elif "friend" in d.specifiers:
            return
        optional = d.kind is Kind.FUNCTION or (self.narrow and d.kind is Kind.ALIAS)
        unnamed = d.kind in (Kind.LAYOUT, Kind.ASSERTION) or (d.is_member and not optional)
        if unnamed or self.names.intersection(d.names):
            self._ready.append(d)
        else:
            for name in d.names:
                self._waiting[name].append(d)

    def _conditions(self, d: Declaration) -> Iterator[str]:
        """Names that must all be in use for `d` to be of any."""
        words = self._tokens.words
        if d.kind is Kind.ASSERTION:
            yield from filter(is_name, words[d.start + 1 : d.end])
        if d.kind is not Kind.FUNCTION or d.is_member or d.is_kernel:
            return
        # The class of a method that is defined outside it.
        if "::" in words[d.name_at - 2 : d.name_at]:
            owners = [w for w in words[d.start : d.name_at] if w in self._classes]
            yield from [w for w in owners if w in d.specifiers][-1:]
        if self.narrow and (d.names == ["operator"] or self._overloads[d.names[0]] > 1):
            for word in words[d.parameters : self._tokens.after(d.parameters)]:
                if VECTOR_TYPE.fullmatch(word) or (
                    d.names == ["operator"] and word in self._classes
                ):
                    yield word

    def _close(self) -> None:
        unmet: dict[Declaration, list[str]] = {}
        while self._ready:
            d = self._ready.pop()
            if d in self.kept:
                continue
            if d not in unmet:
                unmet[d] = list(self._conditions(d))
            while unmet[d] and unmet[d][-1] in self.names:
                unmet[d].pop()
            if unmet[d]:
                self._waiting[unmet[d][-1]].append(d)
                continue
            self.kept.update([d, *d.namespaces])
            for start, end, _ in self._ranges(d):
                self._want(self._tokens.words[start:end])
            for child in d.children:
                self._offer(child)

    def _keep_directives(self, everything: list[Declaration]) -> None:
        spaces = [d for d in everything if d.kind is Kind.NAMESPACE]
        # One that is named must be declared, even if nothing in it is kept.
        first = {tuple(tuple(n.names) for n in [*d.namespaces, d]): d for d in reversed(spaces)}
        for d in first.values():
            if self.names.intersection(d.names):
                self.kept.update([d, *d.namespaces])
        known = {*_LIBRARY_NAMESPACES, *(n for d in spaces if d in self.kept for n in d.names)}
        for d in everything:
            in_place = d not in self._dropped and (d.parent is None or d.parent in self.kept)
            if d.kind is Kind.DIRECTIVE and d.names[0] in known and in_place:
                self.kept.add(d)
                self.names.update(self._tokens.words[d.start : d.end - 1])

    def _ranges(self, d: Declaration) -> Iterator[tuple[int, int, str]]:
        """The words of `d` itself that are written out, each run with a text to follow it."""
        tokens, start = self._tokens, d.start
        if d.kind is Kind.NAMESPACE and tokens.words[d.body - 1] == "namespace":
            # LLVM takes a variable that only this file can see, and never writes, for a constant.
            yield start, start, "inline namespace __unnamed {"
            yield d.end - 1, d.end, ""
        elif d.body and d.kind is not Kind.FUNCTION:
            yield start, d.body + 1, ""
            yield tokens.partner[d.body], d.end, ""
        elif d.body and d.is_host_only:
            yield start, d.body, ";"
        else:
            if d.inherited:
                while tokens.words[start] == "template":
                    start = tokens.after_angles(start + 1, d.end)
                yield d.start, start, f" {d.inherited}"
            words = tokens.words[start : d.end]
            if d.is_device_variable and "static" in words and not d.is_member:  # likewise
                yield start, start + words.index("static"), ""
                start += words.index("static") + 1
            for at in (i for i, word in enumerate(words, d.end - len(words)) if word == "<<<"):
                if at >= start:
                    first, last = self._launch_around(at, start, d.end)
                    self.launches = True
                    yield start, first, "(void)0"
                    start = last
            yield start, d.end, ""

    def _launch_around(self, at: int, start: int, end: int) -> tuple[int, int]:
        words, first, last = self._tokens.words, at, at
        while first > start and words[first - 1] not in (";", "{", "}", ")", "else", ":"):
            first -= 1
        while last < end and words[last] != ";":
            last = self._tokens.after(last)
        return first, min(last, end)

    def _write(self, declarations: list[Declaration]) -> Iterator[_Piece]:
        for d in declarations:
            if d not in self.kept:
                continue
            for n, (start, end, suffix) in enumerate(self._ranges(d)):
                if text := self._tokens.span(start, end) + suffix:
                    yield _Piece(text, start, d)
                if n == 0:
                    yield from self._write(d.children)

    def _join(self) -> tuple[str, list[int]]:
        parts, starts, length = [], [], 0
        for piece in self._pieces:
            marker = self._tokens.marker(self._tokens.offsets[piece.token]) + "\n"
            starts.append(length + len(marker))
            parts.append(f"{marker}{piece.text}\n")
            length += len(parts[-1])
        return "".join(parts), starts

    def origin(self, offset: int) -> tuple[Declaration, int]:
        """The innermost declaration at an offset into `text`, and the offset in the source."""
        n = max(bisect_right(self._starts, offset) - 1, 0)
        piece = self._pieces[n]
        within = min(max(offset - self._starts[n], 0), len(piece.text))
        return piece.owner, self._tokens.offsets[piece.token] + within

    def offset_of(self, d: Declaration) -> int:
        return self._tokens.offsets[d.name_at or d.start]

    @property
    def excerpt(self) -> str:
        lines = (line.rstrip() for piece in self._pieces for line in piece.text.split("\n"))
        text = "\n".join(line for line in lines if line and not _MARKER_LINE.fullmatch(line))
        text = text.replace("inline namespace __unnamed {", "namespace {")
        return _EMPTY_NAMESPACE.sub("", text)
