"""Statistics that a formula learns from a whole column, in passes whose results merge.

A learner is a generator. It yields a `Fold` for each pass that it needs, is sent that pass's
result, and returns what it learnt. All the learners that are ready share each pass.
"""

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.folds import Fold
from timsah.expressions.ordering import in_order
from timsah.expressions.values import BadArgumentError, Value, floats
from timsah.sources.columns import Column, Labels, Style, as_labels, united

Learnt: TypeAlias = tuple[Any, ...]  # all numbers or all strings
Learner: TypeAlias = Generator[Fold[Column, Any], Any, Learnt]
# learn(name of the statistic, argument, learner) gives what was learnt from that argument.
Learn: TypeAlias = Callable[[str, Value, Callable[[], Learner]], Learnt]

MOST_LEVELS = 100_000


def known(column: Column) -> Floats:
    """A column's numbers, without those that are missing."""
    values = np.atleast_1d(floats(column))
    if not np.isfinite(values).all():
        if np.isinf(values).any():
            raise BadArgumentError("some values are infinite. Correct them, or make them missing")
        return values[~np.isnan(values)]
    return values


def require_values(count: float) -> None:
    """Nothing can be learnt from no values."""
    if not count:
        raise BadArgumentError("every value is missing, so there is nothing to compute it from")


class Moments(NamedTuple):
    """The count, mean, centred sum of squares and range of some numbers."""

    n: float
    mean: float
    scatter: float
    least: float
    most: float

    @classmethod
    def of(cls, column: Column) -> "Moments":
        """Of one batch."""
        values = known(column)
        if not len(values):
            return cls(0, 0, 0, math.inf, -math.inf)
        mean = values.mean()
        scatter = np.square(values - mean).sum()
        return cls(len(values), *map(float, (mean, scatter, values.min(), values.max())))

    def merge(self, other: "Moments") -> "Moments":
        """Of both."""
        n = self.n + other.n
        share, gap = other.n / max(n, 1), other.mean - self.mean
        scatter = self.scatter + other.scatter + self.n * share * gap * gap
        least, most = min(self.least, other.least), max(self.most, other.most)
        return Moments(n, self.mean + share * gap, scatter, least, most)

    @property
    def variance(self) -> float:
        """With n - 1 below the line."""
        return self.scatter / (self.n - 1) if self.n > 1 else math.nan


def _moments() -> Learner:
    found: Moments = yield Fold(Moments.of)
    require_values(found.n)
    return tuple(found)


def moments(x: Value, learn: Learn) -> Moments:
    """The moments that `x` had in the fit."""
    floats(x)
    return Moments(*learn("moments", x, _moments))


def listed(column: Column) -> tuple[pl.Series, Style]:
    """A batch's levels."""
    labels = as_labels(column)
    return labels.levels, labels.style


def both_listed(a: tuple[pl.Series, Style], b: tuple[pl.Series, Style]) -> tuple[pl.Series, Style]:
    """The levels of two batches, up to one past the limit."""
    return united(a[0], b[0])[0].head(MOST_LEVELS + 1), a[1]


def _levels() -> Learner:
    found, style = yield Fold(listed, both_listed)
    if len(found) > MOST_LEVELS:
        raise BadArgumentError(f"it has more than {MOST_LEVELS:,} levels. Convert it in the table")
    return tuple(in_order(found.to_list(), style))


def levels(x: Labels, learn: Learn, source: Value | None = None) -> list[str]:
    """The levels, in order, that `x` had in the fit. `source` is the argument it was made from."""
    return list(learn("levels", x if source is None else source, _levels))
