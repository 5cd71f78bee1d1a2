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
from timsah.numerics.bases import lanczos, polynomials
from timsah.sources.columns import Column, Numbers

_CHUNK, _FEW = 1 << 13, 1024
_MOST_ERROR = 1e-3  # in orthogonality; the fitted values lose far less


class _Points(NamedTuple):
    origin: float  # kept apart, so that a large offset costs no digits
    points: Floats
    weights: Floats


def _gauss(recurrences: Floats, totals: Floats) -> tuple[Floats, Floats]:
    points, vectors = np.linalg.eigh(recurrences)
    return points.ravel(), (vectors[:, 0] ** 2 * totals[:, None]).ravel()


def _of_all(found: _Points, count: int) -> Floats:
    return lanczos(
        found.points, 0.0, found.weights / found.weights.sum(), count, len(found.points)
    )[0]


def _shrunk(found: _Points, count: int) -> _Points:
    if len(found.points) <= _FEW:
        return found
    return _Points(found.origin, *_gauss(_of_all(found, count), found.weights.sum()[None]))


def _joined(a: _Points, b: _Points, count: int) -> _Points:
    if not len(a.points):
        return b
    points = np.concatenate([a.points, b.points + (b.origin - a.origin)])
    return _shrunk(_Points(a.origin, points, np.concatenate([a.weights, b.weights])), count)


def _points(column: Column, count: int) -> _Points:
    x = known(column)
    origin = float(x.mean()) if len(x) else 0.0
    if len(x) <= _FEW:
        return _Points(origin, x - origin, np.ones(len(x)))
    totals = np.minimum(len(x) - np.arange(0.0, len(x), _CHUNK), _CHUNK)
    return _Points(origin, *_gauss(lanczos(x, origin, None, count, _CHUNK)[0], totals))


def _require_orthonormal(found: _Points, series: Floats) -> None:
    """At a point far from the rest, the recurrence magnifies its rounding at each degree."""
    roots = np.sqrt(found.weights / found.weights.sum())
    columns = np.vstack([roots, polynomials(found.points, 0.0, 1.0, series) * roots])
    errors = np.abs(np.tril(columns @ columns.T) - np.eye(len(columns))).max(axis=1)
    if not (is_sound := errors < _MOST_ERROR).all():
        raise BadArgumentError(
            f"the values are spread too unevenly for a degree above {is_sound.argmin() - 1}. "
            "Lower it, look for an outlier, or use ns()"
        )


def _recurrence(degree: int) -> Learner:
    count = degree + 1
    found = yield Fold(
        functools.partial(_points, count=count), functools.partial(_joined, count=count)
    )
    require_values(len(found.points))
    [recurrence] = _of_all(found, count)
    centres, norms = recurrence.diagonal(), recurrence.diagonal(-1)
    if (distinct := 1 + np.count_nonzero(norms)) <= degree:
        raise BadArgumentError(
            f"the degree must be less than the number of distinct values, which is {distinct}"
        )
    _require_orthonormal(found, np.array([centres[:degree], norms]))
    return (found.origin, float(found.weights.sum()), *centres[:degree].tolist(), *norms.tolist())


def _orthogonal(x: Value, degree: int, learn: Learn) -> list[Floats]:
    points = values.floats(x)
    origin, count, *series = learn(f"poly{degree}", x, lambda: _recurrence(degree))
    columns = polynomials(
        np.ravel(points), origin, 1 / math.sqrt(count), np.reshape(series, (2, -1))
    )
    return [column.reshape(points.shape) for column in columns]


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
