import pytest

import timsah as tm
from timsah.formula.parser import parse_expression
from timsah.formula.terms import parse_formula


# The expectations are what R's terms() and deparse() print.
@pytest.mark.parametrize(
    ("right", "labels", "intercept"),
    [
        ("a*b*c", "a b c a:b a:c b:c a:b:c", True),
        ("(a+b+c)^2", "a b c a:b a:c b:c", True),
        ("(a+b)/c/d", "a b a:b:c a:b:c:d", True),
        ("(a+b) %in% (c+d)", "a:c:d b:c:d", True),
        ("b:a + a + b", "a b b:a", True),
        ("a - 0", "a", True),
        ("0 + a + 1", "a", True),
        ("(a-1)*b", "a b a:b", False),
        ("-a + b", "b", True),
        ("a + (b - a)", "a b", True),
        ("a*offset(c)", "a", True),
        (". - b", "a c d", True),
    ],
)
def test_expansion(right, labels, intercept):
    formula = parse_formula(f"y ~ {right}", ["a", "b", "y", "c", "d"])
    assert (formula.labels, formula.intercept) == (labels.split(), intercept)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("I( a / b*c-d**2 %% 3)", "I(a/b * c - d^2%%3)"),
        ("100000+10000+.0001+3.50+5L", "1e+05 + 10000 + 1e-04 + 3.5 + 5L"),
        ("f(`a b`=1,'x\"y',T)", 'f(`a b` = 1, "x\\"y", T)'),
        ("`x`+`if`+`1a`+ş.1", "x + `if` + `1a` + ş.1"),
        ("!a&b|c%in%1:3", "!a & b | c %in% 1:3"),
    ],
)
def test_spelling(typed, printed):
    assert parse_expression(typed, "It").text == printed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ body mass", "character 10:\n  y ~ body mass\n           \\^\n.*backticks"),
        ("y ~ log(x", "not closed"),
        ("y = x", "response ~ terms"),
        ("y ~ x +", "missing at the end"),
        ("~ x", "no response"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
    ],
)
def test_errors_point_at_the_place(text, words):
    with pytest.raises(tm.TimsahError, match=words):
        parse_formula(text, [])


def test_a_formula_is_never_run_as_code(tmp_path):
    with pytest.raises(tm.TimsahError, match="not a function"):
        tm.lm(f"y ~ open('{tmp_path.as_posix()}/made', 'w')", {"y": [1, 2]})
    assert not list(tmp_path.iterdir())
