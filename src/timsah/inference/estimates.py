"""What any estimator hands to inference: coefficients of a model, and their covariance."""

import functools
from dataclasses import dataclass

from timsah.base.arrays import Floats
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.covariance import Covariance
from timsah.matrix.estimability import Estimability
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients


@dataclass(frozen=True, eq=False)
class Estimates:
    """Tables, tests, intervals and figures need only this."""

    model: Model
    coefficients: Coefficients
    covariance: Covariance
    aliasing: Regression  # which decided the rank, and so which new rows can be predicted

    @classmethod
    def of(
        cls, fit: LeastSquares, covariance: Covariance, coefficients: Coefficients | None = None
    ) -> "Estimates":
        """Of least squares, or of an estimator that started from it."""
        return cls(fit.model, coefficients or fit.coefficients, covariance, fit.regression)

    @property
    def coef(self) -> Floats:
        """The listed coefficients; NaN where aliased."""
        return self.coefficients.values

    @functools.cached_property
    def predictor(self) -> LinearPredictor:
        """Xβ."""
        estimability = Estimability.of(self.model, self.aliasing)
        return LinearPredictor.of(self.model, self.coefficients, estimability)
