"""Orthonormal coordinates Z = X T, in which an iteration may work in plain doubles.

T comes from the Cholesky factorisation, so Z's columns have weighted mean squares of 1 and are
uncorrelated, whatever X's offsets and units. Only the way there and back takes double-double.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.matrix.gram import Gram, X
from timsah.matrix.regression import OUR_ROUNDING, Regression
from timsah.matrix.scaling import Coefficients
from timsah.numerics.double_double import DoubleDouble

# Where the terms of X T cancel by less than this, plain doubles keep 13 digits of it.
_HARMLESS_CANCELLATION = 1000


@dataclass(frozen=True, eq=False)
class Orthonormal:
    """Moving the coefficients by a step δ moves the fitted values by Z δ, in the user's units."""

    gram: Gram
    to_columns: Floats  # T, in the user's units: a row for each column of X, and one per rank
    cancels_little: bool

    @classmethod
    def of(cls, regression: Regression) -> "Orthonormal":
        """Aliased columns take no part."""
        gram = regression.gram
        to_columns = regression.orthonormalising * math.sqrt(gram.weight)
        reach = gram.spreads(centred=False) @ np.abs(to_columns)
        return cls(gram, to_columns, bool(reach.max(initial=0) < _HARMLESS_CANCELLATION))

    @property
    def rank(self) -> int:
        """The number of coordinates."""
        return int(self.to_columns.shape[1])

    def columns(self, x: Floats) -> Floats:
        """Z', with a row for each coordinate, from some rows of X."""
        if self.cancels_little:
            return self.to_columns.T @ x.T
        return (DoubleDouble.of(self.to_columns.T) @ DoubleDouble.of(x.T)).hi

    @functools.cached_property
    def _scaled(self) -> DoubleDouble:
        return DoubleDouble.of(np.ldexp(self.to_columns, self.gram.scaling.columns[:, None]))

    def moved(self, coefficients: Coefficients, step: Floats) -> Coefficients:
        """β + T δ."""
        scaled = DoubleDouble.of(np.ldexp(step, -self.gram.scaling.response))
        total = coefficients.scaled + (self._scaled * scaled).total()
        return replace(coefficients, scaled=total, are_exact=False)

    def _from_products(self, products: DoubleDouble, exponent: int) -> Floats:
        return np.ldexp((self._scaled.T * products).total().hi, exponent)

    def step_of(self, change: Coefficients) -> Floats:
        """The step that makes this change of β."""
        products = (self.gram.total[X, X] * change.scaled).total()
        return self._from_products(products, change.scaling.response) / self.gram.weight

    def products(self, extended: Gram) -> Floats:
        """Z'v, a row for each of the further columns v that a Gram matrix has after X's."""
        width, exponents = self.gram.width, extended.scaling.columns
        each = range(width, extended.width)
        return np.array(
            [self._from_products(extended.total[j, :width], exponents[j]) for j in each]
        )

    def without_rounding(self, coefficients: Coefficients, *earlier: Coefficients) -> Coefficients:
        """With 0 for what is only our own rounding, beside these or earlier coefficients."""
        sizes = [np.abs(c.scaled.hi) * self.gram.norms[:-1] for c in (coefficients, *earlier)]
        real = sizes[0] >= OUR_ROUNDING * np.sum(sizes)
        scaled = DoubleDouble(coefficients.scaled.hi * real, coefficients.scaled.lo * real)
        return replace(coefficients, scaled=scaled)


def residuals_of(x: Floats, y: Floats, coefficients: Coefficients) -> Floats:
    """y - Xβ for rows that are written out, with no loss to cancellation."""
    beta = coefficients.scaled.shifted(coefficients.scaling.coefficients)
    return (DoubleDouble.of(y) - (beta[None, :] @ DoubleDouble.of(x.T))[0]).hi
