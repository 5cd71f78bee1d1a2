import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MISTYPED, ROBUST, after, batches_of, close, options, values

import timsah as tm
from timsah.estimators.robust import reweighting


@pytest.fixture(params=["written out", "by passes"])
def each_way(request, monkeypatch):
    if request.param == "by passes":
        monkeypatch.setattr(reweighting, "WRITTEN_ENTRIES", 0)


def noisy(seed, rows=300):
    random = np.random.default_rng(seed)
    x, g = np.round(random.normal(size=rows) * 64) / 64, random.integers(3, size=rows)
    y = np.round((x + g + random.standard_t(2, rows) + random.exponential(1, rows)) * 4096) / 4096
    return pl.DataFrame({"x": x, "g": g, "y": y, "w": random.uniform(0.5, 4, rows)})


@pytest.mark.parametrize("case", ROBUST["rlm"], ids=lambda c: f"{c['psi']} {c['formula']}")
def test_against_mass(case, each_way):
    fit = tm.rlm(case["formula"], MISTYPED, psi=case["psi"], **options(case))
    close(fit.tidy()[:, 1:4], case["table"], 1e-7)
    close(fit.glance()["sigma"], [case["sigma"]], 1e-8)
    close(fit.augment()["robust_weight"].drop_nans(), case["robust_weight"], 1e-6, 1e-9)
    assert after("Coefficients:", fit.summary()) == after("Coefficients:", case["summary"])


@given(st.integers(0, 10**6), st.sampled_from(["huber", "bisquare"]), st.integers(-140, 140))
def test_order_batching_and_units_do_not_matter(seed, psi, power):
    data, unit = noisy(seed), 10.0**power
    expected = tm.rlm("y ~ x + factor(g)", data, psi=psi, weights="w").tidy()[:, 1:3].to_numpy()
    other = data.reverse().with_columns(pl.col("y") * unit, pl.col("w") * 1e20)
    with pytest.MonkeyPatch.context() as patch, batches_of(97):
        patch.setattr(reweighting, "WRITTEN_ENTRIES", seed % 2 * 10**6)
        fit = tm.rlm("y ~ x + factor(g)", other, psi=psi, weights="w")
    close(fit.tidy()[:, 1:3].to_numpy() / unit, expected, 1e-7, 1e-8)


def test_large_offsets_cost_no_digits(each_way):
    plain, moved = tm.rlm("y ~ x", noisy(0)), tm.rlm("I(y + 1e11) ~ I(x + 1e11)", noisy(0))
    close(moved.tidy()[1, 1:3], plain.tidy()[1, 1:3], 1e-9)


@pytest.mark.parametrize("psi", ["huber", "bisquare"])
@pytest.mark.parametrize("size", [1e9, 1e30, 1e100])
def test_an_outliers_size_does_not_matter(psi, size, each_way):
    def spoilt(by):
        return noisy(1).with_columns(y=noisy(1)["y"].scatter(7, by))

    fit, expected = (tm.rlm("y ~ x", spoilt(by), psi=psi) for by in (size, 1e3))
    close(fit.tidy()[:, 1:3], expected.tidy()[:, 1:3], 1e-8)


@pytest.mark.parametrize("psi", ["huber", "bisquare"])
@pytest.mark.parametrize("line", [(0, 0), (0.3, 0.1)])
def test_a_scale_of_zero(psi, line, each_way):
    x = np.arange(40.0)
    y = line[0] + line[1] * x + np.where(x % 8 == 3, x - 18, 0)
    with pytest.warns(tm.TimsahWarning, match="Over half"):
        fit = tm.rlm("y ~ x", {"x": x, "y": y}, psi=psi)
    close(values(fit), line, 1e-13)
    assert fit.glance()["sigma"][0] == 0
    assert fit.tidy()["std_error"].is_nan().all()
    assert fit.augment()["robust_weight"].to_list() == list(x % 8 != 3)


def test_a_level_whose_rows_are_all_rejected(each_way):
    data = noisy(2).vstack(
        pl.DataFrame({"x": 0.0, "g": [9, 9], "y": [-900.0, 1000], "w": 1.0}, noisy(2).schema)
    )
    with pytest.warns(tm.TimsahWarning, match="no weight"):
        fit = tm.rlm("y ~ x + factor(g)", data, psi="bisquare")
    assert fit.tidy()["estimate"].is_nan().to_list() == [False] * 4 + [True]
    assert fit.tidy()["std_error"].is_nan().to_list() == [False] * 4 + [True]
    assert fit.glance()["converged"][0]
    assert fit.augment()["robust_weight"][-2:].to_list() == [0, 0]


def test_it_warns_when_it_gives_up(monkeypatch):
    monkeypatch.setattr(reweighting, "WRITTEN_ENTRIES", 0)
    monkeypatch.setattr(reweighting, "MOST_STEPS", 2)
    with pytest.warns(tm.TimsahWarning, match="gave up"):
        fit = tm.rlm("y ~ x", noisy(0))
    assert "Did not converge" in str(fit.summary())


def test_rows_of_no_weight_and_aliased_columns(each_way):
    data = noisy(3).with_columns(twice=2 * pl.col("x"))
    fit, expected = (
        tm.rlm("y ~ x + twice", data, weights="g"),
        tm.rlm("y ~ x", data, weights="g", subset="g > 0"),
    )
    close(fit.tidy()[:2, 1:], expected.tidy()[:, 1:], 1e-7)
    assert np.isnan(fit.coef["twice"])


def test_a_huge_k_is_least_squares():
    close(values(tm.rlm("y ~ x", noisy(4), k=1e9)), values(tm.lm("y ~ x", noisy(4))))


@pytest.mark.parametrize("psi", ["huber", "bisquare"])
@pytest.mark.parametrize("seed", range(4))
def test_a_scale_of_zero_in_decimals(psi, seed):
    random = np.random.default_rng(seed)
    x = random.integers(2 + seed, size=2000)
    y = 0.3 + 0.2 * x + random.normal(size=2000) * (random.random(2000) < 0.3)
    with pytest.warns(tm.TimsahWarning, match="Over half"):
        close(values(tm.rlm("y ~ x", {"x": x, "y": y}, psi=psi)), [0.3, 0.2], 1e-14)


def test_the_bisquare_finds_a_level_that_one_row_dragged_away(each_way):
    y, g = np.random.default_rng(0).normal(size=60), np.arange(60) < 6
    fit = tm.rlm("y ~ g", {"y": np.r_[1300, y[1:]], "g": g}, psi="bisquare")
    assert abs(values(fit)[1]) < 1
