"""What Python users type first."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import FARM, REFERENCE, batches_of, close, same_fit, values

import timsah as tm

FRAME, LINE = FARM.to_pandas(), tm.lm("crop ~ rain", FARM)
ARRAYS = {
    "weights": FARM["area"].to_numpy(),
    "subset": FARM["year"] > 2019,
    "cluster": FARM["plot"].to_list(),
}
NAMED = {"weights": "area", "subset": "year > 2019", "cluster": "plot"}


@pytest.mark.parametrize(
    "data", [FARM, FRAME, REFERENCE / "farm.csv", dd.from_pandas(FRAME, 3)], ids=type
)
def test_options_may_be_arrays(data):
    with batches_of(17):
        fit = tm.lm("crop ~ rain + pests", data, **ARRAYS)
        same_fit(fit, tm.lm(fit.formula, FARM, **NAMED))
        assert fit.augment().columns[: FARM.width + 1] == [*FARM.columns, "fitted"]


def test_arrays_in_update_and_in_other_estimators():
    fit = tm.lm("crop ~ .", FARM["crop", "rain"], weights=FARM["sun"])
    same_fit(fit.update(**ARRAYS), LINE.update(**NAMED))
    for make in (tm.rlm, tm.lasso, tm.descend):
        close(*(values(make("crop ~ rain", FARM, weights=w)) for w in (FARM["area"], "area")))


def test_a_series_goes_by_its_index_and_an_index_is_a_variable():
    same_fit(tm.lm("crop ~ rain", FRAME, weights=FRAME["area"][::-1]), LINE.update(weights="area"))
    fit = tm.lm("crop ~ rain", FRAME.set_index(["plot", "rain"]), cluster="plot")
    same_fit(fit, LINE.update(cluster="plot"))
    close(fit.predict(FRAME.set_index("rain")), LINE.fitted())


def test_new_rows_in_any_shape():
    both, row = tm.lm("crop ~ rain + soil", FARM), FRAME.iloc[0]
    for new in (row, row.to_dict(), [row.to_dict()]):
        close(both.predict(new), both.fitted()[:1])
    for new in (
        row["rain"],
        [row["rain"]],
        np.array([[row["rain"]]]),
        FRAME["rain"][:1],
        row,
        FARM["rain"][:1],
    ):
        close(LINE.predict(new), LINE.fitted()[:1])
    assert both.test(["rain = 0", "soil"]).table["df"][0] == 3
    assert tm.descend("crop ~ rain", FARM, start=[1, 2], steps=1).path.row(0)[2:] == (1, 2)


def test_long_names_are_printed_whole():
    names = [f"a_long_name_of_a_measurement_in_the_survey_{k:02}" for k in range(20)]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 21)), columns=[*names, "y"])
    before, table = pl.Config.state(), tm.lm("y ~ .", data).tidy()
    assert all(name in repr(table) and name in table._repr_html_() for name in names)
    assert pl.Config.state() == before


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("crop ~ np.log(rain)", {}, r"Write log\(x\)"),
        ("crop ~ poly(rain, 2, raw=True)", {}, "write TRUE"),
        ("crop ~ poly(rain, k)", {}, r'f"\.\.\.\{k\}'),
        ("crop ~ C(soil, Sum)", {}, "write contr.sum"),
        ("crop ~ rain", {"subset": "rain > 1 and sun > 1"}, "write & for"),
        ("crop ~ rain", {"subset": "not fenced"}, "write ! for"),
        ("crop ~ rain", {"subset": "10 < rain < 70"}, "10 < x & x < 70"),
        ("crop ~ rain", {"vcov": "cluster"}, "cluster='firm'"),
        ("crop ~ rain", {"subset": [0, 1, 2]}, "True or False"),
        ("crop ~ rain", {"weights": [1, 2]}, "2 values"),
        ("crop ~ rain", {"weights": [1] * 999}, "999 values"),
    ],
)
def test_what_fails_says_what_to_type(formula, options, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm(formula, FARM, **options)


def test_the_attributes_of_other_libraries_point_to_ours():
    with pytest.raises(AttributeError, match=r"Write \.coef"):
        _ = LINE.params
    assert not hasattr(LINE, "rsquared")


def test_a_series_of_another_variable_is_not_taken_for_the_predictor():
    table = pd.DataFrame({"x": [1.0, 2, 3, 4], "z": [9.0, 7, 8, 5], "y": [2.0, 4, 6, 8.5]})
    fit = tm.lm("y ~ x", table)
    with pytest.raises(tm.TimsahError, match="named 'z'"):
        fit.predict(table.z)
    with pytest.raises(tm.TimsahError, match="no column 'x'"):
        fit.predict(pd.Series({"z": 3.0, "y": 1.0}))
    assert fit.predict(table.groupby("x").y.mean()) == pytest.approx(fit.fitted())
