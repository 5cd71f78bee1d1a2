"""The table of coefficients, with their t tests. It also serves groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.inference.distributions import t_multiplier, t_two_sided
from timsah.inference.estimates import Estimates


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
    df, errors = estimates.covariance.df, estimates.covariance.standard_errors
    df = df[:, None] if np.ndim(df) else df
    return t_tests(estimates.coef.copy(), errors, df, level)
