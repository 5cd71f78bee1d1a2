"""S = D'WD, where D has a column for each absorbed level, and for each level's slope. It is sparse.

For `| worker + firm`, its diagonal is each level's weight, and off the diagonal each pair of a
worker and a firm that occurs has its own. Rows of S are stacked as `Design.effects` lists them.

A factor with slopes has a small block for each level. Taking each slope about its level's own mean,
and about the slopes before it, makes those diagonal too: that is the *orthogonal* basis.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.design.design import Design, Effect
from timsah.design.layout import joint
from timsah.numerics.cholesky import DOUBTFUL_GAP, cholesky
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.links import Links, product
from timsah.numerics.sums import CrossProducts


def _entries(sums: CrossProducts, a: Effect, b: Effect) -> Links:
    table = sums.by_cell[key := joint((a.factor, b.factor))]
    rows, columns = (table.cells[key.index(effect.factor)] for effect in (a, b))
    return Links.of(rows, columns, table.pair(a.column, b.column), (a.start, b.start))


@dataclass(frozen=True, eq=False)
class Basis:
    """The orthogonal basis of one factor's effects."""

    effects: list[Effect]
    mixes: DoubleDouble | None  # by level: each new column as a combination of the old
    weights: DoubleDouble  # a row for each effect; 0 where a level cannot estimate it
    squares: Floats  # the same before the change, stacked

    @classmethod
    def of(cls, effects: list[Effect], sums: CrossProducts) -> "Basis":
        """From the factor's own sums."""
        count = len(effects)
        blocks = DoubleDouble.zeros(effects[0].size, count, count)
        for j, k in itertools.combinations_with_replacement(range(count), 2):
            entries = _entries(sums, effects[j], effects[k])
            blocks[entries.rows, j, k] = entries.values
        squares = blocks.hi.diagonal(0, 1, 2)
        if count == 1:
            return cls(effects, None, blocks[:, 0].T, squares[:, 0])
        factor = cholesky(blocks, np.sqrt(squares), least_gap=DOUBTFUL_GAP)
        pivots = factor.table[:, np.arange(count), np.arange(count)]
        weights = (pivots * DoubleDouble.of(factor.independent)).T
        return cls(effects, factor.combinations, weights, squares.T.ravel())

    def turned(self, levels: Integers, values: list[DoubleDouble]) -> list[DoubleDouble]:
        """A value for each effect at some levels, taken into this basis."""
        if self.mixes is None:
            return values
        found = list(values)
        for k, j in itertools.combinations(range(len(values)), 2):
            found[j] = found[j] + self.mixes[levels, j, k] * values[k]
        return found

    def blocks(self) -> Iterator[Links]:
        """The same change as a matrix, less the identity."""
        for k, j in itertools.combinations(range(len(self.effects)), 2):
            assert self.mixes is not None
            yield Links.diagonal(
                self.mixes[:, j, k], (self.effects[j].start, self.effects[k].start)
            )


@dataclass(frozen=True, eq=False)
class LevelSystem:
    """Products with it are in double-double, on columns that are in strips."""

    design: Design
    sums: CrossProducts

    @functools.cached_property
    def _blocks(self) -> list[Links]:
        found = []
        for a, b in itertools.combinations_with_replacement(self.design.effects, 2):
            entries = _entries(self.sums, a, b)
            found += [entries] if a is b else [entries, entries.T]
        return found

    def times(self, x: DoubleDouble) -> DoubleDouble:
        """S x."""
        return product(self._blocks, x)

    @functools.cached_property
    def bases(self) -> list[Basis]:
        """One for each factor, the largest first."""
        by_factor = itertools.groupby(self.design.effects, lambda effect: effect.factor)
        return [Basis.of(list(effects), self.sums) for _, effects in by_factor]

    @functools.cached_property
    def weights(self) -> DoubleDouble:
        """The diagonal of S in the orthogonal basis."""
        each = (basis.weights.reshape(-1) for basis in self.bases)
        return functools.reduce(DoubleDouble.followed_by, each)

    def turned(self, x: DoubleDouble, *, back: bool = False) -> DoubleDouble:
        """Sums into the orthogonal basis, or effects `back` out of it."""
        blocks = [b.T if back else b for basis in self.bases for b in basis.blocks()]
        return x + product(blocks, x) if blocks else x

    def between(self, left: Basis, right: Basis) -> list[Links]:
        """The blocks between two factors in the orthogonal basis, their intercepts' first."""
        plain = [[_entries(self.sums, a, b) for b in right.effects] for a in left.effects]
        rows, columns = plain[0][0].rows, plain[0][0].columns
        half = [right.turned(columns, [block.values for block in each]) for each in plain]
        whole = [left.turned(rows, list(each)) for each in zip(*half, strict=True)]
        return [
            Links.of(rows, columns, values, (a.start, b.start))
            for b, each in zip(right.effects, whole, strict=True)
            for a, values in zip(left.effects, each, strict=True)
        ]
