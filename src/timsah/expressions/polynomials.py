"""`poly`: orthogonal polynomials, learnt in one pass.

Gauss quadrature on d + 1 points has the moments of the data up to degree 2d + 1, which is all that
the polynomials depend on. So each batch shrinks to such points, and points merge by joining.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.folds import Fold
from timsah.expressions import values
from timsah.expressions.learners import Learn, Learner, known, require_values
from timsah.expressions.operators import power
from timsah.expressions.values import BadArgumentError, Basis, Value
from timsah.sources.columns import Column, Numbers

_CHUNK = 1 << 14


def lanczos(points: Floats, weights: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """Up to `count` orthonormal polynomials at the points, and their recurrence's two series."""
    basis = np.empty((count, len(points)))
    basis[0] = np.sqrt(weights / weights.sum())
    centres, norms = [], []
    unit = np.abs(points).max() or 1.0
    points = points / unit
    for k in range(count):
        following = points * basis[k]
        size = math.sqrt(np.einsum("i,i", following, following))
        centres.append(np.einsum("i,i", following, basis[k]))
        if k + 1 == count:
            break
        for _ in range(2):  # once leaves rounding errors that grow with the degree
            overlaps = np.einsum("ki,i", basis[: k + 1], following)
            following -= np.einsum("k,ki", overlaps, basis[: k + 1])
        norm = math.sqrt(np.einsum("i,i", following, following))
        if norm <= 1e-12 * size:  # no more distinct points
            break
        norms.append(norm)
        basis[k + 1] = following / norm
    return basis[: len(centres)], unit * np.array(centres), unit * np.array(norms)


class _Points(NamedTuple):
    origin: float  # kept apart, so that a large offset costs no digits
    points: Floats
    weights: Floats


def _shrunk(found: _Points, count: int) -> _Points:
    if len(found.points) <= 1024:
        return found
    _, centres, norms = lanczos(found.points, found.weights, count)
    points, vectors = np.linalg.eigh(np.diag(centres) + np.diag(norms, -1))
    return _Points(found.origin, points, vectors[0] ** 2 * found.weights.sum())


def _joined(a: _Points, b: _Points, count: int) -> _Points:
    if not len(a.points):
        return b
    points = np.concatenate([a.points, b.points + (b.origin - a.origin)])
    return _shrunk(_Points(a.origin, points, np.concatenate([a.weights, b.weights])), count)


def _points(column: Column, count: int) -> _Points:
    x = known(column)
    origin = float(x.mean()) if len(x) else 0.0
    chunks = np.array_split(x, len(x) // _CHUNK + 1)
    parts = (_shrunk(_Points(origin, c - origin, np.ones(len(c))), count) for c in chunks)
    return functools.reduce(functools.partial(_joined, count=count), parts)


def _recurrence(degree: int) -> Learner:
    count = degree + 1
    found = yield Fold(
        functools.partial(_points, count=count), functools.partial(_joined, count=count)
    )
    require_values(len(found.points))
    _, centres, norms = lanczos(found.points, found.weights, count)
    if len(norms) < degree:
        raise BadArgumentError(
            f"the degree must be less than the number of distinct values, which is {len(centres)}"
        )
    return (found.origin, float(found.weights.sum()), *centres[:degree].tolist(), *norms.tolist())


def _orthogonal(x: Value, degree: int, learn: Learn) -> list[Floats]:
    points = values.floats(x)
    origin, count, *series = learn(f"poly{degree}", x, lambda: _recurrence(degree))
    points = points - origin
    before, current, last_norm = 0.0, 1 / math.sqrt(count), 0.0
    columns = []
    for centre, norm in zip(series[:degree], series[degree:], strict=True):
        before, current = current, ((points - centre) * current - last_norm * before) / norm
        columns.append(np.asarray(current))
        last_norm = norm
    return columns


def poly(*xs: Value, degree: Value | None = None, raw: Value | None = None, learn: Learn) -> Value:
    """Polynomials in one variable or several, orthogonal unless `raw`."""
    if degree is None and len(xs) > 1 and isinstance(xs[-1], Numbers) and not xs[-1].values.ndim:
        xs, degree = xs[:-1], xs[-1]
    most = 1 if degree is None else values.whole(degree, "the degree", 1, limits.DEGREE)
    if not xs or (most + 1) ** len(xs) > 200 * limits.COLUMNS:
        raise BadArgumentError("it needs a column, and no more than a few")
    if values.flag(raw, "raw"):
        each = [[power(values.floats(x), k + 1) for k in range(most)] for x in xs]
    else:
        each = [_orthogonal(x, most, learn) for x in xs]
    grid = (d[::-1] for d in itertools.product(range(most + 1), repeat=len(xs)))
    degrees = [d for d in grid if 0 < sum(d) <= most]
    columns = [
        functools.reduce(np.multiply, [each[j][k - 1] for j, k in enumerate(d) if k])
        for d in degrees
    ]
    return Basis(columns, tuple(".".join(map(str, d)) for d in degrees))
