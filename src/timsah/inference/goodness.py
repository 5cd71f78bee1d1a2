"""How well least squares fits: R², the F test and the likelihood. Each also serves groups."""

import math
from typing import Any

import numpy as np

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.distributions import f_upper
from timsah.matrix.groups import group_totals

# A constant response leaves the slopes only our rounding to explain: about this share of y'Wy.
_NOTHING_EXPLAINED = 1e-50


def model_squares(fit: LeastSquares) -> Any:
    """What the slopes explain, beyond the intercept and any absorbed factors; scaled."""
    explained = fit.regression.explained[..., fit.model.slopes].sum(axis=-1)
    return explained * (
        explained > _NOTHING_EXPLAINED * fit.model.gram.response_squares(centred=False)
    )


def r_squared(fit: LeastSquares, explained: Any) -> Any:
    """Of the whole model, absorbed factors included."""
    if fit.model.gram.absorbed or fit.instrumented:
        centred = fit.model.formula.intercept
        return 1 - fit.scaled_rss / fit.model.gram.response_squares(centred=centred)
    return explained / (explained + fit.scaled_rss)


def f_statistic(fit: LeastSquares, covariance: Covariance, explained: Any, df: Any) -> Any:
    """For all the slopes being 0. With robust errors, it is Wald's."""
    if covariance.label == CLASSICAL:
        return explained / df / fit.scaled_variance
    tested = np.arange(fit.model.coding.width)[fit.model.slopes]
    tested = tested[fit.regression.independent[tested]]
    floor = covariance.floor.of_columns(fit.coefficients, tested) if covariance.floor else None
    return covariance.matrix.of_columns(fit.coefficients, tested).wald(floor) / df


def log_likelihood(fit: LeastSquares) -> Any:
    """Under normal errors. Two stages maximise none."""
    if fit.instrumented:
        return np.nan
    log_variance = fit.scaling.log_squares(fit.scaled_rss) - np.log(fit.nobs)
    log_weights = group_totals(fit.model.stats, fit.model.layout)[1]
    return (log_weights - fit.nobs * (math.log(2 * math.pi) + 1 + log_variance)) / 2


def fit_statistics(fit: LeastSquares, covariance: Covariance) -> dict[str, Any]:
    """The columns of `glance`."""
    model, absorbs = fit.model, fit.model.gram.absorbed is not None
    explained, df = model_squares(fit), fit.regression.independent[..., model.slopes].sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        share, within = r_squared(fit, explained), explained / (explained + fit.scaled_rss)
        if fit.instrumented:
            within = 1 - fit.scaled_rss / model.gram.within_squares
        adjusted = 1 - (1 - share) * (fit.nobs - model.formula.intercept) / fit.df_residual
        # As in R, a model with nothing but an intercept explains 0.
        share, adjusted = (np.where((df > 0) | absorbs, value, 0.0) for value in (share, adjusted))
        within, df = np.where(df > 0, within, 0.0), np.where(df > 0, df, np.nan)
        statistic, log_lik = f_statistic(fit, covariance, explained, df), log_likelihood(fit)
    return {
        "r_squared": share,
        "adj_r_squared": adjusted,
        "sigma": fit.sigma,
        "statistic": statistic,
        "p_value": f_upper(statistic, df, covariance.df),
        "df": df,
        "log_lik": log_lik,
        "aic": 2 * (fit.rank + 1) - 2 * log_lik,
        "bic": np.log(np.maximum(fit.nobs, 1)) * (fit.rank + 1) - 2 * log_lik,
        "deviance": fit.rss,
        "df_residual": fit.df_residual,
        "nobs": fit.nobs,
        **({"within_r_squared": within} if absorbs else {}),
    }
