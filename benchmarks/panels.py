"""Several absorbed factors, instruments, Newey-West errors and rolling fits."""

import shutil
import subprocess

import numpy as np
import polars as pl
import polars_ds
import statsmodels.api as sm
from harness import FOLDER, Contest, SelfTimed, contest, table

import timsah as tm
from timsah.sources.threads import thread_count

FIXEST = """
fixest::setFixest_nthreads({threads}); fixest::setFixest_notes(FALSE)
data <- as.data.frame(data.table::fread(commandArgs(TRUE)[1]))
fit <- function() fixest::coeftable(fixest::feols({formula}, data, vcov = {vcov}))
once <- function() system.time(answer <<- fit())[["elapsed"]]
first <- once()
cat(if (first > 10) first else min(first, once(), once()), sprintf("%.15g", answer[, 1:2]))
"""


def against_fixest(formula, data, errors, rtol=1e-5, **options):
    def theirs():
        data.write_csv(path := FOLDER / "panel.csv")
        script = FIXEST.format(threads=thread_count(), formula=formula, vcov=errors)
        (FOLDER / "panel.R").write_text(script)
        output = subprocess.check_output(["Rscript", FOLDER / "panel.R", path])
        seconds, *answer = map(float, output.split())
        return SelfTimed(seconds, np.array(answer))

    def ours():
        return tm.lm(formula, data, **options).tidy()[:, 1:3].to_numpy().ravel("F")

    peers = {"fixest": theirs} if shutil.which("Rscript") else {}
    return Contest(ours, peers, agree=lambda a, b: np.allclose(a, b, rtol=rtol))


def workers(nearest=None, count=200_000, firms=20_000, years=10, moving=0.1):
    """Each year a tenth of them move: anywhere, or to one of the nearest firms."""
    rng = np.random.default_rng(3)
    reach = (nearest or firms) // 2
    steps = rng.integers(-reach, reach + 1, (count, years)) * (rng.random((count, years)) < moving)
    firm = (rng.integers(0, firms, (count, 1)) + steps.cumsum(axis=1)).ravel() % firms
    worker, year = np.indices((count, years)).reshape(2, -1)
    effects = rng.normal(size=count)[worker] + rng.normal(size=firms)[firm] + np.sin(firm / 500)
    data = table(worker.size, 5).with_columns(pl.col("x0", "y") + effects)
    return data.with_columns(worker=worker, firm=firm, year=year).sample(
        fraction=1, shuffle=True, seed=0
    )


PANEL = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm + year"
contest("panel")(lambda: against_fixest(PANEL, workers(), "'iid'"))
contest("panel-local")(lambda: against_fixest(PANEL, workers(40), "'iid'", 1e-3))
contest("panel-robust")(lambda: against_fixest(PANEL, workers(), "'hetero'", vcov="HC1"))


@contest("panel-clustered", "worker")
@contest("panel-two-way", "worker + firm")
def clustered(ways):
    return against_fixest(PANEL, workers(), f"~{ways}", cluster=ways)


@contest("panel-slopes")
def slopes():
    formula = "y ~ x0 + x1 | worker[year] + firm"
    return against_fixest(formula, workers(count=50_000, firms=900), "'iid'", 1e-4)


@contest("instruments")
def instruments():
    data = table(1_000_000, 8).with_columns(x5=pl.col("x5") + pl.col("x6") - pl.col("x7"))
    formula = "y ~ x0 + x1 + x2 + x3 + x4 | x5 ~ x6 + x7"
    return against_fixest(formula, data, "'hetero'", vcov="HC1")


@contest("newey-west")
def newey_west():
    data = table(1_000_000, 10)
    x, y = sm.add_constant(data.drop("y").to_numpy()), data["y"].to_numpy()
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 10, "use_correction": True}}

    def ours():
        return tm.lm("y ~ .", data, vcov="NW", lags=10).tidy()["std_error"].to_numpy()

    return Contest(ours, {"statsmodels": lambda: sm.OLS(y, x).fit(**options).bse})


@contest("rolling", False)
@contest("rolling-tidy", True)
def rolling(with_p_values):
    data, columns = table(1_000_000, 3), ("x0", "x1", "x2")

    def theirs():
        fits = polars_ds.rolling_lin_reg(*columns, target="y", window_size=250, add_bias=True)
        return np.array(data.select(fits.alias("fit"))["fit"][-1]["coeffs"][:3])

    def ours():
        fits = tm.rolling("y ~ .", data, 250)
        if with_p_values:
            return fits.tidy()["estimate"][-3:].to_numpy()
        return np.array(fits.summary(2).table.row(-1)[2:])

    return Contest(ours, {"polars-ds": theirs})
