"""Scores summed by group: for each group g, the sum of w x r over its rows, with r the residual."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.cells import number_cells
from timsah.design.layout import joint
from timsah.design.levels import Levels, united_levels
from timsah.matrix.absorption import Absorbed
from timsah.matrix.assembly import by_level
from timsah.matrix.predictor import Residuals
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.links import Links, in_strips
from timsah.numerics.products import Rows, cross_products
from timsah.numerics.sums import CrossProducts, sum_cells, summed_by_cell

GROUP = "~group"  # no variable has this name


def pulls(residuals: Residuals) -> Floats:
    """Each row's w r, scaled; 0 where it does not count."""
    frame = residuals.frame
    found = residuals.scaled if frame.weights is None else residuals.scaled * frame.weights
    return found if frame.keep.all() else np.where(frame.keep, found, 0.0)


@dataclass(frozen=True, eq=False)
class Scorer:
    """With x less its absorbed effects."""

    effects: DoubleDouble | None  # in strips

    @classmethod
    def of(cls, absorbed: Absorbed | None) -> "Scorer":
        """For a model."""
        return cls(in_strips(absorbed.effects[:, :-1]) if absorbed else None)

    def totals(self, residuals: Residuals, groups: Integers, count: int) -> DoubleDouble:
        """A row for each of `count` groups, given each row's."""
        matrix, pull = residuals.matrix, pulls(residuals)
        design, last = matrix.design, len(matrix.frame.columns)
        exponents = np.append(design.exponents, np.int32(0))
        rows = Rows([*matrix.frame.columns, pull], exponents, None, matrix.frame.keep.copy())
        codes = {f: (each, len(design.levels[f])) for f, each in matrix.codes.items()}
        codes[GROUP], wanted = (groups, count), dict[tuple[str, ...], set[int]]()
        for slots in design.coding.slots.values():
            wanted.setdefault(joint((GROUP,), tuple(slots.moves)), set()).update(slots.columns)
        tables = {
            key: sum_cells(
                rows, [codes[f] for f in key], np.array([(0, 0), *((j, last) for j in sorted(own))])
            )
            for key, own in wanted.items()
        }
        sums = CrossProducts(exponents, DoubleDouble.zeros(0, 0), tables)
        found = by_level(design.coding, sums, [], GROUP, count, last)
        if self.effects is None:
            return found
        found = in_strips(found)
        for effect in design.effects:
            times = DoubleDouble(-pull, np.zeros(len(pull)))
            if effect.column:
                values = np.where(matrix.frame.keep, matrix.scaled_column(effect.column), 0.0)
                times = times * DoubleDouble.of(values)
            elif design.exponents[0]:
                times = times.shifted(-design.exponents[0])
            links = Links.of(groups, matrix.codes[effect.factor], times, (0, effect.start))
            links.add_exact_product(self.effects, found)
        return found[:, : design.coding.width]


def outer_products(totals: DoubleDouble) -> DoubleDouble:
    """Σ s s' over the rows s of a long table."""
    count, width = totals.hi.shape
    if count < 50 * width or not width:
        return totals.T @ totals
    rows = Rows(list(totals.hi.T), np.zeros(width, np.int32), None, np.ones(count, bool))
    each, small = np.arange(width), totals.hi.T @ totals.lo
    main = CrossProducts(rows.exponents, cross_products(rows), {}).between(each, each)
    return main + DoubleDouble.of(small + small.T)


@dataclass(frozen=True, eq=False)
class Scores:
    """Of some rows, by the combinations of some groupings. Groups are matched by name."""

    groups: list[Levels]
    cells: Integers
    totals: DoubleDouble

    @classmethod
    def of(
        cls, scorer: Scorer, residuals: Residuals, by: Sequence[tuple[Integers, Levels]]
    ) -> "Scores":
        """Of a batch, given each grouping's codes, which must not be missing."""
        numbers, cells = number_cells([codes for codes, _ in by], [len(each) for _, each in by])
        return cls(
            [each for _, each in by], cells, scorer.totals(residuals, numbers, cells.shape[1])
        )

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return self.totals.hi.size

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Of the rows of all."""
        united = [united_levels(each) for each in zip(*(p.groups for p in parts), strict=True)]
        cells = [
            np.array([np.append(c[k], 0)[row] for (_, c), row in zip(united, p.cells, strict=True)])
            for k, p in enumerate(parts)
        ]
        return cls(
            [found for found, _ in united], *summed_by_cell(cells, [p.totals for p in parts])
        )

    def meat(self, chosen: Sequence[int]) -> DoubleDouble:
        """Σ s s' over the combinations of some of the groupings."""
        if len(chosen) == len(self.cells):
            return outer_products(self.totals)
        return outer_products(summed_by_cell([self.cells[list(chosen)]], [self.totals])[1])
