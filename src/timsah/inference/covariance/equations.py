"""The equations whose coefficients a sandwich is wanted for: a fit's own, and any first stages."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base.folds import Fold, Result, together
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.influence import Leverage
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import LinearForm
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.row_variance import RowVariance
from timsah.matrix.sandwich import Bread
from timsah.sources.source import Request

PURPOSE = "A robust covariance"


@dataclass(frozen=True, eq=False)
class Equation:
    """It holds no rows, so it can be sent to workers."""

    bread: Bread
    df_residual: int
    residual: LinearForm | None = None  # unless it is the fit's own

    @property
    def slopes(self) -> int:
        """How many coefficients it estimates."""
        return int(self.bread.regression.independent.sum())

    def leverage(self, model: Model) -> Leverage:
        """With instruments, that of the second stage."""
        return Leverage(RowVariance.of(model.design, self.bread.inverse, model.gram.absorbed))


def _with_own(
    residual: LinearForm | None, function: Callable[[Residuals], Result], residuals: Residuals
) -> Result:
    if residual is not None:
        scaled = residuals.matrix.matvec(residual, response=False)
        scaled[~residuals.frame.keep] = np.nan
        residuals = replace(residuals, scaled=scaled)
    return function(residuals)


@dataclass(frozen=True, eq=False)
class Equations:
    """`model` has the columns of them all."""

    model: Model
    predictor: LinearPredictor
    each: list[Equation]

    @classmethod
    def of(cls, fit: LeastSquares) -> "Equations":
        """The fit's own comes first."""
        if (instrumented := fit.instrumented) is None:
            own = Equation(Bread(fit.regression), fit.df_residual)
            return cls(fit.model, LinearPredictor.of(fit.model, fit.coefficients), [own])
        wide, first = instrumented.wide, instrumented.first
        found = [Equation(Bread(fit.regression, instrumented.projection), fit.df_residual)]
        for column in instrumented.endogenous:
            form = LinearForm.of(wide.design, instrumented.residual_of(column), wide.gram.absorbed)
            found.append(Equation(Bread(first), fit.nobs - first.rank, form))
        return cls(wide, LinearPredictor.of(wide, instrumented.widened(fit.coefficients)), found)

    def scan(
        self, folds: list[Fold[Residuals, Any]], request: Request | None = None
    ) -> tuple[Any, ...]:
        """One pass, with a fold for each equation's residuals. Further folds get the fit's."""
        forms = [*(equation.residual for equation in self.each), *[None] * len(folds)]
        own = (
            Fold(functools.partial(_with_own, form, fold.function), fold.merge)
            for form, fold in zip(forms, folds, strict=False)
        )
        return scan(self.model, self.predictor, together(*own), PURPOSE, request)
