"""What every kind of standard error comes to: a matrix, its degrees of freedom, and its label."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.matrix.variance import VarianceMatrix

POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of 1 - h, in each kind of White's errors
SERIAL = ("NW", "DK")
# A robust variance this small beside the classical one is what rounding leaves of an exact 0.
ONLY_ROUNDING = 1e-18


@dataclass(frozen=True)
class Label:
    """`phrase` names the entries `errors_<phrase>…` in the language files; `details` fill them."""

    phrase: str
    details: Mapping[str, Any] = field(default_factory=dict)


# The matrices of a fit and of any first stages, and what they are called.
Sandwiches: TypeAlias = tuple[list[VarianceMatrix], Label]


class Strength(NamedTuple):
    """The F test that the instruments have no part in an endogenous column."""

    name: str
    statistic: float
    df: int
    df_residual: int


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of the coefficients. A variance that is under `floor`'s tells nothing, and is NaN."""

    matrix: VarianceMatrix
    df: Any  # of its t and F tests
    label: Label
    floor: VarianceMatrix | None = None
    strengths: tuple[Strength, ...] = ()  # of the first stages, under the same kind of errors

    @functools.cached_property
    def only_rounding(self) -> Mask:
        """The columns whose variance is 0 by construction."""
        if self.floor is None:
            return np.zeros_like(self.matrix.independent)
        under = self.matrix.scaled_variances < self.floor.scaled_variances
        return under & self.matrix.independent

    @property
    def standard_errors(self) -> Floats:
        """NaN where aliased."""
        errors = self.matrix.standard_errors
        return errors if self.floor is None else np.where(self.only_rounding, np.nan, errors)

    def toarray(self) -> Floats:
        """NaN where aliased."""
        return np.where(
            self.only_rounding[:, None] | self.only_rounding, np.nan, self.matrix.toarray()
        )
