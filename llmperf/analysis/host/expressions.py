"""C++ expressions to formulas, knowing few types. What is not understood is unknown."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from llmperf.analysis.cuda.tokens import Tokens, is_name
from llmperf.analysis.host.formulas import FUNCTIONS, Number, operands_of
from llmperf.analysis.host.memory import Memory

Span = tuple[int, int]
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_RANKS = {word: rank for rank, level in enumerate(_LEVELS) for word in level.split()}
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
STEPS = ("++", "--")
_JOINED = ASSIGNMENTS | {*STEPS, "&&", "||", ">>"}
_INTEGER_TYPE = re.compile(r"(un)?signed|u?(int|long|short|char)|s?size_t|u?int\d+_t")
_INTEGER = re.compile(r"(0x[\da-f]{1,16}|0b[01]{1,64}|\d{1,20})[ul]*")
_FLOAT = re.compile(r"((?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[-+]?\d\d?)?)[fl]?")
_BASES = {"0x": 16, "0b": 2}
_BYTES = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4, "double": 8, "size_t": 8}
_BYTES |= {"long": 8, "int32_t": 4, "uint32_t": 4, "int64_t": 8, "uint64_t": 8}
# Words read, counting each time that a function is followed: well under a second.
_MAX_STEPS = 200_000


class Unreadable(Exception):
    """The statement has a form that is not followed."""


class Exhausted(Exception):
    """The program is too long to follow."""


class Operand(NamedTuple):
    node: int
    end: int
    path: tuple[str, ...] = ()  # the variable and its members, if it can be assigned


def _number(word: str) -> Number | None:
    word = word.lower().replace("'", "") if word[0] != "'" else ""
    if found := _INTEGER.fullmatch(word):
        return int(found[1], 8 if re.fullmatch("0[0-7]+", found[1]) else _BASES.get(word[:2], 10))
    return float(found[1]) if (found := _FLOAT.fullmatch(word)) else None


def conversion(words: list[str]) -> str:
    """What a type does to a number: "int", "float", "bool", "dim3", or nothing that is known."""
    if "*" in words or "<" in words:
        return ""
    kinds = {"float": "float", "double": "float", "bool": "bool", "dim3": "dim3"}
    plain = "int" if any(map(_INTEGER_TYPE.fullmatch, words)) else ""
    return next((kinds[word] for word in words if word in kinds), plain)


class Expressions(ABC):
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.words, self.memory = tokens, tokens.words, Memory()
        self.templates = {"min", "max", "static_cast", "reinterpret_cast", "const_cast"}
        self._steps = 0

    @abstractmethod
    def call(self, name: str, template: list[int], arguments: list[Operand]) -> int: ...

    @abstractmethod
    def launch(
        self, name: str, template: list[int], sizes: list[int], given: list[int]
    ) -> None: ...

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise Exhausted

    def operator(self, i: int) -> tuple[str, int]:
        """The tokens have most operators of several characters in pieces."""
        word, offsets = self.words[i], self.tokens.offsets
        while i + 1 < self.tokens.count and word + self.words[i + 1] in _JOINED:
            if offsets[i] + len(self.words[i]) != offsets[i + 1]:
                break
            word, i = word + self.words[i + 1], i + 1
        return word, i + 1

    def until(self, i: int, end: int, *stops: str) -> int:
        while i < end and self.words[i] not in stops:
            self.spend()
            is_template = self.words[i] == "<" and self.words[i - 1] in self.templates
            i = self.tokens.after_angles(i, end) if is_template else self.tokens.after(i)
            i = self._launch_end(i, end) if self.words[i] == "<<<" else i
        return min(i, end)

    def _launch_end(self, i: int, end: int) -> int:
        while i < end and self.words[i - 3 : i + 1] != [">", ">", ">", "("]:
            self.spend()
            i = self.tokens.after(i)
        return i

    def parts(self, i: int, end: int, separator: str = ",") -> list[Span]:
        spans = []
        while i < end:
            spans.append((i, stop := self.until(i, end, separator)))
            i = stop + 1
        return spans

    def operand(self, start: int, end: int) -> Operand:
        """The whole span. If it cannot be read, what it may write is forgotten."""
        try:
            if (found := self._assignment(start, end)).end == end:
                return found
        except Unreadable:
            pass
        self.spend(end - start)
        for i in range(start, end):
            if self.is_written(i):
                self.memory.write([self.words[i]], self.memory.unknown())
        return Operand(self.memory.unknown(), end)

    def operands(self, start: int, end: int) -> list[Operand]:
        return [self.operand(*span) for span in self.parts(start, end)]

    def nodes(self, start: int, end: int) -> list[int]:
        return [own.node for own in self.operands(start, end)]

    def is_written(self, i: int) -> bool:
        words = self.words
        if not is_name(words[i]) or words[i - 1] in (".", "->"):
            return False
        if self.operator(i + 1)[0] in (*ASSIGNMENTS, *STEPS):
            return True
        before = words[max(i - 2, 0) : i]
        return before in (["+", "+"], ["-", "-"], ["(", "&"], [",", "&"])

    def converted(self, kind: str, nodes: list[int]) -> int:
        memory = self.memory
        if kind == "dim3" and not (len(nodes) == 1 and memory.is_record(nodes[0])):
            sides = (memory.apply("int", own) for own in [*nodes, *[memory.constant(1)] * 3][:3])
            return memory.record(dict(zip("xyz", sides, strict=True)))
        if len(nodes) != 1:
            return memory.unknown()
        return nodes[0] if kind in ("", "dim3") else memory.apply(kind, nodes[0])

    def forget(self, operand: Operand) -> None:
        if operand.path:
            self.memory.write(operand.path, self.memory.unknown())

    def _assignment(self, i: int, end: int) -> Operand:
        left = self._binary(i, end, 0)
        word, after = self.operator(left.end) if left.end < end else ("", end)
        if word == "?":
            colon = self.until(after, end, ":")
            a, b = self.operand(after, colon).node, self._assignment(colon + 1, end)
            return Operand(self._chosen(left.node, a, b.node), b.end)
        if word not in ASSIGNMENTS:
            return left
        node, after, _ = self._assignment(after, end)
        node = node if word == "=" else self.memory.apply(word[:-1], left.node, node)
        if self.memory.nodes[left.node][0] in ("int", "float", "bool"):
            node = self.memory.apply(self.memory.nodes[left.node][0], node)
        if left.path:
            self.memory.write(left.path, node)
        return Operand(node, after)

    def _chosen(self, test: int, a: int, b: int) -> int:
        memory = self.memory
        if memory.sure[test] is not None:
            return a if memory.sure[test] else b
        known = [own for own in (a, b) if memory.values[own] is not None]
        if len(known) == 1 and self._counts_options(test):
            return memory.default(known[0])
        return memory.apply("?", test, a, b)

    def _counts_options(self, test: int) -> bool:
        return self.memory.read("argc") in operands_of(self.memory.nodes[test])

    def _binary(self, i: int, end: int, rank: int) -> Operand:
        left = self._unary(i, end)
        while left.end < end:
            word, after = self.operator(left.end)
            if _RANKS.get(word, -1) < rank:
                break
            right = self._binary(after, end, _RANKS[word] + 1)
            if word == ">>" and self.memory.nodes[left.node][0] in ("unknown", ">>"):
                self.forget(right)  # the left side may be a stream
            left = Operand(self.memory.apply(word, left.node, right.node), right.end)
        return left

    def _unary(self, i: int, end: int) -> Operand:
        self.spend()
        if i >= end:
            raise Unreadable
        memory, (word, after) = self.memory, self.operator(i)
        if word == "(" and (kind := self._cast(i, end)) is not None:
            inner = self._unary(self.tokens.after(i), end)
            return Operand(self.converted(kind, [inner.node]), inner.end)
        if word not in ("-", "+", "!", "~", "*", "&", *STEPS):
            return self._postfix(self._primary(i, end), end)
        inner = self._unary(after, end)
        if word in ("&", *STEPS):
            self.forget(inner)
        if word in ("-", "+", "!"):
            node = memory.apply("==" if word == "!" else word, memory.constant(0), inner.node)
            return Operand(node, inner.end)
        return Operand(memory.unknown(), inner.end, (*inner.path, "") if inner.path else ())

    def _cast(self, i: int, end: int) -> str | None:
        after = self.tokens.after(i)
        inside = self.words[i + 1 : min(after - 1, i + 9)]
        if after >= end or not all(is_name(own) or own in ("*", "::") for own in inside):
            return None
        following = self.words[after]
        is_cast = conversion(inside) or inside[-1:] == ["*"] or following[0].isalnum()
        return conversion(inside) if is_cast or following[0] == "_" else None

    def _primary(self, i: int, end: int) -> Operand:
        memory, word, after = self.memory, self.words[i], self.tokens.after(i)
        if word == "(":
            return self.operand(i + 1, after - 1)._replace(end=after)
        if word == "{":
            items = enumerate(self.nodes(i + 1, after - 1))
            return Operand(memory.record({str(n): own for n, own in items}), after)
        if word == "sizeof" and self.words[after] == "(":
            after = self.tokens.after(after)
            inside = self.words[i + 2 : min(after - 1, i + 9)]
            is_plain = inside and all(own in _BYTES for own in inside)
            return Operand(
                memory.constant(_BYTES[inside[-1]]) if is_plain else memory.unknown(), after
            )
        if word in ("true", "false"):
            return Operand(memory.constant(int(word == "true")), after)
        if is_name(word) or word == "::":
            return self._named(i + (word == "::"), end)
        if word[0] not in "\"'." and not word[0].isdigit():
            raise Unreadable
        number = _number(word)
        return Operand(memory.unknown() if number is None else memory.constant(number), after)

    def _named(self, i: int, end: int) -> Operand:
        memory, words, first = self.memory, self.words, i
        while words[i + 1] == "::" and i + 2 < end:
            i += 2
        name, after, angles = words[i], i + 1, (i, i)
        if words[after] == "<" and name in self.templates:
            after = self.tokens.after_angles(after, end)
            angles = i + 2, after - 1
        if words[after] == "<<<":
            return self._launch(name, angles, after, end)
        if words[after] != "(" or after >= end:
            node = memory.read(name) if i == first else memory.scopes[0].get(name, memory.unknown())
            return Operand(node, after, (name,))
        close = self.tokens.after(after)
        arguments = self.operands(after + 1, close - 1)
        nodes = [own.node for own in arguments]
        if (kind := conversion([name])) or name == "static_cast":
            return Operand(self.converted(kind or conversion(words[slice(*angles)]), nodes), close)
        if (plain := name.removesuffix("f")) in FUNCTIONS:
            return Operand(memory.apply(plain, *nodes), close)
        if re.fullmatch(r"make_u?int[234]", name):
            return Operand(memory.record(dict(zip("xyzw", nodes, strict=False))), close)
        return Operand(self.call(name, self.nodes(*angles), arguments), close)

    def _launch(self, name: str, angles: Span, i: int, end: int) -> Operand:
        opening = self._launch_end(i, end)
        close = self.tokens.after(opening)
        if opening >= end or len(shape := self.nodes(i + 1, opening - 3)) < 2:
            raise Unreadable
        block, grid = (self.converted("dim3", [own]) for own in (shape[1], shape[0]))
        sizes = [self.memory.member(own, side) for own in (block, grid) for side in "xyz"]
        self.launch(name, self.nodes(*angles), sizes, self.nodes(opening + 1, close - 1))
        return Operand(self.memory.unknown(), close)

    def _postfix(self, found: Operand, end: int) -> Operand:
        memory = self.memory
        while (i := found.end) < end:
            self.spend()
            word, after = self.operator(i)
            if word in (".", "->", "["):
                name, after = self.words[after], after + 1
                if word == "[":
                    after = self.tokens.after(i)
                    index = memory.sure[self.operand(i + 1, after - 1).node]
                    name = "" if index is None else str(index)
                node = memory.member(found.node, name) if name else memory.unknown()
                found = Operand(node, after, (*found.path, name) if found.path else ())
            elif word == "(":
                after = self.tokens.after(i)
                # A method with no arguments, such as size(), is taken as a member.
                if arguments := self.operands(i + 1, after - 1):
                    self.forget(found._replace(path=found.path[:-1]))
                    method = found.path[-1] if found.path else ""
                    found = Operand(self.call(method, [], arguments), after)
                found = Operand(found.node, after)
            elif word in STEPS:
                self.forget(found)
                found = Operand(found.node, after)
            else:
                break
        return found
