"""The cost J, half the weighted mean of the squared errors, at any coefficients."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from timsah.arrays import Floats
from timsah.design.layout import ONES_COLUMN
from timsah.errors import TimsahError, listing, shorten
from timsah.fitting.model import Model
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import eliminate


def columns_named(model: Model, names: Sequence[str], option: str) -> list[int]:
    """The columns of these coefficients."""
    known = {name: model.coding.hidden + j for j, name in enumerate(model.names)}
    for name in names:
        if name not in known:
            raise TimsahError(
                f"{option} names {shorten(str(name))!r}, which is not a coefficient. "
                f"Choose from {listing(known, 40)}."
            )
    return [known[name] for name in names]


def finite_number(value: object, option: str) -> float:
    """A value that the user gave for a coefficient."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise TimsahError(f"{option} needs finite numbers, not {shorten(repr(value))}.")
    return float(value)


def overridden(model: Model, coef: Floats, values: Mapping[str, float], option: str) -> Floats:
    """The coefficients, with those named given new values."""
    if not isinstance(values, Mapping):
        raise TimsahError(f"{option} must map names to numbers. The names: {listing(model.names)}.")
    # An aliased coefficient may be passed back as the NaN that the fit gave for it.
    aliased = {n for n, b in zip(model.coding.names, model.solution.coef, strict=True) if b != b}
    given = {n: v for n, v in values.items() if n not in aliased or v == v}
    changed = coef.copy()
    changed[columns_named(model, list(given), option)] = [
        finite_number(v, option) for v in given.values()
    ]
    return changed


def mean_products(model: Model) -> Doubled:
    """The weighted means of the products of the design, the response and ones, all still scaled."""
    gram, ones = model.solution.gram, model.summary.sums.exponents[ONES_COLUMN]
    return gram.over(gram[-1, -1]).shifted(np.array(-2 * ones))


@dataclass(frozen=True, eq=False)
class Bowl:
    """J as its least value plus a sum of squares, so that nothing cancels near the minimum."""

    model: Model

    @functools.cached_property
    def best(self) -> Floats:
        """The least-squares coefficients, with 0 where aliased."""
        return np.nan_to_num(self.model.solution.coef)

    @functools.cached_property
    def least(self) -> float:
        """The least cost."""
        solution = self.model.solution
        return float(solution.squared(solution.scaled_rss / self.model.total_weight / 2))

    @functools.cached_property
    def root(self) -> Floats:
        """R, where R'R is the curvature of J."""
        products = mean_products(self.model)[:-2, :-2]
        if not len(products.hi):
            return products.hi
        found = eliminate(products, np.sqrt(products.hi.diagonal()))
        root = np.triu(found.table.hi) * np.sqrt(found.inverse_pivots)[:, None]
        return np.ldexp(root, self.model.solution.exponents[:-1])

    def at(self, coef: Floats) -> Floats:
        """J for each vector of coefficients along the last axis."""
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.square((coef - self.best) @ self.root.T).sum(axis=-1) / 2
        return np.asarray(self.least + excess)

    def lowest(self, coef: Floats, free: Sequence[int]) -> Floats:
        """The coefficients of least cost, when only the free ones may change."""
        if len(free) == len(coef):
            return self.best
        moved = coef.copy()
        moved[list(free)] = self.best[list(free)]
        lengths = np.abs(self.root[:, free]).max(axis=0) + 1e-300
        pull = self.root @ (self.best - moved)
        moved[list(free)] += np.linalg.lstsq(self.root[:, free] / lengths, pull)[0] / lengths
        return moved


def cost_at(model: Model, values: Mapping[str, float]) -> float:
    """J with the named coefficients changed from their fitted values."""
    bowl = Bowl(model)
    return float(bowl.at(overridden(model, bowl.best, values, "cost")))
