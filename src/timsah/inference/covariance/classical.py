"""σ² (X'WX)⁻¹, for errors that are independent and have variances σ² / w."""

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.covariance import ONLY_ROUNDING, Covariance, Label
from timsah.inference.instruments import strengths
from timsah.matrix.variance import VarianceMatrix

CLASSICAL = Label("classical", {"kind": "classical"})


def classical(fit: LeastSquares) -> Covariance:
    """It reads no rows."""
    matrix = fit.regression.inverse.times(fit.scaled_variance)
    return Covariance(matrix, fit.df_residual, CLASSICAL, None, strengths(fit))


def robust(fit: LeastSquares, sandwich: VarianceMatrix, label: Label) -> Covariance:
    """A sandwich covariance. A variance that is tiny beside the classical one becomes NaN.

    With clusters, its tests have one degree of freedom fewer than the least number of them.
    """
    df = min(label.details["counts"]) - 1 if label.phrase == "clustered" else fit.df_residual
    floor = fit.regression.inverse.times(fit.scaled_variance * ONLY_ROUNDING)
    return Covariance(sandwich, df, label, floor)
