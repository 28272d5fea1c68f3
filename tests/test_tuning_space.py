import itertools

import numpy as np
import pytest
from conftest import SAXPY
from hypothesis import given
from hypothesis import strategies as st

from llmperf.errors import ConfigError, LlmperfError
from llmperf.tuning.expressions import Expression
from llmperf.tuning.problem import stated_problem
from llmperf.tuning.space import Space, checked_params, restrictions_of


def space_of(params, restrictions=()):
    return Space.of(checked_params(params), restrictions_of(restrictions, list(params)))


def requests_of(*args, **named):
    problem = stated_problem(SAXPY, *args, **named)
    return [problem.request_of(problem.space[row]) for row in range(len(problem.space))]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4096 / X", 512),
        ("32 <= X * Y <= 64 and not Y % 2", True),
        ("ceil(100 / X) * min(X, Y)", 52),
        ("X if X in (1, 2) else 2 ** Y", 16),
        ("[1, 2] + [X * i for i in range(1, 3)]", [1, 2, 8, 16]),
        (" T == 'float' ", True),
    ],
)
def test_expressions_have_their_python_values(text, value):
    values = {"X": 8, "Y": 4, "T": "float"}
    assert Expression(text, values)(values) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X.real", "more than arithmetic"),
        ("open('f')", "more than arithmetic"),
        ("(lambda: 1)()", "more than arithmetic"),
        ("X > 1 && X < 9", "not a Python expression"),
        ("(" * 500 + "1" + ")" * 500, "not a Python expression"),
        ("1+" * 3000 + "1", "over 4000 characters"),
        ("XX > 1", "did you mean X"),
        ("9 ** 9 ** 9", "passes 2"),
        ("1 << 10**9", "passes 2"),
        ("[0] * 10**9", "not a number"),
        ("'%999999999d' % 1", "not a number"),
        ("range(10**12)", "over 10000 values"),
        ("[0 for a in range(9999) for b in range(9999)]", "too many"),
    ],
)
def test_an_expression_that_is_more_than_small_arithmetic_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        Expression(text, ["X"])({"X": 1})


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "X",
                    "2",
                    "0",
                    "-1",
                    ".5",
                    "'a'",
                    "(",
                    ")",
                    "[",
                    "]",
                    ",",
                    "+",
                    "*",
                    "/",
                    "%",
                    "**",
                    "<<",
                    "<",
                    "in",
                ],
                "min(",
            ]
        )
    )
)
def test_any_expression_has_a_value_or_a_message(words):
    try:
        found = Expression(" ".join(words), ["X"])({"X": 3})
    except (ConfigError, ZeroDivisionError):
        return
    assert isinstance(found, int | float | complex | str | list | tuple)


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, unique=True), min_size=3, max_size=3))
def test_a_space_is_the_product_that_the_restrictions_leave(values):
    wanted = [
        {"A": a, "B": b, "C": c}
        for a, b, c in itertools.product(*values)
        if a and c % a == 0 and b != c
    ]
    rules = ["C % A == 0", lambda config: config["B"] != config["C"]]
    if not wanted:
        with pytest.raises(ConfigError, match="No configuration is allowed: loosen"):
            space_of(dict(zip("ABC", values, strict=True)), rules)
        return
    space = space_of(dict(zip("ABC", values, strict=True)), rules)
    assert [space[row] for row in range(len(space))] == wanted
    assert sorted(space.shuffled) == list(range(len(space)))


def test_a_vast_product_is_never_made():
    params = {f"P{i}": range(10) for i in range(30)}
    assert len(space_of(params, [f"P{i} == P{i + 1}" for i in range(29)])) == 10
    with pytest.raises(ConfigError, match="over 500000 configurations"):
        space_of(params)


def test_a_changed_space_keeps_the_order_of_its_sample():
    wide, narrow = (space_of({"A": range(most), "B": range(9)}) for most in (9, 6))
    kept = [wide[row] for row in wide.shuffled if wide[row]["A"] < 6]
    assert kept == [narrow[row] for row in narrow.shuffled]


@pytest.mark.parametrize(
    ("gsize", "lsizes"),
    [
        (1 << 20, [32, 64, 128, 256, 512, 1024]),
        (96 * 5, [32, 96, 160, 480]),
        (1000, [40, 50, 100, 125, 200, 250, 500, 1000]),
        (8, [8]),
    ],
)
def test_local_sizes_divide_the_global_size(gsize, lsizes):
    assert [(own["gsize"], own["lsize"]) for own in requests_of(gsize)] == [
        ((gsize,), (n,)) for n in lsizes
    ]


def test_sizes_and_arguments_follow_the_parameters():
    named = {"params": {"W": np.array([1, 3]), "X": 64}, "defines": {"N": 5}}
    named["args"] = {"n": "10 * W", "x": {"bytes": "4 * X"}, "a": 2.0}
    assert [own["gsize"] for own in requests_of("1024 / W", "X", **named)] == [(1024,)]
    last = requests_of("1024 / W", "X", round_up=True, **named)[-1]
    assert (last["gsize"], last["lsize"]) == ((384,), (64,))
    assert last["defines"] == {"N": "5", "W": "3", "X": "64"}
    assert last["args"] == {"n": 30, "x": {"bytes": 256}, "a": 2.0}


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"lsize": [64, 128]}, "make them a parameter"),
        ({"lsize": [[64, 128]]}, "make them a parameter"),
        ({"lsize": 100}, "round it up"),
        ({"lsize": "X"}, "X, which is not a parameter"),
        ({"params": [1]}, "params must map"),
        ({"params": {"X": []}}, "X needs from 1"),
        ({"params": {"X": itertools.count()}}, "X needs from 1"),
        ({"params": {"a b": [1]}}, "C identifier"),
        ({"params": {"X": [float("nan")]}}, "finite numbers"),
        ({"params": {"X": ["1\n#include <x>"]}}, "one-line value"),
        ({"params": {"X": [1]}, "defines": {"X": 2}}, "keep one"),
        ({"params": {"X": ["a"]}, "lsize": "X"}, "expressions of numbers"),
        ({"restrictions": 3}, "A restriction is 3"),
        ({"restrictions": lambda config: config["Q"]}, "take one dict, of lsize_x"),
    ],
)
def test_a_bad_problem_is_explained(named, message):
    with pytest.raises(LlmperfError, match=message):
        requests_of(1024, **named)
