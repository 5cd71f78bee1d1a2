"""The Cholesky factorisation, in its LDL' form and in double-double, which also decides the rank.

Columns are taken in their own order with no pivoting, as R takes them, so the aliased ones are R's.
It keeps the inverse of L and not L itself: its rows are minus the coefficients of each column on
those before it, so the last of them is -β.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble, add, add_multiple, divide
from timsah.numerics.primitives import each, plus

# A column's gap is what the independent columns before it leave unexplained, as a share of the
# norms that cancelled to leave it. Rounding to float64 alone makes gaps of about 1e-15.
ALIASED_GAP = 1e-14
# Sums good to 1e-28 cannot tell a gap below this from an aliased one.
DOUBTFUL_GAP = 1e-13
# Below this gap, those sums leave fewer than 14 digits.
RISKY_GAP = 1e-7
# And below this one, fewer than 8.
HALF_DIGITS_GAP = 1e-10

_PANEL = 16


@helper
def _gap(row: Floats, k: int, norms: Floats) -> float:
    reach = norms[k]
    for i in each(k):
        reach = plus(reach, np.abs(row[i]) * norms[i])
    return math.sqrt(abs(row[k])) / reach if reach > 0.0 else 0.0


@Kernel
def _factorise(
    all_hi: Floats,
    all_lo: Floats,
    all_norms: Floats,
    all_independent: Mask,
    gaps: Floats,
    least_gap: float,
    tol: float,
) -> None:
    size = all_hi.shape[1]
    for group in range(len(all_hi)):
        hi, lo, norms, independent = (
            all_hi[group],
            all_lo[group],
            all_norms[group],
            all_independent[group],
        )
        for first in range(0, size, _PANEL):  # a panel of rows stays in the cache
            last = min(first + _PANEL, size)
            for k in range(last):
                if k >= first:
                    gaps[group, k] = _gap(hi[k], k, norms)
                    if not (gaps[group, k] > least_gap and hi[k, k] > (tol * norms[k]) ** 2):
                        independent[k] = False
                for j in range(max(first, k + 1), last):
                    if independent[k] and hi[k, j] != 0.0:
                        by_hi, by_lo = divide(-hi[k, j], -lo[k, j], hi[k, k], lo[k, k])
                        add_multiple(hi[j][j:], lo[j][j:], by_hi, by_lo, hi[k][j:], lo[k][j:])
                        add_multiple(hi[j][:k], lo[j][:k], by_hi, by_lo, hi[k][:k], lo[k][:k])
                        hi[j, k], lo[j, k] = add(hi[j, k], lo[j, k], by_hi, by_lo)


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Each column regressed on the independent columns before it. Leading axes, if any, are groups.

    In `table`, row j holds minus column j's coefficients left of the diagonal, its residual sum of
    squares on the diagonal, and in the last column that residual's product with the response.
    """

    table: DoubleDouble
    norms: Floats
    independent: Mask
    gaps: Floats

    @property
    def pivots(self) -> Floats:
        """Each column's residual sum of squares."""
        return np.maximum(self.table.hi.diagonal(0, -2, -1), 0.0)

    @property
    def inverse_pivots(self) -> Floats:
        """Their reciprocals, and 0 for the aliased columns."""
        return self.independent / np.where(self.independent, self.pivots, 1.0)

    @property
    def combinations(self) -> DoubleDouble:
        """Row j weighs the columns into column j's residual."""
        unit = np.eye(self.independent.shape[-1])
        return DoubleDouble(np.tril(self.table.hi, -1) + unit, np.tril(self.table.lo, -1))

    @property
    def explained(self) -> Floats:
        """The part of the last column's sum of squares that each other column adds, in turn."""
        products = self.table.hi[..., :-1, -1]
        return products * self.inverse_pivots[..., :-1] * products

    def inverse_diagonal(self) -> Floats:
        """The diagonal of the inverse, for all columns but the last. Its terms cannot cancel."""
        rows = self.table.hi[..., :-1, :-1] * np.tri(self.independent.shape[-1] - 1, k=-1)
        weights = self.inverse_pivots[..., :-1]
        return np.asarray(weights + np.einsum("...kj,...kj,...k->...j", rows, rows, weights))

    @functools.cached_property
    def inverse(self) -> DoubleDouble:
        """The inverse for all columns but the last, with zeros for those that are aliased."""
        rows = np.flatnonzero(self.independent[:-1])
        combinations = self.combinations[rows, :-1]
        return combinations.T @ combinations.over(self.table[rows, rows][:, None])


def cholesky(
    gram: DoubleDouble,
    norms: Floats,
    *,
    allowed: Mask | None = None,
    basis: DoubleDouble | None = None,
    least_gap: float = ALIASED_GAP,
    tol: float = 0.0,
) -> Cholesky:
    """Factorise `gram`, skipping a column whose gap is too small, or its pivot by R's `tol`.

    `norms` are the columns' uncentred norms. Where `gram` is of combinations of the columns,
    the rows of the lower triangular `basis`, the result is still in terms of the columns.
    """
    size = norms.shape[-1]
    upper = np.arange(size) >= np.arange(size)[:, None]
    below = (0.0, 0.0) if basis is None else (basis.hi, basis.lo)
    table = DoubleDouble(
        np.where(upper, gram.hi, below[0]), np.where(upper, gram.lo, below[1])
    ).packed()
    norms = np.array(norms, order="C")
    independent = np.ones(norms.shape, bool) if allowed is None else allowed.copy()
    gaps = np.empty(norms.shape)
    stack = table.reshape(-1, size, size)
    flat = (-1, size)
    _factorise(
        table.hi.size * (4e-5 + 2e-8 * size),
        *(stack.hi, stack.lo, norms.reshape(flat), independent.reshape(flat), gaps.reshape(flat)),
        least_gap,
        float(tol),
    )
    return Cholesky(table, norms, independent, gaps)
