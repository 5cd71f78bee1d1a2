"""Tails and quantiles, from `scipy.special`, which is imported only when one is wanted."""

import contextlib
import functools
import importlib.util
import sys
import threading
from types import ModuleType
from typing import Any

import numpy as np

from timsah.base.errors import require_fraction
from timsah.sources.threads import in_order

_PACKAGE = "scipy.special"
_WORTH_A_THREAD = 10_000


@functools.cache
def _special() -> ModuleType:
    """Importing the package takes five times as long as importing its compiled functions alone.

    Those need the package to exist, so an empty one stands in while no other thread can look.
    """
    threads = (thread for thread in threading.enumerate() if not thread.name.startswith("timsah"))
    if _PACKAGE not in sys.modules and len(list(threads)) == 1:
        spec = importlib.util.find_spec(_PACKAGE)
        assert spec is not None
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
        try:
            with contextlib.suppress(ImportError):
                return importlib.import_module(f"{_PACKAGE}._ufuncs")
        finally:
            del sys.modules[_PACKAGE]
    return importlib.import_module(_PACKAGE)


def t_two_sided(statistic: Any, df: Any) -> Any:
    """The p-value of a t statistic."""
    if np.size(statistic) < 2 * _WORTH_A_THREAD:
        return 2 * _special().stdtr(df, -np.abs(statistic))
    parts = (
        np.array_split(a, len(a) // _WORTH_A_THREAD + 1) for a in np.broadcast_arrays(statistic, df)
    )
    tails = in_order(
        lambda part: _special().stdtr(part[1], -np.abs(part[0])), zip(*parts, strict=True)
    )
    return 2 * np.concatenate(list(tails))


def t_multiplier(level: float, df: Any) -> Any:
    """How many standard errors an interval spans on each side."""
    require_fraction("level", level, 0.95)
    if np.ndim(df):  # groups share few degrees of freedom, and the inverse is slow
        distinct, which = np.unique(df, return_inverse=True)
        return -_special().stdtrit(distinct, (1 - level) / 2)[which].reshape(np.shape(df))
    return -_special().stdtrit(df, (1 - level) / 2)


def f_upper(statistic: Any, df: Any, df_residual: Any) -> Any:
    """The p-value of an F statistic."""
    return _special().fdtrc(df, df_residual, statistic)


def f_quantile(probability: float, df: Any, df_residual: Any) -> Any:
    """The F distribution's."""
    return _special().fdtri(df, df_residual, probability)


def chi_square_upper(statistic: Any, df: Any) -> Any:
    """The p-value of a chi-square statistic."""
    return _special().chdtrc(df, statistic)


def normal_quantile(probability: Any) -> Any:
    """The standard normal's."""
    return _special().ndtri(probability)


def normal_lower(value: Any) -> Any:
    """The standard normal's lower tail."""
    return _special().ndtr(value)
