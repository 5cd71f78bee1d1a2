"""Some rows written out, and the exact quantile fit of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.quantile.program import Outside, Program, typical_size
from timsah.estimators.quantile.simplex import Vertex, minimise
from timsah.matrix.gram import DATA_ROUNDING
from timsah.matrix.orthonormal import Orthonormal, residuals_of
from timsah.matrix.predictor import Residuals
from timsah.matrix.regression import OUR_ROUNDING
from timsah.matrix.scaling import Coefficients

# A move of this many residuals leaves them too few digits, so they are taken afresh after it.
_LONG_MOVE = 1e3
_MOST_RESTARTS = 40  # each gains ten digits or more


@dataclass(frozen=True, eq=False)
class Rows:
    """`residuals` are those of the coefficients that a solution starts from."""

    x: Floats
    y: Floats
    weights: Floats  # over the mean weight
    residuals: Floats
    positions: Integers  # in the input

    @classmethod
    def of(cls, residuals: Residuals, rows: Integers, mean_weight: float) -> "Rows":
        """Some of a batch's."""
        frame = residuals.frame
        weights = np.ones(len(rows)) if frame.weights is None else frame.weights[rows] / mean_weight
        x = residuals.matrix.toarray(rows)
        return cls(x, frame.response[rows], weights, residuals.values[rows], rows)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """One after another."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        x, *others = (np.concatenate([array.T for array in each], axis=-1) for each in fields)
        return cls(x.T, *others)

    def __len__(self) -> int:
        return len(self.y)

    def only(self, chosen: Integers) -> "Rows":
        """Some of them."""
        return Rows(*(array[chosen] for array in vars(self).values()))

    def at(self, coefficients: Coefficients) -> "Rows":
        """With the residuals of other coefficients."""
        return replace(self, residuals=residuals_of(self.x, self.y, coefficients))


@dataclass(frozen=True, eq=False)
class Gathered:
    """Rows from consecutive batches, `read` rows in all."""

    read: int
    parts: tuple[Rows, ...]

    def merge(self, later: "Gathered") -> "Gathered":
        """Positions count from the first batch."""
        moved = (replace(part, positions=part.positions + self.read) for part in later.parts)
        return Gathered(self.read + later.read, (*self.parts, *moved))

    @property
    def rows(self) -> Rows:
        """All of them."""
        return Rows.joined(self.parts)


@dataclass(frozen=True, eq=False)
class Solved:
    """The minimum over some rows, with their residuals there."""

    coefficients: Coefficients
    vertex: Vertex
    residuals: Floats
    lengths: Floats  # of the rows of Z


def _through(
    axes: Orthonormal, start: Coefficients, vertex: Vertex, rows: Rows, z: Floats
) -> Coefficients:
    """The vertex in double-double, by iterative refinement on the rows that it passes through."""
    found = axes.moved(start, vertex.delta)
    if vertex.basis is None or vertex.basis.min() < 0:
        return found
    x, y, inverse = rows.x[vertex.basis], rows.y[vertex.basis], np.linalg.inv(z[:, vertex.basis].T)
    found = axes.moved(found, inverse @ (residuals_of(x, y, found) * rows.weights[vertex.basis]))
    return axes.without_rounding(found, start)


def solve_rows(
    axes: Orthonormal,
    start: Coefficients,
    rows: Rows,
    tau: float,
    outside: Outside | None = None,
    tie: float = 0.0,
) -> Solved:
    """A residual under `tie` counts as 0."""
    z = axes.columns(rows.x)
    outside = outside or Outside(np.zeros(len(z)))
    z *= rows.weights
    ties = (tie + DATA_ROUNDING * np.abs(rows.y)) * rows.weights
    for _ in range(_MOST_RESTARTS):
        vertex = minimise(program := Program(z, rows.residuals * rows.weights, tau, outside, ties))
        start, residuals = _through(axes, start, vertex, rows, z), rows.residuals
        left = residuals - vertex.delta @ z / rows.weights
        move = float(np.abs(vertex.delta).max())
        if vertex.basis is None or 2 * np.count_nonzero(_LONG_MOVE * np.abs(left) > move) > len(
            left
        ):
            break
        rows = rows.at(start)
        left = rows.residuals
        ours = OUR_ROUNDING * axes.gram.reach(start)
        ties = (tie + ours + DATA_ROUNDING * np.abs(rows.y)) * rows.weights
        real = left * (np.abs(left) * rows.weights > ties)
        if not real.any() or _LONG_MOVE * typical_size(real) > move:
            break
    return Solved(start, vertex, left, program.lengths / rows.weights)
