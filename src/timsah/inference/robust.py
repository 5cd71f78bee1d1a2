"""Each row's weight in a robust fit, for tables and for figures."""

import functools
from dataclasses import replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.robust.psi import Psi
from timsah.estimators.robust.reweighting import MEstimate
from timsah.estimators.robust.scale import sizes_of
from timsah.inference.effects import Companion, Effects
from timsah.inference.sampling import sample_rows
from timsah.matrix.gram import DATA_ROUNDING
from timsah.matrix.predictor import LinearPredictor, Residuals

ROBUST_WEIGHT = "robust_weight"
_ON_THE_FIT = 100 * DATA_ROUNDING  # beside the response, when the scale is 0


def robust_weights(psi: Psi, scale: float, residuals: Residuals) -> dict[str, Floats]:
    """From 0 to 1; NaN for a row that the fit leaves out."""
    sizes = sizes_of(residuals)
    if scale:
        with np.errstate(over="ignore"):
            return {ROBUST_WEIGHT: psi.weights(sizes / scale)}
    response = np.abs(residuals.frame.response)
    usual = np.median(response[known]) if (known := ~np.isnan(sizes)).any() else 0.0
    on_the_fit = np.abs(residuals.values) <= _ON_THE_FIT * (response + usual)
    return {ROBUST_WEIGHT: np.where(known, on_the_fit, np.nan)}


def robust_effects(fit: MEstimate, predictor: LinearPredictor) -> Effects:
    """With least squares beside it, and the sampled rows' weights."""
    model, measure = fit.start.model, functools.partial(robust_weights, fit.psi, fit.scale)
    effects = Effects(model, predictor, sample_rows(model, predictor, measure=measure))
    beside = Companion(fit.start.predictor, None)
    weights = effects.sample.values[ROBUST_WEIGHT]
    return replace(effects, companions=[beside], weights=weights, phrase="robust_fit")
