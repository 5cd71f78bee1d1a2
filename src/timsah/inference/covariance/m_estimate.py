"""Huber's covariance of an M-estimate, which MASS reports: (κ s / mean ψ')² Σψ² / df (X'WX)⁻¹.

κ = 1 + p var(ψ') / (n mean(ψ')²) corrects for small samples.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.folds import Fold
from timsah.estimators.robust.psi import Psi
from timsah.estimators.robust.reweighting import MEstimate
from timsah.estimators.robust.scale import PURPOSE, sizes_of
from timsah.inference.covariance.covariance import Covariance, Label
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals

HUBER = Label("m_estimate")


def _sums(psi: Psi, scale: float, residuals: Residuals) -> Floats:
    sizes = sizes_of(residuals)
    with np.errstate(over="ignore"):
        sizes = (sizes if residuals.counted.all() else sizes[residuals.counted]) / scale
    influence, slopes = psi.influence(sizes), psi.slopes(sizes)
    return np.array([np.einsum("i,i", v, v) for v in (influence, slopes)] + [slopes.sum()])


def error_scale(fit: MEstimate) -> float:
    """What takes the place of least squares' σ; NaN if the scale is 0 or ψ does not rise."""
    if not fit.scale:
        return math.nan
    start, each = fit.start, functools.partial(_sums, fit.psi, fit.scale)
    squares, slope_squares, slopes = scan(start.model, fit.predictor, Fold(each), PURPOSE)
    if (mean := slopes / start.nobs) <= 0:
        return math.nan
    variance = (slope_squares - slopes * mean) / (start.nobs - 1)
    kappa = 1 + start.rank * variance / (start.nobs * mean**2)
    return float(fit.scale * math.sqrt(squares / start.df_residual) * kappa / mean)


def m_covariance(fit: MEstimate, sigma: float) -> Covariance:
    """Given the `error_scale`."""
    start = fit.start
    variance = start.scaling.scaled(sigma) ** 2
    matrix = replace(
        start.regression.inverse.times(variance), independent=fit.coefficients.independent
    )
    return Covariance(matrix, start.df_residual, HUBER)
