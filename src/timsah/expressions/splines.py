"""`bs` and `ns`: B-spline and natural spline bases, held as a polynomial on each interval."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.expressions import values
from timsah.expressions.learners import Learn
from timsah.expressions.quantiles import quantiles
from timsah.expressions.values import BadArgumentError, Basis, Value
from timsah.numerics.bases import piecewise

MOST_KNOTS = 1000


@dataclass(frozen=True, eq=False)
class _Piecewise:
    """Functions of x. The first and last pieces run on without end."""

    breaks: Floats  # between the pieces
    origins: Floats
    coefficients: Floats  # by power of (x - origin) / unit, function, piece
    unit: float

    def at(self, x: Floats) -> Basis:
        found = piecewise(np.atleast_1d(x), self.breaks, self.origins, self.unit, self.coefficients)
        return Basis.numbered(list(found))


@functools.lru_cache(maxsize=32)
def _b_splines(inner: tuple[float, ...], ends: tuple[float, float], degree: int) -> _Piecewise:
    knots = np.sort([*ends * (degree + 1), *inner])
    origins, unit = np.unique(knots)[:-1], ends[1] - ends[0]
    # The Cox-de Boor recursion, carried out on polynomial coefficients.
    splines = np.zeros((degree + 1, len(knots) - 1, len(origins)))
    splines[0] = (knots[:-1, None] <= origins) & (origins < knots[1:, None])
    for order in range(1, degree + 1):
        span = (knots[order:] - knots[:-order])[:, None]
        rising = splines * np.divide(1, span, out=np.zeros_like(span), where=span > 0)
        rising = rising * (origins - knots[:-order, None]) + unit * np.roll(rising, 1, axis=0)
        splines = rising[:, :-1] + (splines - rising)[:, 1:]
    return _Piecewise(origins[1:], origins, splines, unit)


@functools.lru_cache(maxsize=32)
def _natural(inner: tuple[float, ...], ends: tuple[float, float], intercept: bool) -> _Piecewise:
    cubic = _b_splines(inner, ends, 3)
    pieces = cubic.coefficients[:, 0 if intercept else 1 :]
    width = (ends[1] - cubic.origins[-1]) / cubic.unit
    shift = [[1, width, width**2, width**3], [0, 1, 2 * width, 3 * width**2], [0, 0, 1, 3 * width]]
    # The value, slope and curvature at each end.
    left, right = pieces[:3, :, 0].copy(), np.array(shift) @ pieces[:, :, -1]
    straight = np.zeros((4, pieces.shape[1], 2))
    straight[:2] = np.stack([left[:2], right[:2]], axis=-1)
    pieces = np.concatenate([straight[..., :1], pieces, straight[..., 1:]], axis=-1)
    # R's basis is the Householder complement of the curvatures at the two ends.
    # A zero there must be exact, since its sign would choose the reflection.
    left[2, 2 + intercept :] = right[2, :-3] = 0.0
    free = np.linalg.qr(np.column_stack([left[2], right[2]]), mode="complete")[0][:, 2:]
    breaks = np.append(cubic.origins, ends[1])
    return _Piecewise(breaks, np.append(ends[0], breaks), free.T @ pieces, cubic.unit)


def _knots(
    x: Value, df: Value | None, fixed: int, knots: Value | None, bounds: Value | None, learn: Learn
) -> tuple[tuple[float, ...], tuple[float, float]]:
    """The inner and the boundary knots. `fixed` degrees of freedom need no inner knot."""
    values.floats(x)
    count = 0
    if knots is None and df is not None:
        count = max(0, values.whole(df, "df", 1, MOST_KNOTS) - fixed)
    within = None
    if bounds is not None:
        given = sorted(values.numbers(bounds, "Boundary.knots").tolist())
        if len(given) != 2:
            raise BadArgumentError("Boundary.knots must be two numbers")
        within = given[0], given[1]
    shares = np.linspace(0, 1, count + 2).tolist()
    least, *inner, most = learn(f"knots{count, within}", x, lambda: quantiles(shares, within))
    least, most = within or (least, most)
    if not -np.inf < least < most < np.inf:
        raise BadArgumentError("a spline needs at least two different, finite values")
    if knots is None:
        return _off_the_ends(inner, least, most), (least, most)
    inner = values.numbers(knots, "knots").tolist()
    if len(inner) > MOST_KNOTS or not all(least <= knot <= most for knot in inner):
        raise BadArgumentError(f"its knots must lie from {least:g} to {most:g}, and be few")
    return tuple(inner), (least, most)


def _off_the_ends(inner: list[float], least: float, most: float) -> tuple[float, ...]:
    """Like R, move a knot that ties with a boundary an eighth of the way to the next one."""
    inside = [knot for knot in inner if least < knot < most]
    if not inside:
        if inner:
            raise BadArgumentError("too many values tie at its ends. Give knots, or a smaller df")
        return ()
    low, high = least + (inside[0] - least) / 8, most - (most - inside[-1]) / 8
    return tuple(min(max(knot, low), high) for knot in inner)


def bs(
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
    *,
    learn: Learn,
) -> Value:
    """B-splines. Beyond the boundary knots the end polynomials carry on."""
    order = 3 if degree is None else values.whole(degree, "the degree", 1, limits.DEGREE // 5)
    whole = values.flag(intercept, "intercept")
    inner, ends = _knots(x, df, order + whole, knots, boundary_knots, learn)
    return Basis.numbered(_b_splines(inner, ends, order).at(values.floats(x)).columns[not whole :])


def ns(
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
    *,
    learn: Learn,
) -> Value:
    """Natural cubic splines, which are straight beyond the boundary knots."""
    whole = values.flag(intercept, "intercept")
    inner, ends = _knots(x, df, 1 + whole, knots, boundary_knots, learn)
    return _natural(inner, ends, whole).at(values.floats(x))
