"""White's sandwich, HC0 to HC3. Its meat is Σ (w r)² x x', from one more pass over the rows.

HC1 multiplies it by n / (n - k). HC2 divides each row's term by 1 - h, and HC3 by (1 - h)².
"""

import functools

import numpy as np

from timsah.base.folds import Fold, Pile
from timsah.inference.covariance.covariance import POWERS, Label, Sandwiches
from timsah.inference.covariance.equations import Equations
from timsah.inference.influence import Leverage
from timsah.matrix.absorption import Absorbed
from timsah.matrix.predictor import Residuals
from timsah.matrix.sandwich import weighted_meat, weighted_sums
from timsah.matrix.scores import pulls
from timsah.numerics.sums import CrossProducts


def _meat(
    leverage: Leverage | None, power: int, absorbed: Absorbed | None, residuals: Residuals
) -> tuple[Pile[CrossProducts], int]:
    weights, undefined = np.square(pulls(residuals)), 0
    if leverage is not None:
        room = 1 - leverage(residuals)
        undefined = int(np.count_nonzero(room == 0))
        weights /= np.where(room > 0, room if power == 1 else room * room, 1.0)
    matrix = residuals.matrix.without(~residuals.counted)
    return Pile((weighted_sums(matrix, weights, absorbed),)), undefined


def heteroskedastic(equations: Equations, kind: str) -> Sandwiches:
    """Of one of the kinds in POWERS."""
    model, power, absorbed = equations.model, POWERS[kind], equations.model.gram.absorbed
    leverages = (each.leverage(model) if power else None for each in equations.each)
    results = equations.scan(
        [Fold(functools.partial(_meat, h, power, absorbed)) for h in leverages]
    )
    found = []
    for equation, (sums, undefined) in zip(equations.each, results, strict=True):
        adjustment = model.stats.nobs / max(equation.df_residual, 1) if kind == "HC1" else 1.0
        if undefined or equation.df_residual <= 0:
            adjustment = np.nan
        meat = weighted_meat(model.design, sums.whole, absorbed)
        found.append(equation.bread.around(meat, adjustment))
    return found, Label("robust", {"kind": kind})
