"""Solves S x = b, for a sparse S that may be singular and whose leading block is diagonal.

That block is eliminated, and conjugate gradients solve the rest for all columns at once. Its Schur
complement is applied as a product and never formed, so memory follows the entries of S alone.
"""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError
from timsah.numerics.laplacian import Elimination
from timsah.numerics.links import Links, strip_zeros

TOLERANCE = 1e-11  # of a residual, beside its right side
_CANCELLED, _LOOSEST = 1e-15, 1e-2
_EXPLAINED = 1e-13  # what is left of a diagonal entry that the leading block explains
# After the first steps, a rate that would need more than the second calls for a factorisation.
_FIRST_STEPS, _PATIENCE = 8, 70
_NEARLY, _TURNED = 1e4, 1e2  # squared residuals: beside the tolerance, and beside their least
_MOST_STEPS = 20_000


def reciprocals(values: Floats | Integers) -> Floats:
    """Taken as 0 for 0."""
    return np.asarray(1 / np.where(values > 0, values, np.inf))


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


@dataclass(eq=False)
class Solver:
    """`links` are the blocks above the diagonal. A row whose diagonal is 0 is left at 0."""

    diagonal: Floats
    leading: int
    links: list[Links]
    graphs: list[tuple[Links, int, int]]  # blocks worth factorising if need be, and their shapes
    _factors: dict[int, Elimination] = field(default_factory=dict)

    @functools.cached_property
    def _inverse(self) -> Floats:
        return reciprocals(self.diagonal)[:, None]

    @functools.cached_property
    def _outer(self) -> list[Links]:
        return [block for block in self.links if block.corner[0] < self.leading]

    @functools.cached_property
    def _jacobi(self) -> Floats:
        left = self.diagonal.copy()
        for block in self._outer:
            taken = self._inverse[block.corner[0] :, 0].take(block.rows)
            taken *= np.square(block.values.hi)
            totals = np.bincount(block.columns, taken)
            left[block.corner[1] :][: len(totals)] -= totals
        left[(left <= _EXPLAINED * self.diagonal) | (self.diagonal == 0)] = 0.0
        return reciprocals(left[self.leading :])[:, None]

    @functools.cached_property
    def tolerance(self) -> float:
        """Heavy rows cancel in the Schur complement, and their rounding can raise it."""
        cancelled = (self.diagonal[self.leading :] * self._jacobi[:, 0]).max(initial=1.0)
        return float(np.clip(_CANCELLED * cancelled, TOLERANCE, _LOOSEST))

    def times(self, x: Floats) -> Floats:
        """S x."""
        out = x * self.diagonal[:, None]
        for block in self.links:
            block.add_product(x, out)
            block.T.add_product(x, out)
        return out

    def _spread(self, x: Floats) -> None:
        """Given the rest, the leading part that leaves the leading rows of S x at 0."""
        x[: self.leading] = 0.0
        for block in self._outer:
            block.add_product(x, x)
        x[: self.leading] *= self._negated

    @functools.cached_property
    def _negated(self) -> Floats:
        return -self._inverse[: self.leading]

    def _reduced(self, x: Floats, out: Floats) -> None:
        """The Schur complement times the rest of x, into the rest of `out`."""
        self._spread(x)
        np.multiply(x[self.leading :], self.diagonal[self.leading :, None], out[self.leading :])
        for block in self.links:
            block.T.add_product(x, out)
            if block.corner[0] >= self.leading:
                block.add_product(x, out)

    def _preconditioned(self, residual: Floats) -> Floats:
        found = residual * self._jacobi
        for start, factor in self._factors.items():
            own = slice(start - self.leading, start - self.leading + len(factor.order))
            factor.solve(residual[own], found[own])
        return np.asarray(found)

    def _descend(self, residual: Floats, x: Floats, enough: Floats) -> bool:
        """Improve x in place. False if it gave up, for a better preconditioner."""
        whole, image = (strip_zeros(len(self.diagonal), x.shape[1]) for _ in range(2))
        direction, moved = whole[self.leading :], image[self.leading :]
        earlier, least = np.zeros(x.shape[1]), np.full(x.shape[1], np.inf)
        scale = (self._jacobi > 0) * self._inverse[self.leading :]
        for step in itertools.count():
            excess = _dots(residual, residual * scale) * reciprocals(enough)
            # Near its rounding a singular system's residual can turn and grow, so that ends it too.
            least = np.minimum(least, excess)
            if not (
                unsettled := (least > 1) & ((least > _NEARLY) | (excess < _TURNED * least))
            ).any():
                break
            slow = step >= _FIRST_STEPS and excess.max() > self.tolerance ** (
                2 * step / _PATIENCE - 2
            )
            if slow and self.graphs and not self._factors:
                return False
            if step > _MOST_STEPS:
                raise TimsahError(
                    "The absorbed factors are too nearly dependent to tell apart, as when a few "
                    "rows of tiny weight alone connect them. Absorb fewer factors or slopes."
                )
            preconditioned = self._preconditioned(residual)
            size = _dots(residual, preconditioned) * unsettled
            direction *= size * reciprocals(earlier)
            direction += preconditioned
            self._reduced(whole, image)
            length, earlier = size * reciprocals(_dots(direction, moved)), size
            x += direction * length
            residual -= moved * length
        return True

    def norms(self, right: Floats) -> Floats:
        """The squared size of each right side."""
        return np.asarray(np.einsum("ij,ij,i->j", right, right, self._inverse[:, 0]))

    def solve(self, right: Floats, noise: Floats | float = 0.0) -> Floats:
        """For columns that are in strips. `noise` is a squared size that is only their rounding."""
        enough = np.maximum(self.tolerance**2 * self.norms(right), noise)
        first, residual = right[: self.leading] * self._inverse[: self.leading], -right
        for block in self._outer:
            block.T.add_product(first, residual)
        x, residual = strip_zeros(*right.shape), -residual[self.leading :]
        while not self._descend(residual, x[self.leading :], enough):
            self._factors = {g[0].corner[1]: Elimination.of(*g) for g in self.graphs}
        self._spread(x)
        x[: self.leading] += first
        return x
