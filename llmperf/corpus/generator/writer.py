"""One kernel's text, in a style of its own."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

from llmperf.corpus.generator.arithmetic import Number, Term

_NAMES = {
    "kernel": "apply blend filter update process transform step evaluate smooth project advance "
    "combine score relax accumulate encode",
    "input": "a b in src input data values field samples lhs rhs weights signal grid u v p q",
    "output": "out dst result output c res dest target",
    "index": "idx map lookup neighbours perm links",
    "starts": "ptr row_ptr bounds fence",
    "bins": "hist tally buckets counts",
    "table": "coeffs taps lut basis params",
    "scratch": "scratch tile cache buf stage shared_data",
    "value": "t r s val tmp term e f g elem cur part",
    "total": "acc sum total best state agg",
    "counter": "k j m it step_no pass ii kk",
    "trips": "steps iters rounds terms reps K L passes inner",
    "factor": "alpha beta gain scale dt omega",
    "stride": "stride spacing skip",
    "helper": "mix_in shape activate blend_of measure weigh",
    "other": "at pos slot where cell",
}
_COORDINATES = (("x", "y", "z"), ("col", "row", "layer"), ("ix", "iy", "iz"), ("gx", "gy", "gz"))
_EXTENTS = (("width", "height", "depth"), ("nx", "ny", "nz"), ("cols", "rows", "layers"))


class Writer:
    def __init__(self, rng: random.Random, number: Number, suffix: str) -> None:
        """`suffix` keeps the kernel's name and its helpers' apart from others in the file."""
        self.rng, self.number, self._suffix = rng, number, suffix
        self._prefix = rng.choice(["__", "__", ""])
        self._indent = rng.choice(["  ", "    ", "\t"])
        self._own_line_braces, self._restrict = rng.random() < 0.3, rng.random() < 0.25
        self._taken = {"step"}  # a built-in function
        self._pointers: list[str] = []
        self._scalars: list[str] = []
        self._helpers: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def name(self, role: str) -> str:
        base = self.rng.choice(_NAMES[role].split())
        names = (f"{base}{i or ''}" for i in range(len(self._taken) + 1))
        return self.claim(next(name for name in names if name not in self._taken))

    def claim(self, name: str) -> str:
        self._taken.add(name)
        return name

    def axes(self, dimensions: int) -> tuple[list[str], list[str]]:
        """The names of the coordinates and of their extents."""
        choice = self.rng.choice
        if dimensions == 1:
            return [self.claim(choice(["i", "gid", "tid", "id"]))], [
                self.claim(choice(["n", "N", "size", "len"]))
            ]
        coordinates, extents = choice(_COORDINATES)[:dimensions], choice(_EXTENTS)[:dimensions]
        return list(map(self.claim, coordinates)), list(map(self.claim, extents))

    def qualifier(self, word: str) -> str:
        return self._prefix + word

    def buffer(
        self, role: str, type_: object, *, space: str = "global", is_written: bool = False
    ) -> str:
        name, const = self.name(role), "const " * (space == "global" and not is_written)
        restrict = "restrict " * (self._restrict and space == "global")
        self._pointers.append(f"{self.qualifier(space)} {const}{type_} *{restrict}{name}")
        return name

    def scalar(self, name: str, type_: str = "int") -> str:
        self._scalars.append(f"{'const ' * self._restrict}{type_} {name}")
        return name

    def line(self, text: str) -> None:
        self._lines.append(self._indent * self._depth + text)

    def barrier(self) -> None:
        self.line("barrier(CLK_LOCAL_MEM_FENCE);")

    def variable(self, role: str, type_: object, text: str) -> str:
        name = self.name(role)
        self.line(f"{type_} {name} = {_bare(text)};")
        return name

    def keep(self, term: Term) -> Term:
        if term.text.isidentifier():
            return term
        return term._replace(text=self.variable("value", self.number, term.text))

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        for text in [head, "{"] if self._own_line_braces else [f"{head} {{"]:
            self.line(text)
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def helper(self, parameters: list[str]) -> Iterator[str]:
        """Lines go into a function of these parameters, whose name it gives."""
        name, outer = f"{self.name('helper')}_{self._suffix}", (self._lines, self._depth)
        self._lines, self._depth = [], 0
        signature = ", ".join(f"{self.number} {parameter}" for parameter in parameters)
        with self.block(f"{self.number} {name}({signature})"):
            yield name
        self._helpers += [*self._lines, ""]
        self._lines, self._depth = outer

    def text(self) -> str:
        groups = self.rng.choice(
            [(self._pointers, self._scalars)] * 3 + [(self._scalars, self._pointers)]
        )
        name = f"{self.name('kernel')}_{self._suffix}"
        head = f"{self.qualifier('kernel')} void {name}({', '.join([*groups[0], *groups[1]])})"
        opening = [head, "{"] if self._own_line_braces else [f"{head} {{"]
        return "\n".join([*self._helpers, *opening, *self._lines, "}\n"])


def _bare(text: str) -> str:
    """Without brackets round the whole of it."""
    depth = 0
    for position, symbol in enumerate(text):
        depth += {"(": 1, ")": -1}.get(symbol, 0)
        if not depth:
            return text[1:-1] if position == len(text) - 1 > 0 else text
    return text
