"""Robust and quantile fits. R's packages run if Rscript on the PATH has them."""

import shutil
import subprocess

import numpy as np
import polars as pl
from by_level import labelled
from harness import FOLDER, Contest, SelfTimed, contest, table

import timsah as tm

TIMING = """
suppressMessages({{library(MASS); library(quantreg)}})
path <- commandArgs(TRUE)[1]
data <- read.csv(path)
fit <- function() suppressWarnings({call})
times <- if (nrow(data) < 1000) 200 else 1
once <- function() system.time(for (k in 1:times) answer <<- fit())[["elapsed"]] / times
first <- once()
cat(if (first > 10) first else min(first, once(), once()), sprintf("%.15g", answer))
"""
RLM = "coef(summary(rlm(y ~ ., {data})))[, 1]"
RQ = "coef(rq(y ~ ., 0.5, {data}, method = '{method}'))"
NID = "coef(summary(rq(y ~ ., 0.5, {data}, method = '{method}'), se = 'nid'))[, 1]"


def in_r(call, path):
    (script := FOLDER / "robust.R").write_text(TIMING.format(call=call))
    seconds, *estimates = map(float, subprocess.check_output(["Rscript", script, path]).split())
    return SelfTimed(seconds, np.array(estimates))


def heavy_tailed(rows, width, levels):
    data = labelled(rows, width, levels) if levels else table(rows, width)
    return data.with_columns(pl.col("y") + np.random.default_rng(2).standard_t(3, rows))


def against_r(estimator, rows, width, levels=0, from_csv=False):
    data = heavy_tailed(rows, width, levels)
    data.write_csv(path := FOLDER / "robust.csv")
    said = {
        "data": "data.table::fread(path)" if from_csv else "data",
        "method": "pfn" if rows > 1000 else "br",
    }
    calls = {"MASS": RLM} if estimator is tm.rlm else {"quantreg": RQ, "quantreg, with nid": NID}
    peers = {
        name: lambda call=call: in_r(call.format(**said), path)
        for name, call in calls.items()
        if shutil.which("Rscript")
    }

    def ours():
        return estimator("y ~ .", path if from_csv else data).tidy()["estimate"].to_numpy()

    def agree(a, b):
        """Of the slopes alone, since a level's median need not be unique. MASS stops early."""
        return np.allclose(a[1 : width + 1], b[1 : width + 1], atol=1e-4)

    return Contest(ours, peers, 200 if rows < 1000 else 5, agree)


for name, estimator in {"rlm": tm.rlm, "rq": tm.rq}.items():
    contest(name, estimator, 1_000_000, 10)(against_r)
    contest(f"{name}-small", estimator, 50, 3)(against_r)
    contest(f"{name}-wide", estimator, 200_000, 50)(against_r)
    contest(f"{name}-levels", estimator, 200_000, 5, 100)(against_r)
    contest(f"{name}-csv", estimator, 1_000_000, 10, from_csv=True)(against_r)


@contest("search")
def search():
    """Ours must reach no higher a trimmed cost."""
    data = heavy_tailed(5000, 3, 0)
    data.write_csv(path := FOLDER / "robust.csv")
    call = "mean(sort(resid(lqs(y ~ ., data, quantile = 2500))^2)[1:2500])"
    peers = {"MASS's lqs": lambda: in_r(call, path)} if shutil.which("Rscript") else {}

    def ours():
        return tm.descend("y ~ .", data, cost="trimmed", method="genetic").path["cost"][-1]

    return Contest(ours, peers, agree=lambda a, b: a <= b[0])
