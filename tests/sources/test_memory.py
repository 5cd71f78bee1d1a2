import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, same_fit, values

import timsah as tm
from timsah.sources.columns import encode

Y = [3.0, 1.0, 4.0, 1.5, 9.0, 2.5]
X = [1, 2, 100, None, 120, 7]
DAYS = [None if x is None else dt.date(1970, 1, 1) + dt.timedelta(x) for x in X]
TIMES = [None if x is None else dt.datetime(1970, 1, 1) + dt.timedelta(seconds=x) for x in X]
TEXT = ["b", "A", None, "b", "a", "A"]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(X, dtype=pl.Int8),
        pl.Series(X, dtype=pl.Float32),
        pl.Series(DAYS),
        pl.Series(TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pd.Series(X, dtype="Int8"),
        pd.Series(X, dtype="int16[pyarrow]"),
        pd.Series(X, dtype=object),
        pd.Series(TIMES, dtype="datetime64[s]"),
        pd.Series(TIMES).dt.tz_localize("UTC"),
        pd.to_timedelta(pd.Series(X), unit="s"),
        pa.chunked_array([X[:2], X[2:]]),
        np.array(DAYS, "datetime64[D]"),
        np.ma.masked_invalid(np.array(X, float)),
        [None if x is None else Decimal(x) for x in X],
        tuple(X),
    ],
)
def test_any_number_is_a_float64(column):
    expected = tm.lm("y ~ I(x * x)", {"y": Y, "x": np.array(X, float)})
    same_fit(tm.lm("y ~ I(x * x)", {"y": Y, "x": column}), expected)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(TEXT, dtype=pl.Categorical),
        pd.Series(TEXT),
        pd.Series(TEXT, dtype="string[python]"),
        pd.Series([t or np.nan for t in TEXT], dtype=object),
        pa.array(TEXT).dictionary_encode(),
    ],
)
@pytest.mark.filterwarnings("ignore:.*letter case")
def test_text_is_a_factor_in_dictionary_order(column):
    fit = tm.lm("y ~ g", {"y": Y, "g": column})
    assert fit.coef == {"(Intercept)": 9, "gA": -7.25, "gb": -6.75}


@pytest.mark.parametrize("make", [pd.Categorical, lambda v, c: pl.Series(v, dtype=pl.Enum(c))])
def test_a_declared_order_is_kept(make):
    fit = tm.lm("y ~ g", {"y": Y, "g": make(["lo", "hi"] * 3, ["none", "lo", "hi"])})
    assert list(fit.coef) == ["(Intercept)", "ghi"]
    close(fit.predict({"g": ["hi"]}), [5 / 3])


@pytest.mark.parametrize("levels", [5, 50_000])
def test_text_is_numbered_exactly(levels):
    text = pl.Series(np.random.default_rng(0).integers(0, levels, 60_000)).cast(str)
    text = text.scatter([3, 59_999], None)
    labels = encode(text)
    assert labels.levels.extend_constant(None, 1).gather(labels.codes).equals(text)
    assert len(labels.levels) == text.n_unique() - 1


def test_large_ids_stay_apart():
    ids = [2**60 + k % 3 for k in range(6)]
    fit = tm.lm("y ~ factor(id)", {"y": Y, "id": ids})
    assert list(fit.coef)[1:] == [f"factor(id){2**60 + k}" for k in (1, 2)]


def test_dates_compare_with_text():
    data = {"y": Y, "day": DAYS}
    fit = tm.lm("y ~ day", data, subset='day < "1970-02-01" & day > as.Date("1970-01-02")')
    close(values(fit), [0.4, 0.3])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"y": Y, "x": [1, 2]}, "same length"),
        ({"y": Y, "x": [1, "two", 3, 4, 5, 6]}, "mixed"),
        ({"y": Y, "x": np.ones((6, 2))}, "shape"),
        ({"y": Y, "x": [[1]] * 6}, "cannot use"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), "More than one"),
        ({"y": [], "x": []}, "no rows"),
        (np.ones((3, 2)), "data cannot be ndarray"),
    ],
)
def test_unusable_tables(data, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm("y ~ x", data)


def test_pandas_works_without_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd, timsah as tm
k = pd.array([1, 2, 3, 5, None])
table = pd.DataFrame({"y": [1, 2, 4, 8, 9], "g": [*"abab", None], "k": k})
print(*tm.lm("y ~ g + k + 0", table.assign(c=table.g.astype("category"))).coef)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "ga gb k\n", run.stderr
