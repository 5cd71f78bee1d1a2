"""R's contrasts: how a factor of n levels becomes n - 1 columns, and what they are called."""

from collections.abc import Callable

import numpy as np

from timsah.base.arrays import Floats
from timsah.numerics.bases import lanczos

MOST_ORDERED_LEVELS = 95  # as in R


def _sum(count: int) -> Floats:
    return np.vstack([np.eye(count - 1), -np.ones(count - 1)])


def _helmert(count: int) -> Floats:
    level, column = np.ogrid[:count, 1:count]
    return np.where(level < column, -1.0, (level == column) * column)


def _poly(count: int) -> Floats:
    return lanczos(np.linspace(-1.0, 1.0, count), 0.0, None, count, count)[1][1:].T


# Treatment contrasts, and SAS's, need no matrix: they only leave a level out.
MATRICES: dict[str, Callable[[int], Floats]] = {"sum": _sum, "helmert": _helmert, "poly": _poly}
NAMES = ("treatment", "SAS", *MATRICES)


def suffixes(contrast: str, count: int) -> list[str]:
    """The names of a matrix's first `count` columns."""
    if contrast == "poly":
        return [".L", ".Q", ".C", *(f"^{k}" for k in range(4, count + 1))][:count]
    return [str(k + 1) for k in range(count)]
