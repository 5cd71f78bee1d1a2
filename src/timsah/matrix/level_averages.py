"""The average of an absorbed factor's effects, as a function of the slopes.

Level l's effect is ȳₗ - x̄ₗ'β. So a row x, with the effects averaged, is (x - m)'β plus the mean of
the ȳₗ, where m is the mean of the x̄ₗ. Each ȳₗ has the variance σ² / wₗ, and is independent of β.

A column that is constant within levels, such as a chick's diet, has no slope. The average can
follow such columns, by a regression across the levels: for a factor, that is the mean in its group.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.matrix.gram import X_AND_Y, Gram, X

_CONSTANT_WITHIN = 1e-24  # of a column's sum of squares


@dataclass(frozen=True, eq=False)
class LevelAverages:
    """In the user's units."""

    followed: Integers
    means: Floats  # of [X y]: overall, and then their slope on each followed column
    variance: Floats  # of those of y, as a multiple of σ²

    @classmethod
    def of(cls, gram: Gram, columns: Sequence[int]) -> "LevelAverages":
        """It follows whichever of these columns are constant within levels."""
        assert gram.absorbed is not None
        scaling, used = gram.scaling, ~gram.absorbed.weightless
        exponents = np.append(scaling.columns, scaling.response) - scaling.ones
        means = np.ldexp(gram.absorbed.means.hi[used, X_AND_Y], exponents)
        weights = np.ldexp(gram.absorbed.weights.hi[used], 2 * scaling.ones)
        squares = gram.within.hi.diagonal()[X], gram.column_squares(centred=False)
        is_constant = gram.varies & (squares[0] <= _CONSTANT_WITHIN * squares[1])
        followed = np.array([j for j in columns if is_constant[j]], int)
        centred = means[:, followed] - means[:, followed].mean(axis=0)
        sizes = np.abs(centred).max(axis=0)
        slopes = np.linalg.pinv(centred / sizes, rcond=1e-10) / sizes[:, None]
        shares = np.vstack([np.full(len(means), 1 / len(means)), slopes])
        return cls(followed, shares @ means, (shares / weights) @ shares.T)

    def taken_from(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """Rows with the effects averaged in: their multipliers, constants and own covariance.

        The first is a row of X, and the others are changes to it.
        """
        parts = np.column_stack([np.arange(len(rows)) == 0, rows[:, self.followed]])
        parts[0, 1:] -= self.means[0, self.followed]
        taken = parts @ self.means
        return rows - taken[:, :-1], taken[:, -1], parts @ self.variance @ parts.T
