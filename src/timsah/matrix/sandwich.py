"""Meats for the sandwich that rest on single rows, and the bread that they go between."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.design import Design
from timsah.matrix.absorption import Absorbed
from timsah.matrix.gram import Gram
from timsah.matrix.model_matrix import LinearForm, ModelMatrix
from timsah.matrix.predictor import Residuals
from timsah.matrix.regression import Regression
from timsah.matrix.scores import pulls
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.products import Rows
from timsah.numerics.sums import CrossProducts, sum_rows

_PLAIN_GAP = 3e-3  # columns this far from aliased keep 11 digits of a meat in plain doubles


@dataclass(frozen=True, eq=False)
class Bread:
    """A regression whose columns are a design's, or the combinations of those in `projection`."""

    regression: Regression
    projection: DoubleDouble | None = None

    @property
    def inverse(self) -> VarianceMatrix:
        """As a matrix over the design's columns."""
        own = self.regression.inverse
        if self.projection is None:
            return own
        table = self.projection.T @ (own.table @ self.projection)
        return VarianceMatrix(table, own.scaling, np.ones(len(table.hi), bool))

    def around(self, meat: DoubleDouble, adjustment: float) -> VarianceMatrix:
        """The sandwich, given a meat of the design's columns."""
        if self.projection is not None:
            meat = self.projection @ (self.projection @ meat).T
        return self.regression.inverse.sandwich(meat, adjustment)

    @functools.cached_property
    def basis(self) -> DoubleDouble:
        """Orthogonal columns, in which plain doubles do: a combination of the design's for each."""
        own = self.regression.factor.combinations[:-1, :-1]
        return own if self.projection is None else own @ self.projection

    def in_basis(self, totals: DoubleDouble) -> Floats:
        """Rows of scores, as a row for each of those columns."""
        return (self.basis @ totals.T).hi

    def around_plain(self, meat: Floats, adjustment: float, in_basis: bool) -> VarianceMatrix:
        """The sandwich, given a meat in plain doubles."""
        if in_basis:
            return self.regression.inverse.sandwich(DoubleDouble.of(meat), adjustment, in_basis)
        return self.around(DoubleDouble.of(meat), adjustment)


@dataclass(frozen=True, eq=False)
class RowScores:
    """Each row's w r x, in the design's own columns where that is safe, or else in the basis."""

    absorbed: Absorbed | None
    forms: list[LinearForm] | None

    @classmethod
    def of(cls, design: Design, absorbed: Absorbed | None, bread: Bread) -> "RowScores":
        """For an equation."""
        regression = bread.regression
        if design.is_plain and (regression.gaps[regression.independent] > _PLAIN_GAP).all():
            return cls(absorbed, None)
        rows = (
            bread.basis[k].followed_by(DoubleDouble.zeros(1)) for k in range(regression.gram.width)
        )
        return cls(absorbed, [LinearForm.of(design, row, absorbed) for row in rows])

    def __call__(self, residuals: Residuals) -> Floats:
        """A row for each column, over the rows of a batch that count."""
        matrix, pull, counted = residuals.matrix, pulls(residuals), residuals.counted
        if self.forms is None:
            columns = matrix.plain_within(self.absorbed)
        else:
            columns = [matrix.matvec(form, response=False) for form in self.forms]
        found = np.empty((len(columns), len(pull)))
        with np.errstate(invalid="ignore"):
            for column, out in zip(columns, found, strict=True):
                np.multiply(column, pull, out=out)
        return found if counted.all() else found[:, counted]


def _by_rows(design: Design) -> bool:
    """Whether centring each row costs less than summing by pairs of levels again."""
    return design.is_plain and len(design.effects) > 1 and bool(design.coding.width)


def weighted_sums(matrix: ModelMatrix, weights: Floats, absorbed: Absorbed | None) -> CrossProducts:
    """What `weighted_meat` needs of a batch."""
    if not _by_rows(matrix.design):
        return matrix.cross_products(weights)
    columns = matrix.plain_within(absorbed)
    exponents = np.zeros(len(columns), np.int32)
    return sum_rows(Rows(columns, exponents, weights, matrix.frame.keep.copy()), {}, {}).rescaled(
        exponents
    )


def weighted_meat(design: Design, sums: CrossProducts, absorbed: Absorbed | None) -> DoubleDouble:
    """Σ w x x' under other weights than the model's, with x less the model's absorbed effects."""
    if _by_rows(design):
        return sums.between(*[np.arange(design.coding.width)] * 2)
    return Gram.of(design, sums, centres=absorbed).xwx
