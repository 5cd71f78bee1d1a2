"""Prints the table of docs/accuracy.md: python benchmarks/nist.py FOLDER

FOLDER holds the .dat files of NIST's Statistical Reference Datasets for linear least squares.
R is left out unless Rscript is on the PATH.
"""

import re
import shutil
import subprocess
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from harness import FOLDER
from in_memory import report
from sklearn.linear_model import LinearRegression

import timsah as tm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import exact_fit

ORDER = "Norris Pontius NoInt1 NoInt2 Filip Longley Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"
CERTIFIED_DIGITS = 15
# Numbers go to R and come back as raw doubles, so that no parser rounds them.
LM = """
a <- commandArgs(TRUE)
d <- matrix(readBin(a[1], "double", 1e6), as.integer(a[2]))
writeBin(unname(coef(lm(d[, 1] ~ 0 + d[, -1]))), a[1])
"""


def problem(path):
    """The design, the response, whether there is an intercept, and the certified coefficients."""
    text = path.read_text("latin-1")
    certified = dict(re.findall(r"^\s+B(\d+) +(\S+) +\S+\s*$", text, re.MULTILINE))
    y, *x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    if len(x) == 1:  # a polynomial, whose powers are correctly rounded
        columns = [[float(Fraction(value) ** int(k)) for value in x[0]] for k in certified]
    else:
        columns = [np.ones(len(y)), *x]
    return np.column_stack(columns), y, int("0" in certified), [*map(Fraction, certified.values())]


def predictors(x, ones):
    return pl.DataFrame(x[:, ones:])


def with_timsah(x, y, ones):
    return tm.lm(f"y ~ {ones} + .", predictors(x, ones).with_columns(y=y)).coef.values()


def with_r(x, y, _):
    np.vstack([y, x.T]).tofile(path := FOLDER / "numbers")
    (script := FOLDER / "lm.R").write_text(LM)
    subprocess.run(["Rscript", script, path, str(len(y))], check=True)
    return np.fromfile(path)


def with_scikit_learn(x, y, ones):
    fit = LinearRegression(fit_intercept=bool(ones)).fit(x[:, ones:], y)
    return [fit.intercept_] * ones + list(fit.coef_)


def with_polars_ds(x, y, ones):
    table = predictors(x, ones)
    found = table.with_columns(y=y).select(report(table.columns, add_bias=bool(ones))).to_series()
    return np.roll(found.struct.field("beta").to_numpy(), ones)


TOOLS = {
    "Ceiling": lambda x, y, _: exact_fit(x.T, y)[0],
    "timsah": with_timsah,
    **({"R": with_r} if shutil.which("Rscript") else {}),
    "statsmodels": lambda x, y, _: sm.OLS(y, x).fit().params,
    "scikit-learn": with_scikit_learn,
    "polars-ds": with_polars_ds,
}


def digits(found, certified):
    """The log relative error of the worst coefficient."""
    if not np.isfinite(found := list(found)).all():
        return 0.0
    error = max(abs(Fraction(a) / b - 1) for a, b in zip(found, certified, strict=True))
    return abs(np.log10(np.clip(float(error), 10.0**-CERTIFIED_DIGITS, 1)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Problem |", " | ".join(TOOLS), "|\n| --- |" + " ---: |" * len(TOOLS))
    for name in ORDER.split():
        *given, certified = problem(Path(sys.argv[1]) / f"{name}.dat")
        cells = (f"{digits(tool(*given), certified):.1f}" for tool in TOOLS.values())
        print(f"| {name} |", " | ".join(cells), "|")
