"""Expressions whose values stay moderate, since denormals, infinities and NaN change a time."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from llmperf.corpus.generator.skeleton import pick

_SCALARS = {"float": 14, "double": 2, "uint": 4, "ulong": 1}
_WIDTHS = {1: 16, 2: 1, 4: 3, 8: 0.5}
# How many operations join a stage's values, beyond those that it takes to use them all.
_LENGTHS = {0: 6, 1: 5, 2: 4, 4: 3, 8: 2, 20: 1}
_SIMPLE: dict[str, float] = {"+": 5, "-": 3, "*": 5, "mad": 3, "scale": 3}
_CHOOSING = {"fmin": 1, "fmax": 1, "fabs": 1, "clamp": 1, "select": 1, "mix": 1, "floor": 0.5}
_DIVIDING: dict[str, float] = {"/": 3, "sqrt": 2, "rsqrt": 1}
_SPECIAL = {"exp": 3, "log": 2, "sin": 2, "cos": 2, "tanh": 1, "pow": 1, "atan": 0.5, "erf": 0.5}
_BITS = {"+": 4, "^": 4, "*": 2, "|": 1, "&": 1, "shift": 3, "rotate": 1, "min": 1, "popcount": 0.5}
_REMAINDERS = {"modulo": 2, "divide": 1}
# The share of each mix's operations that come from each table.
_FLOAT_MIXES = ((1, 0, 0, 0), (1, 0, 0, 0), (1, 1, 0, 0), (1, 0.3, 1, 0), (1, 0.3, 0.4, 1))
_MOST = 1e3


class Term(NamedTuple):
    """An expression, and for floats the greatest size that it can have."""

    text: str
    size: float = 1.5
    is_positive: bool = False  # at least about a tenth


@dataclass(frozen=True)
class Number:
    """The type that a kernel computes in. Integers are unsigned, so that they may wrap."""

    scalar: str
    width: int

    @classmethod
    def drawn(cls, rng: random.Random) -> "Number":
        return cls(pick(rng, _SCALARS), pick(rng, _WIDTHS))

    def __str__(self) -> str:
        return self.scalar + (str(self.width) if self.width > 1 else "")

    @property
    def is_float(self) -> bool:
        return self.scalar in ("float", "double")

    def constant(self, value: float) -> str:
        if self.is_float:
            return repr(float(f"{value:.3g}")) + "f" * (self.scalar == "float")
        return f"{int(value)}{'u' if self.scalar == 'uint' else 'ul'}"

    def filled(self, text: str) -> str:
        return f"({self})({text})" if self.width > 1 else text

    def first(self, text: str) -> str:
        return f"{text}.s0" if self.width > 1 else text


class Arithmetic:
    def __init__(self, rng: random.Random, number: Number) -> None:
        self._rng, self.number = rng, number
        tables = zip(
            rng.choice(_FLOAT_MIXES), (_SIMPLE, _CHOOSING, _DIVIDING, _SPECIAL), strict=True
        )
        self._weights = {op: share * own for share, table in tables for op, own in table.items()}
        if not number.is_float:
            self._weights = _BITS | (_REMAINDERS if rng.random() < 0.25 else {})
        self._native = "native_" * (number.scalar == "float" and rng.random() < 0.2)

    def _small(self) -> str:
        return self.number.constant(self._rng.uniform(0.2, 0.95))

    def _positive(self, a: Term) -> Term:
        if a.is_positive:
            return a
        return Term(f"(fabs({a.text}) + {self.number.constant(1)})", a.size + 1, True)

    def _bounded(self, a: Term, most: float) -> Term:
        if a.size <= most:
            return a
        low, high = (self.number.constant(end) for end in (-most, most))
        return Term(f"clamp({a.text}, {low}, {high})", most)

    def _function(self, op: str, a: Term, b: Term) -> Term:
        name = self._native * (op in ("sqrt", "rsqrt", "exp", "log", "sin", "cos")) + op
        if op == "exp":
            return Term(f"{name}({self._bounded(a, 2).text})", math.exp(2), True)
        if op == "pow":
            base = self._positive(self._bounded(a, 3))
            return Term(f"pow({base.text}, {self._bounded(b, 1).text})", 10, True)
        if op in ("sqrt", "rsqrt", "log"):
            a = self._positive(a)
            return Term(f"{name}({a.text})", max(math.sqrt(a.size), 4), op == "sqrt")
        return Term(f"{name}({a.text})", 1.6)

    def _float(self, op: str, a: Term, b: Term) -> Term:
        both, larger = a.is_positive and b.is_positive, max(a.size, b.size)
        if op in ("+", "-"):
            return Term(f"({a.text} {op} {b.text})", a.size + b.size, both and op == "+")
        if op == "/":
            return Term(f"({a.text} / {self._positive(b).text})", 10 * a.size)
        if op in ("fmin", "fmax"):
            return Term(f"{op}({a.text}, {b.text})", larger, both)
        small, filled = self._small(), self.number.filled
        forms = {
            "*": Term(f"({a.text} * {b.text})", a.size * b.size),
            "mad": Term(f"mad({a.text}, {b.text}, {filled(small)})", a.size * b.size + 1, both),
            "scale": Term(f"({small} * {a.text} + {b.text})", a.size + b.size, both),
            "mix": Term(f"mix({a.text}, {b.text}, {small})", larger, both),
            "select": Term(f"({a.text} > {small} ? {b.text} : {filled(small)})", b.size + 1),
            "fabs": Term(f"fabs({a.text} - {b.text})", a.size + b.size),
            "floor": Term(f"(floor({a.text}) + {b.text})", a.size + b.size + 1),
        }
        if op == "clamp":
            return self._bounded(forms["*"], min(a.size * b.size / 2, 4))
        if op in forms:
            return forms[op]
        return self._function(op, a if op == "pow" else self._float("scale", a, b), b)

    def _integer(self, op: str, a: str, b: str) -> str:
        rng, constant, filled = self._rng, self.number.constant, self.number.filled
        forms = {
            "*": f"({a} * {constant(rng.getrandbits(30) | 1)} + {b})",
            "&": f"(({a} & {constant(rng.getrandbits(31))}) + {b})",
            "shift": f"(({a} {rng.choice(['<<', '>>'])} {rng.randint(1, 15)}) ^ {b})",
            "rotate": f"(rotate({a}, {filled(constant(rng.randint(1, 31)))}) + {b})",
            "min": f"min({a}, {b})",
            "popcount": f"(popcount({a}) + {b})",
            "modulo": f"({a} % {constant(rng.choice([7, 251, 65521]))} + {b})",
            "divide": f"({a} / ({b} | {constant(1)}))",
        }
        return forms.get(op, f"({a} {op} {b})")

    def join(self, a: Term, b: Term) -> Term:
        op = pick(self._rng, self._weights)
        if not self.number.is_float:
            return Term(self._integer("*" if a == b and op in "^|min" else op, a.text, b.text))
        term = self._float("*" if a == b and op in ("-", "fabs", "fmin", "fmax") else op, a, b)
        if term.size > _MOST:
            return Term(f"({term.text} * {self.number.constant(10 / term.size)})", 10)
        return term

    def mixture(self, inputs: Sequence[Term], keep: Callable[[Term], Term]) -> Term:
        """Uses every input. `keep` puts a term into a variable."""
        rng, known, term = self._rng, list(inputs), inputs[0]
        others = [*inputs[1:], *[None] * pick(rng, _LENGTHS)]
        for other in others:
            term = self.join(term, other or rng.choice(known))
            if len(term.text) > rng.randint(10, 50):
                known.append(term := keep(term))
        return term
