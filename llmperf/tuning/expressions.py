"""Arithmetic and conditions over a configuration's parameters, as users write them in Python."""

import ast
import difflib
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import simpleeval

from llmperf.errors import ConfigError, first_line

MAX_LENGTH, MAX_ITEMS, _MOST_BITS = 4000, 10_000, 64
_FORMS = (
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.Call, ast.IfExp, ast.Subscript),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.List, ast.Tuple),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
    *(ast.ListComp, ast.GeneratorExp, ast.comprehension),
)


def _range(*limits: int) -> list[int]:
    if len(found := range(*limits)) > MAX_ITEMS:
        raise OverflowError(f"a range has over {MAX_ITEMS} values")
    return list(found)


def _bounded(apply: Callable[[Any, Any], Any], grows: bool = False) -> Callable[[Any, Any], Any]:
    def checked(left: Any, right: Any) -> Any:
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            if apply is operator.add and len(left) + len(right) <= MAX_ITEMS:
                return left + right
            raise TypeError("it does arithmetic on what is not a number")
        if (grows and right > _MOST_BITS) or abs(result := apply(left, right)) > 2**_MOST_BITS:
            raise OverflowError(f"a number passes 2**{_MOST_BITS}")
        return result

    return checked


_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Add: _bounded(operator.add),
    ast.Mult: _bounded(operator.mul),
    ast.Mod: _bounded(operator.mod),
    ast.Pow: _bounded(operator.pow, grows=True),
    ast.LShift: _bounded(operator.lshift, grows=True),
}
_FUNCTIONS: dict[str, Any] = {
    own.__name__: own for own in (abs, all, any, int, len, list, max, min)
}
_FUNCTIONS |= {own.__name__: own for own in (math.ceil, math.floor, math.log2, math.sqrt)}
_FUNCTIONS |= {"range": _range}


class Expression:
    """It has no attributes, imports or calls but those of `_FUNCTIONS`, and bounded numbers."""

    def __init__(self, text: str, known: Collection[str] = ()) -> None:
        self.text = text.strip()
        if len(text) > MAX_LENGTH:
            raise self._error(f"has over {MAX_LENGTH} characters: split it")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except (MemoryError, RecursionError, SyntaxError, ValueError):
            raise self._error(
                "is not a Python expression: write it as in 'X * Y <= 256 and V == 1'"
            ) from None
        nodes = list(ast.walk(self._tree))
        for node in nodes:
            is_foreign = (
                isinstance(node, ast.Call) and getattr(node.func, "id", "") not in _FUNCTIONS
            )
            if is_foreign or not isinstance(node, _FORMS):
                raise self._error(
                    f"is more than arithmetic: use operators, lists and {', '.join(_FUNCTIONS)}"
                )
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        named = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in called]
        looped = {node.id for node in named if isinstance(node.ctx, ast.Store)}
        self.names = frozenset(node.id for node in named) - (looped - set(known))
        for name in sorted(self.names - set(known)):
            near = difflib.get_close_matches(name, known, 1)
            step = f"did you mean {near[0]}?" if near else "add it, or write its value"
            raise self._error(f"names {name}, which is not a parameter: {step}")
        self._evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS))

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.text!r:.100} {problem}{'' if problem.endswith('?') else '.'}")

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """A division by zero is left to the caller, for whom it rules out one configuration."""
        self._evaluator.names = values
        try:
            return self._evaluator.eval(self.text, self._tree)
        except ZeroDivisionError:
            raise
        except (
            *(ArithmeticError, LookupError, RecursionError, TypeError, ValueError),
            simpleeval.InvalidExpression,
        ) as cause:
            where = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names))
            at = f" at {where}" if where else ""
            raise self._error(f"fails{at} ({first_line(cause)}): mend it") from None
