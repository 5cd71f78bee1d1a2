import itertools
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import MISTYPED, ROBUST, after, batches_of, close, options, values

import timsah as tm
from timsah.estimators.quantile import interior, solution

pytestmark = pytest.mark.filterwarnings("ignore::timsah.TimsahWarning")

# Each changes some of a plain table's columns.
SHAPES = {
    "plain": lambda r, x, g, y: {},
    "counts": lambda r, x, g, y: {"y": r.poisson(np.exp(x / 5))},
    "cells": lambda r, x, g, y: {"y": r.poisson(1 + g), "x": np.sign(x)},
    "mostly zero": lambda r, x, g, y: {"y": np.abs(y) * (r.random(len(y)) < 0.3)},
    "on a plane": lambda r, x, g, y: {"y": np.where(r.random(len(y)) < 0.6, 0.1 * x + 0.3, y)},
    "rare levels": lambda r, x, g, y: {"g": np.r_[4, 5, 5, 6, 6, 6, 6, g[7:]]},
    "sorted": lambda r, x, g, y: {"y": np.sort(y)},
    "uneven spread": lambda r, x, g, y: {"y": y * 10.0**g},
    "leverage": lambda r, x, g, y: {"x": r.standard_cauchy(len(y))},
    "weighted": lambda r, x, g, y: {"w": np.exp(2 * r.normal(size=len(y))) * (x < 1.5)},
    "partly tied": lambda r, x, g, y: {"y": np.where(g == 0, np.round(y), y)},
}
FORMULA = "y ~ x + factor(g)"


def table(shape, rows, seed):
    random = np.random.default_rng(seed)
    x, g = np.round(random.normal(size=rows) * 256) / 256, random.integers(3, size=rows)
    y = x + g + random.standard_t(2, rows)
    return pl.DataFrame({"x": x, "g": g, "y": y, "w": 1.0} | SHAPES[shape](random, x, g, y))


def least_loss(data, tau):
    x, w = np.column_stack([data["x"], data["g"].to_dummies()]), data["w"].to_numpy()
    bounds, gains = np.column_stack([(tau - 1) * w, tau * w]), -data["y"].to_numpy()
    return -linprog(gains, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun


@pytest.mark.parametrize("case", ROBUST["rq"], ids=lambda c: f"{c['tau']} {c['se']} {c['formula']}")
def test_against_quantreg(case):
    fit = tm.rq(case["formula"], MISTYPED, case["tau"], se=case["se"], **options(case))
    close(fit.tidy()["estimate"], np.array(case["table"])[:, 0], 1e-10)
    close(fit.glance()["loss"], [case["loss"]], 1e-12)
    close(fit.tidy()["std_error"], np.array(case["table"])[:, 1], 1e-5)
    close(fit.vcov(), case["vcov"], 1e-3)  # R takes 1.5e-8 from each gap, whatever the units
    if case["formula"] == "crop ~ rain + sun" and case["se"] == "nid":
        assert after("tau:", fit.summary()) == after("tau:", case["summary"])


@settings(max_examples=80)
@given(
    st.sampled_from(list(SHAPES)),
    st.integers(14, 900),
    st.sampled_from([1e-4, 0.1, 0.25, 0.5, 0.77, 0.999]),
    st.integers(-140, 140),
)
def test_the_loss_is_a_linear_programs_in_any_order_and_units(shape, rows, tau, power):
    data, unit = table(shape, rows, rows), 2.0 ** (3 * power)
    fit = tm.rq(FORMULA, data, tau, weights="w")
    close(fit.glance()["loss"], [least_loss(data, tau)], 1e-8, 1e-11)
    with batches_of(97):
        other = tm.rq(FORMULA, data.reverse().with_columns(pl.col("y") * unit), tau, weights="w")
    close(other.tidy()[:, 1:3].to_numpy() / unit, fit.tidy()[:, 1:3], 1e-6, 1e-11)


@pytest.mark.parametrize("entries", [1 << 21, 1 << 11], ids=["one band", "narrowing bands"])
@pytest.mark.parametrize("shape", SHAPES)
def test_bands_give_the_fit_of_all_the_rows(shape, entries, monkeypatch):
    data, taus = table(shape, 9000, 0), [0.002, 0.5, 0.8]
    expected = tm.rq(FORMULA, data, taus, weights="w")
    monkeypatch.setattr(solution, "WHOLE_ROWS", 0)
    monkeypatch.setattr(solution, "BAND_ENTRIES", entries)
    monkeypatch.setattr(interior, "_TALL_ROWS", 0)
    with batches_of(4000):
        fits = tm.rq(FORMULA, data, taus, weights="w")
    close(fits.glance(), expected.glance(), 1e-11)
    close(fits.tidy()[:, 2:4], expected.tidy()[:, 2:4], 1e-7, 1e-11)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=3, max_size=9),
    st.sampled_from([Fraction(1, 2), Fraction(1, 4)]),
)
def test_it_knows_when_it_is_unique(points, tau):
    points = [*points, (4, 1), (0, 2)]
    pairs = [(a, b) for a, b in itertools.combinations(points, 2) if a[0] != b[0]]
    slopes = [Fraction(b[1] - a[1], b[0] - a[0]) for a, b in pairs]
    lines = {(a[1] - slope * a[0], slope) for (a, _), slope in zip(pairs, slopes, strict=True)}
    gaps = ([y - height - slope * x for x, y in points] for height, slope in lines)
    losses = [sum(gap * (tau - (gap < 0)) for gap in each) for each in gaps]
    found = tm.rq("y ~ x", pl.DataFrame(points, ["x", "y"], orient="row"), float(tau)).glance()
    close(found["loss"], [min(losses)], 1e-13)
    assert found["unique"][0] == (losses.count(min(losses)) == 1)


def test_the_median_of_an_even_count():
    with pytest.warns(tm.TimsahWarning, match="not unique"):
        fit = tm.rq("y ~ 1", {"y": [4, 1, 3, 2]})
    assert values(fit) == [2]
    assert "not unique" in str(fit.summary())


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("size", [1e9, 1e30, 1e100])
def test_an_outliers_size_does_not_matter(rows, size):
    data = table("plain", rows, 1)
    fit, expected = (
        tm.rq(FORMULA, data.with_columns(data["y"].scatter(7, y))) for y in (size, 1e3)
    )
    close(fit.tidy()[:, 1:3], expected.tidy()[:, 1:3], 1e-9)


@pytest.mark.parametrize("rows", [201, 30_001])
def test_large_offsets_cost_no_digits(rows):
    data = table("plain", rows, 2).with_columns((pl.col("y") * 2**20).round() / 2**20)
    plain, moved = tm.rq("y ~ x", data), tm.rq("I(y + 1e9) ~ I(x + 1e11)", data)
    close(values(moved)[1], values(plain)[1], 1e-15)
    close(moved.tidy()[1, 2], plain.tidy()[1, 2], 1e-7)


def test_ties_leave_no_standard_errors():
    with pytest.warns(tm.TimsahWarning, match="too tied"):
        fit = tm.rq("y ~ x", table("mostly zero", 999, 0))
    assert values(fit) == [0, 0]
    assert fit.tidy()["std_error"].is_nan().all()


@pytest.mark.parametrize("rows", [5, 1001, 20_001])
def test_most_responses_may_be_huge(rows):
    data = table("plain", rows, 3)
    spoilt = pl.when(pl.int_range(rows) % 5 < 3)
    formula = "y ~ x" if rows > 5 else "y ~ 1"
    fit, expected = (
        tm.rq(formula, data.with_columns(y=spoilt.then(y).otherwise("y")), 0.15)
        for y in (1e12, 1e4)
    )
    close(fit.tidy()[:, 1:3], expected.tidy()[:, 1:3], 1e-9)


def test_a_few_weights_may_dominate():
    y = np.random.default_rng(9).normal(size=20)
    fit = tm.rq("y ~ 1", {"y": y, "w": [1e10] * 2 + [1] * 18}, weights="w")
    assert min(y[:2]) <= values(fit)[0] <= max(y[:2])
