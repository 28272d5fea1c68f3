"""The variables of host code, each holding a formula."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from llmperf.analysis.host.formulas import DEFAULT, Node, Number, computed

Scope = dict[str, int]
Changes = dict[
    tuple[int, str], tuple[Scope, int]
]  # by a scope's id and a name: that scope, and a value
_MAX_MEMBERS = 128


class Memory:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.values: list[Number | None] = []  # with every default taken
        self.sure: list[Number | None] = []  # with none
        self.scopes: list[Scope] = [{}]
        self._members: dict[int, dict[str, int]] = {}  # of structs and arrays
        self._known: dict[str, int] = {}
        self._changes: list[Changes] = []

    def _add(self, node: Node, value: Number | None, sure: Number | None) -> int:
        self.nodes.append(node)
        self.values.append(value)
        self.sure.append(sure)
        return len(self.nodes) - 1

    def _shared(self, node: Node, value: Number | None, sure: Number | None) -> int:
        """Equal formulas are one node, which is all that ties two uses of a macro together."""
        if (key := repr(node)) not in self._known:
            self._known[key] = self._add(node, value, sure)
        return self._known[key]

    def unknown(self) -> int:
        return self._add(("unknown",), None, None)

    def constant(self, value: Number) -> int:
        return self._shared(("constant", value), value, value)

    def apply(self, operation: str, *operands: int) -> int:
        value = computed(operation, [self.values[own] for own in operands])
        sure = computed(operation, [self.sure[own] for own in operands])
        return self._shared((operation, *operands), value, sure)

    def default(self, node: int) -> int:
        """Zero and less only mark a variable as not set yet."""
        if node in self._members:
            members = self._members[node].items()
            plain = {name: own for name, own in members if own not in self._members}
            return self.record({name: self.default(own) for name, own in plain.items()})
        if (value := self.values[node]) is None or value <= 0:
            return self.unknown()
        return node if self.nodes[node][0] == DEFAULT else self._add((DEFAULT, node), value, None)

    def record(self, members: Mapping[str, int]) -> int:
        node = self.unknown()
        self._members[node] = dict(members) if len(members) <= _MAX_MEMBERS else {}
        return node

    def is_record(self, node: int) -> bool:
        return node in self._members

    def member(self, node: int, name: str) -> int:
        if self.nodes[node][0] != "unknown":
            return self.unknown()
        members = self._members.setdefault(node, {})
        if name not in members:
            members[name] = self.unknown()
        return members[name]

    def flattened(self, key: str, node: int, depth: int = 2) -> Iterator[tuple[str, int]]:
        yield key, node
        for name, own in self._members.get(node, {}).items() if depth else ():
            yield from self.flattened(f"{key}.{name}", own, depth - 1)

    def _scope_of(self, name: str) -> Scope:
        scope = next((own for own in reversed(self.scopes) if name in own), self.scopes[0])
        if name not in scope:
            scope[name] = self.unknown()
        return scope

    def read(self, name: str) -> int:
        return self._scope_of(name)[name]

    def _with_member(self, whole: int, path: Sequence[str], node: int) -> int:
        if not path:
            return node
        if not path[0]:  # at an index that is not known
            return self.unknown()
        inner = self._with_member(self.member(whole, path[0]), path[1:], node)
        return self.record(self._members.get(whole, {}) | {path[0]: inner})

    def write(self, path: Sequence[str], node: int) -> None:
        scope = self._scope_of(path[0])
        self.put(scope, path[0], self._with_member(scope[path[0]], path[1:], node))

    def put(self, scope: Scope, name: str, node: int) -> None:
        if self._changes:
            self._changes[-1].setdefault((id(scope), name), (scope, scope[name]))
        scope[name] = node

    def trying(self, run: Callable[[], object]) -> Changes:
        """Undoes what `run` writes, and returns the values that it had left."""
        self._changes.append({})
        try:
            run()
        finally:
            changes = self._changes.pop()
        left = {key: (scope, scope[key[1]]) for key, (scope, _) in changes.items()}
        for (_, name), (scope, before) in changes.items():
            scope[name] = before
        return left

    def merged(self, before: int, after: int) -> int:
        """A variable's value after code that may not have run."""
        if before == after:
            return before
        if before not in self._members or after not in self._members:
            return self.default(before)
        old, new = self._members[before], self._members[after]
        return self.record({n: v if new.get(n) == v else self.default(v) for n, v in old.items()})
