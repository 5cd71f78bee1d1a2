"""Variance matrices of coefficients: the sandwich, linear combinations, and Wald statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.matrix.scaling import Coefficients, Scaling
from timsah.numerics.cholesky import DOUBTFUL_GAP, Cholesky, cholesky
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.jacobi import graded_eigh

# Where the terms of x'Vx cancel by less than this, plain doubles keep 13 digits of it.
_HARMLESS_CANCELLATION = 3000
# Numbers that a person typed, such as 1/3 and 0.333333333333, agree to about this.
_TYPED_GAP = 1e-12
_NOT_NEGATIVE = 1e-12  # an eigenvalue of correlations may lie this far below 0 by rounding
_CONTRADICTION = 100 * _TYPED_GAP  # leaves room for that gap to add up


@dataclass(frozen=True, eq=False)
class Combinations:
    """Some linear combinations of coefficients, and their covariance, each over its `unit`."""

    scaled: DoubleDouble
    covariance: DoubleDouble
    units: Floats

    @property
    def values(self) -> Floats:
        """In the user's units."""
        return self.scaled.hi * self.units

    @property
    def scaled_variances(self) -> Floats:
        """Comparable with those of the same combinations under another variance matrix."""
        return np.maximum(self.covariance.hi.diagonal(), 0.0)

    @property
    def standard_errors(self) -> Floats:
        """In the user's units."""
        return np.asarray(np.sqrt(self.scaled_variances) * self.units)

    def combined(self, weights: Floats) -> tuple[Floats, Floats]:
        """The values and standard errors of further combinations of these, in the user's units."""
        weights = weights * self.units
        units = np.ldexp(1.0, np.frexp(np.abs(weights).max(axis=1))[1])
        rows = DoubleDouble.of(weights / units[:, None])
        values, variances = (rows * self.scaled).total(), ((rows @ self.covariance) * rows).total()
        return values.hi * units, np.sqrt(np.maximum(variances.hi, 0.0)) * units

    def wald(self, floor: "Combinations | None" = None) -> float:
        """c' V⁻¹ c; NaN if V is singular, or in some direction falls below that of `floor`."""
        bordered = DoubleDouble.zeros(len(self.units) + 1, len(self.units) + 1)
        bordered[:-1, :-1], bordered[:-1, -1] = self.covariance, self.scaled
        factor = cholesky(bordered, np.sqrt(np.abs(bordered.hi.diagonal())), least_gap=DOUBTFUL_GAP)
        least = _conditional_variances(floor.covariance) if floor else 0.0
        regular = factor.independent[:-1] & (factor.pivots[:-1] >= least)
        return float(factor.explained.sum()) if regular.all() else np.nan


def _conditional_variances(matrix: DoubleDouble) -> Floats:
    """Of each, given those before it."""
    norms = np.sqrt(np.abs(matrix.hi.diagonal()))
    return cholesky(matrix, norms).pivots if len(norms) else norms


@dataclass(frozen=True, eq=False)
class VarianceMatrix:
    """`multiplier` times a matrix over the scaled coefficients, with zeros where they are aliased.

    Given a Cholesky factorisation, the matrix is its inverse, which is formed only when needed.
    """

    _matrix: DoubleDouble | Cholesky
    scaling: Scaling
    independent: Mask
    multiplier: Any = 1.0

    @property
    def table(self) -> DoubleDouble:
        """The matrix, without the multiplier."""
        return self._matrix.inverse if isinstance(self._matrix, Cholesky) else self._matrix

    @property
    def unit(self) -> float:
        """The root of the multiplier in the response's units: for classical errors, σ."""
        return float(self.scaling.values(np.sqrt(self.multiplier)))

    def times(self, multiplier: Any) -> "VarianceMatrix":
        """Times a number, or one for each group."""
        return replace(self, multiplier=self.multiplier * multiplier)

    def sandwich(
        self, meat: DoubleDouble, adjustment: float = 1.0, is_orthogonal: bool = False
    ) -> "VarianceMatrix":
        """adjustment × bread · meat · bread. This is the bread, and `meat` is of scaled values.

        The meat may be that of each column's residual on those before it.
        """
        assert isinstance(self._matrix, Cholesky)
        # By way of orthogonal columns, so that a large offset cancels once and not twice.
        to_orthogonal = self._matrix.combinations[:-1, :-1]
        shares = DoubleDouble.of(self._matrix.inverse_pivots[:-1])
        inner = (
            (meat if is_orthogonal else to_orthogonal @ (to_orthogonal @ meat).T)
            * shares
            * shares[:, None]
        )
        matrix = to_orthogonal.T @ (to_orthogonal.T @ inner).T
        # Later steps read one triangle, and rely on the rounding errors of both cancelling.
        matrix = (matrix + matrix.T) * DoubleDouble.of(adjustment * self.multiplier**2 / 2)
        return VarianceMatrix(matrix, self.scaling, self.independent)

    def semidefinite(self) -> "VarianceMatrix":
        """Itself; or with its negative eigenvalues, in the user's units, raised to 0."""
        whole = self._whole().hi
        if not np.isfinite(whole).all() or not whole.any():
            return self
        sizes = np.sqrt(np.abs(whole.diagonal())) + (whole.diagonal() == 0)
        if np.linalg.eigvalsh(whole / np.outer(sizes, sizes))[0] > -_NOT_NEGATIVE:
            return self
        units = self.scaling.coefficients - self.scaling.coefficients.max()
        values, vectors = graded_eigh(np.ldexp(whole, units[:, None] + units))
        found = np.ldexp(vectors * np.maximum(values, 0.0) @ vectors.T, -units[:, None] - units)
        found *= np.outer(self.independent, self.independent)
        return VarianceMatrix(
            DoubleDouble.of((found + found.T) / 2), self.scaling, self.independent
        )

    @property
    def scaled_variances(self) -> Floats:
        """The diagonal."""
        if isinstance(self._matrix, Cholesky):
            diagonal = self._matrix.inverse_diagonal()
        else:
            diagonal = np.maximum(self._matrix.hi.diagonal(), 0.0)
        return np.asarray(diagonal * np.asarray(self.multiplier)[..., None])

    @property
    def standard_errors(self) -> Floats:
        """In the user's units; NaN where aliased."""
        errors = np.ldexp(np.sqrt(self.scaled_variances), self.scaling.coefficients)
        return np.where(self.independent, errors, np.nan)

    def _whole(self, index: Any = ...) -> DoubleDouble:
        return self.table[index] * DoubleDouble.of(self.multiplier)

    def toarray(self) -> Floats:
        """In the user's units; NaN where aliased."""
        units = self.scaling.coefficients
        with np.errstate(over="ignore"):
            whole = np.ldexp(self._whole().hi, units[:, None] + units)
        whole = np.triu(whole) + np.triu(whole, 1).T
        return np.where(self.independent[:, None] & self.independent, whole, np.nan)

    def of_columns(self, beta: Coefficients, columns: Sequence[int] | Integers) -> Combinations:
        """Some of the coefficients themselves."""
        at = np.asarray(columns, int)
        units = np.ldexp(1.0, self.scaling.coefficients[at])
        return Combinations(beta.scaled[at], self._whole((at[:, None], at)), units)

    def of_rows(self, beta: Coefficients, rows: Floats, constants: Floats) -> Combinations:
        """rows @ β + constants, all in the user's units."""
        rows = np.ldexp(rows, self.scaling.coefficients)
        units = np.ldexp(1.0, np.frexp(np.abs(rows).max(axis=1, initial=0))[1])
        scaled = DoubleDouble.of(rows / units[:, None])
        values = DoubleDouble.of(constants / units) + (scaled @ beta.scaled[:, None])[:, 0]
        return Combinations(values, scaled @ (scaled @ self._whole()).T, units)

    def residual_of(self, column: int) -> DoubleDouble:
        """Of the inverse of X'WX: the combination of scaled [X y] that is a column's own part.

        That is its residual on all the others, in the user's units.
        """
        row = (
            self.table[column]
            .over(self.table[column, column])
            .shifted(self.scaling.columns[column])
        )
        return row.followed_by(DoubleDouble.zeros(1))

    def falls_below(self, floor: "VarianceMatrix") -> bool:
        """Whether some coefficient, given those before it, has less variance than under `floor`."""
        own, least = (_conditional_variances(each._whole()) for each in (self, floor))
        return bool((self.independent & (own < least)).any())

    @property
    def cancels_little(self) -> bool:
        """Whether x'Vx can be taken in plain doubles."""
        if not isinstance(self._matrix, Cholesky):
            return False
        norms = self._matrix.norms[:-1]
        return bool(norms @ np.abs(self.table.hi) @ norms < _HARMLESS_CANCELLATION)


def independent_equations(rows: Floats, constants: Floats) -> tuple[Mask, Mask]:
    """Which of the equations rows @ x = constants are new, and which contradict earlier ones."""
    sizes = np.abs(rows).max(axis=1)
    scaled, constants = DoubleDouble.of(rows / sizes[:, None]), constants / sizes
    gram = scaled @ scaled.T
    factor = cholesky(gram, np.sqrt(gram.hi.diagonal()), least_gap=_TYPED_GAP)
    combinations = factor.combinations.hi
    left, size = combinations @ constants, np.abs(combinations) @ np.abs(constants)
    return factor.independent, ~factor.independent & (np.abs(left) > _CONTRADICTION * size)
