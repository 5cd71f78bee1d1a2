"""The coordinates in which a descent moves: raw or standardised, and without fixed coefficients."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.estimators.descent.cost import QuadraticCost
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.matrix import coordinates

Columns = Literal["raw", "standardised", "standardised and decorrelated"]


@dataclass(frozen=True, eq=False)
class Problem:
    """J at `held + basis @ position`. Its gradient is `hessian @ position - pull`."""

    cost: QuadraticCost
    columns: Columns
    free: list[int]
    held: Floats  # the fixed coefficients, and 0 for the free ones
    basis: Floats
    hessian: Floats
    pull: Floats

    def gradient(self, position: Floats) -> Floats:
        """The mean of (h(x) - y) x over the rows, found without reading them."""
        return self.hessian @ position - self.pull

    def coef(self, positions: Floats) -> Floats:
        """Positions as coefficients in the user's units."""
        return self.held + positions @ self.basis.T

    def position(self, coef: Floats) -> Floats:
        """Coefficients as a position."""
        square = self.basis[self.free]
        sizes = np.abs(square).max(axis=1)
        return np.asarray(np.linalg.solve(square / sizes[:, None], coef[self.free] / sizes))

    @functools.cached_property
    def best(self) -> Floats:
        """The exact minimum's coefficients. They judge the descent, and never steer it."""
        return self.cost.lowest(self.held, self.free)

    @functools.cached_property
    def least(self) -> float:
        """The cost there."""
        return float(self.cost.at(self.best))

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


def _posed(
    cost: QuadraticCost, columns: Columns, free: list[int], held: Floats, basis: Floats
) -> Problem:
    hessian, pull = coordinates.quadratic_in(cost.model.gram, basis, held)
    if not (np.isfinite(hessian).all() and np.isfinite(pull).all()):
        raise TimsahError(
            "The squares of these numbers overflow. Rescale the columns, or scale=True."
        )
    return Problem(cost, columns, free, held, basis, hessian, pull)


def pose(
    fit: LeastSquares, free: list[int], held: Floats, scale: bool, worst_condition: float
) -> Problem:
    """Columns too alike for standardising to be enough are decorrelated as well."""
    posed, gram = (
        functools.partial(_posed, QuadraticCost(fit), free=free, held=held),
        fit.model.gram,
    )
    if not scale:
        return posed("raw", basis=np.eye(len(held))[:, free])
    intercept = 0 if () in fit.model.coding.spans and 0 in free else None
    problem = posed("standardised", basis=coordinates.standardising(gram, intercept)[:, free])
    if problem.condition_number <= worst_condition:
        return problem
    return posed("standardised and decorrelated", basis=coordinates.decorrelating(gram, free))
