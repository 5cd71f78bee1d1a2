import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FARM, Counted, close, values

import timsah as tm
from timsah.estimators.descent import loop, rows

ALLIGATORS, LINE = tm.datasets.timsah(), "agirlik ~ uzunluk"
HELD = {"(Intercept)": -8.4761}
METHODS = ["batch", "momentum", "nesterov", "adam", "conjugate", "sgd", "minibatch"]


def test_the_six_steps_of_the_lesson():
    close(tm.lm(LINE, ALLIGATORS).cost({**HELD, "uzunluk": 3}), 1.324207, 1e-6)
    descent = tm.descend(LINE, ALLIGATORS, rate=0.043, steps=6, fixed=HELD)
    assert descent.path.columns == ["step", "cost", "(Intercept)", "uzunluk"]
    slopes = [0, 2.092017, 2.908488, 3.227140, 3.351503, 3.400039, 3.418982]
    costs = [83.470908738, 12.719662204, 1.942983799, 0.301503216, 0.051476407, 0.013392859]
    close(descent.path["uzunluk"], slopes, atol=5e-7)
    close(descent.path["cost"], [*costs, 0.007592055], atol=5e-10)
    assert not descent.converged


def test_the_line_through_the_origin():
    close(values(tm.descend("agirlik ~ 0 + uzunluk", ALLIGATORS)), [1.184690], 1e-6)


def test_raw_columns_are_slow_and_it_says_why():
    descent = tm.descend(LINE, ALLIGATORS, rate=0.043, steps=57_000)
    error = np.abs(descent.path[:, 2:].to_numpy() - values(tm.lm(LINE, ALLIGATORS))).max(axis=1)
    assert 55_000 < np.argmax(error < 0.001) < 57_000
    assert "badly scaled" in str(descent)


def test_divergence_names_a_rate_that_works():
    with pytest.raises(tm.TimsahError, match=r"largest rate that works is 0\.13178"):
        tm.descend(LINE, ALLIGATORS, rate=0.13179)
    assert (
        tm.descend(LINE, ALLIGATORS, rate=0.13178, steps=99).path["cost"].is_sorted(descending=True)
    )


@pytest.mark.parametrize("method", ["batch", "momentum", "nesterov", "sgd", "minibatch"])
def test_a_diverging_path_stops_short_of_overflow(method):
    with pytest.warns(tm.TimsahWarning, match="diverges"):
        descent = tm.descend(LINE, ALLIGATORS, method=method, rate=5, steps=5000)
    assert 2 < len(descent.path) < 5000
    assert np.isfinite(descent.path.to_numpy()).all()
    assert not descent.converged


def textbook(method, x, y, w, rate, steps, seed):
    """Each method as a plain loop over the rows."""

    def gradient(theta, rows=slice(None)):
        return (w[rows] * (x[rows] @ theta - y[rows])) @ x[rows] / w.mean() / len(y[rows])

    theta, random = np.full(x.shape[1], 0.5), np.random.default_rng(seed)
    velocity, square, direction = 0 * theta, 0 * theta, -gradient(theta)
    for t in range(1, steps + 1):
        g = gradient(theta)
        if method == "batch":
            theta = theta - rate * g
        elif method in ("momentum", "nesterov"):
            ahead = theta + 0.9 * velocity * (method == "nesterov")
            velocity = 0.9 * velocity - rate * gradient(ahead)
            theta = theta + velocity
        elif method == "adam":
            velocity, square = 0.9 * velocity + 0.1 * g, 0.999 * square + 0.001 * g * g
            theta = theta - rate * velocity / (1 - 0.9**t) / (
                (square / (1 - 0.999**t)) ** 0.5 + 1e-8
            )
        elif method == "conjugate":
            theta = theta - direction * (g @ direction) / np.average(
                (x @ direction) ** 2, weights=w
            )
            direction = direction * (gradient(theta) @ gradient(theta)) / (g @ g) - gradient(theta)
        else:
            order, size = random.permutation(len(y)), 1 if method == "sgd" else 32
            for start in range(0, len(y), size):
                theta = theta - rate * gradient(theta, order[start : start + size])
        yield theta


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(0, 2**32 - 1), st.floats(1e-4, 1e-2))
def test_iterates_are_those_of_the_textbook_loop(method, seed, rate):
    rng = np.random.default_rng(seed)
    (a, y, z), g, w = rng.normal(1, 1, (3, 50)), np.arange(50) % 2, rng.uniform(0.5, 2, 50)
    descent = tm.descend(
        "y ~ a * factor(g) + offset(z)",
        {"a": a, "y": y, "z": z, "g": g, "w": w},
        weights="w",
        method=method,
        rate=None if method == "conjugate" else rate,
        scale=False,
        steps=4,
        start=0.5,
        seed=seed,
    )
    x = np.column_stack([np.ones(50), a, g, a * g])
    expected = np.array(list(textbook(method, x, y - z, w, rate, 4, seed)))
    close(descent.path[1:, 2:], expected, 1e-7, 1e-9)
    costs = np.average((expected @ x.T - y + z) ** 2, axis=1, weights=w) / 2
    close(descent.path["cost"][1:], costs, 1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "formula",
    [
        "crop ~ rain * soil + poly(sun, 2) + pests",
        "crop ~ 0 + soil + year + I(year^2)",
        "crop ~ rain + I(2 * rain) + ordered(dose)",
        "I(crop * 1e-90) ~ I(rain * 1e100) + I(sun + 1e9)",
    ],
)
def test_defaults_reach_the_minimum_in_any_units(method, formula):
    fit = tm.lm(formula, FARM, weights="area")
    descent = tm.descend(formula, FARM, weights="area", method=method, start="random")
    assert descent.converged
    assert fit.cost(descent.coef) < fit.cost() * (1.01 if method in METHODS[-2:] else 1 + 1e-9)
    if method not in METHODS[-2:]:
        close(descent.predict(FARM), fit.predict(FARM), 1e-6)


def test_a_fixed_coefficient_acts_as_an_offset():
    descent = tm.descend("crop ~ rain + sun", FARM, fixed={"sun": 1}, start={"rain": 3})
    close(values(descent), [*values(tm.lm("crop ~ rain + offset(sun)", FARM)), 1], 1e-7)
    assert descent.path.row(0)[2:] == (0, 3, 1)


def test_steps_do_not_read_the_rows():
    source = Counted.of(FARM)
    tm.descend("crop ~ rain * soil", source, steps=500)
    assert source.passes == 1


@pytest.mark.usefixtures("both_ways")
def test_sorted_rows_in_small_windows_still_converge(monkeypatch):
    monkeypatch.setattr(rows, "WINDOW_ENTRIES", 100)
    assert tm.descend("crop ~ rain + soil", FARM.sort("soil", "crop"), method="sgd").converged


def test_a_long_path_is_thinned(monkeypatch):
    monkeypatch.setattr(loop, "PATH_STEPS", 300)
    steps = tm.descend(LINE, ALLIGATORS, rate=0.01, steps=9999).path["step"].to_list()
    assert len(steps) <= 302
    assert (steps[:101], steps[-1]) == (list(range(101)), 9999)


def test_giving_up_warns(monkeypatch):
    monkeypatch.setattr(loop, "MOST_STEPS", 50)
    with pytest.warns(tm.TimsahWarning, match="gave up.*scale=True"):
        assert not tm.descend(LINE, ALLIGATORS, rate=0.01).converged


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rate": 0}, "positive"),
        ({"rate": float("nan")}, "finite"),
        ({"method": "newton"}, "'batch', 'momentum'"),
        ({"steps": 2.5}, "whole number"),
        ({"fixed": {"x": 1}}, r"'\(Intercept\)', 'uzunluk'"),
        ({"start": {"x": 1}}, r"'\(Intercept\)', 'uzunluk'"),
        ({"start": "zero"}, "'random'"),
        ({"fixed": {**HELD, "uzunluk": 1}}, "free"),
    ],
)
def test_bad_options_list_the_choices(options, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.descend(LINE, ALLIGATORS, **options)
