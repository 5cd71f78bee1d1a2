"""Marginal means, types II and III, and the other tools of an experiment."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import jarque_bera, studentized_range
from support import FARM, REFERENCE, Counted, batches_of, close, formula_of, same_fit, timsah

import timsah as tm

R = json.loads((REFERENCE / "experiments.json").read_text("utf-8"))
CELLS = tm.lm("crop ~ soil * seed + rain", FARM)


@pytest.mark.parametrize("case", R["means"], ids=formula_of)
def test_means_pairs_and_slopes_are_those_of_emmeans_even_when_saved(case, tmp_path):
    with batches_of(37):
        options = {key: case[key] for key in ("weights", "vcov") if key in case}
        tm.lm(case["formula"], FARM, **options).save(tmp_path / "fit.json")
    fit, of, by = tm.load(tmp_path / "fit.json"), case["of"], case.get("by")
    means = fit.means(of, by=by).table
    close(means[:, -5:], case["means"])
    for adjust, expected in case["pairs"].items():
        found = fit.pairs(of, by=by, adjust=adjust).table
        close(found[:, -6:], expected, 1e-5, 1e-8)
        assert found["contrast"].to_list() == case["contrasts"]
    close(fit.pairs(of, by=by, against=means[of][1]).table[:, -6:], case["control"], 1e-7, 1e-12)
    close(fit.slopes(case["along"], by=of).table[:, 1:3], case["slopes"], 1e-4)


def test_means_read_no_rows_and_follow_extend_and_update():
    source = Counted.of(FARM[:70])
    fit = tm.lm("crop ~ soil + log(rain) + sun + rain:sun", source)
    smaller = fit.update(". ~ . - sun").extend(FARM[70:]).means("soil")
    assert source.passes == 1
    close(
        smaller.table[:, 1:],
        tm.lm("crop ~ soil + log(rain) + rain:sun", FARM).means("soil").table[:, 1:],
    )


def test_at_holds_chooses_and_says_so():
    found = CELLS.means("soil", at={"rain": [20, 40], "seed": "old"})
    rows = {"soil": found.table["soil"], "rain": 30, "seed": "old"}
    close(found.table["estimate", "std_error"], CELLS.interval(rows)["fit", "se_fit"])
    assert "over: rain (20, 40)" in str(found)
    assert "Held at: seed = old" in str(found)


def test_slopes_are_exact_derivatives():
    fit = tm.lm("crop ~ log(rain) + I(rain^3)", FARM)
    _, log, cube = fit.coef.values()
    at = np.array([1e-3, 5, 400])
    close(fit.slopes("rain", at={"rain": at}).table["estimate"], log / at + 3 * cube * at**2, 1e-7)


def test_an_empty_cell_leaves_only_what_needs_it_unknown():
    fit = tm.lm("crop ~ soil * seed", FARM, subset="!(soil == 'sand' & seed == 'old')")
    assert fit.means("soil").table["estimate"].is_nan().to_list() == [False, False, True]
    assert fit.pairs("soil").table["p_value"].is_nan().to_list() == [False, True, True]
    assert fit.anova("III").table["statistic"].is_nan().all()
    assert np.isfinite(fit.plot("soil", "seed").axes[0].collections[0].get_offsets()).all()


def test_absorbed_factors_are_averaged_as_terms_would_be():
    absorbed, spelt = (
        tm.lm(f"crop ~ seed * rain {rest}", FARM, weights="area")
        for rest in ("| plot + soil", "+ plot + soil")
    )
    close(absorbed.means("seed").table[:, 1:], spelt.means("seed").table[:, 1:])
    clustered = absorbed.update(cluster="plot")
    assert clustered.means("seed").table["std_error"].is_nan().all()
    assert clustered.pairs("seed").table["std_error"].is_finite().all()


def test_groups_of_absorbed_levels_have_means_but_are_not_compared():
    data = FARM.with_columns(diet=pl.col("plot") > "p07")
    fit, effects = (
        tm.lm("crop ~ diet | plot", data),
        data.group_by("diet", "plot").agg(pl.mean("crop")),
    )
    close(
        fit.means("diet").table["estimate"],
        effects.group_by("diet").agg(pl.mean("crop")).sort("diet")["crop"],
    )
    assert fit.pairs("diet").table["estimate"].is_nan().all()


def test_contrasts_change_no_slope():
    fits = (tm.lm("crop ~ rain * I(rain > 30)", FARM, contrasts=name) for name in (None, "sum"))
    close(*(fit.slopes("rain").table for fit in fits))


def test_a_sum_of_many_logicals_can_be_drawn():
    items = {f"q{k}": FARM["rain"] > 20 + k for k in range(40)}
    fit = tm.lm(f"crop ~ soil + I({'+'.join(items)})", FARM.with_columns(**items))
    assert "q1 = " in fit.plot("soil").get_supxlabel()


def test_a_factor_that_is_made_in_the_formula_keeps_its_levels():
    binned = FARM.with_columns(bin=pl.col("rain") > 30)
    ours = tm.lm("crop ~ cut(rain, c(0, 30, 999)) + soil", FARM)
    close(
        ours.means("rain").table[:, 1:],
        tm.lm("crop ~ bin + soil", binned).means("bin").table[:, 1:],
    )


def test_many_pairs_keep_tukeys_p_values():
    found = tm.lm("crop ~ plot", FARM).pairs("plot").table[::13]
    sizes = np.sqrt(2) * found["statistic"].abs().to_numpy()
    close(found["p_value"], studentized_range.sf(sizes, 15, len(FARM) - 15), 1e-6)


@pytest.mark.parametrize("contrasts", [None, "sum", "helmert", {"soil": "SAS"}])
@pytest.mark.parametrize("case", R["anovas"], ids=formula_of)
def test_types_two_and_three_are_cars_under_any_contrasts(case, contrasts):
    fit = tm.lm(case["formula"], FARM, contrasts=contrasts)
    table = fit.anova("III").table
    close(table["sumsq", "df", "statistic", "p_value"], case["three"], 1e-8)
    close(table["partial_eta_squared"][-2], table["sumsq"][-2] / table["sumsq"][-2:].sum())
    robust = fit.update(vcov="HC1")
    close(robust.anova("III").table["statistic"][:-1], case["robust_three"], 1e-8)
    if fit.coef.get("(Intercept)"):
        close(robust.anova("II").table["statistic"][:-1], case["robust_two"], 1e-8)
    if contrasts == "sum":
        assert fit.coef == pytest.approx(case["coef"])


def test_a_term_is_tested_by_its_name():
    close(
        CELLS.test("seed:soil").table.row(0),
        CELLS.drop1().table[-1, ["df", "statistic", "p_value"]].row(0),
    )
    assert (
        tm.lm("crop ~ factor(dose)", FARM).test("dose").table["df"][0]
        == FARM["dose"].n_unique() - 1
    )


def test_positions_and_deletion_measures():
    with batches_of(10):
        fit = tm.lm("crop ~ rain + soil", FARM, weights="area", subset="-c(6, 16)")
        close(fit.augment(dffits=True, dfbetas=True).drop_nans("hat")[:, -5:], R["deletions"])
        same_fit(tm.lm("crop ~ rain", FARM, subset="11:55"), tm.lm("crop ~ rain", FARM[10:55]))


def test_tests_of_the_residuals():
    def row(fit, test):
        return fit.diagnose().table.filter(test=test).row(0)[1:4]

    with batches_of(50):
        cells = tm.lm("crop ~ soil * seed", FARM)
        close(row(cells, "Shapiro-Wilk")[::2], R["shapiro"], 1e-6)
        close(np.take(row(cells, "Levene"), [1, 0, 2]), R["levene"])
        close(row(tm.lm("crop ~ rain + sun", FARM), "White"), R["white"])
    x, noise = np.random.default_rng(0).normal(size=(2, 6000))
    bowtie = tm.lm("y ~ x", {"x": x, "y": x + np.abs(x) * noise})
    close(row(bowtie, "Jarque-Bera")[0], jarque_bera(bowtie.residuals()).statistic)
    assert row(bowtie, "White")[2] < 1e-20


def test_boxcox():
    close(tm.lm("crop ~ rain + sun", FARM).boxcox().table.row(0), R["boxcox"], atol=2e-4)
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    power, low, high = (
        tm.lm("y ~ x", {"x": x, "y": (20 + 3 * x + noise) ** 4}).boxcox(0.999).table.row(0)
    )
    assert 0.24 < low < 0.25 < high < 0.26
    assert low < power < high
    assert "which is log(y)" in str(tm.lm("y ~ x", {"x": x[:9], "y": 2 ** x[:9]}).boxcox())


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("log10(crop)", lambda v: 10**v),
        ("log(crop + 1, 3)", lambda v: 3**v - 1),
        ("log1p(crop)", np.expm1),
        ("sqrt(crop)", np.square),
        ("I(100/crop)", lambda v: 100 / v),
    ],
)
def test_the_response_scale(response, inverse):
    fit = tm.lm(f"{response} ~ rain + soil", FARM)
    link, undone = (
        fit.interval(FARM, "prediction", scale=s).to_numpy() for s in ("link", "response")
    )
    close(undone[:, 0], inverse(link[:, 0]))
    close(undone[:, 1:3], np.sort(inverse(link[:, 1:3])))
    close(undone[:, 3], link[:, 3] * abs(inverse(link[:, 0] + 1e-7) - undone[:, 0]) / 1e-7, 1e-5)
    close(fit.evaluate(FARM, scale="response")["mae"], [np.abs(FARM["crop"] - undone[:, 0]).mean()])
    close(
        fit.plot("rain", scale="response").axes[0].collections[0].get_offsets()[:, 1],
        FARM.filter(soil="clay")["crop"],
    )


def test_several_responses_take_one_pass_and_share_their_rows():
    source = Counted.of(FARM)
    fits = tm.lm(
        "cbind(crop, bugs = sqrt(pests)) ~ rain * soil + offset(sun)", source, weights="area"
    )
    assert (list(fits), source.passes) == (["crop", "bugs"], 1)
    for fit, response in zip(fits.values(), ("crop", "sqrt(pests)"), strict=True):
        alone = tm.lm(
            f"{response} ~ rain * soil + offset(sun)", FARM, weights="area", subset="!is.na(pests)"
        )
        same_fit(fit, alone)
        close(fit.residuals(), alone.residuals())


def test_the_model_matrix_and_the_added_variable_plot():
    x = CELLS.model_matrix()
    close(x.to_numpy() @ list(CELLS.coef.values()), CELLS.fitted())
    others = x.drop("rain").to_numpy()
    both = FARM["rain", "crop"].to_numpy()
    left = both - others @ np.linalg.lstsq(others, both)[0]
    close(CELLS.plot_added("rain").axes[0].collections[0].get_offsets(), left, 1e-8)


def test_rows_are_named_by_an_index_or_by_row_names(tmp_path):
    frame = pd.DataFrame(
        {"x": [1, 2, 3, 4, 5, 6, 7], "y": [1, 2.1, 2.9, 9, 5, 6.2, 7]}, list("abcdefg")
    )
    frame.to_csv(tmp_path / "named.csv")
    for data in (frame, tmp_path / "named.csv"):
        fit = tm.lm("y ~ x", data)
        assert 'Row 4 ("d")' in str(fit.diagnose())
        assert fit.plot_diagnostics().axes[0].texts[0].get_text() == "d"
    assert "row_name" not in tm.lm("y ~ x", frame.reset_index()).diagnose().table


def test_compare_keeps_renames_and_stars():
    fits = CELLS, tm.lm("crop ~ rain + sun | plot", FARM, cluster="plot")
    table = tm.compare(
        *fits, keep=["rain", "soil"], drop=["soilsand"], rename={"rain": "Rain"}, stars=[0.5]
    )
    names = [line.split("  ")[0] for line in str(table).splitlines() if line[0] not in " -"]
    assert names[:3] == ["Rain", "soilLoam", "N"]
    assert {"Within R²", "Absorbed: plot", "Clusters"} <= set(names)
    assert "**" not in str(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_every_printout_compiles_as_latex(tmp_path):
    odd = FARM.with_columns(
        g=pl.col("seed").replace("old", '[β-ğı] "a_1" `$5` & 10% \\input{x} #~^')
    )
    fit = tm.lm("crop ~ g * soil + rain", odd)
    printouts = [
        fit.summary(),
        fit.anova("III"),
        fit.diagnose(),
        fit.test("soil"),
        fit.boxcox(),
        fit.drop1(),
    ]
    printouts += [fit.means("g", by="soil"), fit.pairs("g"), tm.compare(fit, caption="50% of $1")]
    for k, printout in enumerate(printouts):
        printout.save(tmp_path / f"{k}.tex")
        assert "| :-- |" in printout.to_markdown()
        assert "<table" in printout.to_html()
    body = "\n\n".join(f"\\input{{{k}}}" for k in range(len(printouts)))
    (tmp_path / "all.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}{body}\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all"],
        cwd=tmp_path,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout[-800:]


def test_the_command_line():
    flags = ["--type", "III", "--means", "soil|seed", "--pairs", "soil", "--json"]
    found = json.loads(timsah("fit", CELLS.formula, REFERENCE / "farm.csv", *flags).stdout)
    close(
        [row["estimate"] for row in found["means"]],
        CELLS.means("soil", by="seed").table["estimate"],
    )
    assert (len(found["pairs"]), found["anova"][0]["term"]) == (3, "(Intercept)")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: CELLS.means("sun"), "no predictor 'sun'"),
        (
            lambda: CELLS.means("soil", at={"seed": "odl"}),
            "not a level of 'seed'. Did you mean 'old'",
        ),
        (lambda: CELLS.pairs("soil", against="peat"), "against gives 'peat'"),
        (lambda: CELLS.pairs("rain"), "only one value"),
        (lambda: CELLS.slopes("soil"), "is a factor"),
        (lambda: tm.lm("noise ~ rain", FARM).boxcox(), "positive response"),
        (lambda: tm.lm("sin(crop) ~ rain", FARM).predict(FARM, scale="response"), "no inverse"),
        (lambda: tm.lm("crop ~ soil + Error(plot)", FARM), r"\| subject"),
        (lambda: tm.lm("crop ~ rain", FARM, contrasts={"rain": "sum"}), "not a factor"),
        (lambda: tm.lm("crop ~ rain", FARM, subset="c(1, -2)"), "one sign"),
        (lambda: tm.lm("crop ~ rain", FARM, subset="-c(1, 999)"), "names row 999"),
        (lambda: tm.compare(CELLS, keep=["rian"]), "Did you mean 'rain'"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(tm.TimsahError, match=words):
        call()
