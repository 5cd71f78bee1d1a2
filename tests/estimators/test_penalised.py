"""Penalised fits against their optimality conditions, and cross-validation against refitting."""

import json
from unittest import mock

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FARM, Counted, batches_of, close, timsah, values

import timsah as tm
from timsah.matrix import splits

FOLDED = FARM.with_columns(fold=pl.int_range(pl.len()) * 7 % 5)
WIDE = "crop ~ (rain + sun + soil)^2 + noise + pests"


def violation(x, y, w, coef, penalty, mix, free=()):
    """How far coefficients are from the conditions of the minimum, in standard units."""
    w = w / w.sum()
    sx, sy = np.sqrt(w @ (x - w @ x) ** 2), np.sqrt(w @ (y - w @ y) ** 2)
    resid, used = y - coef[0] - x @ coef[1:], np.ptp(x, axis=0) > 0
    assert not coef[1:][~used].any()
    amounts = np.where(np.isin(np.arange(len(sx)), free), 0, penalty)[used]
    b = (coef[1:] * sx)[used]
    pull = (w * resid) @ (x - w @ x)[:, used] / sx[used] - amounts * (1 - mix) * b / sy
    gaps = np.where(b != 0, np.abs(pull - amounts * mix * np.sign(b)), np.abs(pull) - amounts * mix)
    return max(gaps.max(), abs(w @ resid)) / sy


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(60, 5), (12, 30), (200, 130)]),
    st.sampled_from([0, 0.9, 0.99999]),
    st.sampled_from([1, 1, 0.5, 0.01, 0]),
    st.booleans(),
)
def test_the_whole_path_is_optimal(seed, shape, correlation, mix, has_free):
    rng = np.random.default_rng(seed)
    x = (
        rng.normal(size=shape) * (1 - correlation) ** 0.5
        + rng.normal(size=(shape[0], 1)) * correlation**0.5
    )
    x[:, 2], x[:, 3] = -x[:, 1], 7.0
    y, w = x[:, :5] @ rng.normal(size=5) + rng.normal(size=shape[0]), rng.uniform(0.1, 2, shape[0])
    x = x * 10.0 ** rng.integers(-3, 4, shape[1]) + 5
    data = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}
    fit = tm.lasso("y ~ .", data, mix=mix, weights=w, folds=2, free=["x0"] * has_free)
    rows = [(row[0], row[4:]) for row in fit.path.rows()[::9]] + [
        (0.0123, values(fit.update(penalty=0.0123)))
    ]
    assert max(violation(x, y, w, np.array(c), p, mix, [0] * has_free) for p, c in rows) < 1e-8
    assert mix < 0.001 or fit.path["nonzero"][0] == has_free


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    "formula", [WIDE, "crop ~ rain + sun + noise | plot", "crop ~ 0 + soil + rain"]
)
def test_the_curve_is_that_of_refitting_each_fold(formula):
    options, data = {"mix": 0.7, "grid": [3, 0.3, 0], "weights": "area"}, FOLDED.drop_nulls()
    with batches_of(33):
        path = tm.lasso(formula, data, folds="fold", **options).path
    for penalty, _, mse, se, *_ in path.rows():
        each = []
        for (k,), held in data.group_by("fold"):
            fit = tm.lasso(formula, data.filter(pl.col("fold") != k), penalty=penalty, **options)
            errors = (held["crop"] - fit.predict(held)) ** 2
            each.append((np.average(errors, weights=held["area"]), held["area"].sum()))
        errors, weights = np.array(each).T
        close(
            [mse, se**2],
            [np.average(errors, weights=weights), np.cov(errors, aweights=weights, ddof=0) / 4],
        )
    close(path.row(-1)[4:], values(tm.lm(formula, data, weights="area")))


def test_one_pass_and_the_same_folds_from_any_source(tmp_path):
    source = Counted.of(FARM)
    expected = tm.lasso(WIDE, source, seed=3).path
    assert source.passes == 1
    assert not expected.equals(tm.lasso(WIDE, FARM, seed=4).path)
    FARM[:47].write_csv(tmp_path / "a.csv"), FARM[47:].write_parquet(tmp_path / "b.parquet")
    for data in (tmp_path, FARM.lazy(), dd.from_pandas(FARM.to_pandas(), 7)):
        with batches_of(13):
            close(tm.lasso(WIDE, data, seed=3).path, expected, 1e-8)
    with mock.patch.object(splits, "MOST_ENTRIES", 200):
        close(tm.lasso(WIDE, FARM, seed=3).path, expected, 1e-8)


def test_offsets_and_units_cost_no_digits():
    far = FARM.with_columns(pl.col("dose") + 1.7e12, pl.col("sun") * 1e-120, pl.col("crop") * 1e100)
    near, moved = (tm.lasso("crop ~ dose + sun + rain", data).path for data in (FARM, far))
    close(
        moved["dose", "sun", "rain"],
        near["dose", "sun", "rain"].to_numpy() * [1e100, 1e220, 1e100],
        1e-9,
    )


@pytest.mark.parametrize("penalty", ["1se", 0.2])
def test_a_saved_fit_keeps_its_path(penalty, tmp_path):
    fit = tm.lasso(WIDE, FARM, penalty=penalty, free="soil")
    fit.save(tmp_path / "fit.json")
    saved = tm.load(tmp_path / "fit.json")
    assert (saved.coef, str(saved.summary())) == (fit.coef, str(fit.summary()))
    assert saved.path.equals(fit.path)
    for other in ("min", 0.05):
        close(
            saved.update(penalty=other).predict(FARM),
            tm.lasso(WIDE, FARM, penalty=other, free="soil").predict(FARM),
        )
    assert (
        saved.plot_path().axes[0].get_xscale()
        == saved.plot_validation().axes[0].get_xscale()
        == "log"
    )


def test_it_has_what_every_estimator_has(visit):
    fit = tm.lasso(WIDE, FARM, penalty="1se")
    assert 0 in values(fit)
    close(
        fit.augment()["fitted", "resid"].sum_horizontal(),
        FARM["crop"].to_numpy() + 0 * fit.fitted(),
    )
    close(fit.evaluate(FARM)["r_squared"], fit.glance()["r_squared"])
    assert "Lasso" in str(tm.compare(tm.lm(WIDE, FARM), fit))
    assert fit.plot().axes and fit.plot_coef().axes  # noqa: PT018
    text = visit(fit).inner_text("main")
    assert "within one standard error" in text
    assert "p-value" not in text


def by_refitting(make, data, folds):
    misses = [
        held["crop"] - make(data.filter(folds != k)).predict(held)
        for k in set(folds)
        if len(held := data.filter(folds == k))
    ]
    return np.sqrt(np.mean(np.concatenate(misses) ** 2))


@pytest.mark.parametrize(
    "make",
    [
        lambda data: tm.lm("crop ~ rain * soil + offset(sun)", data),
        lambda data: tm.lm("crop ~ rain | plot + seed", data),
        lambda data: tm.rlm("crop ~ rain + soil", data),
        lambda data: tm.rq("crop ~ rain + sun", data, 0.43),
        lambda data: tm.ridge("crop ~ rain + soil", data, penalty=2),
    ],
)
def test_cross_validation_is_refitting(make):
    found = tm.cross_validate(make(FOLDED), folds="fold")
    close(found["rmse"], [by_refitting(make, FOLDED, FOLDED["fold"])], 1e-7)


def test_models_share_their_rows_and_folds():
    small, large = (tm.lm(formula, FARM) for formula in ("crop ~ rain", "crop ~ rain + pests"))
    together = tm.cross_validate(small, large, names=[1, 2])
    close(together["rmse"][:1], tm.cross_validate(small.update(subset="!is.na(pests)"))["rmse"])
    assert len(together.plot().axes[0].get_xticklabels()) == 2


@pytest.mark.parametrize(
    "formula", ["crop ~ rain + g", "crop ~ rain + C(g, contr.sum)", "crop ~ rain | g"]
)
def test_a_level_of_one_fold_gets_the_average_effect(formula):
    data = FARM[:30].with_columns(
        g=pl.when(pl.int_range(30) == 4).then(pl.lit("alone")).otherwise("seed")
    )
    fit, misses = tm.lm(formula, data, weights="area"), []
    for k in range(30):
        rest = data[[j for j in range(30) if j != k]]
        other = tm.lm("crop ~ rain + g", rest, weights="area")
        new = rest.with_columns(rain=data["rain"][k]) if k == 4 else data[[k] * 29]
        misses.append(data["crop"][k] - np.average(other.predict(new), weights=rest["area"]))
    for folds in ("loo", 30):
        with pytest.warns(tm.TimsahWarning, match="average effect"):
            found = tm.cross_validate(fit, folds=folds)["rmse"]
        close(found**2, [np.average(np.square(misses), weights=data["area"])])


def test_the_command_line(tmp_path):
    FARM.write_csv(data := tmp_path / "farm.csv")
    model, formula = tmp_path / "model.json", "log(crop) ~ log(rain) + soil"
    printed = timsah(
        "ridge", formula, data, "--grid", "1,0.01", "--folds", "5", "--save", model
    ).stdout
    fit = tm.ridge(formula, FARM, grid=[1, 0.01], folds=5)
    assert timsah("show", model).stdout.partition("Penalty")[2] == printed.partition("Penalty")[2]
    scores = json.loads(timsah("evaluate", model, data, "--scale", "response", "--json").stdout)
    close([*scores.values()], fit.evaluate(FARM, scale="response").row(0))
    for bad in (0, -1):
        (new := tmp_path / "new.csv").write_text(f"id,rain,soil\na,3,clay\n\nb,{bad},clay\n")
        failed = timsah("predict", model, new).stderr
        assert "new.csv, line 4: log(rain) is" in failed
        assert "--invalid nan" in failed
    timsah(
        "predict",
        model,
        new,
        "--invalid",
        "nan",
        "--keep",
        "all",
        "-o",
        out := tmp_path / "out.csv",
    )
    assert pl.read_csv(out).select("id", pl.col("fit").is_nan()).rows() == [
        ("a", False),
        ("b", True),
    ]
    assert timsah("lasso", formula, data, "--mix", "2").stderr.startswith("timsah: --mix must")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": -1}, "not negative"),
        ({"grid": [1, -1]}, "not negative"),
        ({"mix": 1.5}, "from 0"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 500}, "more folds"),
        ({"folds": "pests"}, "fold 'pests' is missing"),
        ({"folds": "year > 0"}, "one fold"),
        ({"free": ["rian"]}, "Did you mean 'rain'"),
        ({"alpha": 1}, "penalty="),
    ],
)
def test_bad_input_names_its_cause(options, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lasso("crop ~ rain + sun", FARM, **options)


def _line(seed=0, rows=60):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return {"x": x, "z": z, "y": 5 + 2 * x + noise, "g": np.resize(list("abc"), rows)}


def test_free_terms_are_taken_out_exactly_at_any_offset():
    data = _line()
    near = tm.lasso("y ~ g + x + z", data, free="g", penalty=0.01)
    far = tm.lasso("y ~ 0 + g + I(x + 1.7e9) + z", data, free="g", penalty=1e-12)
    assert far.coef["I(x + 1.7e+09)"] == pytest.approx(near.update(0).coef["x"], rel=1e-6)
    ones = tm.lasso("y ~ 0 + one + x", data | {"one": np.ones(60)}, free="one", penalty=1e-9)
    assert list(ones.coef.values()) == pytest.approx(list(tm.lm("y ~ x", data).coef.values()))


@pytest.mark.parametrize("formula", ["y ~ x + z + twin", "y ~ 0 + x + z + twin"])
def test_the_later_of_two_equal_columns_is_dropped(formula):
    for seed in range(95, 101):
        data = _line(seed, 50)
        data |= {"x": data["x"] + 100, "twin": data["x"] + 100, "z": data["z"] + 100}
        assert not tm.lasso(formula, data).path["twin"].to_numpy().any()


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_errors_are_compared_at_any_scale(scale):
    data = _line()
    scaled = data | {"y": data["y"] * scale}
    slopes = [tm.lasso("y ~ x + z", each).coef["x"] for each in (data, scaled)]
    assert slopes[1] / scale == pytest.approx(slopes[0])
    for folds in (5, "loo"):
        a, b = (tm.cross_validate(tm.lm("y ~ x", each), folds=folds) for each in (data, scaled))
        assert b["rmse"][0] / scale == pytest.approx(a["rmse"][0])


def test_validation_notices_other_rows_and_ignores_offsets():
    data = _line()
    fit, lazy = tm.lm("y ~ x", data), tm.lasso("y ~ x + z", data, penalty=0.1)
    shifted = tm.cross_validate([tm.lm("y ~ x + offset(100 * x)", data), fit])["r_squared"]
    assert shifted[0] == pytest.approx(tm.cross_validate(fit)["r_squared"][0])
    with pytest.raises(tm.TimsahError, match="different orders"):
        tm.cross_validate(fit, tm.lm("y ~ x", pl.DataFrame(data).sort("z")))
    data["x"][:] = data["z"][::-1]
    with pytest.raises(tm.TimsahError, match="has changed"):
        lazy.update(penalty="min")


def test_a_constant_response_and_extreme_penalties():
    data = _line()
    assert np.isnan(tm.lasso("y ~ x + z", data | {"y": np.full(60, 0.1)}).glance()["r_squared"][0])
    assert tm.lasso("y ~ x", data, penalty=5e-324).coef == pytest.approx(tm.lm("y ~ x", data).coef)
    assert tm.lasso("I(y * 1e-10) ~ x", data, penalty=1e308).coef["x"] == 0
