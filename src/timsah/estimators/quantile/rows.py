"""Some rows written out, and the exact quantile fit of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.quantile.program import Outside, Program
from timsah.estimators.quantile.simplex import Vertex, minimise
from timsah.matrix.gram import DATA_ROUNDING
from timsah.matrix.orthonormal import Orthonormal, residuals_of
from timsah.matrix.predictor import Residuals
from timsah.matrix.regression import OUR_ROUNDING
from timsah.matrix.scaling import Coefficients

_LONG_MOVE = 1e9  # residuals
_MOST_RESTARTS = 40  # each gains ten digits or more


@dataclass(frozen=True, eq=False)
class Rows:
    """`residuals` are those of the coefficients that a solution starts from."""

    x: Floats
    y: Floats
    weights: Floats  # over the mean weight
    residuals: Floats
    positions: Integers  # in the input
    counts: Floats  # how many rows each stands for

    @classmethod
    def of(cls, residuals: Residuals, rows: Integers, mean_weight: float) -> "Rows":
        """Some of a batch's."""
        frame = residuals.frame
        weights = np.ones(len(rows)) if frame.weights is None else frame.weights[rows] / mean_weight
        x = residuals.matrix.toarray(rows)
        return cls(
            x, frame.response[rows], weights, residuals.values[rows], rows, np.ones(len(rows))
        )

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
    floor = tie
    for _ in range(_MOST_RESTARTS):
        ties = floor + DATA_ROUNDING * np.abs(rows.y)
        residuals = rows.residuals * (np.abs(rows.residuals) > ties)
        program = Program(z, residuals * rows.weights, tau, outside, ties * rows.weights)
        start = _through(axes, start, vertex := minimise(program), rows, z)
        left = residuals - vertex.delta @ z / rows.weights
        # A long move leaves the nearest residuals few digits, so they are taken afresh.
        near = (np.abs(left) > ties) & (_LONG_MOVE * np.abs(left) < np.abs(vertex.delta).max())
        if vertex.basis is None or not (vertex.is_blurred or near.sum() > len(z)):
            break
        rows, floor = rows.at(start), tie + OUR_ROUNDING * axes.gram.reach(start)
    return Solved(start, vertex, left, program.lengths / rows.weights)
