"""The coordinates in which a descent moves: raw or standardised, and without fixed coefficients."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from timsah.arrays import Floats
from timsah.descent.cost import Bowl, mean_products
from timsah.errors import TimsahError
from timsah.fitting.model import Model
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import eliminate

Columns = Literal["raw", "standardised", "standardised and decorrelated"]


@dataclass(frozen=True, eq=False)
class Problem:
    """J at `held + basis @ position`. Its gradient is `curvature @ position - pull`."""

    bowl: Bowl
    columns: Columns
    free: list[int]
    held: Floats  # the fixed coefficients, and 0 for the free ones
    basis: Floats
    curvature: Floats
    pull: Floats

    def gradient(self, position: Floats) -> Floats:
        """The mean of (h(x) - y) x over the rows, found without reading them."""
        return self.curvature @ position - self.pull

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
        return self.bowl.lowest(self.held, self.free)

    @functools.cached_property
    def least(self) -> float:
        """The cost there."""
        return float(self.bowl.at(self.best))

    @functools.cached_property
    def curvatures(self) -> tuple[float, float]:
        """Along the flattest direction and the steepest. Aliased columns' flat ones are ignored."""
        values = np.linalg.eigvalsh(self.curvature)
        rank = min(len(values), int(self.bowl.model.solution.rank))
        steepest = float(values[-1]) or 1.0
        return max(float(values[-max(rank, 1)]), 1e-16 * steepest), steepest

    @property
    def elongation(self) -> float:
        """The ratio of those curvatures. Plain descent needs about this many steps a digit."""
        return self.curvatures[1] / self.curvatures[0]


def _posed(bowl: Bowl, columns: Columns, free: list[int], held: Floats, basis: Floats) -> Problem:
    model = bowl.model
    both = np.zeros((len(held) + 1, len(free) + 1))
    both[:-1, :-1], both[:-1, -1], both[-1, -1] = basis, -held, 1
    with np.errstate(all="ignore"):
        change = Doubled.of(np.ldexp(both.T, model.solution.exponents))
        products = (change @ (change @ mean_products(model)[:-1, :-1]).T).hi
    if not np.isfinite(products).all():
        raise TimsahError(
            "The squares of these numbers overflow. Rescale the columns, or scale=True."
        )
    return Problem(bowl, columns, free, held, basis, products[:-1, :-1].copy(), products[:-1, -1])


def _standardising(model: Model, free: list[int]) -> Floats:
    """Centres the columns, if the intercept is free to take up their means, and scales them."""
    solution = model.solution
    weight, ones = solution.gram.hi[-1, -1], model.summary.sums.exponents[0]
    squares = solution.gram.hi.diagonal()[:-2]
    basis = np.eye(model.coding.width)
    if () in model.coding.spans and 0 in free:
        varies = solution.centred.hi[:-1] > 1e-26 * squares
        squares = np.where(varies, solution.centred.hi[:-1], squares)
        means = np.ldexp(solution.gram.hi[:-2, -1] / weight, solution.exponents[:-1] - ones)
        basis[0] -= means * varies
    spreads = np.ldexp(np.sqrt(squares / weight), solution.exponents[:-1] - ones)
    return np.asarray(basis / np.where(spreads > 0, spreads, 1.0))[:, free]


def _decorrelating(model: Model, free: list[int]) -> Floats:
    """Replaces each column by its standardised residual on the earlier ones."""
    products = mean_products(model)[np.ix_(free, free)]
    lengths = np.sqrt(products.hi.diagonal())
    found = eliminate(products, lengths)
    spreads = np.where(found.kept, np.sqrt(found.pivots), np.where(lengths > 0, lengths, 1.0))
    basis = np.zeros((model.coding.width, len(free)))
    basis[free] = found.combinations.hi.T / spreads
    return np.ldexp(basis, -model.solution.exponents[:-1, None])


def pose(
    model: Model, free: list[int], held: Floats, scale: bool, most_elongation: float
) -> Problem:
    """Columns too alike for standardising to be enough are decorrelated as well."""
    posed = functools.partial(_posed, Bowl(model), free=free, held=held)
    if not scale:
        return posed("raw", basis=np.eye(len(held))[:, free])
    problem = posed("standardised", basis=_standardising(model, free))
    if problem.elongation <= most_elongation:
        return problem
    return posed("standardised and decorrelated", basis=_decorrelating(model, free))
