"""Follow a program from its outermost functions down to the launches of one kernel."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from llmperf.analysis.cuda.declarations import Declaration, Kind
from llmperf.analysis.cuda.selection import Choice
from llmperf.analysis.cuda.tokens import Tokens
from llmperf.analysis.host.expressions import Exhausted, Operand, Span, conversion
from llmperf.analysis.host.formulas import Site
from llmperf.analysis.host.statements import Statements

# A function that launches nothing is followed if it is as short as one that rounds up.
_HELPER_WORDS = 60
_MAX_CALL_DEPTH, _MAX_SITES = 8, 64
# Of all sites together: solving for a side of the grid evaluates them eighty times.
_MAX_NODES = 3000


def _all(declarations: list[Declaration]) -> Iterator[Declaration]:
    for d in declarations:
        yield d
        yield from _all(d.children)


class _Program(Statements):
    def __init__(self, tokens: Tokens, declarations: list[Declaration], choice: Choice) -> None:
        super().__init__(tokens)
        self.choice, self.declarations = choice, list(_all(declarations))
        self.returned, self.sites = [], list[Site]()
        self.functions: dict[str, list[Declaration]] = defaultdict(list)
        for d in self.declarations:
            name = self.words[d.name_at]
            if d.kind is Kind.FUNCTION and self.words[d.start] == "template":
                self.templates.add(name)
            if d.kind is Kind.FUNCTION and d.body and not d.is_kernel:
                self.functions[name].append(d)
        self.callers: dict[str, list[Declaration]] = defaultdict(list)
        for d in (d for own in self.functions.values() for d in own):
            for word in {*self.words[d.body : d.end]} & {*self.functions, choice.base}:
                self.callers[word].append(d)
        self.leading = self._leading()
        self.active: list[Declaration] = []
        self.followed: set[Declaration] = set()

    def _leading(self) -> set[Declaration]:
        """The functions from which a launch can be reached."""
        found, names = set[Declaration](), [self.choice.base]
        while names:
            for d in self.callers[names.pop()]:
                self.spend()
                if d not in found:
                    found.add(d)
                    names.append(self.words[d.name_at])
        return found

    def run(self) -> None:
        self._set_globals()
        ordered = sorted(self.leading, key=lambda d: (self.words[d.name_at] != "main", -d.start))
        for d in ordered:
            if d not in self.followed:
                self.memory.trying(partial(self._follow, d, [], []))

    def _set_globals(self) -> None:
        memory = self.memory
        others = [d for own in self.functions.values() for d in own if d not in self.leading]
        written = {name for d in others for name in self.written_in(d.body, d.end)}
        for d in self.declarations:
            is_enum = "enum" in self.words[d.start : d.start + 2]
            if not d.is_member and (is_enum or d.kind is Kind.VARIABLE) and d.end - d.start < 2000:
                self.statement(d.start, d.end)
                for name in written.intersection(d.names):
                    if not is_enum and not d.specifiers & {"const", "constexpr"}:
                        memory.write([name], memory.default(memory.read(name)))

    def _parameters(self, d: Declaration) -> list[Span]:
        i, end, spans = d.parameters + 1, self.tokens.after(d.parameters) - 1, []
        while i < end:
            stop = self.until(i, end, ",", "<")
            while self.words[stop] == "<":
                stop = self.until(self.tokens.after_angles(stop, end), end, ",", "<")
            spans.append((i, stop))
            i = stop + 1
        return spans

    def _bind(self, spans: list[Span], nodes: list[int], *, is_called: bool) -> None:
        for n, (start, end) in enumerate(spans):
            if (at := self.declared_at(start, end)) is None:
                continue
            node = nodes[n] if n < len(nodes) else self.memory.unknown()
            if is_called and n >= len(nodes) and self.words[at + 1] == "=":
                node = self.operand(at + 2, end).node
            kind = conversion(self.words[start:at])
            if kind == "dim3" and self.memory.nodes[node] == ("unknown",):
                kind = ""
            self.memory.scopes[-1][self.words[at]] = self.converted(kind, [node])

    def _follow(self, d: Declaration, template: list[int], nodes: list[int]) -> int:
        memory = self.memory
        outer = memory.scopes, self.returned
        memory.scopes, self.returned = [memory.scopes[0], {}], []
        if self.words[d.start] == "template":
            head = self.parts(d.start + 2, self.tokens.after_angles(d.start + 1, d.end) - 1)
            self._bind(head, template, is_called=False)
        self._bind(self._parameters(d), nodes, is_called=bool(self.active))
        self.followed.add(d)
        self.active.append(d)
        self.block(d.body + 1, self.tokens.after(d.body) - 1)
        self.active.pop()
        results, (memory.scopes, self.returned) = set(self.returned), outer
        kind = conversion(self.words[d.start : d.name_at][-2:])
        return self.converted(kind, [*results]) if len(results) == 1 else memory.unknown()

    def call(self, name: str, template: list[int], arguments: list[Operand]) -> int:
        overloads, nodes = self.functions.get(name, [])[:8], [own.node for own in arguments]
        fitting = [d for d in overloads if len(self._parameters(d)) == len(nodes)]
        fitting = fitting or [d for d in overloads if len(self._parameters(d)) > len(nodes)]
        result = self.memory.unknown()
        for d in fitting if len(self.active) < _MAX_CALL_DEPTH else ():
            is_helper = len(fitting) == 1 and d.end - d.body < _HELPER_WORDS
            if d not in self.active and (d in self.leading or is_helper):
                result = self._follow(d, template, nodes)
        for d in fitting:
            for (start, end), own in zip(self._parameters(d), arguments, strict=False):
                words = self.words[start:end]
                if "const" not in words and {"&", "*", "["} & {*words}:
                    self.forget(own)
        for own in arguments if not fitting else ():
            if self.memory.is_record(own.node):
                self.forget(own)
        return result if len(fitting) == 1 else self.memory.unknown()

    def _is_instance(self, template: list[int]) -> bool:
        """Only numbers are compared."""
        wanted = self.choice.arguments[1:-1].replace("true", "1").replace("false", "0").split(",")
        if len(wanted) != len(template):
            return True
        pairs = zip(map(str.strip, wanted), (self.memory.sure[n] for n in template), strict=True)
        return all(own is None or not text.isdecimal() or text == str(own) for text, own in pairs)

    def launch(self, name: str, template: list[int], sizes: list[int], given: list[int]) -> None:
        if name != self.choice.base or not self._is_instance(template):
            return
        members = (self.memory.flattened(str(i), node) for i, node in enumerate(given))
        site = Site.of(self.memory.nodes, sizes, dict(pair for own in members for pair in own))
        self.spend(len(site.nodes))
        room = _MAX_NODES - sum(len(own.nodes) for own in self.sites)
        if len(self.sites) < _MAX_SITES and len(site.nodes) <= room and site not in self.sites:
            self.sites.append(site)


def read_sites(tokens: Tokens, declarations: list[Declaration], choice: Choice) -> tuple[Site, ...]:
    """In the order in which the program reaches them. Empty if it cannot be followed to its end."""
    # A launch does not say which overload it means, except by types.
    if "<<<" not in tokens.words or len(choice.forms) > 1:
        return ()
    with suppress(Exhausted, RecursionError, LookupError):
        program = _Program(tokens, declarations, choice)
        program.run()
        return tuple(program.sites)
    return ()
