"""The table of coefficients, and the statistics of the whole fit. Each also serves groups."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.fitting.model import Model
from timsah.fitting.solution import group_totals
from timsah.inference.covariance import Estimates, wald_of_columns
from timsah.inference.distributions import f_upper, t_multiplier, t_two_sided


def table_of(columns: Mapping[str, Any], terms: list[str] | None = None) -> pl.DataFrame:
    """A Polars table of arrays or single numbers, led by a `term` column if there are terms."""
    series = [pl.Series(name, np.ravel(values)) for name, values in columns.items()]
    return pl.DataFrame(series if terms is None else [pl.Series("term", terms, pl.String), *series])


def t_tests(estimate: Floats, error: Floats, df: Any, level: float) -> dict[str, Floats]:
    """The columns of `tidy`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / error
    margin = t_multiplier(level, df) * error
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": t_two_sided(statistic, df),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


def coefficient_columns(estimates: Estimates, level: float) -> dict[str, Floats]:
    """Each listed coefficient's estimate, test and interval."""
    model, df = estimates.model, estimates.df
    estimate = model.solution.coef[..., model.shown].copy()
    return t_tests(estimate, estimates.standard_errors(), df[:, None] if np.ndim(df) else df, level)


def slopes(model: Model) -> slice:
    """The columns that the F statistic tests: the listed ones but the intercept."""
    return slice(model.coding.hidden + (() in model.coding.spans), model.coding.width)


def _f_statistic(estimates: Estimates, explained: Any, df: Any) -> Any:
    solution = estimates.solution
    if estimates.robust is None:
        return explained / df / solution.scaled_variance
    tested = np.arange(len(solution.kept))[slopes(estimates.model)]
    return wald_of_columns(estimates, tested[solution.kept[tested]]) / df


def fit_statistics(estimates: Estimates) -> dict[str, Any]:
    """The columns of `glance`."""
    model, solution = estimates.model, estimates.solution
    nobs, rss, df_residual = solution.nobs, solution.scaled_rss, solution.df_residual
    explained = solution.elimination.explained[..., slopes(model)].sum(axis=-1)
    df = solution.kept[..., slopes(model)].sum(axis=-1)
    # A constant response leaves only our rounding to explain.
    explained = explained * (explained > 1e-50 * solution.gram.hi[..., -2, -2])
    with np.errstate(divide="ignore", invalid="ignore"):
        within = np.where(df > 0, explained / (explained + rss), 0.0)
        r_squared = 1 - rss / solution.centred.hi[-1] if solution.absorbed else within
        adjusted = 1 - (1 - r_squared) * (nobs - model.formula.intercept) / df_residual
        adjusted = adjusted if solution.absorbed else np.where(df > 0, adjusted, 0.0)
        df = np.where(df > 0, df, np.nan)
        statistic = _f_statistic(estimates, explained, df)
        log_rss = np.log(rss) + 2 * math.log(2) * solution.exponents[-1]
        spread = math.log(2 * math.pi) + 1 - np.log(nobs) + log_rss
    log_lik = (group_totals(model.summary, model.layout)[1] - nobs * spread) / 2
    return {
        "r_squared": r_squared,
        "adj_r_squared": adjusted,
        "sigma": solution.sigma,
        "statistic": statistic,
        "p_value": f_upper(statistic, df, estimates.df),
        "df": df,
        "log_lik": log_lik,
        "aic": 2 * (solution.rank + 1) - 2 * log_lik,
        "bic": np.log(np.maximum(nobs, 1)) * (solution.rank + 1) - 2 * log_lik,
        "deviance": solution.rss,
        "df_residual": df_residual,
        "nobs": nobs,
        **({"within_r_squared": within} if solution.absorbed else {}),
    }
