"""White's sandwich, HC0 to HC3. Its meat is Σ (w r)² x x', from one more pass over the rows.

HC1 multiplies it by n / (n - k). HC2 divides each row's term by 1 - h, and HC3 by (1 - h)².
"""

import functools

import numpy as np

from timsah.base.folds import Fold
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import robust
from timsah.inference.covariance.covariance import Covariance, Label
from timsah.inference.influence import Leverage
from timsah.matrix.gram import Gram
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.sums import CrossProducts

POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of 1 - h


def _meat(leverage: Leverage | None, power: int, residuals: Residuals) -> tuple[CrossProducts, int]:
    weights, undefined = np.square(residuals.scaled * residuals.weights), 0
    if leverage is not None:
        room = 1 - leverage(residuals)
        undefined = int(np.count_nonzero(room == 0))
        weights /= np.where(room > 0, room if power == 1 else room * room, 1.0)
    uncounted = ~residuals.counted
    weights[uncounted] = 0.0
    return residuals.matrix.without(uncounted).cross_products(weights), undefined


def with_matrix(fit: LeastSquares, sandwich: VarianceMatrix, kind: str) -> Covariance:
    """From a sandwich that is already made."""
    return robust(fit, sandwich, fit.df_residual, Label("robust", {"kind": kind}))


def heteroskedastic(fit: LeastSquares, kind: str) -> Covariance:
    """Of one of the kinds in POWERS."""
    model, power = fit.model, POWERS[kind]
    each = functools.partial(_meat, Leverage.of(fit) if power else None, power)
    sums, undefined = scan(model, fit.predictor, Fold(each), "A robust covariance")
    adjustment = fit.nobs / max(fit.df_residual, 1) if kind == "HC1" else 1.0
    if undefined or fit.df_residual <= 0:
        adjustment = np.nan
    meat = Gram.of(model.design, sums).xwx(centres=model.gram.absorbed)
    return with_matrix(fit, fit.regression.inverse.sandwich(meat, adjustment), kind)
