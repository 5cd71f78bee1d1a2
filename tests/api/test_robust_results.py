import json
import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from support import MISTYPED, close, timsah

import timsah as tm
from timsah.estimators.quantile import solution
from timsah.estimators.robust import reweighting

FORMULA = "crop ~ poly(rain, 2) + soil + sun + pests + offset(noise)"
MAKERS = {
    "rlm": lambda data, **given: tm.rlm(FORMULA, data, psi="bisquare", **given),
    "rq": lambda data, **given: tm.rq(FORMULA, data, 0.3, se="ker", **given),
    "rq of a list": lambda data, **given: tm.rq(FORMULA, data, [0.3, 0.6], **given),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_every_source_gives_the_same(make, tmp_path, monkeypatch):
    data = pl.concat([MISTYPED] * 30).with_columns(pl.col("crop") + pl.int_range(pl.len()).sin())
    expected = make(data, weights="area")
    monkeypatch.setattr(solution, "WHOLE_ROWS", 0)
    monkeypatch.setattr(reweighting, "WRITTEN_ENTRIES", 0)
    data.write_csv(path := tmp_path / "d.csv", separator=";", decimal_comma=True)
    for source in (path, data.lazy(), dd.from_pandas(data.to_pandas(), npartitions=3)):
        fit = make(source, weights="area")
        close(fit.tidy()["estimate", "std_error"], expected.tidy()["estimate", "std_error"], 1e-7)
        close(fit.residuals(), expected.residuals(), 1e-6, 1e-7)


def test_a_saved_fit_is_whole(make, tmp_path):
    fit = make(MISTYPED, weights="area")
    fit.save(path := tmp_path / "fit.json")
    for again in (tm.load(path), pickle.loads(pickle.dumps(fit))):
        assert type(again) is type(fit)
        assert repr(again) == repr(fit)
        assert again.tidy().equals(fit.tidy())
        assert again.glance().equals(fit.glance())
        assert again.interval(MISTYPED).equals(fit.interval(MISTYPED))
        assert again.augment(MISTYPED).equals(fit.augment(MISTYPED))
    tm.load(path).report(page := tmp_path / "page.html", lang="tr")
    assert "poly(rain, 2)1" in page.read_text("utf-8")


def test_tests_use_the_estimators_own_errors(make):
    fit = make(MISTYPED)
    row = fit.tidy().filter(term="sun")
    close(fit.test("sun = 0").table["statistic"], row["statistic"] ** 2)
    close(fit.estimate("2*sun")["std_error"], 2 * row["std_error"])
    close(fit.fitted(), fit.predict(MISTYPED))
    with pytest.raises(tm.TimsahError, match="two quantiles"):
        fit.interval(MISTYPED, "prediction")


def test_a_list_of_tau_is_its_single_fits():
    fits, single = (
        tm.rq("crop ~ rain", MISTYPED, np.arange(1, 4) * 0.1),
        tm.rq("crop ~ rain", MISTYPED, 0.3),
    )
    assert list(fits) == [0.1, 0.2, 0.3]
    assert fits.tidy().filter(tau=0.3).drop("tau").equals(single.tidy())
    close(fits.predict(MISTYPED)[:, 2], single.predict(MISTYPED))
    close(fits.evaluate(MISTYPED)["mean_loss"] * len(MISTYPED), fits.glance()["loss"])
    text = str(tm.compare(tm.lm("crop ~ rain", MISTYPED), tm.rlm("crop ~ rain", MISTYPED), fits))
    assert "Huber" in text
    assert "tau = 0.2" in text


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda: tm.rq("crop ~ rain", MISTYPED), "rain is 1 higher, the median of crop is"),
        (lambda: tm.rq("log(crop) ~ rain", MISTYPED, 0.31), "the 0.31 quantile of crop is"),
        (lambda: tm.rlm("crop ~ rain", MISTYPED), "crop is typically"),
    ],
)
def test_a_report_says_what_was_fitted(fit, words, tmp_path):
    fit().report(page := tmp_path / "page.html")
    text = page.read_text("utf-8")
    assert words in text
    assert "on average" not in text
    assert "R²" not in text


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_the_figures():
    fit, fits = tm.rlm("crop ~ rain", MISTYPED), tm.rq("crop ~ rain", MISTYPED, [0.21, 0.81])
    [axes] = fit.plot().axes
    assert legend(axes) == ["Robust fit", "Least squares", "Weight under ½"]
    assert len(axes.collections[1].get_offsets()) == (fit.augment()["robust_weight"] < 0.5).sum()
    [axes] = fits.plot().axes
    x, y = axes.lines[0].get_data()
    close(y, fits[0.81].predict({"rain": x}))
    close(
        fits.plot_coef("rain").axes[0].lines[1].get_ydata(), [c["rain"] for c in fits.coef.values()]
    )


def test_two_fits_share_axes():
    axes = Figure().add_subplot()
    tm.lm("crop ~ rain", MISTYPED).plot(ax=axes, color="green", label="mean")
    tm.rq("crop ~ rain", MISTYPED).plot(ax=axes, color="black", label="$median$")
    assert legend(axes) == ["mean", r"\$median\$"]
    assert [line.get_color() for line in axes.lines] == ["green", "black"]


def test_every_figure_takes_a_colour_and_a_label():
    fit, descent = tm.lm("crop ~ rain", MISTYPED), tm.descend("crop ~ rain", MISTYPED)
    drawers = [
        fit.plot_cost,
        fit.plot_diagnostics,
        descent.plot,
        tm.rq("crop ~ rain", MISTYPED, [0.3]).plot_coef,
    ]
    for draw in [*drawers, lambda **look: tm.plot_descents(descent, **look)]:
        assert "mine" in legend(draw(color="green", label="mine").axes[0])
        with pytest.raises(tm.TimsahError, match="color cannot be"):
            draw(color="greem")


@pytest.mark.parametrize(
    ("function", "given", "cause"),
    [
        *(
            (tm.rq, {"tau": tau}, "tau")
            for tau in (0, 1, 1e-15, 1 - 1e-16, 50, np.nan, "0.5", [], [0.5, None], None)
        ),
        (tm.rq, {"se": "boot"}, "'nid', 'ker'"),
        (tm.rlm, {"psi": "hampel"}, "'huber', 'bisquare'"),
        *((tm.rlm, {"k": k}, "k must be") for k in (0, -1, np.inf, np.nan, "2")),
        *((f, {"data": MISTYPED.head(2)}, "more rows than") for f in (tm.rlm, tm.rq)),
        *((f, {"formula": "crop ~ rain | plot"}, "cannot absorb") for f in (tm.rlm, tm.rq)),
    ],
)
def test_bad_input(function, given, cause):
    with pytest.raises(tm.TimsahError, match=cause):
        function(**{"formula": "crop ~ rain", "data": MISTYPED} | given)


def test_the_command_line(tmp_path):
    MISTYPED.write_csv(data := tmp_path / "d.csv")
    model, fits = tmp_path / "m.json", tm.rq("crop ~ rain", data, [0.21, 0.81])
    done = timsah("rq", "crop ~ rain", data, "--tau", "0.21,0.81", "--json", "--save", model)
    assert json.loads(done.stdout)["glance"] == fits.glance().to_dicts()
    predicted = pl.read_csv(timsah("predict", model, data).stdout.encode())
    assert predicted.columns == ["fit_0.21", "fit_0.81"]
    close(predicted, fits.predict(data))
    assert "only least squares" in timsah("extend", model, data).stderr
    done = timsah("rlm", "crop ~ rain", data, "--k", "2")
    assert done.stdout.strip() == str(tm.rlm("crop ~ rain", data, k=2).summary()).strip()
