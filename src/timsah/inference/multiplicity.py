"""P-values and intervals for a family of t tests, so that their level holds for all together."""

import functools
import math
import warnings

import numpy as np
from numpy.polynomial import Chebyshev

from timsah.base.arrays import Floats
from timsah.inference.distributions import t_multiplier, t_two_sided

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "sidak", "none")
# SciPy integrates the studentised range to about 1e-11, and takes a while over each value.
_SMALLEST_TAIL = 1e-9
_NODES = 80


def _log_tails(means: int, df: float, log_sizes: Floats) -> Floats:
    from scipy.integrate import IntegrationWarning
    from scipy.stats import studentized_range

    with warnings.catch_warnings(action="ignore", category=IntegrationWarning):
        tails = studentized_range.sf(math.sqrt(2) * np.expm1(log_sizes), means, df)
    return np.asarray(np.log(tails))


@functools.lru_cache(maxsize=64)
def _tukey_curve(means: int, df: float) -> Chebyshev:
    furthest = math.log1p(t_multiplier(1 - _SMALLEST_TAIL, df))
    return Chebyshev.interpolate(
        functools.partial(_log_tails, means, df), _NODES - 1, (0, furthest)
    )


def _tukey_tails(sizes: Floats, means: int, df: float, tests: int) -> Floats:
    """For |t|. Far out, Bonferroni's bound is as near as the integral."""
    single = t_two_sided(sizes, df)
    bound = np.minimum(math.comb(means, 2) * single, 1.0)
    near, tails = single > _SMALLEST_TAIL, bound.copy()
    logs = np.log1p(sizes[near])
    tails[near] = np.exp(
        _tukey_curve(means, df)(logs) if tests > _NODES else _log_tails(means, df, logs)
    )
    return np.asarray(np.clip(tails, single, bound))


def adjusted(
    statistics: Floats, df: float, level: float, adjust: str, means: int, tests: int
) -> tuple[Floats, float]:
    """The p-values of one family among `means` means, and how many errors an interval spans.

    `tests` counts those of all the families. For many, Tukey's tails are interpolated.
    """
    p_values, multiplier = t_two_sided(statistics, df), t_multiplier(level, df)
    known = np.flatnonzero(~np.isnan(p_values))
    if (count := len(known)) < 2 or adjust == "none":
        return p_values, multiplier
    if adjust == "tukey":
        p_values[known] = _tukey_tails(np.abs(statistics[known]), means, df, tests)
        return p_values, _tukey_multiplier(level, means, df)
    if adjust == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(count * np.log1p(-p_values)), t_multiplier(level ** (1 / count), df)
    if adjust == "holm":
        order = known[np.argsort(p_values[known])]
        p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1))
    else:
        p_values *= count
    return np.minimum(p_values, 1.0), t_multiplier(1 - (1 - level) / count, df)


@functools.lru_cache(maxsize=64)
def _tukey_multiplier(level: float, means: int, df: float) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(level, means, df)) / math.sqrt(2)
