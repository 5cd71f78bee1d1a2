"""The lasso with 100 penalties and 10 folds, and cross-validation beside one fit."""

import numpy as np
import polars as pl
from harness import FOLDER, Contest, contest
from sklearn.linear_model import ElasticNetCV, LassoCV, RidgeCV

import timsah as tm


def sparse_truth(rows, width, correlation):
    """A tenth of the columns matter, and every two are correlated alike."""
    rng = np.random.default_rng(0)
    x = np.asfortranarray(rng.normal(size=(rows, width)) * (1 - correlation) ** 0.5)
    x += rng.normal(size=(rows, 1)) * correlation**0.5
    slopes = rng.normal(size=width) * (np.arange(width) % 10 == 0)
    return x, x @ slopes + rng.normal(0, 2, rows)


def tuned(rows, width, correlation=0.0, mix=1.0, from_csv=False):
    x, y = sparse_truth(rows, width, correlation)
    data = pl.DataFrame(x).with_columns(y=y)
    if from_csv:
        data.write_csv(path := FOLDER / "lasso.csv")

    def theirs():
        table = pl.read_csv(path) if from_csv else None
        given = (table.drop("y").to_numpy(), table["y"].to_numpy()) if from_csv else (x, y)
        peer = LassoCV(cv=10) if mix == 1 else ElasticNetCV(cv=10, l1_ratio=mix)
        return (peer if mix else RidgeCV(np.geomspace(1e-2, 1e6, 100))).fit(*given).predict(x[:100])

    def ours():
        return tm.lasso("y ~ .", path if from_csv else data, mix=mix).predict(data[:100])

    def agree(a, b):
        """The folds and the grids differ, so the two choose slightly different penalties."""
        return np.std(a - b) < 0.25 * np.std(b)

    return Contest(ours, {"scikit-learn": theirs}, 20 if rows < 1000 else 3, agree)


contest("lasso-tall", 500_000, 100)(tuned)
contest("lasso-wide", 5000, 1000)(tuned)
contest("lasso-small", 100, 10)(tuned)
contest("lasso-correlated", 20_000, 200, 0.95)(tuned)
contest("lasso-short", 200, 1000)(tuned)
contest("lasso-csv", 200_000, 50, from_csv=True)(tuned)
contest("elastic-net", 5000, 300, 0.5, 0.5)(tuned)
contest("ridge", 100_000, 100, 0.5, 0.0)(tuned)


def validated(rows, width):
    x, y = sparse_truth(rows, width, 0.0)
    data = pl.DataFrame(x).with_columns(y=y)
    fit = tm.lm("y ~ .", data)

    def one_fit():
        tm.lm("y ~ .", data).tidy()

    return Contest(lambda: tm.cross_validate(fit), {"one fit": one_fit})


contest("validate", 5_000_000, 10)(validated)
contest("validate-wide", 200_000, 200)(validated)
contest("validate-small", 1000, 3)(validated)
