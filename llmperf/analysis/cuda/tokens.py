"""Preprocessed C++ as a list of tokens, with its brackets paired and its lines traced."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from llmperf.analysis.cuda.preprocess import MAIN_FILE, unescaped

LITERAL = (
    r'(?:u8|[uUL])?R"(?P<fence>[^ ()\\\n]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)'
    r"""|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\.?\d(?:[eEpP][-+]|'\w|[\w.])*+"""
)
TOKEN = re.compile(rf"^[ \t]*#.*|{LITERAL}|[\w$]+|::|->|<<<|<<|[<=!]=|(?<!>)>=|\S", re.MULTILINE)
_MARKER = re.compile(r'# (\d+) "(.*)"')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    column: int


class Unbalanced(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        self.place, self.problem = place, problem


def is_name(word: str) -> bool:
    return word.isidentifier()


class Tokens:
    """`words[i]` starts at `text[offsets[i]]`. A pragma is one word; line markers are none."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = []
        self.offsets: list[int] = []
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        # (row of `text`, the line of the user's that it is, the file as the marker writes it)
        self._markers = [(0, 1, MAIN_FILE)]
        for found in TOKEN.finditer(text):
            word = found[0]
            if word[0] == "#" and (marker := _MARKER.fullmatch(word)):
                self._markers.append((self._row(found.start()) + 1, int(marker[1]), marker[2]))
            else:
                self.words.append(word)
                self.offsets.append(found.start())
        self.partner = self._pair_brackets()
        # Looking a few words past either end is then safe.
        self.count = len(self.words)
        self.words += [""] * 4

    def _row(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) - 1

    def _pair_brackets(self) -> dict[int, int]:
        partner, opened = {}, []
        for i, word in enumerate(self.words):
            if word in _CLOSERS:
                opened.append(i)
            elif word in (")", "]", "}"):
                if not opened:
                    raise Unbalanced(self.place(self.offsets[i]), f"this '{word}' closes nothing")
                if _CLOSERS[self.words[opened[-1]]] != word:
                    break
                partner[opened.pop()] = i
        if opened:
            problem = f"this '{self.words[opened[-1]]}' is not closed"
            raise Unbalanced(self.place(self.offsets[opened[-1]]), problem)
        return partner

    def _origin(self, offset: int) -> tuple[str, int, int]:
        row = self._row(offset)
        first, line, file = self._markers[bisect_right(self._markers, row, key=lambda m: m[0]) - 1]
        return file, line + row - first, offset - self._line_starts[row] + 1

    def place(self, offset: int) -> Place:
        file, line, column = self._origin(offset)
        return Place(unescaped(file), line, column)

    def marker(self, offset: int) -> str:
        """The directive that tells clang where the text at `offset` came from."""
        file, line, _ = self._origin(offset)
        return f'# {line} "{file}"'

    def line_at(self, offset: int) -> str:
        start = self._line_starts[self._row(offset)]
        return self.text[start : start + 10_000].partition("\n")[0]

    def span(self, start: int, end: int) -> str:
        """The text of the words from `start` up to `end`, as it is laid out."""
        if start >= end:
            return ""
        return self.text[self.offsets[start] : self.offsets[end - 1] + len(self.words[end - 1])]

    def one_line(self, start: int, end: int) -> str:
        return " ".join(_MARKER.sub("", self.span(start, end)).split())

    def after(self, i: int) -> int:
        """The next word, past the whole group if `i` opens a bracket."""
        return self.partner.get(i, i) + 1

    def after_angles(self, i: int, end: int) -> int:
        """The word after the template arguments that open at `i`.

        Without types a `<` may be a comparison. Then the last `>` before the body is taken.
        """
        depth, last = 0, None
        while i < end and self.words[i] not in (";", "{", "<<<"):
            if self.words[i] == "<" and (depth == 0 or is_name(self.words[i - 1])):
                depth += 1
            elif self.words[i] == ">":
                depth, last = depth - 1, i + 1
                if depth == 0:
                    break
            i = self.after(i)
        return last or i
