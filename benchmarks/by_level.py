"""Factors, groups, and the scikit-learn estimator. fixest runs if Rscript on the PATH has it."""

import shutil
import subprocess

import numpy as np
import polars as pl
from harness import FOLDER, Contest, SelfTimed, contest, table
from in_memory import ours, report
from sklearn import linear_model

import timsah as tm
from timsah.sklearn import LinearRegression
from timsah.sources.threads import thread_count

FIXEST = """
arguments <- commandArgs(TRUE)
fixest::setFixest_nthreads(as.integer(arguments[2]))
data <- read.csv(arguments[1], colClasses = c(rep("numeric", 6), "character"))
formula <- y ~ x0 + x1 + x2 + x3 + x4 | g
fit <- function() fixest::coeftable(fixest::feols(formula, data, vcov = "iid"))
cat(min(replicate(5, system.time(fit())[["elapsed"]])), sprintf("%.15g", fit()[, 1]))
"""


def labelled(rows, width, levels):
    codes = np.random.default_rng(1).integers(0, levels, rows)
    names = pl.Series([f"firm{k}" for k in range(levels)])
    return table(rows, width).with_columns(pl.col("y") + codes % 7, g=names.gather(codes))


def with_fixest(data):
    data.write_csv(path := FOLDER / "levels.csv")
    (script := FOLDER / "fixest.R").write_text(FIXEST)
    output = subprocess.check_output(["Rscript", script, path, str(thread_count())])
    seconds, *slopes = map(float, output.split())
    return SelfTimed(seconds, np.array(slopes))


@contest("levels-10000", 10_000, "|")
@contest("levels-100", 100, "+")
def levels(count, operator):
    data = labelled(2_000_000, 5, count)
    formula = f"y ~ x0 + x1 + x2 + x3 + x4 {operator} g"
    peers = {"fixest": lambda: with_fixest(data)} if shutil.which("Rscript") else {}
    return Contest(lambda: ours(data, formula)[operator == "+" :][:5], peers)


@contest("groups")
def groups():
    data = labelled(2_000_000, 3, 20_000)

    def with_polars_ds():
        reports = data.group_by("g").agg(report(["x0", "x1", "x2"]).alias("r")).explode("r")
        return reports["r"].struct.field("beta")

    def agree(a, b):
        return np.allclose(a.sort(), b.sort(), atol=1e-8)

    peer = {"polars-ds": with_polars_ds}
    return Contest(lambda: tm.lm_by("y ~ .", data, "g").tidy()["estimate"], peer, agree=agree)


@contest("scikit-learn")
def estimator():
    data = table(5_000_000, 10)
    x, y = data[:, :-1].to_numpy(order="c"), data["y"].to_numpy()
    peer = {"scikit-learn": lambda: linear_model.LinearRegression().fit(x, y).coef_}
    return Contest(lambda: LinearRegression().fit(x, y).coef_, peer)
