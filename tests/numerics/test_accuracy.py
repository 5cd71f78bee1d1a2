from fractions import Fraction

import numpy as np
import pytest
from support import close, exact_fit, values

import timsah as tm
from timsah.numerics.products import Rows, cell_products, cross_products

pytestmark = [
    pytest.mark.usefixtures("both_ways"),
    pytest.mark.filterwarnings("ignore:.*very nearly"),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [1, 17, 1100])
def test_products_are_right_to_27_digits(count, weighted):
    rng = np.random.default_rng(count)
    columns = [np.ones(count), np.full(count, 0.1), rng.lognormal(0, 4, 2 * count)[::2]]
    weights = 10 ** rng.uniform(-6, 6, count) if weighted else None
    rows = Rows(columns, np.zeros(3, int), weights, np.ones(count, bool))
    pairs = np.array([(0, 0), (0, 2), (1, 1), (1, 2), (2, 2)])
    overall, by_cell = cross_products(rows), cell_products(rows, np.zeros(count, int), 1, pairs)
    for k, (i, j) in enumerate(pairs):
        terms = zip(columns[i], columns[j], weights if weighted else columns[0], strict=True)
        exact = sum(Fraction(a) * Fraction(b) * Fraction(w) for a, b, w in terms)
        for found in (overall[i, j], by_cell[0, k]):
            assert abs(Fraction(found.hi) + Fraction(found.lo) - exact) < exact * Fraction(1e-27)


def test_a_table_wider_than_a_panel():
    x = np.random.default_rng(0).integers(-9, 9, (53, 600)).astype(float)
    found = cross_products(Rows(list(x), np.zeros(53, int), None, np.ones(600, bool)))
    assert (np.triu(found.hi) == np.triu(x @ x.T)).all()


def hard_problems():
    rng = np.random.default_rng(1)
    a, b, noise = rng.normal(size=(3, 60))
    yield "offset", [1e10 + a, b], a + noise, None
    yield "near copy", [a, a + 1e-11 * b], a + b + noise, None
    yield "tiny residual", [a, b], 1e6 * (a - b) + 1e-7 * noise, None
    yield "powers", [(a + 7) ** k for k in range(1, 10)], noise, None
    yield "weights", [a, a + 1e-6 * b], noise, 10 ** rng.uniform(-8, 8, 60)
    yield "scales", [1e150 * a, 1e-150 * b], noise, None


@pytest.mark.parametrize(("name", "columns", "y", "weights"), list(hard_problems()))
def test_hard_problems_keep_13_digits(name, columns, y, weights):
    data = {"y": y, **{f"x{k}": column for k, column in enumerate(columns)}}
    formula = "y ~ " + " + ".join(list(data)[1:])
    fit = tm.lm(formula, data | {"w": weights}, weights=None if weights is None else "w")
    coef, rss = exact_fit([np.ones(len(y)), *columns], y, weights)
    close(values(fit), coef, 1e-13)
    close(fit.glance()["deviance"], [rss], 1e-13)
    close(fit.glance()["r_squared"], [1 - rss / exact_fit([np.ones(len(y))], y, weights)[1]], 1e-12)


def test_timestamps_within_levels_keep_their_digits():
    rng = np.random.default_rng(2)
    t, g = 1.8e9 + rng.uniform(0, 5, 40), np.arange(40) % 2
    y = t * g + rng.normal(size=40)
    coef, _ = exact_fit([np.ones(40), t, g.astype(float), t * g], y)
    close(values(tm.lm("y ~ t * factor(g)", {"y": y, "t": t, "g": g})), coef, 1e-13)


def test_a_difference_of_large_columns_is_aliased():
    rng = np.random.default_rng(3)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 50), rng.exponential(600, 50)
    data = {"y": rng.normal(size=50), "start": start, "end": start + duration, "duration": duration}
    assert np.isnan(values(tm.lm("y ~ .", data))).tolist() == [False, False, False, True]
