import json
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REFERENCE, ROOT, batches_of, close, formula_of, same_fit, values

import timsah as tm
from timsah.base import folds, limits

PANELS = json.loads((REFERENCE / "panels.json").read_text(encoding="utf-8"))
WAGES = (
    pl.read_csv(ROOT / "examples/wages.csv")
    .filter(pl.int_range(1, pl.len() + 1) % 7 != 0)
    .with_columns(area=(pl.col("firm") % 4).replace_strict(dict(enumerate("abcd"))))
)
pytestmark = pytest.mark.filterwarnings("ignore::timsah.TimsahWarning")


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("case", PANELS["fits"], ids=formula_of)
def test_fixest_agrees(case, tmp_path, monkeypatch):
    monkeypatch.setattr(folds, "_CHEAP", 1000)
    options = {key: case[key] for key in ("cluster", "vcov", "weights") if key in case}
    with batches_of(150):
        fit = tm.lm(case["formula"], WAGES.sample(fraction=1, shuffle=True, seed=1), **options)
    assert sorted(fit.coef) == sorted(case["terms"])
    table = fit.tidy()[[list(fit.coef).index(term) for term in case["terms"]]]
    close(table["estimate", "std_error", "p_value"], case["table"], 1e-5, 1e-12)
    if "strengths" in case:
        close(fit.diagnose().table["statistic"][:-2], case["strengths"], 1e-6)
    fit.save(tmp_path / "fit.json")
    loaded = tm.load(tmp_path / "fit.json")
    assert loaded.tidy().equals(fit.tidy())
    assert repr(loaded) == repr(fit)
    close(loaded.predict(WAGES), fit.predict(WAGES))


def panel(seed, rows, sizes, islands):
    """Factors a, b and c, whose levels fall apart into islands."""
    rng = np.random.default_rng(seed)
    island = rng.integers(0, islands, rows)
    data = {n: island * 100 + rng.integers(0, k, rows) for n, k in zip("abc", sizes, strict=True)}
    data |= {name: rng.normal(size=rows) for name in "xzy"}
    data |= {"t": 2000.0 + rng.integers(0, 4, rows), "w": rng.uniform(0.1, 3, rows)}
    data["w"][:2] = 0
    return pl.DataFrame(data).with_columns(
        nest=pl.col("b") // 2, g=pl.col("z") > 0, d=pl.col("b") - pl.col("c")
    )


ABSORBED = {
    "a + b": "factor(a) + factor(b)",
    "a + b + c": "factor(a) + factor(b) + factor(c)",
    "b + nest + a": "factor(a) + factor(b)",
    "b + c + d": "factor(b) + factor(c) + factor(d)",
    "a[t]": "factor(a) / t",
    "a[t] + t": "factor(a) / t + factor(t)",
    "a + b[t, z]": "factor(a) + factor(b) / (t + z)",
    "a[t] + b[t]": "factor(a) / t + factor(b) / t",
    "a^c + b^c + a^b": "interaction(a, c) + interaction(b, c) + interaction(a, b)",
}


@pytest.mark.parametrize("absorbed", ABSORBED)
@settings(max_examples=6)
@given(
    st.integers(0, 1000),
    st.tuples(st.integers(2, 12), st.integers(3, 7), st.integers(2, 4)),
    st.integers(1, 3),
    st.sampled_from([None, "w"]),
)
def test_absorbing_equals_the_model_spelt_out(absorbed, seed, sizes, islands, weights):
    data, new = panel(seed, 150, sizes, islands), panel(seed + 1, 40, sizes, islands)
    new = new.with_columns(pl.col("b").reverse()).with_columns(nest=pl.col("b") // 2)
    fit = tm.lm(f"y ~ x + C(g, contr.sum) | {absorbed}", data, weights=weights)
    whole = tm.lm(f"y ~ x + C(g, contr.sum) + {ABSORBED[absorbed]}", data, weights=weights)
    assert fit.glance()["df_residual"][0] == whole.glance()["df_residual"][0]
    close(fit.fitted()[2:], whole.fitted()[2:], 1e-8, 1e-9)
    close(fit.augment()["hat"][2:], whole.augment()["hat"][2:], 1e-7, 1e-9)
    close(fit.predict(new, unseen="nan"), whole.predict(new, unseen="nan"), 1e-7, 1e-7)
    if fit.glance()["df_residual"][0] > 10:
        for kind in ("classical", "HC1"):
            a, b = (each.update(vcov=kind).tidy().filter(term="x") for each in (fit, whole))
            close(a[:, 1:3], b[:, 1:3], 1e-8)


def movers(workers, firms, reach):
    rng = np.random.default_rng(0)
    worker = np.arange(workers).repeat(4)
    firm = (worker * firms // workers + rng.integers(0, reach, worker.size)) % firms
    x, exact = rng.normal(size=worker.size), np.sin(worker) + np.cos(firm / 9)
    return {
        "worker": worker,
        "firm": firm,
        "year": np.arange(x.size) % 4,
        "x": x,
        "y": exact + 2 * x,
    }


@pytest.mark.parametrize("count", [5, 6, 7, 8, 15])
@pytest.mark.parametrize("absorbed", ["a + b", "a[t]"])
def test_robust_errors_at_widths_around_a_vector_register(absorbed, count):
    rng = np.random.default_rng(count)
    extra = {f"x{k}": rng.normal(size=150) for k in range(count)}
    data = panel(count, 150, (6, 4, 3), 1).with_columns(pl.DataFrame(extra))
    start = "y ~ " + " + ".join(extra)
    for ending in ("", " | x ~ z"):
        ours = tm.lm(f"{start} | {absorbed}{ending}", data, vcov="HC1")
        spelt = tm.lm(f"{start} + {ABSORBED[absorbed]}{ending}", data, vcov="HC1")
        rows = pl.col("term").is_in(list(extra))
        close(ours.tidy().filter(rows)["std_error"], spelt.tidy().filter(rows)["std_error"])


def test_a_long_chain_of_firms_keeps_its_digits():
    data = movers(30_000, 6000, 3)
    data["z"] = 1e6 + data["firm"] + data["worker"]
    fit = tm.lm("y ~ x + z | worker + firm + year", data)
    assert values(fit) == pytest.approx([2, np.nan], rel=1e-13, nan_ok=True)
    close(fit.predict(data), data["y"], 0, 1e-9)
    sets = 120_000 - fit.glance()["df_residual"][0] - 1 - 30_000 - 6000 - 3
    assert sets == -1


def test_leverages_have_a_limit_and_the_rest_works_beyond_it(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "COLUMNS", 20)
    fit = tm.lm("wage ~ hours | worker + firm", WAGES)
    with pytest.raises(tm.TimsahError, match="HC1 and clustered errors need none"):
        fit.update(vcov="HC3")
    with pytest.warns(tm.TimsahWarning, match="hat"):
        table = fit.augment()
    close(table["resid"], fit.residuals())
    assert table["hat"].is_nan().all()
    fit.report(tmp_path / "page.html")
    assert "Breusch-Pagan" in str(fit.diagnose())


def test_effects_with_slopes_add_up_and_rows_can_be_added():
    formula = "wage ~ hours | worker[year] + firm"
    fit = tm.lm(formula, WAGES)
    effect = {(factor, int(level)): value for factor, level, value in fit.effects().rows()}
    parts = [
        effect["worker", w] + effect["worker[year]", w] * year + effect["firm", f]
        for w, year, f in WAGES["worker", "year", "firm"].rows()
    ]
    close(fit.coef["hours"] * WAGES["hours"].to_numpy() + parts, fit.fitted(), 1e-9)
    same_fit(tm.lm(formula, WAGES[:500]).extend(WAGES[500:]), fit, 1e-9)


def test_a_row_that_joins_two_sets_has_no_prediction():
    data = panel(0, 100, (4, 3, 2), 2)
    fit, new = tm.lm("y ~ x | a + b", data), {"x": [0, 0], "a": [0, 0], "b": [1, 101]}
    with pytest.warns(tm.TimsahWarning, match="nothing connected"):
        assert np.isnan(fit.predict(new)).tolist() == [False, True]


@pytest.mark.parametrize(
    "errors", [{"vcov": "classical"}, {"vcov": "HC3"}, {"vcov": "NW", "lags": 2}]
)
def test_two_stages_equal_the_textbook_formula(errors):
    data = WAGES.with_columns(pl.when(pl.col("worker") != 9).then("distance"))
    with batches_of(200):
        fit = tm.lm("wage ~ covered | hours ~ distance + area", data, **errors)
    rows = data.drop_nulls()
    x, y = fit.model_matrix().drop_nans().to_numpy(), rows["wage"].to_numpy()
    z = tm.lm("wage ~ covered + distance + area", rows).model_matrix().to_numpy()
    fitted = z @ np.linalg.lstsq(z, x)[0]
    bread, n = np.linalg.inv(fitted.T @ fitted), len(y)
    resid = y - x @ (beta := bread @ fitted.T @ y)
    scores, gaps = fitted * resid[:, None], np.abs(np.subtract.outer(range(n), range(n)))
    shrunk = scores / (1 - (fitted @ bread * fitted).sum(axis=1, keepdims=True))
    meat = {
        "classical": fitted.T @ fitted * (resid @ resid) / (n - 3),
        "HC3": shrunk.T @ shrunk,
        "NW": scores.T @ np.maximum(1 - gaps / 3, 0) @ scores * n / (n - 3),
    }[errors["vcov"]]
    close(values(fit), beta)
    close(fit.vcov(), bread @ meat @ bread, 1e-8)
    close(fit.predict(rows["covered", "hours"]), x @ beta)
    [(name, stage)] = fit.first_stage().items()
    same_fit(stage, tm.lm(f"{name} ~ distance + area + covered", data, **errors))
    close(stage.test("distance", "area").table["statistic"], fit.diagnose().table["statistic"][:1])


def test_an_instrumented_fit_can_change_and_has_a_first_stage_for_each_level():
    fit = tm.lm("wage ~ covered | hours ~ distance + voucher", WAGES)
    assert (
        fit.update(". ~ . + year").formula == "wage ~ covered + year | hours ~ distance + voucher"
    )
    same_fit(
        fit.update(". ~ 1 | firm"), tm.lm("wage ~ 1 | firm | hours ~ distance + voucher", WAGES)
    )
    same_fit(tm.lm(fit.formula, WAGES[:300]).extend(WAGES[300:]), fit)
    stages = tm.lm("wage ~ 1 | cut(hours, 3) ~ distance + voucher", WAGES).first_stage()
    assert [round(sum(stage.fitted())) for stage in stages.values()] == [
        int(column.sum()) for column in tm.lm("wage ~ cut(hours, 3)", WAGES).model_matrix()[:, 1:]
    ]


def test_weak_instruments_and_a_mended_covariance_are_told():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        weak = tm.lm("wage ~ 1 | hours ~ covered", WAGES)
        mended = tm.lm("log(wage) ~ hours + i(year) + area", WAGES, cluster=["area", "year"])
    assert "are weak for 'hours'" in str(caught[0].message)
    assert "are weak" in str(weak.summary())
    assert "not positive semi-definite" in str(mended.summary())
    assert np.linalg.eigvalsh(mended.vcov()).min() > -1e-15


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (
            "wage ~ 1 | hours + covered ~ distance",
            "fewer instruments.*'distance'.*'hours', 'covered'",
        ),
        ("wage ~ distance | hours ~ I(2 * distance)", "explained entirely by the other columns"),
        ("wage ~ 1 | worker | hours ~ covered", "'covered' is explained.*absorbed factors"),
        ("wage ~ hours | hours ~ distance", "both endogenous and exogenous"),
        ("wage ~ hours ~ distance", "comes after '\\|'"),
        ("wage ~ hours | I(wage / 7 + distance)", "write 'y ~ x \\| d ~"),
        ("wage ~ hours | worker | firm", "joined by '\\+'"),
        ("wage ~ hours[1]", "use subset"),
        ("wage ~ i(year, covered, ref = 1999)", "level '1999'"),
    ],
)
def test_bad_input_names_its_cause(formula, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm(formula, WAGES)


def test_what_holds_only_for_least_squares_is_refused_with_instruments():
    fit = tm.lm(formula := "wage ~ covered | hours ~ distance", WAGES)
    calls = [fit.anova, fit.drop1, fit.vif, fit.cost, fit.boxcox, fit.plot_diagnostics]
    calls += [lambda f=f: f(fit) for f in (tm.step, tm.cross_validate)]
    calls += [
        lambda f=f: f(formula, WAGES) for f in (tm.rlm, tm.rq, tm.lasso, tm.descend, tm.rolling)
    ]
    for call in calls:
        with pytest.raises(tm.TimsahError, match="with instruments"):
            call()


def test_an_event_study_is_drawn_with_its_reference():
    fit = tm.lm("log(wage) ~ hours + i(year, covered, ref = 2004) | worker + year", WAGES)
    _, dots, reference = fit.plot_coef().axes[0].lines
    assert dots.get_xdata().tolist() == [2001, 2002, 2003, 2005, 2006, 2007, 2008]
    close(dots.get_ydata(), values(fit)[1:])
    assert reference.get_xydata().tolist() == [[2004, 0]]


@pytest.mark.parametrize("lang", ["en", "tr"])
def test_the_report_of_two_stages(visit, lang):
    fit = tm.lm(
        "log(wage) ~ covered | firm + year | hours ~ distance", WAGES, cluster="firm + year"
    )
    text = visit(fit, lang=lang).inner_text("body")
    assert {"en": "First-stage F for hours", "tr": "birinci aşama"}[lang] in text


@pytest.mark.parametrize("absorbed", ["a + b", "a[t] + b[t]", "a + b + c"])
@pytest.mark.parametrize("spread", [4, 7])
def test_very_uneven_weights_keep_the_rank(absorbed, spread):
    for seed in range(4):
        weights = 10 ** np.random.default_rng(seed).uniform(-spread, spread, 60)
        data = panel(seed, 60, (8, 5, 3), 1).with_columns(w=weights)
        fit = tm.lm(f"y ~ x | {absorbed}", data, weights="w")
        whole = tm.lm(
            f"y ~ x + {ABSORBED[absorbed]}", data.with_columns(pl.col("t") - 2000), weights="w"
        )
        assert fit.glance()["df_residual"][0] == whole.glance()["df_residual"][0]
        close(fit.predict(data), whole.fitted(), 1e-7, 1e-7)


def test_one_heavy_row_among_many_levels():
    data = movers(3000, 2500, 400)
    data["w"] = np.where(np.arange(12_000) == 5, 1e10, 1.0)
    assert tm.lm("y ~ x | worker + firm", data, weights="w").coef["x"] == pytest.approx(2, 1e-10)


def test_leverages_ignore_the_offset_of_an_absorbed_slope():
    data = panel(0, 150, (8, 5, 3), 1)
    near, far = (
        tm.lm("y ~ x + factor(c) | a[t] + b", data.with_columns(pl.col("t") + offset), vcov="HC3")
        for offset in (0, 1.7e9)
    )
    close(far.tidy()[:, 1:], near.tidy()[:, 1:], 1e-7)


def test_a_mended_covariance_keeps_its_small_variances():
    errors = [
        tm.lm(f"wage ~ I(hours * {size}) + i(year) + area", WAGES, cluster="area + year")
        .tidy()["std_error"]
        .to_numpy()
        for size in (1e5, 1e12)
    ]
    close(errors[1] * np.where(np.arange(12) == 1, 1e7, 1), errors[0], 1e-5)


def test_means_along_an_absorbed_factor_are_refused():
    fit = tm.lm("wage ~ i(year, covered, ref = 2004) | worker + year", WAGES)
    with pytest.raises(tm.TimsahError, match="absorbed"):
        fit.means("year")
    gaps = fit.pairs("covered", by="year", at={"covered": [1, 0]}).table["estimate"]
    close(np.delete(gaps, 3), values(fit))
