"""Statements, each read once: both arms of a branch, and the first trip of a loop."""

from bisect import bisect_left
from functools import cached_property

from llmperf.analysis.cuda.tokens import is_name
from llmperf.analysis.host.expressions import Expressions, Span, conversion
from llmperf.analysis.host.formulas import DEFAULT

_SKIPPED = frozenset({"typedef", "using", "goto", "break", "continue", "delete", "throw"})


class Statements(Expressions):
    returned: list[int]  # by the function that is being read

    @cached_property
    def writes(self) -> list[int]:
        return [i for i in range(self.tokens.count) if self.is_written(i)]

    def written_in(self, start: int, end: int) -> list[str]:
        places = self.writes[bisect_left(self.writes, start) : bisect_left(self.writes, end)]
        self.spend(len(places))
        return list(dict.fromkeys(self.words[i] for i in places))

    def _end_of(self, i: int, end: int) -> int:
        self.spend()
        word, after = self.words[i], self.tokens.after
        if i >= end or word == "{":
            return min(after(i), end)
        if word in ("if", "for", "while", "switch", "catch"):
            i = self._end_of(after(i + 1 + (self.words[i + 1] == "constexpr")), end)
            return self._end_of(i + 1, end) if word == "if" and self.words[i] == "else" else i
        if word in ("case", "default"):
            return self.until(i, end, ":") + 1
        if word == "try" or word.lstrip().startswith("#"):
            return i + 1
        return self.until(self._end_of(i + 1, end) if word == "do" else i, end, ";") + 1

    def block(self, i: int, end: int) -> None:
        self.memory.scopes.append({})
        while i < end:
            self.statement(i, stop := min(self._end_of(i, end), end))
            i = stop
        self.memory.scopes.pop()

    def statement(self, i: int, end: int) -> None:
        word = self.words[i]
        if word == "{":
            self.block(i + 1, end - 1)
        elif word == "if":
            self._branch(i + 1 + (self.words[i + 1] == "constexpr"), end)
        elif word in ("for", "while", "switch", "catch", "do"):
            self._loop(i, end)
        elif word == "return":
            self.returned.append(self.operand(i + 1, end - 1).node)
        elif "enum" in self.words[i : i + 2]:
            self._enumerate(self.until(i, end, "{"), end)
        elif word not in _SKIPPED and self.words[end - 1] == ";":
            self._simple(i, end - 1)

    def _branch(self, i: int, end: int) -> None:
        memory, start = self.memory, self.tokens.after(i)
        test, middle = memory.sure[self.operand(i + 1, start - 1).node], self._end_of(start, end)
        arms = (start, middle), (middle + 1, end)
        if test is not None:
            self.block(*arms[not test])
            return
        a, b = (
            memory.trying(lambda: self.block(*arms[0])),
            memory.trying(lambda: self.block(*arms[1])),
        )
        self.spend(len(a) + len(b))
        for key, (scope, node) in (a | b).items():
            if key not in a or key not in b:
                memory.put(scope, key[1], memory.merged(scope[key[1]], node))
            elif self.words[middle + 1] == "if" and memory.nodes[node][0] == DEFAULT:
                memory.put(scope, key[1], memory.default(scope[key[1]]))
            else:
                memory.put(scope, key[1], node if a[key][1] == node else memory.unknown())

    def _loop(self, i: int, end: int) -> None:
        memory, word = self.memory, self.words[i]
        start = i + 1 if word == "do" else self.tokens.after(i + 1)
        memory.scopes.append({})
        first = self.until(i + 2, start - 1, ";", ":") if word == "for" else i
        self._simple(i + 2, first)
        names = self.written_in(first, end)

        def first_trip() -> None:
            for name in names:
                memory.write([name], memory.default(memory.read(name)))
            for name in self.written_in(first, start):
                if self.words[first] != ";":  # such as `while (file >> n)`
                    memory.write([name], memory.unknown())
            self.block(start, self._end_of(start, end))

        for (_, name), (scope, node) in memory.trying(first_trip).items():
            self.spend()
            is_kept = memory.nodes[node][0] == DEFAULT or memory.is_record(node)
            is_kept &= word != "for" or name not in self.written_in(first, start)
            memory.put(
                scope, name, memory.merged(scope[name], node) if is_kept else memory.unknown()
            )
        memory.scopes.pop()

    def _enumerate(self, i: int, end: int) -> None:
        memory, node = self.memory, self.memory.constant(0)
        for start, stop in self.parts(i + 1, self.tokens.after(i) - 1) if i < end else ():
            node = self.operand(start + 2, stop).node if start + 2 < stop else node
            memory.scopes[-1][self.words[start]] = node
            node = memory.apply("+", node, memory.constant(1))

    def declared_at(self, start: int, end: int) -> int | None:
        """Where the name is, if a declaration starts here."""
        i, words = start, self.words
        while i < end and (is_name(words[i]) or words[i] in ("::", "*", "&", "<")):
            self.spend()
            i = self.tokens.after_angles(i, end) if words[i] == "<" else i + 1
        is_typed = i - 1 > start and is_name(words[start]) and words[i - 2] != "::"
        is_ended = i >= end or words[i] in ("=", "(", "{", "[", ",")
        return i - 1 if is_typed and is_ended and is_name(words[i - 1]) else None

    def _simple(self, start: int, end: int) -> None:
        if (at := self.declared_at(start, end)) is None:
            self.operands(start, end)
            return
        kind = conversion(self.words[start:at])
        if "&" in self.words[start:at] and "const" not in self.words[start:at]:
            self.forget(self.operand(at + 2, end))  # it may be written under its new name
        for i, stop in self.parts(at, end):
            is_pointer = self.words[i] in ("*", "&")
            node = self.memory.unknown() if is_pointer else self._initial(kind, (i + 1, stop))
            self.memory.scopes[-1][self.words[i + is_pointer]] = node

    def _initial(self, kind: str, span: Span) -> int:
        i, end = span
        if self.words[i] == "[":
            return self.operand(self.until(i, end, "=") + 1, end).node
        if i >= end:
            return self.converted(kind, [] if kind == "dim3" else [self.memory.unknown()])
        i += self.words[i] == "="
        is_listed = self.words[i] == "{" or i == span[0]
        if (
            is_listed and not kind
        ):  # a constructor's arguments, or members whose names are not known
            self.operands(i + 1, end - 1)
            return self.memory.unknown()
        return self.converted(kind, self.nodes(i + is_listed, end - is_listed))
