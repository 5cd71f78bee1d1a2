"""P-values and intervals for a family of t tests, so that their level holds for all together."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev

from timsah.base.arrays import Floats
from timsah.inference.distributions import t_multiplier, t_two_sided

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "sidak", "none")
# SciPy integrates the studentised range to about 1e-11, and takes a while over each value.
_SMALLEST_TAIL = 1e-9
_NODES = 48


def _tukey_tails(sizes: Floats, means: int, df: float) -> Floats:
    """For |t|. Far out, Bonferroni's bound is as near as the integral."""
    from scipy.stats import studentized_range

    single = t_two_sided(sizes, df)
    bound = np.minimum(math.comb(means, 2) * single, 1.0)
    near, tails = single > _SMALLEST_TAIL, bound.copy()

    def log_tail(log_size: Floats) -> Floats:
        return np.asarray(
            np.log(studentized_range.sf(math.sqrt(2) * np.expm1(log_size), means, df))
        )

    logs = np.log1p(sizes[near])
    curve: Callable[[Floats], Floats] = log_tail
    if len(np.unique(logs)) > _NODES:
        curve = Chebyshev.interpolate(log_tail, _NODES - 1, (logs.min(), logs.max()))
    tails[near] = np.exp(curve(logs))
    return np.asarray(np.clip(tails, single, bound))


def adjusted(
    statistics: Floats, df: float, level: float, adjust: str, means: int
) -> tuple[Floats, float]:
    """The p-values of one family among `means` means, and how many errors an interval spans."""
    p_values, multiplier = t_two_sided(statistics, df), t_multiplier(level, df)
    known = np.flatnonzero(~np.isnan(p_values))
    if (count := len(known)) < 2 or adjust == "none":
        return p_values, multiplier
    if adjust == "tukey":
        p_values[known] = _tukey_tails(np.abs(statistics[known]), means, df)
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
