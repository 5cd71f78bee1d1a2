import numpy as np
import polars as pl
import pytest
from support import FARM, Counted, R, batches_of, close, formula_of, options, same_fit, values

import timsah as tm

SMALL = tm.lm("crop ~ rain + sun + soil", FARM)
analyses = pytest.mark.parametrize("case", R["analyses"], ids=formula_of)


def fit_of(case, **more):
    return tm.lm(case["formula"], FARM, **options(case), **more)


@pytest.mark.parametrize("case", R["models"], ids=formula_of)
def test_anova_and_drop1(case):
    assert str(fit_of(case).anova()) == case["anova"]
    close(fit_of(case).drop1().table["rss"], case["drop1"], 1e-8)


def test_printouts_are_those_of_r():
    assert str(SMALL.drop1()) == R["drop1"]
    assert str(tm.anova(SMALL, SMALL.update(". ~ rain"))) == R["nested"]
    assert str(SMALL.test("rain = 2*sun", "soilLoam - soilsand = 1")) == R["hypothesis"]
    close(SMALL.estimate("rain + 2*sun - soilsand").row(0)[1:3], R["estimate"])


@analyses
def test_type_two_and_vif(case):
    ours = str(fit_of(case).anova("II")).splitlines()
    at = ours[3].index(" Partial eta²")  # the one column that car lacks
    rows = slice(3, ours.index(next(line for line in ours if line.startswith("Residuals"))) + 1)
    ours[rows] = [line[:at] + line[at + len(" Partial eta²") :] for line in ours[rows]]
    assert "\n".join(ours) == case["type_two"]
    if case["vif"]:
        close(fit_of(case).vif()["gvif"], case["vif"])


@pytest.mark.usefixtures("both_ways")
@analyses
def test_robust_errors_and_influence(case):
    with batches_of(50):
        for kind, errors in case["robust"].items():
            close(fit_of(case, vcov=kind).tidy()["std_error"], errors)
        close(fit_of(case, cluster="plot").tidy()["std_error"], case["clustered"])
        close(fit_of(case).augment().drop_nans("hat")[:, -4:], case["influence"])


@analyses
def test_diagnose(case):
    with batches_of(50):
        printout = fit_of(case).diagnose()
    found = printout.table["statistic", "p_value"].rows()
    close(found[:3], [case["breusch_pagan"], case["durbin_watson"], case["reset"]], 1e-7)
    row, student, p_value = case["outlier"]
    close([printout.table["row"][3], *found[3]], [row, student, min(p_value or 1, 1)])
    assert f"{row}" in str(printout)


def test_durbin_watson_is_exact_on_few_rows():
    found = tm.lm("crop ~ rain + sun", FARM.head(40)).diagnose().table["p_value"][1]
    close(found, R["exact_durbin_watson"], 1e-6)


@pytest.mark.parametrize("case", R["steps"], ids=formula_of)
def test_step(case):
    choices = {key: case[key] for key in ("scope", "direction", "criterion") if key in case}
    chosen = tm.step(fit_of(case), **choices)
    assert list(chosen.coef) == case["terms"]
    close(values(chosen), case["coef"])


def test_step_stays_on_the_same_rows_and_above_lower():
    chosen = tm.step(tm.lm("crop ~ rain + sun + noise + I(0 * pests)", FARM), lower="noise")
    same_fit(chosen, tm.lm("crop ~ rain + sun + noise", FARM, subset="!is.na(pests)"))
    assert np.isnan(chosen.residuals()).sum() == FARM["pests"].null_count()


def test_what_reads_no_rows():
    source = Counted.of(FARM)
    fit = tm.lm("crop ~ (rain + soil + fenced)^2 + noise", source)
    fit.anova(), fit.anova("II"), fit.drop1(), fit.vif(), fit.test("rain = 0"), fit.estimate("rain")
    tm.anova(tm.step(fit), fit, fit.update(". ~ . - noise")), tm.compare(fit)
    assert source.passes == 1
    tm.step(fit, "~ . + sun * seed", direction="forward")
    assert source.passes == 2
    fit.update(vcov="HC3"), fit.update(cluster="plot"), fit.augment(), fit.diagnose()
    assert source.passes == 6


def test_update():
    fit = tm.lm("crop ~ pests + rain", FARM, vcov="HC1")
    same_fit(fit.update(". ~ . - pests"), tm.lm("crop ~ rain", FARM, vcov="HC1"))
    changed = fit.update("log(.) ~ . * seed", weights="area", vcov="classical")
    assert changed.formula == "log(crop) ~ pests + rain + seed + pests:seed + rain:seed"
    same_fit(changed, tm.lm(changed.formula, FARM, weights="area"))
    same_fit(fit.update(data=FARM[:60]), tm.lm(fit.formula, FARM[:60], vcov="HC1"))


def test_everything_uses_robust_errors_or_says_that_it_does_not():
    fit = tm.lm("crop ~ rain", FARM, cluster="plot")
    _, _, error, statistic, p_value, *_ = fit.tidy().row(1)
    close(fit.test("rain = 0").table.row(0), [1, statistic**2, p_value])
    close(fit.glance()["statistic", "p_value"].row(0), [statistic**2, p_value])
    close(fit.estimate("2 * rain")["std_error"], [2 * error])
    close(fit.interval({"rain": [0]})["se_fit"], fit.tidy()["std_error"][:1])
    assert "clustered by plot (15 clusters, tests on 14 DF)" in str(fit.summary())
    assert all("classical" in str(printout) for printout in (fit.anova(), fit.drop1()))


def test_robust_intervals_survive_a_large_offset():
    near, far = (
        tm.lm(f"crop ~ I(dose + {k})", FARM, vcov="HC3").interval(FARM) for k in (0, 1.7e9)
    )
    close(far, near, 1e-6)


def test_a_row_of_leverage_one():
    data = FARM.with_columns(alone=pl.int_range(pl.len()) == 3)
    close(tm.lm("crop ~ rain + alone", data).augment().row(3)[-4:], [1, np.nan, np.nan, np.nan])
    with pytest.warns(tm.TimsahWarning, match="leverage 1"):
        assert np.isnan(tm.lm("crop ~ rain + alone", data, vcov="HC3").vcov()).all()


def test_augment_with_data():
    fit = tm.lm("crop ~ pests + soil", FARM, weights="area", subset="year > 2019")
    own, lazy = fit.augment(), fit.augment(FARM.lazy())
    assert isinstance(lazy, pl.LazyFrame)
    close(lazy.collect()[:, -4:], own[:, -4:])
    close(lazy.collect()["fitted"], fit.predict(FARM))
    assert lazy.head(5).filter(pl.col("rain") > 0).select("soil").collect().shape == (5, 1)
    unanswered = fit.augment(FARM["pests", "soil"])
    close(unanswered["fitted"], fit.predict(FARM))
    assert unanswered["resid"].is_nan().all()
    with pytest.raises(tm.TimsahError, match="prefix"):
        fit.augment(own)
    assert fit.augment(own, prefix="m_").columns[-1] == "m_student_resid"


def test_evaluate():
    fit, held = tm.lm("log(crop) ~ pests + offset(sun/50)", FARM[:80]), FARM[80:].drop_nulls()
    truth = np.log(held["crop"].to_numpy())
    errors = truth - fit.predict(held)
    mean_square = np.mean(errors**2)
    expected = [mean_square**0.5, np.abs(errors).mean(), 1 - mean_square / truth.var(), len(held)]
    close(fit.evaluate(FARM[80:]).row(0), expected)


def test_hypotheses_take_any_coefficient_name():
    fit = tm.lm("crop ~ factor(dose) * rain + I(sun >= 8) + cut(area, c(0, 2, 4))", FARM)
    close(fit.estimate(*fit.coef)[:, 1:], fit.tidy()[:, 1:])
    assert fit.test("rain = 1", "2 * `rain` == 2").table["df"][0] == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: SMALL.test("rian = 0"), "Did you mean 'rain'"),
        (lambda: SMALL.test("factor(soil)x = 0"), r"'factor\(soil\)x' is not a coefficient"),
        (lambda: SMALL.test("rain * sun = 0"), "linear"),
        (lambda: SMALL.test("rain = 1", "sun = 1", "rain + sun = 3"), "contradictory"),
        (lambda: SMALL.update(". ~ . + I(-sun)").test("I(-sun) = 0"), "aliased"),
        (lambda: SMALL.update(". ~ . + I(-sun)").vif(), "aliased"),
        (lambda: tm.anova(SMALL, SMALL.update(". ~ . + pests")), "different rows"),
        (lambda: tm.anova(SMALL, SMALL.update(weights="area")), "different rows or weights"),
        (lambda: tm.anova(SMALL, SMALL.update("log(.) ~ .")), "different responses"),
        (lambda: SMALL.update(cluster="year > 0"), "at least two clusters"),
        (lambda: SMALL.update(cluster="pests"), "'pests' is missing"),
        (lambda: SMALL.update(cluster="year * dose"), "one grouping"),
        (lambda: SMALL.update(vcov="HC9"), "'HC0', 'HC1'"),
        (lambda: tm.step(SMALL, direction="forward"), "scope"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(tm.TimsahError, match=words):
        call()


def test_compare_escapes_each_format():
    odd = FARM.with_columns(g=pl.col("seed").replace("old", "<b>a_1|$5 & 10%"))
    table = tm.compare(SMALL, tm.lm("crop ~ 0 + g", odd, vcov="HC1"), names=["A", "B#"])
    assert f"{SMALL.coef['rain']:.3f}***" in str(table)
    assert "g&lt;b&gt;a_1|$5 &amp; 10%" in table.to_html()
    assert r"g&lt;b&gt;a\_1\|\$5 &amp; 10%" in table.to_markdown()
    assert r"g\textless{}b\textgreater{}a\_1\textbar{}\$5 \& 10\%" in table.to_latex()
    assert table.table["model"].to_list() == ["A"] * 5 + ["B#"] * 2


@pytest.mark.parametrize("rows", [40, 60_000])
def test_diagnostic_panels_number_the_worst_row(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    x[7], y[7] = 4, 30
    with batches_of(7000):
        figure = tm.lm("y ~ x", {"x": x, "y": y}).plot_diagnostics()
    assert [axes.texts[0].get_text() for axes in figure.axes] == ["8"] * 4
