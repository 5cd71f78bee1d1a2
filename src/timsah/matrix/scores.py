"""Scores summed by group: for each group g, the sum of w x r over its rows, with r the residual."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.design.design import Design
from timsah.design.layout import Factors, joint
from timsah.design.levels import Levels, united_levels
from timsah.matrix.absorption import Absorbed
from timsah.matrix.assembly import by_level
from timsah.matrix.predictor import Residuals
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.products import Rows
from timsah.numerics.sums import CrossProducts, sum_rows
from timsah.sources.columns import Labels

GROUP = "~group"  # no variable has this name
_COUNT = np.zeros((1, 2), np.int64)


def _counted_by(design: Design) -> Factors:
    return joint((GROUP,), tuple(factor.text for factor in design.layout.schema.formula.absorbed))


@dataclass(frozen=True, eq=False)
class Scores:
    """Of some rows. Groups are matched by name when they merge."""

    groups: Levels
    sums: CrossProducts
    counts: CrossProducts  # of rows, by group and absorbed levels

    @classmethod
    def of(cls, residuals: Residuals, by: Labels) -> "Scores":
        """Of the rows of a batch that count."""
        matrix = residuals.matrix.without(~residuals.counted)
        layout, frame = matrix.design.layout, matrix.frame
        residual = len(layout.products)
        wanted = {
            joint((GROUP,), factors): np.array([(0, 0), *((j, residual) for j in sorted(columns))])
            for factors, columns in layout.blocks.items()
        }
        group = {GROUP: np.maximum(by.codes, 0)}
        sums = matrix.cross_products(frame.weights, [residuals.scaled], wanted, group)
        ones = Rows(frame.columns[:1], np.zeros(1, np.int32), None, frame.keep.copy())
        sized = {
            f: (codes, int(codes.max(initial=0)) + 1) for f, codes in (matrix.codes | group).items()
        }
        counts = sum_rows(ones, sized, {_counted_by(matrix.design): _COUNT})
        return cls(Levels(by.levels, by.style), sums, counts)

    def merge(self, other: "Scores") -> "Scores":
        """Of the rows of both."""
        levels, codes = united_levels({GROUP: self.groups}, {GROUP: other.groups})
        sums = self.sums.merge(other.sums.recoded(codes))
        return Scores(levels[GROUP], sums, self.counts.merge(other.counts.recoded(codes)))

    def tally(self, design: Design) -> tuple[Integers, Integers, Floats]:
        """For each combination that occurs: its group, its absorbed levels, and its rows."""
        key = _counted_by(design)
        table, own = self.counts.by_cell[key], key.index(GROUP)
        return table.cells[own], np.delete(table.cells, own, axis=0), table.sums.hi[:, 0]

    def _taken_by_absorbing(self, design: Design, absorbed: Absorbed) -> Floats:
        key = joint((GROUP, str(design.coding.absorbed)))
        table, own, count = self.sums.by_cell[key], key.index(GROUP), len(self.groups)
        groups, levels, totals = table.cells[own], table.cells[1 - own], table.sums.hi[:, 1]
        means = (absorbed.means.hi[levels, j] for j in range(design.coding.width))
        parts = [np.bincount(groups, totals * mean, count) for mean in means]
        return np.array(parts, np.float64).reshape(-1, count).T

    def outer_products(self, design: Design, absorbed: Absorbed | None) -> DoubleDouble:
        """Σ s s' over the groups' scores s: the meat of a clustered sandwich."""
        residual = len(design.layout.products)
        totals = by_level(design.coding, self.sums, [], GROUP, len(self.groups), residual)
        if absorbed is not None:
            totals = totals - DoubleDouble.of(self._taken_by_absorbing(design, absorbed))
        return totals.T @ totals
