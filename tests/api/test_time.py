import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REFERENCE, ROOT, batches_of, close, same_fit, timsah, values

import timsah as tm
from timsah.numerics import windows

PANELS = json.loads((REFERENCE / "panels.json").read_text(encoding="utf-8"))
VISITORS = pl.read_csv(ROOT / "examples/visitors.csv", try_parse_dates=True)


def gappy(seed=0, units=5, times=14):
    rng = np.random.default_rng(seed)
    unit, time = np.indices((units, times)).reshape(2, -1)
    data = {"id": unit, "t": time, "w": rng.uniform(0.5, 2, unit.size)}
    data |= {name: rng.normal(size=unit.size) for name in "xzy"}
    return pl.DataFrame(data).sample(fraction=0.85, shuffle=True, seed=seed)


def shifted(data, column, steps):
    earlier = data.select("id", pl.col("t") + steps, shifted=column)
    return data.join(earlier, on=["id", "t"], how="left", maintain_order="left")["shifted"]


@given(st.integers(0, 100), st.integers(3, 80))
def test_lags_equal_a_join_on_the_time(seed, batch):
    data = gappy(seed)
    made = data.with_columns(
        a=shifted(data, "y", 1), b=shifted(data, "x", -2), c=pl.col("z") - shifted(data, "z", 1)
    )
    with batches_of(batch):
        fit = tm.lm("y ~ lag(y) + lead(x, 2) + diff(z)", data, time="t", unit="id", subset="t != 4")
        found = fit.predict(data)
    expected = tm.lm("y ~ a + b + c", made, subset="t != 4")
    close(fit.tidy()[:, 1:], expected.tidy()[:, 1:])
    close(found, expected.predict(made))


def test_lags_cross_files_nest_and_are_saved(tmp_path):
    for k in range(3):
        VISITORS[k::3].write_csv(tmp_path / f"{k}.csv")
    formula = "visitors ~ lag(diff(price)) + scale(lag(warmth, 12)) + lag(warmth > 15)"
    fit = tm.lm(formula, tmp_path / "*.csv", time="month")
    made = VISITORS.with_columns(
        a=pl.col("price").diff().shift(),
        b=pl.col("warmth").shift(12),
        c=pl.col("warmth").shift() > 15,
    )
    expected = tm.lm("visitors ~ a + scale(b) + c", made)
    close(values(fit), values(expected))
    same_fit(tm.lm(formula, VISITORS), fit)
    assert "One lag: 1 month of month" in str(fit.summary())
    fit.save(tmp_path / "fit.json")
    close(tm.load(tmp_path / "fit.json").predict(VISITORS), expected.predict(made))
    with pytest.raises(tm.TimsahError, match="cannot be extended"):
        fit.extend(VISITORS)


def test_figures_and_means_take_a_lag_as_a_column(tmp_path):
    fit = tm.lm("visitors ~ price + lag(price) + factor(quarter(month))", VISITORS, time="month")
    expected = tm.lm(
        "visitors ~ price + p + factor(quarter(month))",
        VISITORS.with_columns(p=pl.col("price").shift()),
    )
    close(fit.means("month").table["estimate"], expected.means("month").table["estimate"])
    close(fit.slopes("lag(price)").table["estimate"], [fit.coef["lag(price)"]])
    close(
        fit.plot("lag(price)").axes[0].lines[0].get_xydata(),
        expected.plot("p").axes[0].lines[0].get_xydata(),
    )
    fit.report(tmp_path / "page.html")
    assert "time=&#39;month&#39;" in (tmp_path / "page.html").read_text(encoding="utf-8")


START = dt.datetime(2020, 1, 1)
SERIES = {
    "1 year": [dt.date(2000 + k, 12, 31) for k in range(30)],
    "3 months": pl.date_range(START, dt.date(2027, 6, 1), "3mo", eager=True).dt.month_end(),
    "1 week": [dt.date(2020, 1, 6) + dt.timedelta(7 * k) for k in range(30)],
    "4 weeks": [dt.date(2020, 1, 6) + dt.timedelta(28 * k) for k in range(30)],
    "1 weekday": np.busday_offset("2020-01-01", range(30)),
    "1 day": pl.datetime_range(
        dt.datetime(2020, 3, 10, 9),
        dt.datetime(2020, 4, 8, 9),
        "1d",
        time_zone="Europe/Paris",
        eager=True,
    ),
    "15 minutes": [START + dt.timedelta(minutes=15 * k) for k in range(30)],
    "5": list(range(1850, 2000, 5)),
    "0.25": [2000 + k / 4 for k in range(30)],
}


@pytest.mark.parametrize("step", SERIES)
def test_times_step_by_their_spacing(step):
    y = np.random.default_rng(0).normal(size=30)
    data = pl.DataFrame({"t": SERIES[step], "k": range(30), "y": y}).filter(pl.col("k") != 11)
    fit = tm.lm("y ~ lag(y)", data.reverse(), time="t")
    same_fit(fit, tm.lm("y ~ lag(y)", data, time="k"))
    assert fit.glance()["nobs"][0] == 27
    assert f"One lag: {step} of t" in repr(fit)


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        ([1, 2, 3, 2, 5], {}, "Rows 2 and 4 have the same time: t is 2.*unit="),
        ([1, 2, 3, 2, 5], {"unit": "id"}, "Rows 2 and 4 have the same time within 'a'"),
        ([1, 2, None, 4, 5], {}, "Row 3: The time 't' is missing"),
        (
            [dt.date(2020, 1, k) for k in (1, 4, 12, 13, 30)],
            {},
            "irregular.*Rows 1 and 2.*2020-01-04",
        ),
        ([201911, 201912, 202001, 202002, 202003], {}, "dates written as numbers"),
        (list("abcde"), {}, "holds text"),
    ],
)
def test_bad_times_name_a_row(times, options, words):
    data = pl.DataFrame({"t": times, "id": "a", "y": [1.0, 3, 2, 5, 4]})
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm("y ~ lag(y)", data, time="t", **options)


@pytest.mark.parametrize(
    ("form", "parts"), [("{}-{:02}", 12), ("{}m{}", 12), ("{}Q{}", 4), ("{}-q{}", 4)]
)
def test_months_and_quarters_as_text_are_times(form, parts, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.permutation(np.delete(np.arange(40), 17))
    periods = [form.format(1968 + k // parts, k % parts + 1) for k in steps]
    data = pl.DataFrame({"k": steps, "t": periods, "x": rng.normal(size=39), "y": np.sin(steps)})
    data.write_csv(path := tmp_path / "series.csv")
    expected = tm.lm("y ~ lag(x)", data, time="k", vcov="NW").tidy()["std_error"]
    for source in (data, path):
        close(tm.lm("y ~ lag(x)", source, time="t", vcov="NW").tidy()["std_error"], expected)


def test_the_parts_of_a_date_are_lubridates():
    data = pl.DataFrame({"t": PANELS["moments"], "y": [1.0, 2, 4, 3]}).with_columns(
        pl.col("t").str.to_datetime()
    )
    for part, expected in PANELS["parts"].items():
        assert tm.lm(f"y ~ {part}", data).model_matrix()[part].to_list() == expected


def test_a_saved_seasonal_model_scores_a_file_of_dates(tmp_path):
    fit = tm.lm("visitors ~ as.numeric(month) + factor(month(month))", VISITORS)
    assert "counts days since 1970" in str(fit.summary())
    assert "counts seconds" in repr(fit.update(data=VISITORS.to_pandas()))
    fit.save(tmp_path / "fit.json")
    VISITORS.select("month").write_csv(tmp_path / "dates.csv")
    close(tm.load(tmp_path / "fit.json").predict(tmp_path / "dates.csv"), fit.fitted())


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ I(x + 1e7) + factor(id > 1)", "y ~ x + z | id"]
)
@pytest.mark.parametrize("kind", ["series", "sorted", "within", "DK"])
@settings(max_examples=6)
@given(st.integers(0, 9), st.integers(2, 70))
def test_serial_errors_equal_the_double_sum(formula, kind, lags, batch):
    data = gappy().with_columns(k=(pl.col("id") * 100 + pl.col("t")).rank().cast(int))
    data = data.sort("k") if kind == "sorted" else data
    options = {"time": "t", "unit": "id"} if kind in ("within", "DK") else {"time": "k"}
    with batches_of(batch):
        fit = tm.lm(
            formula, data, weights="w", vcov="DK" if kind == "DK" else "NW", lags=lags, **options
        )
    plain = tm.lm(
        formula.replace("| id", "+ factor(id)").replace("I(x + 1e7)", "x"), data, weights="w"
    )
    x, w, t = (
        plain.model_matrix().to_numpy(),
        data["w"].to_numpy(),
        data[options["time"]].to_numpy(),
    )
    shares = np.maximum(1 - np.abs(t[:, None] - t) / (lags + 1), 0)
    shares *= np.equal.outer(*[data["id"].to_numpy()] * 2) if kind == "within" else 1
    moves = np.linalg.solve(x.T * w @ x, x.T * w * plain.residuals())
    expected = moves @ shares @ moves.T * len(x) / (len(x) - x.shape[1])
    close(fit.vcov()[-2:, -2:], expected[1:3, 1:3], 1e-6)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(("window", "least"), [(6, None), (7, 4), (None, None)])
def test_each_window_equals_a_fit_of_its_rows(window, least, monkeypatch):
    monkeypatch.setattr(windows, "_RUNNING_ENTRIES", 1)
    monkeypatch.setattr(windows, "_ABREAST", 8)
    monkeypatch.setattr(windows, "_CELL", 2)
    data = gappy(units=3, times=20).with_columns(pl.when(pl.col("t") != 9).then("x"))
    with batches_of(11):
        fits = tm.rolling(
            "y ~ x + z",
            data,
            window,
            time="t",
            by="id",
            min_rows=least,
            weights="w",
            subset="t != 3",
        )
    tidy, glance, count = fits.tidy(), fits.glance(), 0
    assert tidy.columns[:3] == ["id", "t", "term"]
    for (unit,), own in data.filter(pl.col("t") != 3).sort("t").group_by("id"):
        for last in range(len(own)):
            rows, key = own[: last + 1].tail(window or 99), {"id": unit, "t": own["t"][last]}
            if len(rows.drop_nulls()) >= 4 if least or not window else len(rows) == window:
                fit, count = tm.lm("y ~ x + z", rows, weights="w"), count + 1
                close(tidy.filter(**key)[:, 3:], fit.tidy()[:, 1:])
                close(glance.filter(**key)[:, 2:], fit.glance()[glance.columns[2:]])
    assert count == len(glance)


def test_an_outlier_and_a_million_rows_leave_no_trace():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 1_000_000))
    data = {"x": x + 1e6, "z": z, "y": x + noise}
    data["x"][-251] = data["y"][-251] = 1e12
    fits = tm.rolling("y ~ x + z", data, 250)
    fresh = tm.lm("y ~ x + z", {name: column[-250:] for name, column in data.items()})
    close(fits.summary(2).table[-1, 1:].row(0), values(fresh), 1e-13)
    close(fits.glance()["sigma"][-1], fresh.glance()["sigma"][0], 1e-13)


def test_a_window_without_a_level_and_one_too_short():
    data = VISITORS.with_columns(late=pl.col("month").dt.year() > 2020)
    fits = tm.rolling("visitors ~ late + warmth", data, 24, time="month")
    close(fits.tidy()[:3, 2:], tm.lm("visitors ~ late + warmth", data[:24]).tidy()[:, 1:])
    close(
        fits.plot("warmth").axes[0].lines[0].get_ydata(),
        fits.tidy().filter(term="warmth")["estimate"],
    )
    with pytest.raises(tm.TimsahError, match="shorter than the 3 coefficients"):
        tm.rolling("visitors ~ late + warmth", data, 2)


def test_the_command_line(tmp_path):
    given = ("visitors ~ lag(price)", ROOT / "examples/visitors.csv", "--time", "month")
    assert "97 fits" in timsah("rolling", *given, "--window", 24, "-o", tmp_path / "a.csv").stdout
    expected = tm.rolling(given[0], VISITORS, 24, time="month").tidy()
    close(pl.read_csv(tmp_path / "a.csv")["estimate"], expected["estimate"])
    assert "Newey-West (lags: 2)" in timsah("fit", *given, "--vcov", "NW", "--lags", 2).stdout


def test_durbin_watson_goes_by_the_time():
    fit = tm.lm("visitors ~ warmth", VISITORS.sort("price"), time="month")
    close(
        fit.diagnose().table[1, 1:4], tm.lm("visitors ~ warmth", VISITORS).diagnose().table[1, 1:4]
    )


def test_doubtful_lags_are_warned_of():
    with pytest.warns(tm.TimsahWarning, match="9 rows follow a longer gap"):
        tm.lm("visitors ~ lag(price, 1:2)", VISITORS, time="year(month) + month(month) / 100")
    with pytest.warns(tm.TimsahWarning, match="from one id into the next"):
        fit = tm.lm("y ~ lag(x) | id", gappy())
    with pytest.warns(tm.TimsahWarning, match="Give the earlier rows"):
        fit.predict(gappy()[:1])


def test_irregular_whole_times_count_by_their_rank():
    data = gappy().with_columns(seconds=pl.col("t") * 60 + pl.col("t") ** 2 % 17)
    a, b = (tm.lm("y ~ x", data, vcov="NW", lags=2, time=t, unit="id") for t in ("t", "seconds"))
    close(a.vcov(), b.vcov())


def test_lags_in_the_weights_stay_within_a_group():
    fits = tm.lm_by("y ~ x", gappy(), "id", weights="lag(w)", time="t")
    alone = tm.lm("y ~ x", gappy().filter(id=1), weights="lag(w)", time="t")
    close(fits.tidy().filter(id=1)["estimate"], values(alone))
