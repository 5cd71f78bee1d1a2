"""x'Vx for each row x of a model matrix: the variance of its fitted value, or its leverage."""

from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.design import Design
from timsah.design.layout import ONES_COLUMN
from timsah.matrix.absorption import Absorbed
from timsah.matrix.assembly import to_places
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.forms import COLUMN, SHIFT, Entries, folded, linear_form, quadratic_form


@dataclass(frozen=True, eq=False)
class _Centring:
    """What an absorbed factor changes: x becomes x - m, and the level's own mean adds a variance.

    Plain columns are centred row by row, which is exact enough for any offset. Columns by level
    cannot be, so their means enter as (x - m)'V(x - m) = x'Vx - 2 m'Vx + m'Vm.
    """

    absorbed: Absorbed
    linear: DoubleDouble | None  # -2 m'V, by level and place
    constant: Floats  # by level

    @classmethod
    def of(cls, design: Design, matrix: DoubleDouble, absorbed: Absorbed) -> "_Centring":
        weights = np.ldexp(absorbed.weights.hi, 2 * design.exponents[ONES_COLUMN])
        own = 1 / np.where(weights > 0, weights, np.inf)
        if len(design.coding.slots) == 1:
            return cls(absorbed, None, own)
        means = absorbed.means.hi[:, : design.coding.width].copy()
        means[:, design.plain_columns] = 0.0
        crossed = means @ matrix.hi
        linear = to_places(design.coding, DoubleDouble.of(-2 * crossed))
        return cls(absorbed, linear, own + (crossed * means).sum(axis=1))

    def centred(self, rows: ModelMatrix) -> Entries:
        entries, level = rows.entries, rows.absorbed_level
        columns, slots = list(entries.columns), entries.slots.copy()
        for k, position in enumerate(rows.design.plain_columns):
            column = slots[k, COLUMN]
            mean = self.absorbed.means[:, position]
            mean = mean.shifted(entries.exponents[column] - entries.exponents[ONES_COLUMN])
            slots[k, COLUMN] = len(columns)
            columns.append(columns[column] - mean.hi[level] - mean.lo[level])
        exponents = np.append(entries.exponents, entries.exponents[entries.slots[:, COLUMN]])
        return Entries(columns, exponents[: len(columns)], slots, entries.shifts)

    def correction(self, rows: ModelMatrix, centred: Entries) -> Floats:
        level = rows.absorbed_level
        if self.linear is None:
            return self.constant[level]
        start, slots = level * np.int32(self.linear.hi.shape[1]), centred.slots.copy()
        slots[slots[:, SHIFT] < 0, SHIFT] = len(centred.shifts) - 1
        shifts = np.vstack([centred.shifts[:-1] + start, start]).astype(np.int32)
        by_level = replace(centred, slots=slots, shifts=shifts)
        return linear_form(by_level, self.linear) + self.constant[level]


@dataclass(frozen=True, eq=False)
class RowVariance:
    """Gives variances in units of `unit` squared, which itself may be too large to square."""

    matrix: DoubleDouble  # by place
    is_rough: bool
    centring: _Centring | None
    unit: float

    @classmethod
    def of(
        cls, design: Design, variance: VarianceMatrix, absorbed: Absorbed | None
    ) -> "RowVariance":
        """With an absorbed factor, the matrix must be a multiple of the inverse of X'WX."""
        table = variance.table
        by_place = to_places(design.coding, to_places(design.coding, table).T)
        centring = _Centring.of(design, table, absorbed) if absorbed else None
        return cls(folded(by_place), variance.cancels_little, centring, variance.unit)

    def __call__(self, rows: ModelMatrix) -> Floats:
        """For a batch."""
        entries = self.centring.centred(rows) if self.centring else rows.entries
        variance = quadratic_form(entries, self.matrix, self.is_rough)
        if self.centring:
            variance += self.centring.correction(rows, entries)
        return np.maximum(variance, 0.0, out=variance)
