"""Least squares by the normal equations, on a Gram matrix held in double-double."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base.errors import Caution, listing, warn_of
from timsah.design.spec import ModelSpec
from timsah.expressions.learners import Learnt
from timsah.matrix.estimability import Estimability
from timsah.matrix.groups import group_totals, without_own_baselines
from timsah.matrix.instruments import Instrumented
from timsah.matrix.model import Model, build_model
from timsah.matrix.predictor import LinearPredictor
from timsah.matrix.refinement import Refinement, refined, refinement_of
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients, Scaling
from timsah.sources.source import Source

R_TOLERANCE = 1e-7  # R drops a column that leaves less than this share of its norm unexplained
PERFECT = Caution(
    "perfect", "The fit is essentially perfect, so its errors and tests reflect only rounding.", {}
)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A model, solved. For a model by group, each number is an array with one for each group."""

    model: Model
    regression: Regression
    tol: float
    refinement: Refinement | None
    instrumented: Instrumented | None = None

    @classmethod
    def of(
        cls, model: Model, tol: float = 0.0, refinement: Refinement | None = None
    ) -> "LeastSquares":
        """From the Gram matrix, and from a second pass if one was made. It reads no rows."""
        if model.wide is not None:
            instrumented = Instrumented.of(model, tol)
            return cls(model, instrumented.second, tol, None, instrumented)
        by_group = bool(model.layout.by)
        allowed = (
            without_own_baselines(model.layout, model.stats, model.coding) if by_group else None
        )
        regression = Regression.of(model.gram, allowed=allowed, tol=tol)
        if refinement is not None:
            regression = refined(model, regression, refinement, allowed, tol)
        return cls(model, regression, tol, refinement)

    def on(self, source: Source | None) -> "LeastSquares":
        """With another source of the same rows, or with none."""
        model = replace(self.model, source=source)
        return replace(
            self,
            model=model,
            instrumented=self.instrumented and replace(self.instrumented, model=model),
        )

    @property
    def scaling(self) -> Scaling:
        """Takes scaled numbers to the user's units."""
        return self.model.gram.scaling

    @functools.cached_property
    def nobs(self) -> Any:
        """The rows of positive weight."""
        return group_totals(self.model.stats, self.model.layout)[0]

    @property
    def rank(self) -> Any:
        """The number of parameters estimated, absorbed levels included."""
        return self.regression.rank

    @functools.cached_property
    def df_residual(self) -> Any:
        """The residual degrees of freedom."""
        return self.nobs - self.rank

    @functools.cached_property
    def is_exact(self) -> Any:
        """Whether every residual is 0."""
        return (self.df_residual <= 0) | self.regression.is_exact

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than the rounding of the data to float64."""
        return bool(self.is_exact or self.regression.is_perfect)

    @functools.cached_property
    def coefficients(self) -> Coefficients:
        """β."""
        return self.regression.coefficients(self.is_exact)

    @functools.cached_property
    def predictor(self) -> LinearPredictor:
        """Other estimators of the same model start from this one, and move it."""
        estimability = Estimability.of(self.model, self.regression)
        return LinearPredictor.of(self.model, self.coefficients, estimability)

    @functools.cached_property
    def scaled_rss(self) -> Any:
        """The weighted residual sum of squares, scaled."""
        return self.regression.rss * ~self.is_exact

    @functools.cached_property
    def scaled_variance(self) -> Any:
        """The residual variance, scaled; NaN with no degrees of freedom."""
        return self.scaled_rss / np.where(self.df_residual > 0, self.df_residual, np.nan)

    @property
    def rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self.scaling.squares(self.scaled_rss)

    @property
    def sigma(self) -> Any:
        """The residual standard error."""
        return self.scaling.values(np.sqrt(self.scaled_variance))


def solve(model: Model, tol: float = 0.0) -> LeastSquares:
    """With a second pass, if one left digits at risk and the rows are at hand."""
    first = LeastSquares.of(model, tol)
    if first.instrumented:
        return first
    second = model.source and refinement_of(model, first.regression, first.df_residual > 0)
    return LeastSquares.of(model, tol, second) if second else first


def near_dependence(fit: LeastSquares) -> Iterator[Caution]:
    """About the columns kept here that R would drop, unless only a large offset makes it do so."""
    regression, gram = fit.regression, fit.model.gram
    near = regression.independent
    for centred in (False, True):
        near = near & (
            regression.unexplained < R_TOLERANCE**2 * gram.column_squares(centred=centred)
        )
        if not near.any():
            return
    flagged = np.flatnonzero(near.reshape(-1, gram.width).any(axis=0))
    names = listing(fit.model.coding.names[j] for j in flagged)
    message = (
        f"{names} is very nearly a combination of the columns before it. It is kept, so the "
        "coefficients are sensitive to the data's last digits. R would drop it: pass tol=1e-7 to "
        "do the same."
    )
    yield Caution("near_dependence", message, {"name": names})


def least_squares(
    spec: ModelSpec, source: Source, tol: float = 0.0, known: Mapping[str, Learnt] | None = None
) -> LeastSquares:
    """Build a model and solve it."""
    fit = solve(build_model(spec, source, known), tol)
    warn_of(near_dependence(fit))
    return fit
