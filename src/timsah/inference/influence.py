"""Each row's leverage h = w x'(X'WX)⁻¹x, and how far leaving it out would move least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.distributions import f_quantile
from timsah.matrix.level_variance import has_leverages
from timsah.matrix.model_matrix import LinearForm
from timsah.matrix.predictor import Residuals
from timsah.matrix.row_variance import RowVariance

MEASURES = ("hat", "cooksd", "std_resid", "student_resid")
_LEVERAGE_ROUNDING = 1e-12  # a leverage this near 1 is 1
_SOLVED_ROUNDING = 1e-9  # the same with several absorbed factors, whose part is in plain doubles


@dataclass(frozen=True, eq=False)
class Leverage:
    """The diagonal of the hat matrix."""

    variance: RowVariance | None  # None where there are too many absorbed levels

    @classmethod
    def of(cls, fit: LeastSquares) -> "Leverage":
        """For a fit."""
        model = fit.model
        model.require_no_instruments("A row's influence")
        return cls(RowVariance.of(model.design, fit.regression.inverse, model.gram.absorbed))

    def __call__(self, residuals: Residuals) -> Floats:
        """For a batch; NaN in the rows left out."""
        if self.variance is None:
            return np.full(residuals.frame.size, np.nan)
        hat = self.variance(residuals.matrix) * residuals.weights
        is_solved = len(residuals.matrix.design.layout.absorbed) > 1
        hat[np.abs(hat - 1) < (_SOLVED_ROUNDING if is_solved else _LEVERAGE_ROUNDING)] = 1.0
        hat[~residuals.frame.keep] = np.nan
        return hat


@dataclass(frozen=True, eq=False)
class Influence:
    """The measures of `augment`. They are classical, whatever the fit's errors."""

    leverage: Leverage
    sigma: float
    rank: int
    df: int

    @classmethod
    def of(cls, fit: LeastSquares) -> "Influence":
        """For a fit. With too many absorbed levels for leverages, they are all NaN."""
        leverage = Leverage.of(fit) if has_leverages(fit.model.gram.absorbed) else Leverage(None)
        return cls(leverage, fit.sigma, fit.rank, fit.df_residual)

    @property
    def great(self) -> float:
        """The Cook's distance of a row that moves the fit to the edge of its 50% region."""
        return float(f_quantile(0.5, self.rank, self.df))

    def __call__(self, residuals: Residuals) -> dict[str, Floats]:
        """For a batch. A row of leverage 1 or of weight 0 has no influence to measure."""
        hat = self.leverage(residuals)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where((hat < 1) & residuals.counted, 1 - hat, np.nan)
            standard = residuals.weighted / (self.sigma * np.sqrt(room))
            squared = standard * standard
            student = standard * np.sqrt((self.df - 1 or np.nan) / (self.df - squared))
            cook = squared * hat / (room * self.rank)
        return dict(zip(MEASURES, (hat, cook, standard, student), strict=True))


@dataclass(frozen=True, eq=False)
class Partials:
    """For some coefficients, each row's entry of (X'WX)⁻¹x, over that coefficient's own variance.

    That is the row's residual in the regression of the coefficient's column on all the others.
    """

    forms: dict[str, LinearForm | None]  # None where aliased
    sizes: dict[str, float]  # the root of each diagonal entry of (X'WX)⁻¹

    @classmethod
    def of(cls, fit: LeastSquares, names: Sequence[str]) -> "Partials":
        """For these coefficients."""
        model, inverse = fit.model, fit.regression.inverse
        places = {name: model.names.index(name) for name in names}
        forms = {
            name: LinearForm.of(model.design, inverse.residual_of(j), model.gram.absorbed)
            if inverse.independent[j]
            else None
            for name, j in places.items()
        }
        sizes = np.ldexp(np.sqrt(inverse.scaled_variances), -fit.scaling.columns)
        return cls(forms, {name: sizes[places[name]] for name in names})

    def __call__(self, residuals: Residuals) -> dict[str, Floats]:
        """For a batch, in the columns' own units."""
        matrix = residuals.matrix
        return {
            name: matrix.matvec(form, response=False)
            if form
            else np.full(matrix.frame.size, np.nan)
            for name, form in self.forms.items()
        }


@dataclass(frozen=True, eq=False)
class Deletions:
    """The measures of `Influence`, then how far leaving a row out moves its fit and each β."""

    influence: Influence
    partials: Partials

    def __call__(self, residuals: Residuals) -> dict[str, Floats]:
        """For a batch, in standard errors that leave the row out too."""
        found = self.influence(residuals)
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = found["student_resid"] / np.sqrt(1 - found["hat"])
            found["dffits"] = pull * np.sqrt(found["hat"])
            pull = pull * np.sqrt(residuals.weights)
            for name, partial in self.partials(residuals).items():
                found[f"dfbetas_{name}"] = pull * partial * self.partials.sizes[name]
        return found
