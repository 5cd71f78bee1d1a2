"""One epoch of stochastic gradient descent through some rows."""

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel
from timsah.numerics.primitives import Columns, each, plus, prefetch

_AHEAD = 12  # rows fetched early, since shuffled rows are never in the cache


@Kernel
def _epoch(
    memory: Columns,
    rows: Floats,
    order: Integers,
    coef: Floats,
    total: Floats,
    size: int,
    slowness: float,
    slowing: float,
) -> None:
    width = len(coef)
    for first in range(0, len(order), size):
        last = min(first + size, len(order))
        for i in range(first, last):
            coming = order[min(i + _AHEAD, len(order) - 1)] * (width + 1)
            for line in range(0, min(width + 8, 32), 8):
                prefetch(memory, 0, coming, line)
            row, fitted = rows[order[i]], 0.0
            for j in each(width):
                fitted = plus(fitted, row[j] * coef[j])
            error = fitted - row[width]
            for j in each(width):
                total[j] += error * row[j]
        step = 1.0 / ((slowness + slowing * first) * (last - first))
        for j in each(width):
            coef[j] -= step * total[j]
            total[j] = 0.0


def epoch(
    rows: Floats, order: Integers, coef: Floats, size: int, slowness: float, slowing: float
) -> None:
    """Step `coef` after each `size` rows, at a rate of 1 / (slowness + slowing * rows done).

    Each row holds its design and then its response.
    """
    scratch = np.zeros(len(coef))
    _epoch(1e-5 * len(order), [rows.ravel()], rows, order, coef, scratch, size, slowness, slowing)
