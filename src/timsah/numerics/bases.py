"""The kernels of `poly` and of splines."""

import math

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.links import strip_zeros
from timsah.numerics.primitives import each, load, plus, spread, store, strips
from timsah.numerics.products import BLOCK_ROWS

_EXHAUSTED = 1e-12  # what is left of a polynomial when there are no more distinct points


@helper
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in each(count):
        total = plus(total, a[i] * b[i])
    return total


@helper
def _next_polynomial(basis: Floats, k: int, size: int) -> float:
    """Make row k + 1 orthonormal to those before it, and give the norm that it had."""
    following = basis[k + 1]
    whole = _dot(following, following, size)
    for _ in range(2):  # once leaves rounding errors that grow with the degree
        for j in range(k + 1):
            overlap = _dot(basis[j], following, size)
            for i in each(size):
                following[i] -= overlap * basis[j][i]
    norm = math.sqrt(_dot(following, following, size))
    if norm <= _EXHAUSTED * math.sqrt(whole):
        return 0.0
    for i in each(size):
        following[i] *= 1 / norm
    return norm


@Kernel
def _lanczos(
    points: Floats, origin: float, unit: float, weights: Floats, basis: Floats, out: Floats
) -> None:
    count, scaled = out.shape[1], basis[-1]
    for run in range(len(out)):
        own = points[run * basis.shape[1] : (run + 1) * basis.shape[1]]
        size = len(own)
        for i in each(size):
            scaled[i], basis[0][i] = (own[i] - origin) * (1 / unit), math.sqrt(1 / size)
        for i in each(len(weights)):
            basis[0][i] = np.sqrt(weights[i])
        for k in range(count):
            for i in each(size):
                basis[k + 1][i] = scaled[i] * basis[k][i]
            out[run, k, k] = _dot(basis[k + 1], basis[k], size)
            if k + 1 < count:
                out[run, k + 1, k] = _next_polynomial(basis, k, size)
                if out[run, k + 1, k] == 0.0:
                    break


def lanczos(
    points: Floats, origin: float, shares: Floats | None, count: int, run: int
) -> tuple[Floats, Floats]:
    """For each run of points, the recurrence of `count` orthonormal polynomials about an origin.

    Its centres are a matrix's diagonal, and its norms lie below them; they end in zeros where the
    distinct points run out. `shares` weigh the points of a single run, and sum to 1. The
    polynomials at the last run's points come second.
    """
    unit = float(max(points.max() - origin, origin - points.min(), np.finfo(float).tiny))
    out = np.zeros((-(-len(points) // run), count, count))
    basis = np.empty((count + 2, min(run, len(points))))
    weights = np.empty(0) if shares is None else shares
    seconds = count**2 * (2e-5 * len(out) + 3e-9 * len(points))
    _lanczos(seconds, np.ascontiguousarray(points), origin, unit, weights, basis, out)
    return out * unit, basis[:count]


@Kernel
def _recur(points: Floats, origin: float, first: float, series: Floats, out: Floats) -> None:
    for start in range(0, len(points), BLOCK_ROWS):
        own = points[start : start + BLOCK_ROWS]
        for k in range(len(out)):
            centre, norm, last_norm = series[0, k], series[1, k], series[1, k - 1] if k else 0.0
            before, current, following = (
                out[max(k - 2, 0)][start:],
                out[max(k - 1, 0)][start:],
                out[k][start:],
            )
            for i in each(len(own)):
                now, earlier = current[i] if k else first, before[i] if k > 1 else first
                following[i] = ((own[i] - origin - centre) * now - last_norm * earlier) / norm


def polynomials(points: Floats, origin: float, first: float, series: Floats) -> Floats:
    """A row for each degree from 1, given that of degree 0, and rows of centres and of norms."""
    out = np.empty((series.shape[1], len(points)))
    _recur(2e-8 * out.size, np.ascontiguousarray(points), origin, first, series, out)
    return out


@Kernel
def _piecewise(
    points: Floats,
    breaks: Floats,
    origins: Floats,
    unit: float,
    table: Floats,
    pieces: Integers,
    out: Floats,
) -> None:
    powers = len(table) // len(origins)
    for start in range(0, len(points), len(pieces)):
        own, found = points[start : start + len(pieces)], out[start:]
        for i in each(len(own)):
            pieces[i] = 0
        for k in range(len(breaks)):
            for i in each(len(own)):
                pieces[i] += own[i] >= breaks[k]
        for s in strips(out.shape[1]):
            for i in each(len(own)):
                local, first = spread((own[i] - origins[pieces[i]]) / unit), pieces[i] * powers
                total = load(table, first + powers - 1, s)
                for power in range(powers - 2, -1, -1):
                    total = total * local + load(table, first + power, s)
                store(found, i, s, total)


def piecewise(
    points: Floats, breaks: Floats, origins: Floats, unit: float, coefficients: Floats
) -> Floats:
    """A row for each function.

    Coefficients are by power of (x - origin) / unit, function, piece.
    """
    powers, width, count = coefficients.shape
    table = strip_zeros(count * powers, width)
    table[:, :width] = coefficients.transpose(2, 0, 1).reshape(-1, width)
    out, pieces = np.empty((len(points), table.shape[1])), np.empty(4 * BLOCK_ROWS, np.int64)
    _piecewise(
        1e-8 * out.size, np.ascontiguousarray(points), breaks, origins, unit, table, pieces, out
    )
    return out.T[:width]
