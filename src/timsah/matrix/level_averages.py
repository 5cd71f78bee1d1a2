"""The average of the absorbed effects, as a function of the slopes.

With one factor, level l's effect is ȳₗ - x̄ₗ'β. So a row x, with the effects averaged, is (x - m)'β
plus the mean of the ȳₗ, where m is the mean of the x̄ₗ. That mean is independent of β. With several
factors the same holds of their effects in y and in x.

Levels count equally, unless no such average can be estimated, as when factors are nested or have
slopes. Then they count by their weight, which gives the overall means.

A column that is constant within levels, such as a chick's diet, has no slope. The average can
follow such columns, by a regression across the levels: for a factor, that is the mean in its group.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.matrix.absorption import Absorbed
from timsah.matrix.gram import Gram, X
from timsah.numerics.links import in_strips

_CONSTANT_WITHIN = 1e-24  # of a column's sum of squares
_UNMOVED = 1e-7  # by effects of about 1 that change no row


def _is_estimable(absorbed: Absorbed, shares: Floats) -> Mask:
    if absorbed.idle is None:
        return np.ones(len(shares), bool)
    return np.asarray(np.abs(shares @ absorbed.idle) <= _UNMOVED * np.abs(shares).sum(axis=1))


def _shares(absorbed: Absorbed) -> Floats:
    """Of each effect in the average, in the orthogonal basis."""
    for is_equal in (len(absorbed.system.bases) == len(absorbed.system.design.effects), False):
        found = np.zeros(len(absorbed.weights))
        for basis in absorbed.system.bases:
            own = basis.weights.hi[0] > 0 if is_equal else basis.weights.hi[0]
            found[basis.effects[0].rows] = own / own.sum()
        if _is_estimable(absorbed, found[None]).all():
            break
    return found


def _following(
    gram: Gram, shares: Floats, columns: Sequence[int]
) -> tuple[list[int], list[Floats]]:
    """The columns that are constant within some factor's levels, and the shares of their slopes."""
    assert gram.absorbed is not None
    system, squares = gram.absorbed.system, gram.column_squares(centred=False)
    taken = gram.varies & (gram.within.hi.diagonal()[X] <= _CONSTANT_WITHIN * squares)
    left, followed, found = [j for j in columns if taken[j]], list[int](), list[Floats]()
    if not left:
        return followed, found
    totals = system.times(in_strips(gram.absorbed.effects[:, left]))[:, : len(left)].hi
    for basis in system.bases:
        rows, weights = basis.effects[0].rows, basis.weights.hi[0]
        means = totals[rows] / np.where(weights > 0, weights, np.inf)[:, None]
        constant = weights @ np.square(means) > (1 - 1e-12) * squares[left]
        if own := [k for k, j in enumerate(left) if constant[k] and j not in followed]:
            roots = np.sqrt(shares[rows])
            centred = (means[:, own] - shares[rows] @ means[:, own]) * roots[:, None]
            sizes = np.abs(centred).max(axis=0)
            slopes = np.zeros((len(own), len(shares)))
            slopes[:, rows] = np.linalg.pinv(centred / sizes, rcond=1e-10) / sizes[:, None] * roots
            if _is_estimable(gram.absorbed, slopes).all():
                followed += [left[k] for k in own]
                found += list(slopes)
    return followed, found


@dataclass(frozen=True, eq=False)
class LevelAverages:
    """In the user's units."""

    followed: Integers
    means: Floats  # of [X y]: overall, and then their slope on each followed column
    variance: Floats  # of those of y, as a multiple of σ²

    @classmethod
    def of(cls, gram: Gram, columns: Sequence[int]) -> "LevelAverages":
        """It follows whichever of these columns are constant within levels."""
        absorbed = gram.absorbed
        assert absorbed is not None
        scaling, average = gram.scaling, _shares(absorbed)
        followed, slopes = _following(gram, average, columns)
        exponents = np.append(scaling.columns, scaling.response) - scaling.ones
        shares = np.ldexp([average, *slopes], -np.append(0, exponents[followed])[:, None])
        means = np.ldexp(shares @ absorbed.orthogonal, exponents)
        variance = np.ldexp(shares @ absorbed.solved(shares.T), -2 * scaling.ones)
        return cls(np.array(followed, int), means, variance)

    def taken_from(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """Rows with the effects averaged in: their multipliers, constants and own covariance.

        The first is a row of X, and the others are changes to it.
        """
        parts = np.column_stack([np.arange(len(rows)) == 0, rows[:, self.followed]])
        parts[0, 1:] -= self.means[0, self.followed]
        taken = parts @ self.means
        return rows - taken[:, :-1], taken[:, -1], parts @ self.variance @ parts.T
