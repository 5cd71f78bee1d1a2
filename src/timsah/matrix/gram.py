"""The Gram matrix [X y 1]' W [X y 1], in double-double. All of least squares follows from it.

For y ~ x on the rows (x, y) = (1, 2), (2, 3), (3, 7), with X = [1 x]:

               (Intercept)   x   |   y   |   1
    (Intercept)     3        6   |  12   |   3          X'WX  |  X'Wy  |  X'W1
    x               6       14   |  29   |   6        --------+--------+--------
    y              12       29   |  62   |  12                |  y'Wy  |  y'W1
    1               3        6   |  12   |   3                |        |  1'W1

The ones give every column's mean, with an intercept or without. Only this package knows the
order of the blocks. Entries are scaled (see `scaling`), and leading axes, if any, are groups.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.design.design import Design
from timsah.design.layout import ONES_COLUMN, RESPONSE_COLUMN
from timsah.matrix.assembly import assemble
from timsah.matrix.scaling import Coefficients, Scaling
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.sums import CrossProducts

if TYPE_CHECKING:
    from timsah.matrix.absorption import Absorbed


X, X_AND_Y, Y, ONES = slice(None, -2), slice(None, -1), -2, -1
# A column whose variance is this small beside its mean square differs only in its last bits.
_CONSTANT = 1e-26
# What is this small beside the numbers that cancelled is the rounding of the data to float64.
DATA_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Gram:
    """`within` is what is left of `total` by the absorbed effects, if any."""

    total: DoubleDouble
    within: DoubleDouble
    scaling: Scaling
    absorbed: "Absorbed | None" = None

    @classmethod
    def of(
        cls,
        design: Design,
        sums: CrossProducts,
        extra: Sequence[int] = (),
        response: int = RESPONSE_COLUMN,
        centres: "Absorbed | None" = None,
    ) -> "Gram":
        """From sums by level. X is the design and then some `extra` numeric columns.

        The absorbed effects are these rows' own, unless other rows give them as `centres`.
        """
        coding, trailing = design.coding, [*extra, response, ONES_COLUMN]
        exponents = sums.exponents
        scaling = Scaling(
            exponents[[*coding.numeric, *extra]], int(exponents[response]), int(exponents[0])
        )
        total = assemble(coding, sums, trailing, design.layout.by, design.groups)
        if not design.effects:
            return cls(total, total, scaling)
        from timsah.matrix.absorption import absorb

        within, absorbed = absorb(total, design, sums, trailing, centres)
        return cls(total, within, scaling, absorbed)

    @property
    def width(self) -> int:
        """The number of X's columns."""
        return len(self.scaling.columns)

    def __add__(self, other: "Gram") -> "Gram":
        """Of the rows of both. Sums by level add before a factor is absorbed, not after."""
        assert self.absorbed is None
        total = self.total + other.total
        return Gram(total, total, self.scaling)

    def select(self, columns: Sequence[int] | Integers, effects: bool = False) -> "Gram":
        """With only these columns of X, in this order; and their absorbed `effects`, if asked."""
        chosen = np.array([*columns, self.width, self.width + 1], int)
        total, within = (table[..., chosen[:, None], chosen] for table in (self.total, self.within))
        absorbed = self.absorbed and replace(
            self.absorbed, effects=self.absorbed.effects[:, chosen[:-1] if effects else chosen[:0]]
        )
        scaling = replace(self.scaling, columns=self.scaling.columns[chosen[X]])
        return Gram(total, within, scaling, absorbed)

    @functools.cached_property
    def norms(self) -> Floats:
        """The scaled norms of the columns of [X y], not centred."""
        return np.asarray(np.sqrt(np.abs(self.total.hi.diagonal(0, -2, -1)[..., X_AND_Y])))

    @functools.cached_property
    def _about_means(self) -> Floats:
        each = np.arange(self.width + 1)
        totals, weight = self.total[..., X_AND_Y, ONES], self.total[..., ONES:, ONES]
        return np.abs((self.total[..., each, each] - totals * totals.over(weight)).hi)

    def column_squares(self, *, centred: bool) -> Floats:
        """Each column's scaled sum of squares, about its mean or about 0."""
        return self._about_means[..., :-1] if centred else self.total.hi.diagonal(0, -2, -1)[..., X]

    def response_squares(self, *, centred: bool) -> Any:
        """The response's."""
        return self._about_means[..., -1] if centred else self.total.hi[..., Y, Y]

    @property
    def varies(self) -> Mask:
        """Which columns are not constant."""
        return self.column_squares(centred=True) > _CONSTANT * self.column_squares(centred=False)

    @property
    def within_squares(self) -> Any:
        """What the absorbed effects leave of the response's."""
        return self.within.hi[..., Y, Y]

    def response_varies(self, *, centred: bool) -> bool:
        """Whether y differs from its mean, or from 0."""
        squares = self.response_squares(centred=centred)
        return bool(squares > _CONSTANT * self.response_squares(centred=False))

    @property
    def scaled_weight(self) -> float:
        """The sum of the weights, scaled."""
        return float(self.total.hi[ONES, ONES])

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(np.ldexp(self.total.hi[ONES, ONES], 2 * self.scaling.ones))

    def _per_unit_weight(self, scaled: Any, exponents: Any, power: float = 1) -> Any:
        return np.ldexp(
            (scaled / self.total.hi[ONES, ONES]) ** power, exponents - self.scaling.ones
        )

    @property
    def means(self) -> Floats:
        """Of X's columns, in the user's units."""
        return np.asarray(self._per_unit_weight(self.total.hi[X, ONES], self.scaling.columns))

    @property
    def response_mean(self) -> float:
        """In the user's units."""
        return float(self._per_unit_weight(self.total.hi[Y, ONES], self.scaling.response))

    def spreads(self, *, centred: bool) -> Floats:
        """The root mean square of each of X's columns, in the user's units."""
        squares = self.column_squares(centred=centred)
        return np.asarray(self._per_unit_weight(squares, self.scaling.columns, 0.5))

    def response_spread(self, *, centred: bool) -> float:
        """The response's."""
        squares = self.response_squares(centred=centred)
        return float(self._per_unit_weight(squares, self.scaling.response, 0.5))

    def residual_squares(self, coefficients: Coefficients) -> tuple[float, float]:
        """Σ w (y - Xβ)² for any β, scaled; and the size of the terms that cancel to leave it."""
        combination = coefficients.residual_combination
        products = (self.within[..., X_AND_Y, X_AND_Y] * combination[..., None, :]).total()
        reach = (np.abs(combination.hi) * self.norms).sum(axis=-1)
        return float((products * combination).total().hi.sum()), float(np.square(reach).sum())

    def fitted_spread(self, coefficients: Coefficients) -> float:
        """The root mean square of Xβ, in the user's units."""
        beta = coefficients.scaled
        squares = abs(float(((self.total[X, X] * beta).total() * beta).total().hi))
        return float(self._per_unit_weight(squares, self.scaling.response, 0.5))

    def reach(self, coefficients: Coefficients) -> float:
        """The size of the terms that add up to a typical row's Xβ."""
        return float(self.spreads(centred=False) @ np.abs(np.nan_to_num(coefficients.values)))

    @property
    def xwx(self) -> DoubleDouble:
        """X'WX, less the absorbed effects."""
        return self.within[X, X]
