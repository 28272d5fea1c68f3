"""A kernel's parameters, read from the debug information in its IR."""

import re
from collections.abc import Iterator
from itertools import islice

from llmperf.analysis.cuda.cut import VECTOR_TYPE
from llmperf.arguments import Field, Parameter
from llmperf.errors import SourceError

_NODE = re.compile(r"^(!\d+) = (?:distinct )?!(.*)", re.MULTILINE)
_ATTRIBUTE = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_QUALIFIERS = {"const_type": "const", "volatile_type": "volatile", "restrict_type": "__restrict__"}
_POINTERS = {"pointer_type": "*", "reference_type": "&", "rvalue_reference_type": "&&"}
_TRANSPARENT = {*_QUALIFIERS, "typedef", "atomic_type", "enumeration_type", "template_alias"}
# NumPy has no bfloat16; float16 has its size, and is no integer.
_HALVES = {"__half": 1, "__half2": 2, "__nv_bfloat16": 1, "__nv_bfloat162": 2}
_POINTER_BYTES = 8
# Members past this many, as in a long array of structs, are left zero.
_MAX_FIELDS = 1024
# Arrays of empty structs take steps without giving fields.
_MAX_STEPS = 16 * _MAX_FIELDS

Node = dict[str, str]


class _DebugInfo:
    def __init__(self, ir: str) -> None:
        self._text = dict(_NODE.findall(ir))
        self._steps = 0

    def node(self, reference: str | None) -> Node:
        """Empty for `void`."""
        pairs = _ATTRIBUTE.findall(self._text.get(reference or "", ""))
        return {key: value.strip('"').removeprefix("DW_TAG_") for key, value in pairs}

    def items(self, reference: str | None) -> list[Node]:
        listed = self._text.get(reference or "", "").strip("{}")
        return [self.node(item) for item in listed.split(", ") if item]

    def bare(self, type_: Node) -> Node:
        while type_.get("tag") in _TRANSPARENT and "baseType" in type_:
            type_ = self.node(type_["baseType"])
        return type_

    def base(self, type_: Node) -> Node:
        return self.bare(self.node(type_.get("baseType")))

    def size_bytes(self, type_: Node) -> int:
        return _POINTER_BYTES if type_.get("tag") in _POINTERS else int(type_.get("size", 0)) // 8

    def spelling(self, type_: Node) -> str:
        tag = type_.get("tag", "")
        if "name" in type_ or "baseType" not in type_:
            return type_.get("name", "struct" if type_ else "void")
        base = self.node(type_["baseType"])
        inner = self.spelling(base)
        if tag in _POINTERS:
            return inner + ("" if inner.endswith("*") else " ") + _POINTERS[tag]
        if tag in _QUALIFIERS:
            gap = "" if inner.endswith("*") else " "
            is_pointer = self.bare(base).get("tag") in _POINTERS and "*" in inner
            return inner + gap + _QUALIFIERS[tag] if is_pointer else f"{_QUALIFIERS[tag]} {inner}"
        counts = (item.get("count", "") for item in self.items(type_.get("elements")))
        return inner + "".join(f"[{count}]" for count in counts if tag == "array_type")

    def _dtype(self, type_: Node) -> str:
        """Empty unless it is a scalar."""
        bits = self.size_bytes(type_) * 8
        if type_.get("tag") in _POINTERS:
            return "uint64"
        if _HALVES.get(type_.get("name", "")) == 1:
            return "float16"
        encoding = type_.get("encoding", "").removeprefix("DW_ATE_")
        if not encoding or bits not in (8, 16, 32, 64):
            return ""
        return (
            f"{'float' if 'float' in encoding else 'int' if encoding[0] == 's' else 'uint'}{bits}"
        )

    def fields(self, type_: Node, name: str, offset: int) -> Iterator[Field]:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            return
        size, type_name = self.size_bytes(type_), type_.get("name", "")
        if dtype := self._dtype(type_):
            yield Field(name, offset, dtype, 1)
        elif type_name in _HALVES:
            yield Field(name, offset, "float16", _HALVES[type_name])
        elif type_.get("tag") == "array_type":
            element = self.base(type_)
            step = self.size_bytes(element) or size + 1
            if dtype := self._dtype(element):
                yield from [Field(name, offset, dtype, size // step)] if size else []
            else:
                for i in range(min(size // step, _MAX_FIELDS)):
                    yield from self.fields(element, f"{name}[{i}]", offset + i * step)
        else:
            members = self._members(type_)
            dtypes = {self._dtype(self.base(member)) for member in members}
            if VECTOR_TYPE.fullmatch(type_name) and len(dtypes) == 1 and all(dtypes):
                yield Field(name, offset, dtypes.pop(), len(members))
                return
            for member in members[:1] if type_.get("tag") == "union_type" else members:
                path = f"{name}.{member.get('name', '')}".strip(".")
                start = offset + int(member.get("offset", 0)) // 8
                yield from self.fields(self.base(member), path, start)

    def _members(self, type_: Node) -> list[Node]:
        """With base classes. Bit fields have no NumPy type, and stay zero like padding."""
        return [
            member
            for member in self.items(type_.get("elements"))
            if member.get("tag") in ("member", "inheritance")
            and not re.search("Static|BitField|Virtual", member.get("flags", ""))
        ]

    def parameter(self, name: str, declared: Node) -> Parameter:
        type_, space = self.bare(declared), "private"
        if type_.get("tag") in _POINTERS:
            type_, space = self.base(type_), "global"
        size = max(self.size_bytes(type_), 1)
        self._steps = 0
        fields = tuple(islice(self.fields(type_, "", 0), _MAX_FIELDS))
        fields = fields or (Field("", 0, "uint8", size),)
        return Parameter(name, self.spelling(declared), space, size, fields)


def read_kernel(ir: str, symbol: str) -> tuple[tuple[Parameter, ...], int]:
    """The parameters of the function `symbol`, and the line of its name."""
    info = _DebugInfo(ir)
    found = re.search(rf'^define .*@"?{re.escape(symbol)}"?\(.* !dbg (!\d+)', ir, re.MULTILINE)
    function = info.node(found[1] if found else None)
    variables = info.items(function.get("retainedNodes"))
    names = {int(v["arg"]) - 1: v.get("name") for v in variables if "arg" in v}
    parameters: dict[str, Parameter] = {}
    for i, type_ in enumerate(info.items(info.node(function.get("type")).get("types"))[1:]):
        name = names.get(i) or f"arg{i}"
        # The members of a parameter pack share a name.
        name = f"{name}{i}" if name in parameters else name
        try:
            parameters[name] = info.parameter(name, type_)
        except RecursionError:
            raise SourceError(f"The type of {name} nests too deeply: simplify it.") from None
    return tuple(parameters.values()), int(function.get("line", 0))
