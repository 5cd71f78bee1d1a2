"""The cost J, half the weighted mean of the squared errors, at any coefficients."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, shorten
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.matrix.coordinates import hessian_root
from timsah.matrix.model import Model
from timsah.matrix.scaling import Coefficients


class Fitted(Protocol):
    """Any estimator's coefficients of a model."""

    @property
    def model(self) -> Model:
        """The model."""

    @property
    def coefficients(self) -> Coefficients:
        """β."""


def columns_named(model: Model, names: Sequence[str], option: str) -> list[int]:
    """The columns of these coefficients."""
    known = {name: j for j, name in enumerate(model.names)}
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


def overridden(fit: Fitted, coef: Floats, values: Mapping[str, float], option: str) -> Floats:
    """The coefficients, with those named given new values."""
    model = fit.model
    # An aliased coefficient may be passed back as the NaN that the fit gave for it.
    aliased = {
        n for n, b in zip(model.coding.names, fit.coefficients.values, strict=True) if b != b
    }
    given = {n: v for n, v in values.items() if n not in aliased or v == v}
    changed = coef.copy()
    changed[columns_named(model, list(given), option)] = [
        finite_number(v, option) for v in given.values()
    ]
    return changed


@dataclass(frozen=True, eq=False)
class QuadraticCost:
    """J as its least value plus a sum of squares, so that nothing cancels near the minimum."""

    fit: LeastSquares
    name: ClassVar[str] = "squared"

    @property
    def model(self) -> Model:
        """Whose coefficients it is a function of."""
        return self.fit.model

    @functools.cached_property
    def best(self) -> Floats:
        """The least-squares coefficients, with 0 where aliased."""
        return np.nan_to_num(self.fit.coefficients.values)

    @functools.cached_property
    def least(self) -> float:
        """The least cost."""
        return float(self.fit.scaling.squares(self.fit.scaled_rss / self.model.gram.weight / 2))

    @functools.cached_property
    def root(self) -> Floats:
        """R, where R'R is the Hessian of J."""
        return hessian_root(self.model.gram)

    def at(self, coef: Floats) -> Floats:
        """J for each vector of coefficients along the last axis."""
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.square((coef - self.best) @ self.root.T).sum(axis=-1) / 2
        return np.asarray(self.least + excess)

    def sketched(self, coef: Floats) -> Floats:
        """The same, since it costs no more."""
        return self.at(coef)

    def lowest(self, coef: Floats, free: Sequence[int]) -> Floats:
        """The coefficients of least cost, when only the free ones may change."""
        if len(free) == len(coef):
            return self.best
        moved = coef.copy()
        moved[list(free)] = self.best[list(free)]
        sizes = np.abs(self.root[:, free]).max(axis=0) + np.finfo(float).tiny
        pull = self.root @ (self.best - moved)
        moved[list(free)] += np.linalg.lstsq(self.root[:, free] / sizes, pull)[0] / sizes
        return moved
