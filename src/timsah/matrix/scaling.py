"""Scaling by powers of two, which is exact and keeps squares of 1e±150 within float64's range.

Every column is held as its values times 2 ** -exponent. Nearly always the exponents are all 0. A
*scaled* residual, sum of squares or coefficient is computed from such columns; their ratios need
no conversion, and `Scaling` converts the rest to the user's units.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.numerics.double_double import DoubleDouble


@dataclass(frozen=True, eq=False)
class Scaling:
    """The exponents of X's columns, of y, and of the column of ones."""

    columns: Integers
    response: int
    ones: int

    @functools.cached_property
    def coefficients(self) -> Integers:
        """The power of two that takes each scaled coefficient to the user's units."""
        return np.asarray(self.response - self.columns)

    @property
    def mean_unit(self) -> float:
        """Takes the root of scaled squares over a scaled weight to the response's units."""
        return math.ldexp(1.0, min(self.response - self.ones, 1023))

    def values(self, scaled: Any) -> Any:
        """Scaled values of the response, in its own units."""
        return np.ldexp(scaled, self.response) if self.response else scaled

    def scaled(self, values: Any) -> Any:
        """The reverse of `values`."""
        return np.ldexp(values, -self.response)

    def squares(self, scaled: Any) -> Any:
        """A scaled sum of squares of the response, in its own units."""
        with np.errstate(over="ignore"):
            return np.ldexp(scaled, 2 * self.response)

    def log_squares(self, scaled: Any) -> Any:
        """The logarithm of that, which cannot overflow."""
        with np.errstate(divide="ignore"):
            return np.log(scaled) + 2 * math.log(2) * self.response


@dataclass(frozen=True, eq=False)
class Coefficients:
    """β, from any estimator. Leading axes, if any, are groups."""

    scaled: DoubleDouble  # 0 where aliased
    scaling: Scaling
    independent: Mask  # the columns that are not aliased, nor otherwise unknown
    are_exact: bool = False  # they fit every row, so any residual is our own rounding

    @classmethod
    def of(cls, values: Floats, scaling: Scaling) -> "Coefficients":
        """From values in the user's units, with NaN where aliased."""
        scaled = np.ldexp(np.nan_to_num(values), -scaling.coefficients)
        return cls(DoubleDouble.of(scaled), scaling, ~np.isnan(values))

    @functools.cached_property
    def values(self) -> Floats:
        """In the user's units; NaN where aliased."""
        unscaled = np.ldexp(self.scaled.hi + 0.0, self.scaling.coefficients)
        return np.where(self.independent, unscaled, np.nan)

    def __sub__(self, other: "Coefficients") -> "Coefficients":
        return Coefficients(self.scaled - other.scaled, self.scaling, self.independent)

    @property
    def residual_combination(self) -> DoubleDouble:
        """-β and then 1: the combination of [X y] that makes a row's residual."""
        *groups, width = self.scaled.hi.shape
        combination = DoubleDouble.zeros(*groups, width + 1)
        combination[..., :-1] = -self.scaled
        combination.hi[..., -1] = 1.0
        return combination
