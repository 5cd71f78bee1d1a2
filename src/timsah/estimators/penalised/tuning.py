"""The path of a penalised model, its error under cross-validation, and the penalty that suits."""

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, shorten
from timsah.estimators.penalised.path import Penalty, Standardised
from timsah.matrix.held_out import scatter
from timsah.matrix.splits import Split, Splits
from timsah.sources.threads import in_order, without_blas_threads

RULES = ("min", "1se")
# In columns: below this, threads gain nothing, and above that each would hold too much.
_WORTH_THREADS, _WIDEST_FOR_THREADS = 50, 2500


def checked_penalty(value: object, option: str = "penalty") -> float:
    """A penalty that the user gave as a number."""
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
    ):
        rules = ", or 'min' or '1se' to choose one by cross-validation" * (option == "penalty")
        raise TimsahError(
            f"{option} cannot be {shorten(repr(value), 40)}. A penalty is a finite number that is "
            f"not negative{rules}."
        )
    return float(value)


def checked_grid(grid: Sequence[float] | Floats) -> Floats:
    """The user's penalties, the largest first."""
    if not 0 < len(grid) <= limits.PENALTIES:
        raise TimsahError(f"grid has {len(grid):,} penalties. Give from 1 to {limits.PENALTIES:,}.")
    return np.unique([checked_penalty(value, "Each of grid") for value in grid])[::-1].copy()


@dataclass(frozen=True, eq=False)
class Errors:
    """Held-out errors: for each fold, its weight and its sum of squares under each of some fits."""

    weights: Floats
    squares: Floats
    unit: float  # the mean squares below are in units of its square, which may be out of range

    @property
    def mean(self) -> Floats:
        """The mean squared error over all the rows."""
        return np.asarray(self.squares.sum(axis=0) / self.weights.sum())

    @property
    def standard_error(self) -> Floats:
        """Of that, from how the folds' own differ."""
        gaps = (self.squares / self.weights[:, None] - self.mean) / (
            self.mean + np.finfo(float).tiny
        )
        variance = np.average(gaps**2, axis=0, weights=self.weights)
        return np.asarray(self.mean * np.sqrt(variance / (len(self.weights) - 1)))


def _errors(penalty: Penalty, penalties: Floats, count: int, split: Split) -> tuple[float, Floats]:
    training, held = split.grams()
    slopes = Standardised(training, penalty).path(penalties, count)
    combinations = np.column_stack([-slopes, np.ones(len(slopes))])
    squares = ((combinations @ scatter(held, training, penalty.is_centred)) * combinations).sum(
        axis=1
    )
    return held.scaled_weight, np.maximum(squares, 0.0)


def held_out_errors(splits: Splits, penalty: Penalty, penalties: Floats) -> Errors:
    """Each fold standardises on its own training rows."""
    each = functools.partial(_errors, penalty, penalties, len(splits.names))
    if _WORTH_THREADS <= len(penalty.free) <= _WIDEST_FOR_THREADS:
        with without_blas_threads():
            found = list(in_order(each, splits))
    else:
        found = list(map(each, splits))
    weights, squares = map(np.array, zip(*found, strict=True))
    return Errors(weights, squares, splits.model.gram.scaling.mean_unit)


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean squared error of each penalty on held-out rows, and its standard error."""

    scaled: Floats  # a row of each, over the square of `unit`
    unit: float
    folds: int

    @classmethod
    def of(cls, errors: Errors) -> "Curve":
        """From the folds'."""
        return cls(np.array([errors.mean, errors.standard_error]), errors.unit, len(errors.weights))

    @property
    def values(self) -> Floats:
        """Both rows, in the response's units squared."""
        with np.errstate(over="ignore"):
            return self.scaled * self.unit * self.unit

    def choice(self, rule: str) -> int:
        """The place of the best penalty, or of the largest within a standard error of it."""
        mse, se = self.scaled
        best = int(mse.argmin())
        return int((mse <= mse[best] + se[best] * (rule == "1se")).argmax())
