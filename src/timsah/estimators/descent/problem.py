"""The coordinates in which a descent moves: raw or standardised, and without fixed coefficients."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.estimators.descent.cost import QuadraticCost
from timsah.estimators.descent.row_costs import Convex, Cost, RowCost
from timsah.estimators.descent.rows import Rows
from timsah.matrix import coordinates

Columns = Literal["raw", "standardised", "standardised and decorrelated"]


@dataclass(frozen=True, eq=False)
class Problem:
    """J at `held + basis @ position`.

    The squared cost's gradient is `hessian @ position - pull`.
    """

    cost: Cost
    columns: Columns
    free: list[int]
    held: Floats  # the fixed coefficients, and 0 for the free ones
    basis: Floats
    hessian: Floats
    pull: Floats

    def gradient(self, position: Floats, softness: float = 0.0) -> Floats:
        """For the squared cost, the mean of (x'β - y) x over the rows, without reading them."""
        if type(self.cost) is QuadraticCost:
            gradient: Floats = self.hessian.dot(position) - self.pull  # `@` takes twice as long
            return gradient
        assert isinstance(self.cost, Convex)
        return self.cost.gradient(self.coef(position), softness) @ self.basis

    def values(self, positions: Floats) -> Floats:
        """J, for each position along the last axis."""
        return self.cost.at(self.coef(positions))

    def stiffness(self, position: Floats) -> float:
        """About how many times `hessian` the curvature is there."""
        cost = self.cost
        return cost.stiffness(float(self.values(position))) if isinstance(cost, Convex) else 1.0

    @functools.cached_property
    def rows(self) -> Rows:
        """In these coordinates."""
        power = self.cost.power if isinstance(self.cost, RowCost) else 0.5
        return Rows(self.cost.fit, self.basis, self.held, power)

    def coef(self, positions: Floats) -> Floats:
        """Positions as coefficients in the user's units."""
        return self.held + positions @ self.basis.T

    def position(self, coef: Floats) -> Floats:
        """Coefficients as a position."""
        square = self.basis[self.free]
        sizes = np.abs(square).max(axis=1)
        return np.asarray(np.linalg.solve(square / sizes[:, None], coef[self.free] / sizes))

    @functools.cached_property
    def best(self) -> Floats | None:
        """The exact minimum's coefficients, if known.

        They judge the descent, and never steer it.
        """
        return self.cost.lowest(self.held, self.free)

    @functools.cached_property
    def least(self) -> float | None:
        """The cost there."""
        return None if self.best is None else float(self.cost.at(self.best))

    @functools.cached_property
    def eigenvalues(self) -> tuple[float, float]:
        """The Hessian's least and greatest. The zeros of aliased columns are ignored."""
        values = np.linalg.eigvalsh(self.hessian)
        rank = min(len(values), int(self.cost.fit.rank))
        steepest = float(values[-1]) or 1.0
        return max(float(values[-max(rank, 1)]), np.finfo(float).eps * steepest), steepest

    @property
    def condition_number(self) -> float:
        """The ratio of those. Plain descent needs about this many steps a digit."""
        return self.eigenvalues[1] / self.eigenvalues[0]


def _posed(cost: Cost, columns: Columns, free: list[int], held: Floats, basis: Floats) -> Problem:
    hessian, pull = coordinates.quadratic_in(cost.model.gram, basis, held)
    if not (np.isfinite(hessian).all() and np.isfinite(pull).all()):
        raise TimsahError(
            "The squares of these numbers overflow. Rescale the columns, or scale=True."
        )
    return Problem(cost, columns, free, held, basis, hessian, pull)


def pose(cost: Cost, free: list[int], held: Floats, scale: bool, worst_condition: float) -> Problem:
    """Columns too alike for standardising to be enough are decorrelated as well."""
    posed, gram = functools.partial(_posed, cost, free=free, held=held), cost.model.gram
    if not scale:
        return posed("raw", basis=np.eye(len(held))[:, free])
    intercept = 0 if () in cost.model.coding.spans and 0 in free else None
    problem = posed("standardised", basis=coordinates.standardising(gram, intercept)[:, free])
    if problem.condition_number <= worst_condition:
        return problem
    return posed("standardised and decorrelated", basis=coordinates.decorrelating(gram, free))
