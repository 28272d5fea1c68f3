"""Expressions to the nodes of an `Outline`, noting each access to memory on the way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from clang.cindex import CursorKind, TypeKind

from llmperf.analysis.layout import DTYPES
from llmperf.analysis.outline import GEOMETRY, Access, Node
from llmperf.analysis.syntax import bare, component_of, constant_of, operator_of, variable_of
from llmperf.arguments import Parameter

_ARITHMETIC = ("+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^")
_LOGICAL = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
_NEARLY_IDENTITY = re.compile(r"convert_\w+|floor|trunc|round|rint|ceil")
# About two seconds of work. Helpers that call helpers can multiply without end.
_MAX_VISITS = 20_000


class TooLarge(Exception):
    """The kernel has more expressions than are worth following."""


class Pointer(NamedTuple):
    parameter: int | None  # None for a declared array
    offset: int  # node, in bytes
    stride: int  # bytes from one element to the next
    array_bytes: int = 0


# A number's node, a pointer, or the nodes of a struct's or vector's members by name.
Value = int | Pointer | dict[str, int]


def _size(type_: Any) -> int:
    return int(max(type_.get_canonical().get_size(), 1))


def _pointee_size(type_: Any) -> int:
    type_ = type_.get_canonical()
    return _size(type_.element_type if type_.kind in _ARRAYS else type_.get_pointee())


class Expressions(ABC):
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.nodes: dict[Node, int] = {}
        self.accesses: list[Access] = []
        self.variables: dict[int, Value] = {}
        self.complete = True
        self.unknown = self.node("any")
        self._parameters = parameters
        self._visits = 0

    @abstractmethod
    def run(self, function: Any, arguments: Sequence[Value]) -> Value:
        """Follow a call into the user's function."""

    @abstractmethod
    def assume(self, condition: Any, holds: bool) -> None:
        """Narrow the variables to the values for which `condition` holds, or fails."""

    def node(self, *node: Any) -> int:
        return self.nodes.setdefault(node, len(self.nodes))

    def constant(self, value: float) -> int:
        return self.node("constant", value, value)

    def number(self, value: Value) -> int:
        return value if isinstance(value, int) else self.unknown

    def scaled(self, count: int, pointer: Pointer) -> int:
        return self.node("*", count, self.constant(pointer.stride))

    def join(self, values: Sequence[Value]) -> Value:
        """A value that covers all of `values`."""
        first = values[0] if values else self.unknown
        if all(value == first for value in values):
            return first
        pointers = [value for value in values if isinstance(value, Pointer)]
        if pointers and {p.parameter for p in pointers} == {pointers[0].parameter}:
            return pointers[0]._replace(offset=self.number(self.join([p.offset for p in pointers])))
        return reduce(lambda a, b: self.node("either", a, b), map(self.number, values))

    def parameter(self, position: int) -> Value:
        """Scalars are named `3`, `3.width` or `3.x`, after the parameter's position."""
        parameter = self._parameters[position]
        if parameter.is_pointer:
            return Pointer(position, self.constant(0), parameter.size_bytes)
        if parameter.is_scalar:
            return self.node("scalar", str(position))
        names = [field.name for field in parameter.fields]
        return {
            n: self.node("scalar", f"{position}.{n}") for n in (names if any(names) else "xyzw")
        }

    def declare(self, variable: Any) -> None:
        initial = [c for c in variable.get_children() if c.kind.is_expression()]
        value = self.value(initial[-1]) if initial else self.unknown
        if variable.type.get_canonical().kind in _ARRAYS:
            value = Pointer(
                None, self.constant(0), _pointee_size(variable.type), _size(variable.type)
            )
        self.variables[variable.hash] = value

    def peek(self, cursor: Any) -> int:
        """An expression's value, or a pointer's offset, without its effects."""
        variables, accesses = dict(self.variables), len(self.accesses)
        value = self.value(cursor)
        self.variables = variables
        del self.accesses[accesses:]
        return value.offset if isinstance(value, Pointer) else self.number(value)

    def value(self, cursor: Any) -> Value:
        self._visits += 1
        if self._visits > _MAX_VISITS:
            raise TooLarge
        kind, children = cursor.kind, [c for c in cursor.get_children() if c.kind.is_expression()]
        if kind == CursorKind.DECL_REF_EXPR and cursor.referenced.hash in self.variables:
            return self.variables[cursor.referenced.hash]
        if kind == CursorKind.DECL_REF_EXPR and cursor.type.get_canonical().kind in _ARRAYS:
            return Pointer(None, self.constant(0), _pointee_size(cursor.type), _size(cursor.type))
        if not children or kind == CursorKind.CXX_UNARY_EXPR:
            constant = constant_of(cursor)
            return self.unknown if constant is None else self.constant(constant)
        if place := self._place(cursor):
            return self._touch(place, cursor.type, reads=True)
        if symbol := operator_of(cursor):
            return self._operation(symbol, cursor, children)
        if kind == CursorKind.CALL_EXPR:
            return self._call(cursor)
        if kind == CursorKind.CONDITIONAL_OPERATOR:
            self.value(children[0])
            return self.join([self._given(children[0], i == 1, children[i]) for i in (1, 2)])
        values = [self.value(child) for child in children]
        member = cursor.spelling if kind == CursorKind.MEMBER_REF_EXPR else component_of(cursor)
        if member:
            return values[0].get(member, self.unknown) if isinstance(values[0], dict) else values[0]
        if kind == CursorKind.INIT_LIST_EXPR:
            return dict(zip("xyzw", map(self.number, values), strict=False))
        return self._converted(values[0], children[0].type, cursor.type)

    def _given(self, condition: Any, holds: bool, expression: Any) -> Value:
        before = dict(self.variables)
        self.assume(condition, holds)
        value = self.value(expression)
        self.variables = before
        return value

    def _converted(self, value: Value, source: Any, target: Any) -> Value:
        source, target = source.get_canonical(), target.get_canonical()
        if isinstance(value, Pointer) and target.kind == TypeKind.POINTER:
            return value._replace(stride=_pointee_size(target))
        was_float = DTYPES.get(source.kind, "").startswith("float")
        if isinstance(value, int) and (was_float or _size(target) < min(_size(source), 4)):
            return self._wrapped(value, target)
        return value

    def _wrapped(self, value: int, type_: Any) -> int:
        dtype = DTYPES.get(type_.get_canonical().kind, "float")
        if dtype.startswith("float"):
            return value
        span = 2 ** (8 * _size(type_))
        low = 0 if dtype.startswith("u") else -span // 2
        return self.node("convert", value, self.node("constant", low, low + span - 1))

    def _place(self, cursor: Any) -> Pointer | None:
        """Where in memory the expression lies; None, with nothing evaluated, if it is a value."""
        children = [c for c in cursor.get_children() if c.kind.is_expression()]
        if cursor.kind == CursorKind.ARRAY_SUBSCRIPT_EXPR:
            if children[0].type.get_canonical().kind == TypeKind.EXTVECTOR:
                return self._place(bare(children[0]))
            array, index = map(self.value, children)
            return self._pointer(self._binary("+", array, index, cursor.type))
        if cursor.kind == CursorKind.UNARY_OPERATOR and operator_of(cursor) == "*":
            return self._pointer(self.value(children[0]))
        if cursor.kind == CursorKind.MEMBER_REF_EXPR:
            is_arrow = children[0].type.get_canonical().kind == TypeKind.POINTER
            base = (
                self._pointer(self.value(children[0]))
                if is_arrow
                else self._place(bare(children[0]))
            )
            offset = self.constant(max(cursor.referenced.get_field_offsetof(), 0) // 8)
            return base and base._replace(offset=self.node("+", base.offset, offset))
        return None

    def _pointer(self, value: Value) -> Pointer:
        if isinstance(value, Pointer):
            return value
        self.complete = False
        return Pointer(None, self.unknown, 1)

    def _touch(self, place: Pointer, type_: Any, *, reads: bool) -> Value:
        if type_.get_canonical().kind in _ARRAYS:
            return place._replace(stride=_pointee_size(type_))
        self._note(place, self.constant(_size(type_)), reads=reads)
        if place.parameter is None or self._parameters[place.parameter].space == "local":
            return self._wrapped(self.unknown, type_)
        return self.node("load", place.parameter, place.offset)

    def _note(self, place: Pointer, size: int, *, reads: bool) -> None:
        end = self.node("+", place.offset, size)
        self.accesses.append(Access(place.parameter, end, reads, place.array_bytes))

    def _binary(self, symbol: str, left: Value, right: Value, type_: Any) -> Value:
        if isinstance(right, Pointer) and symbol == "+":
            left, right = right, left
        if isinstance(left, Pointer) and not isinstance(right, Pointer):
            step = self.scaled(self.number(right), left)
            return left._replace(offset=self.node(symbol, left.offset, step))
        left, right = self.number(left), self.number(right)
        is_integer = "int" in DTYPES.get(type_.get_canonical().kind, "")
        if symbol == ">>":  # hashes overflow on purpose, then keep their top bits
            left = self._wrapped(left, type_)
        return self.node("//" if symbol == "/" and is_integer else symbol, left, right)

    def _operation(self, symbol: str, cursor: Any, operands: list[Any]) -> Value:
        if symbol in ("&&", "||"):
            self.value(operands[0])
            self._given(operands[0], symbol == "&&", operands[1])
            return self.node("constant", 0, 1)
        if symbol == "&" and len(operands) == 1:
            if place := self._place(bare(operands[0])):
                return place._replace(stride=_size(operands[0].type))
            self._store(operands[0], self.unknown)  # whoever gets the address may change it
            return Pointer(None, self.constant(0), 1)
        if "x" in symbol:  # ++ or --
            old = self.value(operands[0])
            new = self._binary("+" if "+" in symbol else "-", old, self.constant(1), cursor.type)
            self._store(operands[0], new)
            return old if symbol[0] == "x" else new
        if symbol.endswith("=") and symbol not in _LOGICAL:
            new = self.value(operands[1])
            if symbol != "=":
                new = self._binary(symbol[:-1], self.value(operands[0]), new, cursor.type)
            self._store(operands[0], new)
            return new
        values = [self.value(operand) for operand in operands]
        if symbol in _LOGICAL:
            return self.node("constant", 0, 1)
        if symbol in _ARITHMETIC:
            return self._binary(symbol, [self.constant(0), *values][-2], values[-1], cursor.type)
        return values[-1] if symbol == "," else self.unknown

    def _store(self, target: Any, value: Value) -> None:
        target = bare(target)
        if place := self._place(target):
            self._touch(place, target.type, reads=False)
        elif (variable := variable_of(target)) is not None:
            self.variables[variable] = value
        elif parts := [c for c in target.get_children() if c.kind.is_expression()]:
            self._store(parts[0], self.unknown)  # one member of a struct or vector

    def _call(self, cursor: Any) -> Value:
        name, operands = cursor.spelling, list(cursor.get_arguments())
        if name in GEOMETRY and constant_of(operands[0]) in (0, 1, 2):
            return self.node(name, constant_of(operands[0]))
        values = [self.value(operand) for operand in operands]
        function = cursor.referenced.get_definition() if cursor.referenced is not None else None
        if function is not None and function.kind == CursorKind.FUNCTION_DECL:
            return self.run(function, values)
        numbers = [self.number(value) for value in values]
        for pointer in (value for value in values if isinstance(value, Pointer)):
            count = self.scaled(self._elements_touched(name, numbers), pointer)
            self._note(pointer, count, reads=not name.startswith("vstore"))
        if name in ("min", "max", "fmin", "fmax", "mul24") and len(numbers) == 2:
            return self.node("*" if name == "mul24" else name[-3:], *numbers)
        if name == "clamp":
            return self.node("min", self.node("max", *numbers[:2]), numbers[2])
        if name in ("mad24", "mad", "fma"):
            return self.node("+", self.node("*", *numbers[:2]), numbers[2])
        if name == "get_global_offset":
            return self.constant(0)
        if _NEARLY_IDENTITY.fullmatch(name):
            up = self.constant(int(name in ("round", "rint", "ceil")))
            return self._wrapped(self.node("+", numbers[0], up), cursor.type)
        return self._wrapped(self.unknown, cursor.type)

    def _elements_touched(self, builtin: str, numbers: list[int]) -> int:
        """How many elements a built-in function reaches from a pointer that it is given."""
        if vector := re.fullmatch(r"v(load|store)a?(?:_half)?(\d*)(?:_rt\w)?", builtin):
            index = self.node("+", numbers[vector[1] == "store"], self.constant(1))
            return self.node("*", index, self.constant(int(vector[2] or 1)))
        if builtin == "async_work_group_copy":
            return numbers[2]
        if builtin == "async_work_group_strided_copy":
            return self.node("*", numbers[2], numbers[3])
        return self.constant(1)
