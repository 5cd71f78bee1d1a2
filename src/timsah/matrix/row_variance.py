"""x'Vx for each row x of a model matrix: the variance of its fitted value, or its leverage."""

from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.design import Design
from timsah.matrix.absorption import Absorbed
from timsah.matrix.assembly import to_places
from timsah.matrix.level_variance import LevelVariance
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.forms import COLUMN, SHIFT, Entries, folded, linear_form, quadratic_form


@dataclass(frozen=True, eq=False)
class _Centring:
    """What absorbed factors change: x becomes x - m, where m is the row's effects in X.

    Plain columns are centred row by row, which is exact enough for any offset. Columns by level
    cannot be, so their effects enter as (x - m)'V(x - m) = x'Vx - 2 m'Vx + m'Vm.
    """

    absorbed: Absorbed
    means: Floats | None  # m, for each effect's levels, in the columns by level alone
    crossed: Floats | None  # m'V
    linear: DoubleDouble | None  # -2 m'V, by place

    @classmethod
    def of(cls, design: Design, matrix: DoubleDouble, absorbed: Absorbed) -> "_Centring":
        if design.is_plain:
            return cls(absorbed, None, None, None)
        means = absorbed.orthogonal[:, : design.coding.width]
        means[:, design.plain_columns] = 0.0
        crossed = means @ matrix.hi
        return cls(
            absorbed, means, crossed, to_places(design.coding, DoubleDouble.of(-2 * crossed))
        )

    def centred(self, rows: ModelMatrix) -> Entries:
        entries, plain = rows.entries, rows.design.plain_columns
        slots = entries.slots.copy()
        slots[: len(plain), COLUMN] = len(entries.columns) + np.arange(len(plain))
        columns = [*entries.columns, *rows.plain_within(self.absorbed)]
        exponents = np.append(entries.exponents, np.zeros(len(plain), np.int32))
        return Entries(columns, exponents, slots, entries.shifts)

    def correction(self, rows: ModelMatrix, centred: Entries) -> Floats:
        found = np.zeros(rows.frame.size)
        if self.means is None or self.crossed is None or self.linear is None:
            return found
        slots = centred.slots.copy()
        slots[slots[:, SHIFT] < 0, SHIFT] = len(centred.shifts)
        parts = [(e, e.start + levels, values) for e, levels, values in self.absorbed.entries(rows)]
        for effect, places, values in parts:
            start = places * np.int32(self.linear.hi.shape[1])
            shifts = np.vstack([centred.shifts + start, start]).astype(np.int32)
            found += values * linear_form(replace(centred, slots=slots, shifts=shifts), self.linear)
            for other, at, times in parts:
                if other.factor == effect.factor:
                    by_level = (self.crossed[effect.rows] * self.means[other.rows]).sum(axis=1)
                    found += values * times * by_level.take(places - effect.start)
                else:
                    for a, b in zip(self.crossed.T, self.means.T, strict=True):
                        found += values * times * a.take(places) * b.take(at)
        return found


@dataclass(frozen=True, eq=False)
class RowVariance:
    """Gives variances in units of `unit` squared, which itself may be too large to square."""

    matrix: DoubleDouble  # by place
    is_rough: bool
    centring: _Centring | None
    levels: LevelVariance | None
    unit: float

    @classmethod
    def of(
        cls, design: Design, variance: VarianceMatrix, absorbed: Absorbed | None
    ) -> "RowVariance":
        """With an absorbed factor, the matrix must be a multiple of the inverse of X'WX."""
        table = variance.table
        by_place = to_places(design.coding, to_places(design.coding, table).T)
        centring = _Centring.of(design, table, absorbed) if absorbed else None
        levels = LevelVariance.of(absorbed) if absorbed else None
        return cls(folded(by_place), variance.cancels_little, centring, levels, variance.unit)

    def __call__(self, rows: ModelMatrix) -> Floats:
        """For a batch."""
        entries = self.centring.centred(rows) if self.centring else rows.entries
        variance = quadratic_form(entries, self.matrix, self.is_rough)
        if self.centring and self.levels:
            variance += self.centring.correction(rows, entries) + self.levels(rows)
        return np.maximum(variance, 0.0, out=variance)
