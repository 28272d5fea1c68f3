"""A skeleton, given types, arithmetic and names, as OpenCL C."""

import random
from collections.abc import Sequence

from llmperf.corpus.generator.accesses import Accesses, Counter, Place
from llmperf.corpus.generator.arithmetic import Arithmetic, Number, Term
from llmperf.corpus.generator.sharing import MANY, Sharing
from llmperf.corpus.generator.skeleton import Skeleton, Stage
from llmperf.corpus.generator.writer import Writer


class _Kernel:
    """Each stage takes the values that nothing has used yet, and leaves its own."""

    def __init__(self, skeleton: Skeleton, rng: random.Random, suffix: str) -> None:
        self._rng, self._number = rng, Number.drawn(rng)
        self.out = Writer(rng, self._number, suffix)
        self._arithmetic = Arithmetic(rng, self._number)
        self._place = Place(self.out, skeleton.dimensions, may_leave=not skeleton.shares)
        self._accesses = Accesses(self.out, self._place)
        if skeleton.shares:
            self._sharing = Sharing(self.out, self._place, self._accesses, self._arithmetic)
        self._accesses.write(skeleton.output, self._body(skeleton.body, [], []))

    def _body(self, stages: Sequence[Stage], unused: list[Term], counters: list[Counter]) -> Term:
        for stage in stages:
            if stage.kind == "read":
                unused = unused + self._accesses.read(stage.form, counters)
            elif stage.kind == "compute":
                unused = [self._compute(stage.form, unused)]
            else:
                value = self._joined(unused)
                if stage.kind == "loop":
                    unused = [self._loop(stage, value, counters)]
                elif stage.kind == "branch":
                    unused = [self._branch(stage, value, counters)]
                elif stage.kind == "share":
                    unused = [self._moderate(self._sharing.stage(stage.form, value)), value]
                else:
                    unused = [self._sorted(value)]
        return unused[0]

    def _joined(self, terms: Sequence[Term]) -> Term:
        term = terms[0]
        for other in terms[1:]:
            term = self.out.keep(self._arithmetic.join(term, other))
        return self.out.keep(term)

    def _moderate(self, term: Term) -> Term:
        """A long sum, brought back to between -1 and 1."""
        if not self._number.is_float or term.size < MANY:
            return term
        return self.out.keep(
            Term(f"{term.text} / ({self._number.constant(1)} + fabs({term.text}))", 1)
        )

    def _compute(self, form: str, inputs: list[Term]) -> Term:
        out, number = self.out, self._number
        if number.is_float and self._rng.random() < 0.3:
            inputs = [
                *inputs,
                Term(number.filled(out.scalar(out.name("factor"), number.scalar)), 1.5, True),
            ]
        if form == "inline":
            return self._arithmetic.mixture(inputs, out.keep)
        parameters = [term._replace(text=out.name("value")) for term in inputs]
        with out.helper([parameter.text for parameter in parameters]) as name:
            result = self._arithmetic.mixture(parameters, out.keep)
            out.line(f"return {result.text};")
        return result._replace(text=f"{name}({', '.join(term.text for term in inputs)})")

    def _head(self, form: str, total: str) -> tuple[str, Counter]:
        out, rng, name = self.out, self._rng, self.out.name("counter")
        limit = (
            str(rng.choice([2, 3, 4, 5, 8, 16, 32]))
            if form == "fixed"
            else out.scalar(out.name("trips"))
        )
        test = f"{name} < {limit}"
        if form == "halving":
            return f"for (int {name} = {limit} / 2; {name} > 0; {name} /= 2)", Counter(name, limit)
        if form == "uneven":
            test = f"{name} <= {self._place.own} % {limit}"
        elif form == "converging":
            first = self._number.first(total)
            ends = f"fabs({first}) < {self._number.constant(rng.choice([4, 20, 100]))}"
            test += f" && {ends if self._number.is_float else f'({first} & 31) != 31'}"
        return f"for (int {name} = 0; {test}; {name}++)", Counter(name, limit)

    def _sparse_row(self, total: str, value: Term) -> Term:
        out, own, entry = self.out, self._place.own, self.out.name("counter")
        starts = out.buffer("starts", "int")
        with out.block(
            f"for (int {entry} = {starts}[{own}]; {entry} < {starts}[{own} + 1]; {entry}++)"
        ):
            terms = self._accesses.load([entry])
            if self._rng.random() < 0.7:
                terms += self._accesses.load([self._accesses.through_indices(entry)])
            term = self._joined([*terms, value])
            out.line(f"{total} += {term.text};")
        return self._moderate(Term(total, term.size * MANY))

    def _loop(self, stage: Stage, value: Term, counters: list[Counter]) -> Term:
        out, number = self.out, self._number
        total = out.variable("total", number, number.constant(0))
        if stage.form == "sparse":
            return self._sparse_row(total, value)
        head, counter = self._head(stage.form, total)
        reads = any(inner.kind == "read" for inner in stage.body)
        way = (
            "sum"
            if stage.form == "converging"
            else self._rng.choice(["sum", "sum", "decay", "max"])
        )
        with out.block(head):
            inputs = [value]
            if not reads:  # something must change from trip to trip, or the loop is optimised away
                trip = (
                    f"({number.scalar}){counter.name}"
                    + f" * {number.constant(0.01)}" * number.is_float
                )
                inputs = [out.keep(Term(f"{value.text} + {trip}", value.size + 3))]
            term = self._body(stage.body, inputs, [*counters, counter])
            factor = number.constant(0.5 if number.is_float else 31)
            updates = {
                "sum": f"{total} += {term.text};",
                "decay": f"{total} = {total} * {factor} + {term.text};",
                "max": f"{total} = {'fmax' if number.is_float else 'max'}({total}, {term.text});",
            }
            out.line(updates[way])
        return self._moderate(Term(total, term.size * (MANY if way == "sum" else 2)))

    def _branch(self, stage: Stage, value: Term, counters: list[Counter]) -> Term:
        out, rng, place, first = self.out, self._rng, self._place, self._number.first(value.text)
        threshold = self._number.constant(rng.uniform(0.6, 1.3))
        tests = {
            "lane": f"{place.own} % {rng.choice([2, 3, 8, 64])} == 0",
            "group": f"get_group_id(0) % {rng.choice([2, 4])} != 0",
            "data": f"{first} > {threshold}" if self._number.is_float else f"({first} & 3) != 0",
            "border": f"{place.axes[0]} > 0 && {place.axes[0]} < {place.extents[0]} - 1",
        }
        result = out.variable("total", self._number, value.text)
        with out.block(f"if ({tests[stage.form]})"):
            taken = self._body(stage.body, [value], counters)
            out.line(f"{result} = {self._arithmetic.join(taken, value).text};")
        if rng.random() < 0.4:
            with out.block("else"):
                out.line(f"{result} = {self._arithmetic.mixture([value], out.keep).text};")
        return self._moderate(Term(result, MANY))

    def _sorted(self, value: Term) -> Term:
        """The median of a private array, by an exchange sort."""
        out, number, count = self.out, self._number, self._rng.choice([3, 5, 9])
        array, a, b = out.name("scratch"), out.name("counter"), out.name("counter")
        least, most = ("fmin", "fmax") if number.is_float else ("min", "max")
        out.line(f"{number} {array}[{count}];")
        with out.block(f"for (int {a} = 0; {a} < {count}; {a}++)"):
            (loaded,) = self._accesses.load([f"{self._place.own} + {a}"])
            out.line(f"{array}[{a}] = {loaded.text} + {value.text};")
        with (
            out.block(f"for (int {a} = 0; {a} <= {count // 2}; {a}++)"),
            out.block(f"for (int {b} = {a} + 1; {b} < {count}; {b}++)"),
        ):
            low = out.keep(Term(f"{least}({array}[{a}], {array}[{b}])"))
            out.line(f"{array}[{b}] = {most}({array}[{a}], {array}[{b}]);")
            out.line(f"{array}[{a}] = {low.text};")
        return out.keep(Term(f"{array}[{count // 2}]", value.size + 1.5))


def kernel_text(skeleton: Skeleton, rng: random.Random, suffix: str) -> str:
    return _Kernel(skeleton, rng, suffix).out.text()
