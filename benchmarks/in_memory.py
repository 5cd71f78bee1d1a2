"""Plain fits of tables in memory."""

import numpy as np
import polars as pl
import polars_ds
import statsmodels.formula.api as smf
from harness import Contest, contest, table

import timsah as tm


def ours(data, formula="y ~ .", **options):
    return tm.lm(formula, data, **options).tidy()["estimate"].to_numpy()


def report(names, add_bias=True, **options):
    return polars_ds.lin_reg_report(*names, target="y", add_bias=add_bias, **options)


def with_polars_ds(data, **options):
    names = [name for name in data.collect_schema() if name.startswith("x")]
    result = data.lazy().select(report(names, **options).alias("report")).collect()
    return np.roll(result["report"].struct.field("beta").to_numpy(), 1)


def spelt_out(data):
    return "y ~ " + " + ".join(name for name in data.columns if name != "y")


@contest("width-1000", 20_000, 1000)
@contest("width-30", 1_000_000, 30)
@contest("width-3", 5_000_000, 3)
@contest("width-1", 5_000_000, 1)
@contest("wide", 200_000, 200)
@contest("tall", 5_000_000, 10)
def plain(rows, width):
    data = table(rows, width)
    return Contest(lambda: ours(data), {"polars-ds": lambda: with_polars_ds(data)})


@contest("tall-missing")
def missing():
    gaps = np.random.default_rng(1).random((10, 5_000_000)) < 0.02
    data = table(5_000_000, 10)
    data = data.with_columns(data[:, j].set(pl.Series(gaps[j]), None) for j in range(10))
    peer = {"polars-ds": lambda: with_polars_ds(data, null_policy="skip")}
    return Contest(lambda: ours(data), peer)


@contest("tall-pandas")
def from_pandas():
    data = table(5_000_000, 10).to_pandas()
    return Contest(lambda: ours(data), {"polars-ds": lambda: with_polars_ds(pl.from_pandas(data))})


@contest("tall-weights")
def weighted():
    data = table(5_000_000, 10)
    formula = spelt_out(data)
    data = data.with_columns(w=pl.col("x0").abs() + 0.1)
    frame = data.to_pandas()
    peer = {"statsmodels": lambda: smf.wls(formula, frame, weights=frame["w"]).fit().params}
    return Contest(lambda: ours(data, formula, weights="w"), peer)


@contest("small")
def small():
    data = table(1000, 3)
    formula, frame = spelt_out(data), data.to_pandas()

    def with_statsmodels():
        fit = smf.ols(formula, frame).fit()
        return (fit.params, fit.pvalues, fit.conf_int())[0]

    peers = {"statsmodels": with_statsmodels, "polars-ds": lambda: with_polars_ds(data)}
    return Contest(lambda: ours(data, formula), peers, repeats=300)
