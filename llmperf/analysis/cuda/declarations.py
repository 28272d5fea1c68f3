"""Split C++ into declarations, knowing no types: enough to tell what each one names."""

from dataclasses import dataclass, field
from enum import Enum, auto

from llmperf.analysis.cuda.tokens import Tokens, Unbalanced, is_name

# Words that take brackets without being the name of a function.
_DECORATIONS = frozenset(
    {"__attribute__", "__attribute", "__declspec", "__align__", "__builtin_align__", "alignas"}
    | {"__launch_bounds__", "__maxnreg__", "__cluster_dims__", "asm", "__asm__", "noexcept"}
    | {"decltype", "typeof", "__typeof__", "sizeof", "throw", "requires"}
)
_CLASS_KEYS = ("struct", "class", "union", "enum")
_AFTER_PARAMETERS = frozenset({"const", "volatile", "override", "final", "try"}) | _DECORATIONS
_STARTERS = ("__global__", "template", "namespace", "struct", "class", "typedef", "void")
_DEVICE_SPACES = frozenset({"__device__", "__constant__", "__managed__", "__shared__"})
_FOR_DEVICE = _DEVICE_SPACES | {"__global__", "constexpr", "consteval", "device", "texture"}
# Clang's own limit on nested brackets is 256; Python's stack allows less.
_MAX_DEPTH = 100


class Kind(Enum):
    NAMESPACE = auto()  # or an extern "C" block
    TYPE = auto()  # a class, union or enum
    ALIAS = auto()
    FUNCTION = auto()
    VARIABLE = auto()
    DIRECTIVE = auto()  # using namespace
    ASSERTION = auto()
    LAYOUT = auto()  # an access label or a pragma


@dataclass(eq=False)
class Declaration:
    start: int
    parent: "Declaration | None"
    end: int = 0
    kind: Kind = Kind.VARIABLE
    names: list[str] = field(default_factory=list)  # "operator" stands for every operator
    name_at: int = 0  # of a function
    specifiers: set[str] = field(default_factory=set)  # the words before the name or the body
    parameters: int = 0  # the "(" of a function
    body: int = 0  # the "{" of a function, class or namespace
    inherited: str = ""  # where a function runs, if only its prototype says so
    children: "list[Declaration]" = field(default_factory=list)

    @property
    def is_member(self) -> bool:
        return self.parent is not None and self.parent.kind is not Kind.NAMESPACE

    @property
    def is_kernel(self) -> bool:
        return self.kind is Kind.FUNCTION and "__global__" in self.specifiers

    @property
    def is_device_variable(self) -> bool:
        return self.kind is Kind.VARIABLE and bool(self.specifiers & _DEVICE_SPACES)

    @property
    def is_host_only(self) -> bool:
        if self.specifiers & _FOR_DEVICE:
            return False
        if self.kind is Kind.FUNCTION:
            # With no body, `const T x(1);` is a constant, and a template may serve `decltype`.
            harmless = {"default", "delete"} if self.is_member else {"const", "template"}
            return bool(self.body) or not self.specifiers & harmless
        return self.kind is Kind.VARIABLE and not self.is_member and "const" not in self.specifiers

    def is_instantiation(self, words: list[str]) -> bool:
        first = self.start + (words[self.start] == "extern")
        return words[first] == "template" and words[first + 1] != "<"

    @property
    def namespaces(self) -> list["Declaration"]:
        """Those that enclose it, outermost first."""
        return [*self.parent.namespaces, self.parent] if self.parent else []


class _Splitter:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.words = tokens, tokens.words
        self.depth = 0

    def split(self, start: int, end: int, parent: Declaration | None) -> list[Declaration]:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            place = self.tokens.place(self.tokens.offsets[start - 1])
            raise Unbalanced(place, f"classes and namespaces nest over {_MAX_DEPTH} deep")
        found = []
        while start < end:
            if self.words[start] == ";":
                start += 1
                continue
            declaration = Declaration(start, parent)
            start = declaration.end = min(max(self._read(declaration, end), start + 1), end)
            found.append(declaration)
        self.depth -= 1
        return found

    def _until(self, i: int, end: int, *stops: str) -> int:
        while i < end and self.words[i] not in stops:
            i = self.tokens.after(i)
        return i

    def _read(self, d: Declaration, end: int) -> int:
        """Fill in `d`, and return where it ends."""
        i = d.start + (self.words[d.start : d.start + 2] == ["inline", "namespace"])
        first, second, third = self.words[i : i + 3]
        if first.lstrip().startswith("#"):
            d.kind = Kind.LAYOUT
            return i + 1
        if first in ("public", "private", "protected") and second == ":":
            d.kind = Kind.LAYOUT
            return i + 2
        if first == "namespace" and third != "=":
            return self._namespace(d, self._until(i, end, "{", ";"))
        if first == "extern" and second.startswith('"') and third == "{":
            return self._namespace(d, i + 2)
        if first == "static_assert":
            d.kind = Kind.ASSERTION
            return self._until(i, end, ";") + 1
        if (first, second) == ("using", "namespace"):
            stop = self._until(i, end, ";")
            d.kind, d.names = Kind.DIRECTIVE, [self.words[stop - 1]]
            return stop + 1
        if is_name(first) and second == "(" and first not in _DECORATIONS and not d.is_member:
            # A macro from a header that is absent, used with no semicolon.
            stop = self.tokens.after(i + 1)
            if is_name(self.words[stop]) and self.words[stop] not in _AFTER_PARAMETERS:
                d.kind = Kind.FUNCTION
                return stop
        stop = self._declarators(d, end)
        if d.specifiers & {"typedef", "using", "namespace", "concept"} and not d.body:
            d.kind = Kind.ALIAS
        return stop

    def _namespace(self, d: Declaration, brace: int) -> int:
        if self.words[brace] != "{":
            return brace + 1
        d.kind, d.body = Kind.NAMESPACE, brace
        head = self.words[d.start : brace]
        d.names = [w for w in head if is_name(w) and w not in ("inline", "namespace", "extern")]
        d.children = self.split(brace + 1, self.tokens.partner[brace], d)
        return self.tokens.after(brace)

    def _declarators(self, d: Declaration, end: int) -> int:
        words, tokens = self.words, self.tokens
        i, name_at = d.start, -1
        while i < end:
            word, following = words[i], tokens.after(i)
            if word in _DECORATIONS and words[i + 1] == "(":
                following = tokens.after(i + 1)
                if word.startswith("__attribute") and "device" in words[i:following]:
                    d.specifiers.add("device")
            elif word == "__global__" and d.names:
                return i  # whatever came before was misread, or lacks its semicolon
            elif word == "operator":
                d.name_at = i
                return self._function(d, self._until(i + 2, end, "(", ";"), end)
            elif is_name(word):
                d.specifiers.add(word)
                name_at = i
            elif word == "<":
                following = tokens.after_angles(i, end)
            elif word == "(" and words[i + 1] in ("*", "&") and name_at >= 0:
                # A pointer to a function or an array.
                inner = words[i : self._until(i + 1, following - 1, "(", "[")]
                d.names += [w for w in inner if is_name(w)][-1:]
                name_at = -1
            elif word == "(" and name_at >= 0 and not d.names and "typedef" not in d.specifiers:
                d.name_at = name_at
                return self._function(d, i, end)
            elif word == "[" and words[i + 1] == "[":
                pass
            elif word in ("{", ":") and not d.body and self._opens_type(d, name_at):
                following = self._type(d, name_at, self._until(i, end, "{", ";"))
                name_at = -1
                if words[following] in _STARTERS:  # a forgotten semicolon
                    return following
            elif word in ("=", ",", ";", "[", "{", ":", "("):
                if name_at >= 0:
                    d.names.append(words[name_at])
                    if words[name_at - 1] in _CLASS_KEYS:
                        d.kind = Kind.TYPE
                name_at = -1
                if word == ";" or (word == "{" and words[following] not in (",", ";")):
                    return following
                if word in ("=", ":"):
                    following = self._initialiser_end(i, end)
            i = following
        return end

    def _initialiser_end(self, i: int, end: int) -> int:
        while (i := self._until(i, end, ",", ";", "__global__")) < end and self.words[i] == ",":
            # Otherwise the comma lies between template arguments.
            if self.words[i + 1] == "*" or self.words[i + 2] in ("=", "[", ";", ":"):
                break
            i += 1
        return i

    def _opens_type(self, d: Declaration, name_at: int) -> bool:
        """Tells `struct S {` from `struct S s {`."""
        if d.names or not d.specifiers.intersection(_CLASS_KEYS):
            return False
        before = self.words[name_at - 1]
        return (
            self.words[name_at] in (*_CLASS_KEYS, "final")
            or before in (*_CLASS_KEYS, ")", "]", "::")
            or before.isupper()  # a macro from a header that is absent
        )

    def _type(self, d: Declaration, name_at: int, brace: int) -> int:
        d.kind = Kind.TYPE
        name = self.words[name_at - (self.words[name_at] == "final")]
        d.names += [] if name in _CLASS_KEYS else [name]
        if self.words[brace] != "{":
            return brace
        close = self.tokens.partner[brace]
        if "enum" in d.specifiers:
            inside = range(brace + 1, close)
            d.names += [self.words[i] for i in inside if self.words[i - 1] in ("{", ",")]
        else:
            d.body = brace
            d.children = self.split(brace + 1, close, d)
        return close + 1

    def _function(self, d: Declaration, i: int, end: int) -> int:
        words = self.words
        d.kind, d.parameters, d.names = Kind.FUNCTION, i, [words[d.name_at]]
        in_initialisers = False
        while i < end and words[i] != ";":
            if words[i] == ":":
                in_initialisers = True
            elif words[i] in ("default", "delete", "__device__", "__global__", "override"):
                d.specifiers.add(words[i])
            elif words[i] == "{" and not (in_initialisers and words[i - 1] not in (")", "}", ".")):
                d.body = i
                return self.tokens.after(i)
            i = self.tokens.after(i)
        return i + 1


def split(tokens: Tokens) -> list[Declaration]:
    """The top-level declarations, with those of namespaces and classes as their children."""
    declarations = _Splitter(tokens).split(0, tokens.count, None)
    _inherit_spaces(tokens, outside_classes(declarations))
    return declarations


def _inherit_spaces(tokens: Tokens, declarations: list[Declaration]) -> None:
    """For nvcc a definition need not repeat its prototype's `__device__`; for clang it must."""
    members = [m for d in declarations if d.kind is Kind.TYPE for m in d.children]
    functions = [d for d in [*declarations, *members] if d.kind is Kind.FUNCTION and d.parameters]

    def signature(d: Declaration) -> tuple[str, bool, int]:
        is_method = d.is_member or "::" in tokens.words[d.name_at - 2 : d.name_at]
        commas = tokens.words[d.parameters : tokens.after(d.parameters)].count(",")
        return "".join(tokens.words[d.name_at : d.parameters]), is_method, commas

    on_device = [d for d in functions if "__device__" in d.specifiers]
    defined = {signature(d) for d in on_device if d.body}
    undefined = {signature(d): d for d in on_device if signature(d) not in defined}
    for d in functions:
        prototype = undefined.get(signature(d))
        if prototype and d.body and not d.is_member and "__host__" not in d.specifiers:
            owners = prototype.parent.names if prototype.parent and prototype.is_member else []
            if d.specifiers.issuperset(owners):
                spaces = prototype.specifiers & {"__host__", "__device__"}
                d.specifiers |= spaces
                d.inherited = " ".join(sorted(spaces))


def outside_classes(declarations: list[Declaration]) -> list[Declaration]:
    """All declarations at the level of a namespace, in order."""
    found = []
    for declaration in declarations:
        found.append(declaration)
        if declaration.kind is Kind.NAMESPACE:
            found += outside_classes(declaration.children)
    return found
