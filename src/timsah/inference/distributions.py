"""Tails and quantiles, from `scipy.special`, which is imported only when one is wanted."""

from typing import Any

import numpy as np

from timsah.base.errors import require_fraction
from timsah.numerics.special import special
from timsah.sources.threads import in_order

_WORTH_A_THREAD = 10_000


def t_two_sided(statistic: Any, df: Any) -> Any:
    """The p-value of a t statistic."""
    if np.size(statistic) < 2 * _WORTH_A_THREAD:
        return 2 * special().stdtr(df, -np.abs(statistic))
    parts = (
        np.array_split(a, len(a) // _WORTH_A_THREAD + 1) for a in np.broadcast_arrays(statistic, df)
    )
    tails = in_order(
        lambda part: special().stdtr(part[1], -np.abs(part[0])), zip(*parts, strict=True)
    )
    return 2 * np.concatenate(list(tails))


def t_multiplier(level: float, df: Any) -> Any:
    """How many standard errors an interval spans on each side."""
    require_fraction("level", level, 0.95)
    if np.ndim(df):  # groups share few degrees of freedom, and the inverse is slow
        distinct, which = np.unique(df, return_inverse=True)
        return -special().stdtrit(distinct, (1 - level) / 2)[which].reshape(np.shape(df))
    return -special().stdtrit(df, (1 - level) / 2)


def f_upper(statistic: Any, df: Any, df_residual: Any) -> Any:
    """The p-value of an F statistic."""
    return special().fdtrc(df, df_residual, statistic)


def f_quantile(probability: float, df: Any, df_residual: Any) -> Any:
    """The F distribution's."""
    return special().fdtri(df, df_residual, probability)


def chi_square_upper(statistic: Any, df: Any) -> Any:
    """The p-value of a chi-square statistic."""
    return special().chdtrc(df, statistic)


def normal_quantile(probability: Any) -> Any:
    """The standard normal's."""
    return special().ndtri(probability)


def normal_lower(value: Any) -> Any:
    """The standard normal's lower tail."""
    return special().ndtr(value)
