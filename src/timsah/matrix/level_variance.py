"""d'S⁺d for each row d of the absorbed indicators: the absorbed effects' share of its leverage.

With one factor, it is 1 over the level's weight. With more, the largest is eliminated, and the rest
is inverted densely. Only this grows with the product of the factors' levels, so it has a limit.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError
from timsah.matrix.absorption import Absorbed
from timsah.matrix.model_matrix import ModelMatrix
from timsah.numerics.conjugate import Solver, reciprocals

_ROUNDING = 1e-13  # of an eigenvalue, among those that are at most a few


def has_leverages(absorbed: Absorbed | None) -> bool:
    """Whether the levels are few enough."""
    if absorbed is None or (solver := absorbed.solver) is None:
        return True
    rest = len(solver.diagonal) - solver.leading
    return rest <= limits.COLUMNS and rest * solver.leading <= limits.TABLE_ENTRIES


def _inverted(solver: Solver, rank: int) -> tuple[Floats, Floats]:
    """With S scaled to a unit diagonal: its block C beside the largest, and the rest's inverse."""
    first, scale = solver.leading, np.sqrt(reciprocals(solver.diagonal))
    dense = np.zeros((len(scale), len(scale) - first))
    for block in solver.links:
        rows, columns = block.rows + block.corner[0], block.columns + block.corner[1]
        dense[rows, columns - first] = block.values.hi * scale[rows] * scale[columns]
    outer, inner = dense[:first], dense[first:]
    values, vectors = np.linalg.eigh(inner + inner.T + np.diag(scale[first:] > 0) - outer.T @ outer)
    real = np.arange(len(values)) >= len(values) - (rank - np.count_nonzero(scale[:first]))
    return outer, vectors * reciprocals(values * (real & (values > _ROUNDING))) @ vectors.T


@dataclass(frozen=True, eq=False)
class LevelVariance:
    """For a row whose parts are a in the largest factor and b in the rest, with K that inverse:

    a'a + (b - C'a)'K(b - C'a)
    """

    absorbed: Absorbed
    outer: Floats | None = None  # C
    crossed: Floats | None = None  # C K
    inverse: Floats | None = None

    @classmethod
    def of(cls, absorbed: Absorbed) -> "LevelVariance":
        """Refuses too many levels."""
        if not has_leverages(absorbed):
            raise TimsahError(
                "This needs each row's leverage, which takes a dense table of the absorbed levels: "
                f"at most {limits.COLUMNS:,} beside the largest factor's, and "
                f"{limits.TABLE_ENTRIES:,} in all. HC0, HC1 and clustered errors need none."
            )
        if absorbed.solver is None:
            return cls(absorbed)
        outer, inverse = _inverted(absorbed.solver, absorbed.count)
        return cls(absorbed, outer, outer @ inverse, inverse)

    def _entries(self, rows: ModelMatrix) -> list[tuple[Integers, Floats]]:
        """Each row's place and value for each effect, scaled as S is."""
        scale, each = np.sqrt(reciprocals(self.absorbed.weights)), self.absorbed.entries(rows)
        return [(e.start + at, values * scale[e.rows].take(at)) for e, at, values in each]

    def __call__(self, rows: ModelMatrix) -> Floats:
        """For a batch."""
        entries, count = self._entries(rows), len(self.absorbed.system.bases[0].effects)
        largest = entries[:count]
        found: Floats = sum((np.square(a) for _, a in largest), np.zeros(rows.frame.size))
        if self.outer is None or self.crossed is None or self.inverse is None:
            return found
        rest = [(places - len(self.outer), b) for places, b in entries[count:]]
        outer, crossed = (t.reshape(count, -1, t.shape[1]) for t in (self.outer, self.crossed))
        levels, own = largest[0][0], np.einsum("alj,blj->abl", outer, crossed)
        for (m, (_, a)), (n, (_, b)) in itertools.product(enumerate(largest), repeat=2):
            found += a * b * own[m, n].take(levels)
        for (i, a), (j, b) in itertools.product(largest, rest):
            found -= 2 * a * b * self.crossed[i, j]
        for (i, a), (j, b) in itertools.product(rest, repeat=2):
            found += a * b * self.inverse[i, j]
        return found
