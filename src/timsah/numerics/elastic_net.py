"""The elastic net's path: the b that minimises b'Rb / 2 - c'b + l1 Σ|b| + l2 Σb² / 2, for many l.

It is an active-set method (Osborne, Presnell and Turlach's). Given which coefficients are not 0,
and their signs s, the minimum solves (R + l2 I) b = c - l1 s on them. It moves there, dropping any
that reaches 0 on the way, and then adds those whose gradient passes l1. So the optimality
conditions hold to rounding however alike the columns are, and what is dropped is exactly 0.

The active block's Cholesky factor U is updated as columns come and go. A change of l2 needs a new
one, so on a large active set coordinate descent is tried first, for as long as that would take.
"""

import math

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.primitives import each, plus, where

# A column that the active ones explain gets this share of its diagonal as its pivot. The step is
# then so long that it is sure to end where one of them reaches 0, which swaps the two.
_LEAST_PIVOT = 1e-13
_SLACK = 1e-13  # by which a gradient may pass l1, for each unit of the terms that make it
_COLUMNS_PER_SWEEP = 8  # factorising costs as much as a sweep for each so many active columns
_LEAST_SWEEPS = 12
_ROUNDS_PER_COLUMN = 50
# The rows of the working block. Those from SIGN on are in the active set's order.
NORM, GRADIENT, EARLIER, SIGN, SOLVED_C, SOLVED_SIGN, TARGET = range(7)


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in each(len(a)):
        total = plus(total, a[i] * b[i])
    return total


@helper
def _take_multiple(values: Floats, times: float, of: Floats) -> None:
    for i in each(len(values)):
        values[i] -= times * of[i]


@helper
def _append(
    row: Floats, c: float, j: int, l2: float, u: Floats, work: Floats, active: Integers, size: int
) -> bool:
    """Give U a column for coefficient j, whose sign is set. False if the others explain it."""
    column = work[TARGET][:size]
    for k in each(size):
        column[k] = row[active[k]]
    for k in range(size):
        u[k, size] = column[k] = column[k] / u[k, k]
        _take_multiple(column[k + 1 :], column[k], u[k][k + 1 : size])
    pivot = row[j] + l2 - _dot(column, column)
    u[size, size], active[size] = math.sqrt(max(pivot, _LEAST_PIVOT * row[j])), j
    work[SOLVED_C, size] = (c - _dot(column, work[SOLVED_C])) / u[size, size]
    work[SOLVED_SIGN, size] = (work[SIGN, size] - _dot(column, work[SOLVED_SIGN])) / u[size, size]
    return bool(pivot > _LEAST_PIVOT * row[j])


@helper
def _drop(place: int, u: Floats, work: Floats, active: Integers, size: int) -> None:
    """Take a column out of U, and rotate the rows below it back into a triangle."""
    for k in range(size):
        row = u[k][max(place, k - 1) : size]
        for i in each(len(row) - 1):
            row[i] = row[1:][i]
    for k in range(place, size - 1):
        active[k], work[SIGN, k] = active[k + 1], work[SIGN, k + 1]
        length = math.hypot(u[k, k], u[k + 1, k])
        cos, sin = u[k, k] / length, u[k + 1, k] / length
        upper, lower = u[k][k : size - 1], u[k + 1][k : size - 1]
        for i in each(len(upper)):
            upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]
        for solved in (work[SOLVED_C], work[SOLVED_SIGN]):
            solved[k], solved[k + 1] = (
                cos * solved[k] + sin * solved[k + 1],
                cos * solved[k + 1] - sin * solved[k],
            )


@helper
def _move(b: Floats, l1: float, u: Floats, work: Floats, active: Integers, size: int) -> int:
    """Go to the minimum on the active set, dropping what reaches 0. Gives the set's new size."""
    target, signs = work[TARGET], work[SIGN]
    while True:
        share, first = 1.0, -1
        for k in range(size - 1, -1, -1):
            rest = _dot(u[k][k + 1 : size], target[k + 1 :])
            target[k] = (work[SOLVED_C, k] - l1 * work[SOLVED_SIGN, k] - rest) / u[k, k]
            if target[k] * signs[k] < 0.0:
                reach = b[active[k]] / (b[active[k]] - target[k])
                if reach < share or first < 0:
                    share, first = reach, k
        for k in each(size):
            b[active[k]] += share * (target[k] - b[active[k]])
        if first < 0:
            return size
        b[active[first]] = 0.0
        _drop(first, u, work, active, size)
        size -= 1


@helper
def _gradient(r: Floats, c: Floats, b: Floats, gradient: Floats, size: int) -> None:
    """Minus the smooth part's, where b is 0: by the active rows or by the others, if fewer."""
    for j in each(len(c)):
        gradient[j] = c[j]
    for j in range(len(c)):
        if 2 * size < len(c) and b[j] != 0.0:
            _take_multiple(gradient, b[j], r[j])
        elif 2 * size >= len(c) and b[j] == 0.0:
            gradient[j] -= _dot(r[j], b)
    for j in each(len(c)):
        gradient[j] = where(b[j] == 0.0, gradient[j], 0.0)


@helper
def _descend(
    r: Floats, c: Floats, b: Floats, l1: float, l2: float, gradient: Floats, sweeps: int
) -> bool:
    """Coordinate descent. False if it has not settled."""
    for j in range(len(c)):
        gradient[j] = c[j] - _dot(r[j], b)
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(c)):
            pull = gradient[j] + r[j, j] * b[j]
            change = math.copysign(max(abs(pull) - l1, 0.0), pull) / (r[j, j] + l2) - b[j]
            if change != 0.0:
                _take_multiple(gradient, change, r[j])
                b[j], moved = b[j] + change, max(moved, abs(change))
        if moved < 10 * _SLACK:
            return True
    return False


@helper
def _admit(
    r: Floats,
    c: Floats,
    b: Floats,
    l1: float,
    l2: float,
    u: Floats,
    work: Floats,
    active: Integers,
    size: int,
    may_swap: bool,
) -> int:
    """Add those whose gradient passes l1. Gives the set's new size."""
    gradient, before, total = work[GRADIENT], size, 0.0
    for j in each(len(c)):
        total = plus(total, np.abs(b[j]) * work[NORM][j])
    for j in range(len(c)):
        if b[j] == 0.0 and abs(gradient[j]) > l1 + _SLACK * work[NORM, j] * (1.0 + total):
            work[SIGN, size] = math.copysign(1.0, gradient[j])
            if not _append(r[j], c[j], j, l2, u, work, active, size):
                return size + (may_swap and size == before)  # a swap is made alone
            size += 1
    return size


@Kernel
def _path(
    r: Floats,
    c: Floats,
    l1s: Floats,
    l2s: Floats,
    u: Floats,
    work: Floats,
    active: Integers,
    out: Floats,
) -> bool:
    gradient, earlier, size, factored = work[GRADIENT], work[EARLIER], 0, 0.0
    for step in range(len(l1s)):
        b, l1, l2 = out[step], l1s[step], l2s[step]
        for j in each(len(c) if step else 0):
            b[j] = out[step - 1][j]
        if l2 != factored:
            sweeps = size // _COLUMNS_PER_SWEEP
            settled = sweeps >= _LEAST_SWEEPS and _descend(r, c, b, l1, l2, gradient, sweeps)
            size, factored = 0, math.nan if settled else l2
            for j in range(len(c)):
                if b[j] != 0.0:
                    if not settled:
                        work[SIGN, size] = math.copysign(1.0, b[j])
                        _append(r[j], c[j], j, l2, u, work, active, size)
                    size += 1
            if settled:
                continue
        elif step:  # those that the last two gradients foretell need no round of their own
            ahead = (l1 - l1s[step - 1]) / (l1s[step - 1] - l1s[step - 2]) if step > 1 else 0.0
            for j in each(len(c)):
                gradient[j], earlier[j] = (
                    gradient[j] + ahead * (gradient[j] - earlier[j]),
                    gradient[j],
                )
            size = _admit(r, c, b, l1, l2, u, work, active, size, False)
        for rounds_left in range(_ROUNDS_PER_COLUMN * len(c), -1, -1):
            size = _move(b, l1, u, work, active, size)
            for k in range(size - 1, -1, -1):  # one that landed on 0 exactly
                if b[active[k]] == 0.0:
                    _drop(k, u, work, active, size)
                    size -= 1
            _gradient(r, c, b, gradient, size)
            before, size = size, _admit(r, c, b, l1, l2, u, work, active, size, True)
            if size == before:
                break
            if not rounds_left:
                return False
    return True


def elastic_net_path(
    r: Floats, c: Floats, l1s: Floats, l2s: Floats, times: int = 1
) -> Floats | None:
    """A row for each pair of penalties, the largest first; None if rounding made it go in circles.

    Each c² is at most R's diagonal. `times` is how many such paths are about to be asked for.
    """
    width = len(c)
    out, work, u = (
        np.zeros((len(l1s), width)),
        np.zeros((TARGET + 1, width)),
        np.empty((width, width + 8)),
    )
    work[NORM] = np.sqrt(r.diagonal())
    seconds = times * len(l1s) * width * (2e-5 + 1e-7 * width) / 2
    r, c, l1s, l2s = map(np.ascontiguousarray, (r, c, l1s, l2s))
    return out if _path(seconds, r, c, l1s, l2s, u, work, np.zeros(width, np.int64), out) else None
