"""Absorbing a factor: the within transformation, carried out on sums and not on rows.

Centring every column on its level's mean takes Σ totalₗ · meanₗ' from the Gram matrix, where l
runs over the levels. By the Frisch-Waugh-Lovell theorem, what is left gives the slopes of the
model that has an indicator for each level.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Mask
from timsah.numerics.double_double import DoubleDouble

_CACHED_ENTRIES = 1 << 16


def chunks(table: DoubleDouble) -> Iterator[slice]:
    """Runs of a long table's rows that fit in the cache."""
    count, width = table.hi.shape
    step = max(16, _CACHED_ENTRIES // max(width, 1))
    return (slice(start, start + step) for start in range(0, count, step))


@dataclass(frozen=True, eq=False)
class Absorbed:
    """Each level's total weight, and its mean of each column of [X y 1]. Both are scaled."""

    weights: DoubleDouble
    means: DoubleDouble

    @property
    def weightless(self) -> Mask:
        """The levels whose rows all weigh nothing."""
        return np.asarray(self.weights.hi == 0)

    @property
    def count(self) -> int:
        """The degrees of freedom that the factor takes."""
        return int(np.count_nonzero(self.weights.hi))

    def filled(self, means: DoubleDouble) -> "Absorbed":
        """With these means for the levels that have no weight."""
        gap = self.weightless[:, None]
        parts = np.where(gap, means.hi, self.means.hi), np.where(gap, means.lo, self.means.lo)
        return Absorbed(self.weights, DoubleDouble(*parts))

    def means_of(self, combination: DoubleDouble) -> DoubleDouble:
        """Each level's mean of a combination of the columns of [X y]."""
        means, found = self.means[:, : len(combination.hi)], DoubleDouble.zeros(len(self.means.hi))
        for rows in chunks(means):
            found[rows] = (combination[None] @ means[rows].T)[0]
        return found


def absorb(gram: DoubleDouble, totals: DoubleDouble) -> tuple[DoubleDouble, Absorbed]:
    """The Gram matrix within levels, given their totals of each column. Those become the means."""
    weights = DoubleDouble(totals.hi[:, -1].copy(), totals.lo[:, -1].copy())
    for rows in chunks(totals):
        means = totals[rows].over(weights[rows, None])
        gram = gram - totals[rows].T @ means
        totals[rows] = means
    return gram, Absorbed(weights, totals)
