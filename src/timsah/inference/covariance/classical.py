"""σ² (X'WX)⁻¹, for errors that are independent and have variances σ² / w."""

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.covariance import ONLY_ROUNDING, Covariance, Label
from timsah.matrix.variance import VarianceMatrix

CLASSICAL = Label("classical", {"kind": "classical"})


def classical(fit: LeastSquares) -> Covariance:
    """It reads no rows."""
    return Covariance(fit.regression.inverse.times(fit.scaled_variance), fit.df_residual, CLASSICAL)


def robust(fit: LeastSquares, sandwich: VarianceMatrix, df: int, label: Label) -> Covariance:
    """A sandwich covariance. A variance that is tiny beside the classical one becomes NaN."""
    return Covariance(sandwich, df, label, classical(fit).matrix.times(ONLY_ROUNDING))
