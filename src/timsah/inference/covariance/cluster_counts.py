"""The n, k and G of fixest's small-sample correction for clusters.

Rows alone in an absorbed level tell nothing, and do not count; nor do those that are alone once
such rows are gone. Nor do the levels of a factor that lies within the clusters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.design.design import Design
from timsah.design.levels import Levels, united_levels
from timsah.matrix.predictor import Residuals

_NONE, _SEVERAL = -1, -2  # clusters, for a level's rows


def _homes(levels: Integers, size: int, clusters: Integers) -> Integers:
    found = np.full(size, _NONE, np.int32)
    found[levels] = clusters
    found[levels[found.take(levels) != clusters]] = _SEVERAL
    return found


@dataclass(frozen=True, eq=False)
class Tally:
    """Of some rows."""

    rows: int
    groups: list[Levels]
    seen: Sequence[Integers]  # the clusters that occur, in each way
    # For each absorbed factor and level: its rows, and then their total of each factor's codes.
    # Where one row is left, those totals name its other levels.
    totals: list[Floats]
    homes: list[list[Integers]]  # for each factor and way, each level's only cluster

    @classmethod
    def of(
        cls,
        residuals: Residuals,
        by: Sequence[tuple[Integers, Levels]],
        gone: Mapping[str, Mask],
    ) -> "Tally":
        """Of a batch, without the rows of the levels that are `gone`."""
        matrix, counted = residuals.matrix, residuals.counted
        for factor, levels in gone.items():
            counted = counted & ~levels.take(matrix.codes[factor])
        rows = slice(None) if counted.all() else counted
        clusters = [codes[rows] for codes, _ in by]
        absorbed = [matrix.codes[factor][rows] for factor in matrix.design.layout.absorbed]
        totals, homes = [], []
        for factor, own in zip(matrix.design.layout.absorbed, absorbed, strict=True):
            size, wide = len(matrix.design.levels[factor]), own.astype(np.int64)
            totals.append(np.zeros((1 + len(absorbed), size)))
            totals[-1][0] = np.bincount(wide, minlength=size)
            for k, other in enumerate(absorbed, 1):
                if other is not own:
                    totals[-1][k] = np.bincount(wide, other, size)
            homes.append([_homes(wide, size, codes) for codes in clusters])
        seen = [np.flatnonzero(np.bincount(codes)) for codes in clusters]
        return cls(len(clusters[0]), [levels for _, levels in by], seen, totals, homes)

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(map(len, self.groups)) + sum(each.size for each in self.totals)

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        """Of the rows of all."""
        groups, seen, homes = [], [], [list(each) for each in parts[0].homes]
        for way in range(len(parts[0].groups)):
            levels, codes = united_levels([part.groups[way] for part in parts])
            present = np.zeros(len(levels), bool)
            for part, new in zip(parts, codes, strict=True):
                present[new[part.seen[way]]] = True
                for mine, theirs in zip(homes, part.homes, strict=True):
                    a, b = mine[way], np.append(new, (_SEVERAL, _NONE)).take(theirs[way])
                    mine[way] = np.where(
                        (a == b) | (b == _NONE), a, np.where(a == _NONE, b, _SEVERAL)
                    )
            groups.append(levels)
            seen.append(np.flatnonzero(present))
        totals = [np.sum(each, axis=0) for each in zip(*(p.totals for p in parts), strict=True)]
        return cls(sum(part.rows for part in parts), groups, seen, totals, homes)

    def peeled(self, design: Design) -> dict[str, Mask]:
        """The levels that have no rows left once the lone rows are gone; nothing if none go."""
        totals = [each.copy() for each in self.totals]
        waiting, left = [np.flatnonzero(each[0] == 1) for each in totals], self.rows
        while any(map(len, waiting)):
            for j, own in enumerate(totals):
                levels = np.unique(waiting[j])
                levels, waiting[j] = levels[own[0, levels] == 1], levels[:0]
                rows, left = own[:, levels], left - len(levels)
                rows[1 + j], own[0, levels] = levels, 0
                for k in (k for k in range(len(totals)) if k != j):
                    others = rows[1 + k].astype(np.int64)
                    np.subtract.at(totals[k].T, others, rows.T)
                    waiting[k] = np.append(waiting[k], others)
        gone = {f: each[0] == 0 for f, each in zip(design.layout.absorbed, totals, strict=True)}
        return gone if 0 < left < self.rows else {}

    def absorbed_parameters(self, design: Design) -> int:
        """The absorbed factors' part of k."""
        found = int(bool(self.totals))
        each = zip(design.layout.absorbed.values(), self.totals, self.homes, strict=True)
        for columns, totals, homes in each:
            levels, is_nested = (
                np.count_nonzero(totals[0]),
                any((h != _SEVERAL).all() for h in homes),
            )
            found += int((levels - 1) * (not is_nested) + levels * (len(columns) - 1))
        return found
