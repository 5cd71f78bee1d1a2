"""Absorbed factors, and a model for each group."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from support import (
    FARM,
    REFERENCE,
    Counted,
    R,
    batches_of,
    close,
    formula_of,
    options,
    timsah,
    values,
)

import timsah as tm


@pytest.mark.parametrize("case", R["absorbed"], ids=formula_of)
def test_absorbing_agrees_with_fixest(case):
    with batches_of(50):
        fit = tm.lm(case["formula"], FARM, **options(case))
        robust, clustered = fit.update(vcov="HC1"), fit.update(cluster=case["cluster"])
    assert list(fit.coef) == case["terms"]
    close(values(fit), case["coef"], 1e-8)
    close(fit.tidy()["std_error"], case["classical"], 1e-8)
    close(fit.glance()["r_squared", "adj_r_squared", "within_r_squared"].row(0), case["r2"], 1e-8)
    close(robust.tidy()["std_error"], case["hetero"], 1e-8)
    close(
        clustered.tidy()["std_error", "p_value"].transpose(), [case["clustered"], case["p"]], 1e-6
    )


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    "terms", ["rain + I(sun + 1e9)", "pests * C(soil, contr.sum) + fenced", "rain + region", "1"]
)
@pytest.mark.parametrize("weights", [None, "area"])
def test_absorbing_equals_the_model_spelt_out(terms, weights):
    fit = tm.lm(f"crop ~ {terms} | year + plot", FARM, weights=weights)
    whole = tm.lm(f"crop ~ plot + factor(year) + {terms}", FARM, weights=weights)
    for kind in ("classical", "HC3"):
        close(fit.update(vcov=kind).tidy()[:, 1:], whole.update(vcov=kind).tidy()[19:, 1:], 1e-8)
    close(fit.augment()[:, -6:], whole.augment()[:, -6:], 1e-7, 1e-10)
    close(fit.interval(FARM), whole.interval(FARM), 1e-9)
    shared = "r_squared", "sigma", "aic", "df_residual"
    close(fit.glance()[shared], whole.glance()[shared])
    ours, theirs = (f.diagnose().table.filter(pl.col("test") != "Levene") for f in (fit, whole))
    close(ours["statistic"], theirs["statistic"], 1e-6)


def test_effects_add_up_to_the_fitted_values():
    fit = tm.lm("crop ~ rain | year + plot", FARM)
    effect = {(factor, level): value for factor, level, value in fit.effects().rows()}
    levels = [
        effect["year", str(year)] + effect["plot", plot]
        for year, plot in FARM["year", "plot"].rows()
    ]
    close(fit.coef["rain"] * FARM["rain"].to_numpy() + levels, fit.fitted())
    assert "Within R-squared" in str(fit.summary())
    assert fit.update(". ~ . + sun").formula == "crop ~ rain + sun | year + plot"


def test_too_many_levels_offers_absorbing():
    rng = np.random.default_rng(0)
    data = {
        "y": rng.normal(size=30_000),
        "x": rng.normal(size=30_000),
        "id": np.arange(30_000) // 3,
    }
    with pytest.raises(tm.TimsahError, match=r"factor\(id\) has at least .* 'y ~ x \| id'"):
        tm.lm("y ~ x + factor(id)", data)
    assert tm.lm("y ~ x | id", data).glance()["df_residual"][0] == 19_999
    assert len(tm.lm("y ~ factor(id)", data, subset="id < 9").coef) == 9


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    ("formula", "by", "weights"),
    [
        ("crop ~ rain + pests", ["plot"], None),
        ("crop ~ I(rain + 1e10) + fenced", ["year", "seed"], "area"),
        ("crop ~ soil * sun", ["plot", "fenced"], None),
    ],
)
def test_each_group_is_as_if_fitted_alone(formula, by, weights):
    with batches_of(37):
        fits = tm.lm_by(formula, FARM, by, weights=weights)
    tidy, glance, predictions = fits.tidy(), fits.glance(), fits.predict(FARM)
    assert glance[by].equals(FARM[by].unique().sort(by))
    for key, rows in FARM.with_row_index().group_by(by):
        if "soil" in formula and rows["soil"].n_unique() == 1:
            continue
        alone, here = tm.lm(formula, rows, weights=weights), dict(zip(by, key, strict=True))
        mine = tidy.filter(**here).drop(by).drop_nans("estimate")
        expected = alone.tidy().drop_nans("estimate")
        assert mine["term"].equals(expected["term"])
        close(mine[:, 1:], expected[:, 1:])
        close(glance.filter(**here).drop(by), alone.glance())
        close(predictions[rows["index"]], alone.predict(rows))


def test_tiny_and_collinear_groups_disturb_no_other():
    day = [dt.date(2024, 1, d) for d in (3, 1, 2, 2, 2, 3, 3, 4)]
    data = {
        "day": day,
        "x": [1, 1, 5, 5, 5, 2, 3, 1],
        "y": [3, 9, 1, 2, 6, 5, 7, 1],
        "w": [1] * 7 + [0],
    }
    source = Counted.of(pl.DataFrame(data))
    fits = tm.lm_by("y ~ x", source, "day", weights="w")
    close(fits.tidy()["estimate"], [9, np.nan, 3, np.nan, 1, 2, np.nan, np.nan])
    assert fits.glance()["day", "nobs"].rows() == list(
        zip(sorted(set(day)), [1, 3, 3, 0], strict=True)
    )
    with pytest.raises(tm.TimsahError, match=r"group \(day\) has the level '2025-01-01'"):
        fits.predict({"day": dt.date(2025, 1, 1), "x": 1})
    with pytest.warns(tm.TimsahWarning, match="NaN in 2"):
        close(fits.predict({"day": sorted(set(day))[1:], "x": 4}), [np.nan, 9, np.nan])


def test_groups_on_the_command_line():
    arguments = "fit", "crop ~ rain", REFERENCE / "farm.csv", "--by", "year", "--by", "seed"
    assert "10 fits of crop ~ rain, by year, seed" in timsah(*arguments).stdout
    first = json.loads(timsah(*arguments, "--json").stdout)["coefficients"][0]
    assert list(first.values())[:3] == [2019, "new", "(Intercept)"]
