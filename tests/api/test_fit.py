import numpy as np
import polars as pl
import pytest
from support import FARM, Counted, close, values

import timsah as tm


def test_the_numbers_of_the_lesson():
    fit = tm.lm("agirlik ~ uzunluk", tm.datasets.timsah())
    close(values(fit), [-8.476067, 3.431098], 1e-6)
    close(fit.predict({"uzunluk": [4]}), [5.248326], 1e-6)
    assert "F-statistic: 665.8 on 1 and 13 DF,  p-value: 1.495e-12" in str(fit.summary())
    women = tm.lm("weight ~ height", tm.datasets.women())
    close(values(women), [-87.51667, 3.45], 1e-6)
    assert "F-statistic:  1433 on 1 and 13 DF,  p-value: 1.091e-14" in str(women.summary())
    assert "15 rows, R-squared 0.991" in repr(women)


def test_each_input_row_has_a_fitted_value_and_a_residual():
    fit = tm.lm("crop ~ pests + offset(sun)", FARM, subset="year > 2019", weights="dose - 5")
    used = (FARM["pests"].is_not_null() & (FARM["year"] > 2019)).to_numpy()
    close(fit.fitted() + fit.residuals(), np.where(used, FARM["crop"], np.nan))
    close(fit.fitted()[used], fit.predict(FARM)[used])


def test_what_was_learnt_is_reused_in_prediction():
    fit = tm.lm("crop ~ I(rain - mean(rain)) + cut(sun, 3) + as.numeric(soil)", FARM)
    close(fit.predict(FARM[5]), fit.fitted()[5:6])


def test_an_exact_fit_has_exact_zeros():
    fit = tm.lm("y ~ x + z", {"x": [1, 2, 3, 5], "z": [7, 1, 4, 4], "y": [2, 4, 6, 10]})
    assert values(fit) == [0, 2, 0]
    assert fit.residuals().tolist() == [0] * 4
    with pytest.warns(tm.TimsahWarning, match="essentially perfect"):
        fit.summary()


def test_a_model_with_no_coefficients():
    fit = tm.lm("crop ~ 0", FARM)
    assert "No Coefficients" in str(fit.summary())
    close(fit.residuals(), FARM["crop"])
    close(fit.predict(FARM.head(2)), [0, 0])


@pytest.mark.parametrize(
    ("formula", "passes"),
    [
        ("crop ~ rain * soil + factor(dose) + interaction(seed, year)", 1),
        ("crop ~ region + plot + rain + I(rain/3)", 1),
        ("crop ~ poly(rain, 3) + scale(sun) + ns(area, 3)", 2),
        ("crop ~ scale(log(rain - min(rain) + 1))", 3),
        ("crop ~ I(rain + 1e10)", 2),
    ],
)
def test_the_passes_of_a_fit(formula, passes):
    source = Counted.of(FARM)
    fit = tm.lm(formula, source)
    fit.tidy(), fit.glance(), fit.vcov()
    assert source.passes == passes
    fit.summary()
    assert source.passes == passes + 1


def test_a_later_pass_notices_changed_data():
    data = {"x": np.arange(9.0), "y": np.arange(9.0) ** 2}
    fit = tm.lm("y ~ x", data)
    data["y"][3] += 0.01
    with pytest.raises(tm.TimsahError, match="has changed"):
        fit.residuals()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("crop ~ rian", {}, "no column 'rian'. Did you mean 'rain'"),
        ("crop ~ lgo(rain)", {}, "Did you mean 'log'"),
        ("soil ~ rain", {}, "response 'soil' must be numbers, but holds text such as"),
        ("crop ~ log(dose - 5)", {}, r"log\(dose - 5\) is infinite in a row where dose is 5"),
        ("crop ~ log(dose - 5):I(0 * sun)", {}, "infinite"),
        ("crop ~ poly(1/(dose - 5), 2)", {}, "infinite"),
        ("crop ~ log(soil)", {}, "needs numbers"),
        ("crop ~ poly(dose, 4)", {}, "distinct values, which is 4"),
        ("crop ~ poly(rain, 2, rwa = TRUE)", {}, "no argument 'rwa'"),
        ("crop ~ relevel(soil, 'loam')", {}, "Did you mean 'Loam'"),
        ("crop ~ soil", {"subset": "soil == 'clay'"}, "soil has only one level, 'clay'"),
        ("crop ~ rain", {"weights": "noise"}, "weights 'noise' go as low as -"),
        ("crop ~ rain", {"weights": "0"}, "all 0"),
        ("crop ~ rain", {"weights": [1, 2]}, "weights has 2 values"),
        ("crop ~ rain", {"subset": "rain < 0"}, "false in every row"),
        ("crop ~ rain", {"subset": "rain"}, "TRUE or FALSE"),
        ("crop ~ I(rain + NA)", {}, "missing in 120 of 120"),
        ("crop ~ rain", {"tol": -1}, "tol must"),
    ],
)
def test_bad_input_names_its_cause(formula, options, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm(formula, FARM, **options)


def test_the_remedy_for_an_infinity_works():
    fit = tm.lm("crop ~ log(dose - 5)", FARM, subset="is.finite(log(dose - 5))")
    assert fit.glance()["nobs"][0] == (FARM["dose"] > 5).sum()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("crop ~ rain^2", r"I\(rain\^2\)"),
        ("crop ~ crop + rain", "also a term"),
        ("crop ~ sqrt(noise)", "undefined"),
        ("crop ~ rain + I(rain + noise/1e8)", "tol=1e-7"),
    ],
)
def test_doubtful_formulas_warn(formula, words):
    with pytest.warns(tm.TimsahWarning, match=words) as caught:
        tm.lm(formula, FARM)
    assert caught[0].filename == __file__


def test_tol_drops_what_r_drops():
    fit = tm.lm("crop ~ rain + I(rain + noise/1e8)", FARM, tol=1e-7)
    close(values(fit), [*values(tm.lm("crop ~ rain", FARM)), np.nan])
    assert np.isfinite(fit.predict(FARM)).all()


def test_new_values_that_cannot_be_predicted():
    fit = tm.lm("crop ~ log(rain)", FARM)
    with pytest.raises(tm.TimsahError, match="infinite in a row where rain is 0"):
        fit.predict({"rain": [1, 0]})
    with pytest.raises(tm.TimsahError, match="needs numbers"):
        fit.predict({"rain": np.array(["2024-01-31"], "datetime64[D]")})
    assert fit.plot(xlim=(0, 100)).axes


def test_an_unseen_level_is_an_error_or_nan():
    fit, new = tm.lm("crop ~ soil", FARM), {"soil": ["clay", "peat", None]}
    with pytest.raises(tm.TimsahError, match="soil has the level 'peat'"):
        fit.predict(new)
    close(fit.predict(new, unseen="nan"), [fit.coef["(Intercept)"], np.nan, np.nan])


def test_a_row_that_an_aliased_fit_cannot_estimate_is_nan():
    data = FARM.filter((pl.col("soil") != "sand") | (pl.col("seed") != "old"))
    fit = tm.lm("crop ~ soil * seed", data)
    with pytest.warns(tm.TimsahWarning, match="NaN in 1 of"):
        found = fit.interval({"soil": ["sand", "sand"], "seed": ["old", "new"]})
    assert np.isnan(found.to_numpy()).sum(axis=1).tolist() == [4, 0]
