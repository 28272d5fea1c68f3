"""Stages in which a group's work-items share values through local memory, for any local size."""

from llmperf.corpus.generator.accesses import Accesses, Place
from llmperf.corpus.generator.arithmetic import Arithmetic, Term
from llmperf.corpus.generator.writer import Writer

# The most terms in a sum, as far as the sizes of values are concerned.
MANY = 1024


class Sharing:
    """Each stage has scratch memory of its own, in which a work-item writes only its own slot."""

    def __init__(
        self, out: Writer, place: Place, accesses: Accesses, arithmetic: Arithmetic
    ) -> None:
        self._out, self._accesses, self._arithmetic = out, accesses, arithmetic
        dimensions = range(len(place.axes))
        ids, sizes = ([f"get_local_{what}({d})" for d in dimensions] for what in ("id", "size"))
        self._own, self._size = out.claim("lid"), out.claim("group_items")
        out.line(f"int lid = {place.flat(ids, sizes)};")
        out.line(f"int group_items = {' * '.join(sizes)};")

    def stage(self, form: str, value: Term) -> Term:
        out = self._out
        scratch = out.buffer("scratch", out.number, space="local")
        if form == "tiles":
            return self._tiles(scratch, out.keep(value))
        out.line(f"{scratch}[{self._own}] = {value.text};")
        out.barrier()
        if form == "exchange":
            own, size = self._own, self._size
            others = [
                f"{size} - 1 - {own}",
                f"({own} + 1) % {size}",
                f"{own} * 8 % {size}",
                f"{own} / 2",
            ]
            return out.keep(value._replace(text=f"{scratch}[{out.rng.choice(others)}]"))
        (self._tree if form == "tree" else self._scan)(scratch)
        return out.keep(Term(f"{scratch}[{0 if form == 'tree' else self._own}]", value.size * MANY))

    def _tree(self, scratch: str) -> None:
        out, own, span = self._out, self._own, self._out.name("counter")
        with out.block(f"for (int {span} = {self._size} / 2; {span} > 0; {span} >>= 1)"):
            out.line(f"if ({own} < {span}) {scratch}[{own}] += {scratch}[{own} + {span}];")
            out.barrier()

    def _scan(self, scratch: str) -> None:
        out, own, span = self._out, self._own, self._out.name("counter")
        with out.block(f"for (int {span} = 1; {span} < {self._size}; {span} *= 2)"):
            zero = out.number.filled(out.number.constant(0))
            before = out.keep(Term(f"{own} >= {span} ? {scratch}[{own} - {span}] : {zero}"))
            out.barrier()
            out.line(f"{scratch}[{own}] += {before.text};")
            out.barrier()

    def _tiles(self, scratch: str, value: Term) -> Term:
        out, tile, slot = self._out, self._out.name("counter"), self._out.name("counter")
        total = out.variable("total", out.number, out.number.constant(0))
        with out.block(
            f"for (int {tile} = 0; {tile} < {out.scalar(out.name('trips'))}; {tile} += 16)"
        ):
            (loaded,) = self._accesses.load([f"{tile} * {self._size} + {self._own}"])
            out.line(f"{scratch}[{self._own}] = {loaded.text};")
            out.barrier()
            with out.block(f"for (int {slot} = 0; {slot} < min({self._size}, 32); {slot}++)"):
                term = self._arithmetic.join(value, loaded._replace(text=f"{scratch}[{slot}]"))
                out.line(f"{total} += {term.text};")
            out.barrier()
        return Term(total, term.size * MANY)
