"""The regression of y on X, read off the Cholesky factorisation of their Gram matrix.

This is where the normal equations X'WX β = X'Wy are solved, for least squares and for every
reweighting. Sums of squares are scaled, and leading axes, if any, are groups.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.matrix.gram import DATA_ROUNDING, X_AND_Y, Gram
from timsah.matrix.scaling import Coefficients
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.cholesky import DOUBTFUL_GAP, Cholesky, cholesky
from timsah.numerics.double_double import DoubleDouble

# What is this small beside the numbers that cancelled is the rounding of our own arithmetic.
OUR_ROUNDING = 1e-25
_INVOLVED = 1e-9  # a column's share in a dependence, below which it has no part


@dataclass(frozen=True, eq=False)
class Regression:
    """`factor` is the Cholesky factorisation of [X y]'s block of `gram`."""

    gram: Gram
    factor: Cholesky

    @classmethod
    def of(cls, gram: Gram, *, allowed: Mask | None = None, tol: float = 0.0) -> "Regression":
        """Columns are taken in order. One that is aliased, or not `allowed`, is passed over."""
        if allowed is not None:
            allowed = np.append(allowed, np.ones_like(allowed, shape=(*allowed.shape[:-1], 1)), -1)
        block = gram.within[..., X_AND_Y, X_AND_Y]
        return cls(
            gram, cholesky(block, gram.norms, allowed=allowed, least_gap=DOUBTFUL_GAP, tol=tol)
        )

    @property
    def independent(self) -> Mask:
        """Which of X's columns are not aliased."""
        return self.factor.independent[..., :-1]

    @functools.cached_property
    def rank(self) -> Any:
        """The number of parameters estimated, absorbed levels included."""
        return self.independent.sum(axis=-1) + (
            self.gram.absorbed.count if self.gram.absorbed else 0
        )

    @property
    def rss(self) -> Any:
        """The residual sum of squares."""
        return self.factor.pivots[..., -1]

    @property
    def explained(self) -> Floats:
        """What each column takes from it, after those before: R's sequential sums of squares."""
        return self.factor.explained

    @property
    def unexplained(self) -> Floats:
        """Each column's own residual sum of squares, on the columns before it."""
        return self.factor.pivots[..., :-1]

    @property
    def gaps(self) -> Floats:
        """How far each column is from aliased. `numerics.cholesky` defines a gap."""
        return self.factor.gaps[..., :-1]

    @property
    def response_gap(self) -> Any:
        """The same for y."""
        return self.factor.gaps[..., -1]

    @property
    def is_exact(self) -> Any:
        """Whether y is exactly a combination of the columns."""
        return self.response_gap < OUR_ROUNDING

    @property
    def is_perfect(self) -> Any:
        """Whether the residuals are no more than the rounding of the data."""
        return self.response_gap < DATA_ROUNDING

    def coefficients(self, exact: Any = False) -> Coefficients:
        """β. In an `exact` fit, a coefficient that is only our rounding is 0."""
        row = -self.factor.table[..., -1, :-1]
        if np.any(exact):
            sizes = np.abs(row.hi) * self.gram.norms[..., :-1]
            reach = sizes.sum(axis=-1, keepdims=True) + self.gram.norms[..., -1:]
            row.hi[sizes < OUR_ROUNDING * reach] = row.lo[sizes < OUR_ROUNDING * reach] = 0.0
        return Coefficients(row, self.gram.scaling, self.independent, bool(np.all(exact)))

    @property
    def inverse(self) -> VarianceMatrix:
        """The inverse of X'WX, with zeros where aliased."""
        return VarianceMatrix(self.factor, self.gram.scaling, self.independent)

    def losses(self, groups: Sequence[Sequence[int]]) -> list[float]:
        """The rise in RSS from dropping each group of columns, where none is aliased."""
        coefficients, inverse = self.coefficients(), self.inverse
        with np.errstate(divide="ignore", invalid="ignore"):
            singly = coefficients.scaled.hi**2 / inverse.scaled_variances
        return [
            float(singly[own[0]]) if len(own) == 1 else inverse.of_columns(coefficients, own).wald()
            for own in groups
        ]

    def gains(self, tol: float) -> tuple[Mask, Floats]:
        """For each column that was not allowed: whether it is new, and the fall in RSS it gives."""
        new = (self.gaps > DOUBTFUL_GAP) & (self.unexplained > (tol * self.gram.norms[:-1]) ** 2)
        return new, self.factor.table.hi[:-1, -1] ** 2 * new / np.where(new, self.unexplained, 1.0)

    def remainder(self) -> tuple[Floats, Floats]:
        """Where the allowed columns come first: the others' residual products, and coefficients.

        Both have a row for each column of [X y].
        """
        table = self.factor.table.hi
        return np.triu(table) + np.triu(table, 1).T, -np.tril(table, -1)

    def inflation(self, groups: Sequence[slice], first: int) -> Floats:
        """For each group, det(its block of X'WX) × det(its block of the inverse).

        The columns are first centred on those before `first`.
        """
        centred = Regression.of(self.gram, allowed=np.arange(self.gram.width) < first).factor

        def log_determinant(block: DoubleDouble) -> float:
            return float(np.log(cholesky(block, np.sqrt(block.hi.diagonal())).pivots).sum())

        tables = centred.table, self.factor.inverse
        return np.exp([sum(log_determinant(t[group, group]) for t in tables) for group in groups])

    @property
    def null_space(self) -> Floats:
        """For each aliased column, a change of β, in the user's units, that changes no fit."""
        idle = self.factor.combinations.hi[:-1, :-1][~self.independent]
        return np.ldexp(idle, -self.gram.scaling.columns).T

    def undetermined(self, allowed: Mask) -> Mask:
        """Of the columns that were allowed, those that the rows leave free to move."""
        idle = np.abs(self.factor.combinations.hi[:-1, :-1][allowed & ~self.independent])
        sizes = idle * np.where(self.gram.norms[:-1] > 0, self.gram.norms[:-1], 1.0)
        return np.asarray((sizes > _INVOLVED * sizes.max(axis=1, initial=0)[:, None]).any(axis=0))

    @property
    def orthonormalising(self) -> Floats:
        """T, in the user's units, such that X T has orthonormal columns under W. One per rank."""
        rows = self.factor.combinations.hi[:-1, :-1] * np.sqrt(
            self.factor.inverse_pivots[:-1, None]
        )
        return np.ldexp(rows[self.independent], -self.gram.scaling.columns).T
