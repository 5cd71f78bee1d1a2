import json

import numpy as np
import polars as pl
import pytest
from support import FARM, MISTYPED, REFERENCE, close, timsah, values

import timsah as tm
from timsah.estimators.descent import rows

GRADIENTS = ["batch", "momentum", "nesterov", "adam", "conjugate", "sgd", "minibatch"]
SEARCHES = ["genetic", "annealing"]
FORMULA = "crop ~ rain + sun + soil"
TABLES = json.loads((REFERENCE / "searches.json").read_text(encoding="utf-8"))


def clumped(seed, unit=1.0):
    random = np.random.default_rng(seed)
    x = np.r_[random.normal(size=60), random.normal(30, 0.3, 30)]
    y = np.r_[1 + 2 * x[:60] + random.normal(size=60) / 5, random.normal(-40, 0.3, 30)]
    return {"x": (x + 1e4) / unit, "y": y * unit}


def test_each_cost_is_its_definition():
    fit, guess = tm.lm("crop ~ rain", MISTYPED[:99]), {"(Intercept)": 40, "rain": 0.3}
    r = (MISTYPED["crop"] - 40 - 0.3 * MISTYPED["rain"]).to_numpy()[:99]
    corner = 1.345 * tm.rlm("crop ~ rain", MISTYPED[:99]).glance()["sigma"][0]
    expected = {
        "squared": np.mean(r**2) / 2,
        "absolute": np.mean(abs(r)),
        "huber": np.mean(np.where(abs(r) < corner, r**2 / 2, corner * (abs(r) - corner / 2))),
        "median": np.median(r**2),
        "trimmed": np.sort(r**2)[:50].mean(),
        np.max: r.max(),
    }
    close([fit.cost(guess, cost) for cost in expected], list(expected.values()), 1e-12)


@pytest.mark.parametrize("weights", [None, "area"])
@pytest.mark.parametrize("method", GRADIENTS + SEARCHES)
def test_each_method_nears_the_exact_minimum(method, weights):
    given = {"method": method, "weights": weights}
    found, w = (
        tm.descend(FORMULA, MISTYPED, cost="absolute", **given),
        MISTYPED["area"] if weights else 1,
    )
    loss = tm.rq(FORMULA, MISTYPED, 0.5 + 1e-9, weights=weights).glance()["loss"][0]
    assert loss * (1 - 1e-7) <= (np.abs(found.residuals()) * w).sum() / 2 <= 1.01 * loss
    huber, exact = (
        tm.descend(FORMULA, MISTYPED, cost="huber", **given),
        tm.rlm(FORMULA, MISTYPED, weights=weights),
    )
    least = tm.lm(FORMULA, MISTYPED, weights=weights).cost(exact.coef, "huber")
    assert least <= huber.path["cost"][-1] <= 1.01 * least
    assert (found.converged, huber.converged) == (True, True)
    assert f"the exact minimum is {least:.7g}" in str(huber)


def test_a_given_rate_takes_the_textbook_subgradient_step():
    x, y = np.column_stack([np.ones(len(FARM)), FARM["sun"]]), FARM["crop"].to_numpy()
    for method, size in (("batch", None), ("minibatch", len(FARM))):
        found = tm.descend(
            "crop ~ sun", FARM, cost="absolute", method=method, batch_size=size, rate=0.3, steps=9
        )
        theta = np.zeros(2)
        for _ in range(9):
            theta -= 0.3 * np.sign(x @ theta - y) @ x / len(y)
        close(values(found), theta)


@pytest.mark.parametrize("cost", ["absolute", "huber"])
def test_fixed_coefficients_and_windows(cost, monkeypatch):
    found = tm.descend("crop ~ rain", MISTYPED, cost=cost, fixed={"(Intercept)": 30})
    fit = tm.lm("crop ~ rain", MISTYPED)
    least = min(fit.cost({"(Intercept)": 30, "rain": b}, cost) for b in np.linspace(0.4, 0.6, 41))
    assert found.converged
    assert found.path["cost"][-1] < least * 1.001
    whole = tm.descend(FORMULA, MISTYPED, cost=cost, steps=5)
    monkeypatch.setattr(rows, "WINDOW_ENTRIES", 100)
    close(tm.descend(FORMULA, MISTYPED, cost=cost, steps=5).path, whole.path, 1e-9, 1e-12)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("cost", ["median", "trimmed"])
@pytest.mark.parametrize("method", SEARCHES)
def test_a_search_sees_through_a_far_clump(method, cost, unit):
    found = tm.descend("y ~ x", clumped(0, unit), method=method, cost=cost)
    assert abs(found.coef["x"] / unit**2 - 2) < 0.2
    assert found.converged is None
    assert "no exact minimum is known" in str(found)
    assert "onverged" not in str(found)


@pytest.mark.parametrize("case", TABLES, ids=lambda case: case["name"])
def test_the_genetic_search_trims_as_well_as_lqs(case):
    data = pl.DataFrame(case["data"])
    half = (len(data) + 1) // 2
    reached = np.sort(np.square(case["residuals"]))[:half].mean()
    for seed in range(5):
        found = tm.descend("y ~ .", data, cost="trimmed", method="genetic", seed=seed)
        assert np.sort(found.residuals() ** 2)[:half].mean() <= reached * (1 + 1e-9)


@pytest.mark.parametrize("method", SEARCHES)
def test_the_path_is_the_best_of_the_population_so_far(method):
    def search(seed):
        return tm.descend(
            "y ~ x",
            clumped(1),
            cost=lambda r: abs(r).max() - 100,
            method=method,
            population=9,
            steps=30,
            seed=seed,
        )

    found = search(1)
    assert found.population.columns == ["step", "member", "cost", "(Intercept)", "x"]
    assert len(found.population) == 31 * 9
    best = found.population.group_by("step", maintain_order=True).agg(pl.col("cost").min())
    close(found.path["cost"], best["cost"].cum_min())
    close(found.path["cost"][-1], abs(found.residuals()).max() - 100)
    assert found.path.equals(search(1).path)
    assert not found.path.equals(search(2).path)


@pytest.mark.parametrize(("method", "updates"), [("sgd", 120), ("minibatch", 4)])
@pytest.mark.parametrize("cost", ["squared", "absolute"])
def test_every_update_is_the_same_descent(method, updates, cost):
    plain, full = (
        tm.descend("crop ~ rain", FARM, method=method, cost=cost, steps=12, every_update=each)
        for each in (False, True)
    )
    assert len(full.path) == 12 * updates + 1
    close(full.path[::updates, 1:], plain.path[:, 1:], 1e-9)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"cost": "median"}, "no derivative"),
        ({"cost": np.max, "method": "sgd"}, "no derivative"),
        ({"cost": "cubic"}, "'absolute'"),
        ({"cost": abs, "method": "genetic"}, "one number"),
        ({"cost": lambda r: np.nan, "method": "genetic"}, "not a number"),
        ({"cost": np.mean, "method": "genetic"}, "without end"),
        ({"cost": lambda y, p: 1, "method": "genetic"}, "one argument"),
        ({"population": 9}, "population is for"),
        ({"population": 2, "method": "genetic"}, "4 or more"),
        ({"every_update": True}, "every_update is for"),
    ],
)
def test_bad_input(given, cause):
    with pytest.raises(tm.TimsahError, match=cause):
        tm.descend("crop ~ rain", FARM, **given)


def test_the_command_line():
    done = timsah(
        "descend",
        "crop ~ rain",
        REFERENCE / "farm.csv",
        "--cost",
        "median",
        "--method",
        "genetic",
        "--json",
    )
    assert json.loads(done.stdout)["converged"] is None


@pytest.mark.parametrize("cost", ["absolute", "huber"])
@pytest.mark.parametrize("method", ["batch", "conjugate", "genetic"])
def test_a_huge_outlier_does_not_pass_for_convergence(cost, method):
    data = FARM.with_columns(FARM["crop"].clone().scatter(0, 999_999_999))
    found = tm.descend("crop ~ sun", data, cost=cost, method=method)
    exact = (tm.rlm if cost == "huber" else tm.rq)("crop ~ sun", data[1:].vstack(data[:1]))
    close(found.fitted(), np.roll(exact.fitted(), 1), 0.01)
    with pytest.raises(tm.TimsahError, match="cannot tell one line"):
        tm.descend("I(crop^3) ~ sun", data, cost=cost, method=method)
