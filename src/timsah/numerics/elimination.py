"""Factorises cross-products in double-double, column by column, and decides the rank."""

import math
from dataclasses import dataclass

import numpy as np

from timsah.arrays import Floats, Mask
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.doubled import Doubled, add, add_multiple, divide
from timsah.numerics.primitives import each, plus

# A column's gap is what the kept columns before it leave unexplained, as a share of the lengths
# that cancelled to leave it. Rounding to float64 alone makes gaps of about 1e-15.
ALIASED_GAP = 1e-14
# Sums good to 1e-28 cannot tell a gap below this from an aliased one.
DOUBTFUL_GAP = 1e-13
# Below this gap, those sums leave fewer than 14 digits.
RISKY_GAP = 1e-7
# And below this one, fewer than 8.
HALF_DIGITS_GAP = 1e-10

_PANEL = 16


@helper
def _gap(row: Floats, k: int, lengths: Floats) -> float:
    reach = lengths[k]
    for i in each(k):
        reach = plus(reach, np.abs(row[i]) * lengths[i])
    return math.sqrt(abs(row[k])) / reach if reach > 0.0 else 0.0


@Kernel
def _eliminate(
    all_hi: Floats,
    all_lo: Floats,
    all_lengths: Floats,
    all_kept: Mask,
    gaps: Floats,
    least_gap: float,
    tol: float,
) -> None:
    size = all_hi.shape[1]
    for group in range(len(all_hi)):
        hi, lo, lengths, kept = all_hi[group], all_lo[group], all_lengths[group], all_kept[group]
        for first in range(0, size, _PANEL):  # a panel of rows stays in the cache
            last = min(first + _PANEL, size)
            for k in range(last):
                if k >= first:
                    gaps[group, k] = _gap(hi[k], k, lengths)
                    if not (gaps[group, k] > least_gap and hi[k, k] > (tol * lengths[k]) ** 2):
                        kept[k] = False
                for j in range(max(first, k + 1), last):
                    if kept[k] and hi[k, j] != 0.0:
                        by_hi, by_lo = divide(-hi[k, j], -lo[k, j], hi[k, k], lo[k, k])
                        add_multiple(hi[j][j:], lo[j][j:], by_hi, by_lo, hi[k][j:], lo[k][j:])
                        add_multiple(hi[j][:k], lo[j][:k], by_hi, by_lo, hi[k][:k], lo[k][:k])
                        hi[j, k], lo[j, k] = add(hi[j, k], lo[j, k], by_hi, by_lo)


@dataclass(frozen=True, eq=False)
class Elimination:
    """Each column regressed on the kept columns before it. Leading axes, if any, are groups.

    In `table`, row j holds minus column j's coefficients left of the diagonal, its residual sum of
    squares on the diagonal, and in the last column that residual's product with the response.
    """

    table: Doubled
    lengths: Floats
    kept: Mask
    gaps: Floats

    @property
    def pivots(self) -> Floats:
        """Each column's residual sum of squares."""
        return np.maximum(self.table.hi.diagonal(0, -2, -1), 0.0)

    @property
    def inverse_pivots(self) -> Floats:
        """Their reciprocals, and 0 for the columns not kept."""
        return self.kept / np.where(self.kept, self.pivots, 1.0)

    @property
    def combinations(self) -> Doubled:
        """Row j weighs the columns into column j's residual."""
        unit = np.eye(self.kept.shape[-1])
        return Doubled(np.tril(self.table.hi, -1) + unit, np.tril(self.table.lo, -1))

    @property
    def explained(self) -> Floats:
        """The part of the last column's sum of squares that each other column adds, in turn."""
        products = self.table.hi[..., :-1, -1]
        return products * self.inverse_pivots[..., :-1] * products

    def inverse_diagonal(self) -> Floats:
        """The diagonal of the inverse, for all columns but the last. Its terms cannot cancel."""
        rows = self.table.hi[..., :-1, :-1] * np.tri(self.kept.shape[-1] - 1, k=-1)
        weights = self.inverse_pivots[..., :-1]
        return np.asarray(weights + np.einsum("...kj,...kj,...k->...j", rows, rows, weights))

    def inverse(self, count: int) -> Doubled:
        """The inverse of the first columns' cross-products, with zeros for those not kept."""
        rows = np.flatnonzero(self.kept[:count])
        combinations = self.combinations[rows, :count]
        return combinations.T @ combinations.over(self.table[rows, rows][:, None])


def eliminate(
    gram: Doubled,
    lengths: Floats,
    *,
    allowed: Mask | None = None,
    basis: Doubled | None = None,
    least_gap: float = ALIASED_GAP,
    tol: float = 0.0,
) -> Elimination:
    """Factorise `gram`, skipping a column whose gap is too small, or its pivot by R's `tol`.

    `lengths` are the columns' uncentred lengths. Where `gram` is of combinations of the columns,
    the rows of the lower triangular `basis`, the result is still in terms of the columns.
    """
    size = lengths.shape[-1]
    upper = np.arange(size) >= np.arange(size)[:, None]
    below = (0.0, 0.0) if basis is None else (basis.hi, basis.lo)
    table = Doubled(np.where(upper, gram.hi, below[0]), np.where(upper, gram.lo, below[1])).packed()
    lengths = np.array(lengths, order="C")
    kept = np.ones(lengths.shape, bool) if allowed is None else allowed.copy()
    gaps = np.empty(lengths.shape)
    stack = table.reshape(-1, size, size)
    flat = (-1, size)
    _eliminate(
        table.hi.size * (4e-5 + 2e-8 * size),
        *(stack.hi, stack.lo, lengths.reshape(flat), kept.reshape(flat), gaps.reshape(flat)),
        least_gap,
        float(tol),
    )
    return Elimination(table, lengths, kept, gaps)
