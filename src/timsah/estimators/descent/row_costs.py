"""The costs that only the rows can tell. Each is a mean over them, like the squared one.

A weight multiplies the absolute error, as in `rq`. For every other cost, its root multiplies the
residual, as in `lm` and `rlm`.
"""

import contextlib
import functools
import inspect
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_choice, shorten
from timsah.estimators.descent.cost import QuadraticCost
from timsah.estimators.descent.rows import Rows
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.quantile.program import Outside, Program, typical_size
from timsah.estimators.quantile.simplex import minimise
from timsah.estimators.quantile.solution import minima
from timsah.estimators.robust.psi import psi_of
from timsah.estimators.robust.reweighting import MOST_STEPS, TOLERANCE, MEstimate, reweighted_fit
from timsah.matrix.model import Model

Choice: TypeAlias = str | Callable[[Floats], float]
_SCORED_ENTRIES = 1 << 20  # residuals that are worked on at once
_SQUARABLE = 1e145  # the size, or its reciprocal, whose squares can still be summed
_ON_THE_LINE = 1e-14  # a residual that is this share of a typical response is rounding
_ALIASED = 1e-13  # as is a singular value that is this share of the greatest


class RowCost(ABC):
    """A function of the residuals."""

    name: ClassVar[str]
    power: ClassVar[float] = 0.5

    def __init__(self, fit: LeastSquares) -> None:
        width = fit.model.coding.width
        self.fit, self.rows = fit, Rows(fit, np.eye(width), np.zeros(width), self.power)

    @property
    def model(self) -> Model:
        """Whose coefficients it is a function of."""
        return self.fit.model

    @abstractmethod
    def of_residuals(self, residuals: Floats) -> Floats:
        """For each row of residuals, which it may overwrite."""

    def over(self, rows: Floats, coef: Floats) -> Floats:
        """On some rows, for each vector of coefficients along the last axis."""
        members = coef.reshape(math.prod(coef.shape[:-1]), coef.shape[-1])
        combinations, size = (
            np.insert(-members, members.shape[1], 1, axis=1),
            _SCORED_ENTRIES // len(rows) + 1,
        )
        with np.errstate(over="ignore", invalid="ignore"):
            parts = (combinations[k : k + size] @ rows.T for k in range(0, len(members), size))
            costs = np.concatenate([self.of_residuals(part) for part in parts])
        return np.where(np.isnan(costs), np.inf, costs).reshape(coef.shape[:-1])

    def at(self, coef: Floats) -> Floats:
        """On all the rows."""
        if self.rows.count * (coef.shape[-1] + 1) > limits.WRITTEN_ENTRIES:
            raise TimsahError(
                f"This cost needs all the rows in memory, and takes up to "
                f"{limits.WRITTEN_ENTRIES:,} numbers. Use a subset, or cost='absolute' or 'huber'."
            )
        return self.over(self.rows.whole, coef)

    def sketched(self, coef: Floats) -> Floats:
        """On a sample of the rows, for a picture."""
        return self.over(self.rows.sample, coef)

    def lowest(self, coef: Floats, free: Sequence[int]) -> Floats | None:
        """The coefficients of least cost when only the free ones may change, if that is known."""
        return None


class Median(RowCost):
    """The median of the squares."""

    name = "median"

    def of_residuals(self, residuals: Floats) -> Floats:
        """Of an even count, the mean of the middle two."""
        squares, middle = np.square(residuals, out=residuals), residuals.shape[1] // 2
        squares.partition(middle, axis=1)
        lower = squares[:, middle] if squares.shape[1] % 2 else squares[:, :middle].max(axis=1)
        return np.asarray((lower + squares[:, middle]) / 2)


class Trimmed(RowCost):
    """The mean of the smaller half of the squares."""

    name = "trimmed"

    def of_residuals(self, residuals: Floats) -> Floats:
        """Of an odd count, the middle one is in."""
        squares, half = np.square(residuals, out=residuals), (residuals.shape[1] + 1) // 2
        squares.partition(half - 1, axis=1)
        return np.asarray(squares[:, :half].mean(axis=1))


class Own(RowCost):
    """The user's function."""

    name = "own"

    def __init__(self, fit: LeastSquares, function: Callable[[Floats], Any]) -> None:
        super().__init__(fit)
        self.function = function
        try:
            with contextlib.suppress(ValueError):  # a built-in may have no signature
                inspect.signature(function).bind(np.empty(0))
        except TypeError:
            raise TimsahError(
                "The cost function must take one argument, the array of residuals. "
                "For example: cost=lambda r: abs(r).max()."
            ) from None

    def _one(self, residuals: Floats) -> float:
        value = self.function(residuals)
        if not isinstance(
            value := value[()] if isinstance(value, np.ndarray) else value, numbers.Real
        ):
            raise TimsahError(
                f"The cost function must give one number, not {shorten(repr(value), 40)}. "
                "For example: cost=lambda r: abs(r).max()."
            )
        return float(value)

    def of_residuals(self, residuals: Floats) -> Floats:
        """A NaN counts as the worst of costs."""
        return np.array([self._one(each) for each in residuals])


class Convex(RowCost):
    """A mean of each row's own loss, so it has a gradient, and a minimum that can be found."""

    @property
    @abstractmethod
    def clipping(self) -> tuple[float, float]:
        """A row's loss has the slope clip(gain × residual, -cap, cap). This is (gain, cap)."""

    @abstractmethod
    def stiffness(self, cost: float) -> float:
        """About how curved it is, beside the squared cost, where it has this value."""

    @abstractmethod
    def _estimate(self, fit: LeastSquares) -> Floats | None:
        """The minimum over all the coefficients."""

    @abstractmethod
    def _minimum(self, z: Floats, y: Floats) -> Floats:
        """The minimum for orthonormal columns that are written out."""

    def at(self, coef: Floats) -> Floats:
        """A window at a time."""
        parts = (
            self.over(rows, coef) * (len(rows) / self.rows.count) for rows in self.rows.windows()
        )
        return np.asarray(sum(parts))

    def gradient(self, coef: Floats, softness: float = 0.0) -> Floats:
        """With any corner rounded off over residuals of size `softness`."""
        (gain, cap), total = self.clipping, np.zeros(len(coef) + 1)
        gain = min(gain, cap / softness) if softness else gain
        for rows in self.rows.windows():
            with np.errstate(over="ignore"):
                slopes = gain * (rows @ np.append(coef, -1))
            total += np.clip(slopes, -cap, cap, out=slopes) @ rows
        return total[:-1] / self.rows.count

    def typical(self, coef: Floats) -> float:
        """The loss of a typical row, which no outlier sways."""
        residuals, y = self.rows.sample @ np.append(coef, -1), self.rows.sample[:, -1]
        if np.median(np.abs(residuals)) <= _ON_THE_LINE * (usual := typical_size(y)):
            return self.loss_of(usual / 100)  # the only residuals are the outliers'
        return self.loss_of(typical_size(residuals))

    def loss_of(self, size: float) -> float:
        """Of one residual."""
        return float(self.of_residuals(np.array([[size]]))[0])

    def lowest(self, coef: Floats, free: Sequence[int]) -> Floats | None:
        """With fixed coefficients, it is known only for rows that are held in memory."""
        if len(free) == len(coef) and (known := self._estimate(self.rows.fit)) is not None:
            return known
        if not self.rows.are_resident:
            return None
        rows, found = self.rows.whole, QuadraticCost(self.fit).lowest(coef, free)
        sizes = np.abs(rows[:, free]).max(axis=0) + np.finfo(float).tiny
        z, spreads, turn = np.linalg.svd(rows[:, free] / sizes, full_matrices=False)
        if (real := spreads > _ALIASED * spreads[0]).any():
            moved = self._minimum(z[:, real], rows @ np.append(-found, 1))
            found[list(free)] += moved / spreads[real] @ turn[real] / sizes
        return found


class Absolute(Convex):
    """The mean absolute error, which `rq` minimises."""

    name, power, clipping = "absolute", 1.0, (1e300, 1.0)

    def of_residuals(self, residuals: Floats) -> Floats:
        """The mean of |r|."""
        return np.asarray(np.abs(residuals, out=residuals).mean(axis=1))

    def stiffness(self, cost: float) -> float:
        """As that of the parabola through a typical residual."""
        return 1 / (cost or 1.0)

    def _estimate(self, fit: LeastSquares) -> Floats | None:
        if fit.model.gram.width > limits.QUANTILE_COLUMNS:
            return None
        return np.nan_to_num(minima(fit, [0.5])[0].coefficients.values)

    def _minimum(self, z: Floats, y: Floats) -> Floats:
        root = math.sqrt(len(y))
        return minimise(Program(z.T * root, y, 0.5, Outside(np.zeros(z.shape[1])))).delta * root


class Huber(Convex):
    """Half the square up to a `corner`, and a straight line beyond. `rlm` minimises it."""

    name = "huber"

    @functools.cached_property
    def _robust(self) -> MEstimate:
        found = reweighted_fit(self.rows.fit, psi_of("huber", None))
        if not found.scale:
            raise TimsahError(
                "Huber's cost has its corner at 1.345 scales of the residuals, and here over half "
                "of the rows lie exactly on a line, so that scale is 0. Use cost='absolute'."
            )
        return found

    @functools.cached_property
    def corner(self) -> float:
        """Where `rlm` has it."""
        corner = self._robust.psi.k * self._robust.scale / math.sqrt(self.model.mean_weight)
        if not 1 / _SQUARABLE < corner < _SQUARABLE:
            raise TimsahError("The squares of these residuals do not fit. Rescale the response.")
        return corner

    @property
    def clipping(self) -> tuple[float, float]:
        """The slope stops growing at the corner."""
        return 1.0, self.corner

    def of_residuals(self, residuals: Floats) -> Floats:
        """The mean of r² / 2, or past the corner c of c |r| - c² / 2."""
        inner = np.minimum(sizes := np.abs(residuals, out=residuals), self.corner)
        return np.asarray((inner * (sizes - inner / 2)).mean(axis=1))

    def stiffness(self, cost: float) -> float:
        """As the squared cost near the minimum, and as the absolute far from it."""
        return self.corner**2 / max(cost, self.corner**2)

    def _estimate(self, fit: LeastSquares) -> Floats | None:
        return np.nan_to_num(self._robust.coefficients.values) if self._robust.converged else None

    def _minimum(self, z: Floats, y: Floats) -> Floats:
        moved, psi = np.zeros(z.shape[1]), psi_of("huber", self.corner)
        for _ in range(MOST_STEPS):
            residuals = y - z @ moved
            weighted = z.T * psi.weights(np.abs(residuals))
            moved += (step := np.linalg.solve(weighted @ z, weighted @ residuals))
            if np.abs(step).max() < TOLERANCE * self.corner:
                break
        return moved


Cost: TypeAlias = QuadraticCost | RowCost
COSTS: dict[str, Callable[[LeastSquares], Cost]] = {
    kind.name: kind for kind in (QuadraticCost, Absolute, Huber, Median, Trimmed)
}


def cost_of(fit: LeastSquares, choice: Choice) -> Cost:
    """From the user's option."""
    if not callable(choice):
        require_choice("cost", choice, COSTS)
    if choice != "squared" and fit.model.formula.absorbed:
        raise TimsahError("Only the squared cost absorbs factors. Write those after '|' as terms.")
    return Own(fit, choice) if callable(choice) else COSTS[choice](fit)


def make_drawable(cost: Cost) -> Cost:
    """Read the rows that a picture of it needs, since drawing reads none."""
    if isinstance(cost, RowCost):
        cost.sketched(np.zeros(cost.model.coding.width))
    return cost
