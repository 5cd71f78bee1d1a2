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
    last_update: Floats,
    size: int,
    pace: tuple[float, float],
    clipping: tuple[float, float],
) -> None:
    width, (slowness, slowing), (gain, cap) = len(coef), pace, clipping
    old, total = last_update[0], last_update[1]
    for first in range(0, len(order), size):
        last = min(first + size, len(order))
        for j in each(width):
            old[j], total[j] = coef[j], 0.0
        for i in range(first, last):
            coming = order[min(i + _AHEAD, len(order) - 1)] * (width + 1)
            for line in range(0, min(width + 8, 32), 8):
                prefetch(memory, 0, coming, line, 0)
            row, fitted = rows[order[i]], 0.0
            for j in each(width):
                fitted = plus(fitted, row[j] * coef[j])
            error = fitted - row[width]
            if cap < np.inf:
                error = min(max(gain * error, -cap), cap)
            for j in each(width):
                total[j] += error * row[j]
        step = 1.0 / ((slowness + slowing * first) * (last - first))
        for j in each(width):
            coef[j] -= step * total[j]


def epoch(
    rows: Floats,
    order: Integers,
    coef: Floats,
    size: int,
    pace: tuple[float, float],
    clipping: tuple[float, float],
) -> Floats:
    """Step `coef` after each `size` rows, and give its last start and summed gradient.

    Each row holds its design and then its response, and pulls by its error times clipping[0], up
    to a size of clipping[1]. The rate is 1 / (pace[0] + pace[1] × rows done).
    """
    last = np.zeros((2, len(coef)))
    _epoch(1e-5 * len(order), [rows.ravel()], rows, order, coef, last, size, pace, clipping)
    return last
