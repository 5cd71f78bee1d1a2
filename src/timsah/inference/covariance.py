"""The covariance of the coefficients, classical or robust, and the tests that rest on it."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.arrays import Floats, Integers, Mask
from timsah.errors import listing
from timsah.fitting.model import Model
from timsah.fitting.solution import Solution
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import eliminate

# A robust variance this small beside the classical one is what rounding leaves of an exact 0.
ONLY_ROUNDING = 1e-18


@dataclass(frozen=True, eq=False)
class Robust:
    """A sandwich covariance of the scaled coefficients, with zeros where they are aliased."""

    kind: str
    matrix: Doubled
    cluster: str | None = None
    clusters: int = 0


@dataclass(frozen=True, eq=False)
class Estimates:
    """A model, with the covariance that its inference uses."""

    model: Model
    robust: Robust | None = None

    @property
    def solution(self) -> Solution:
        """The model's solution."""
        return self.model.solution

    @property
    def choice(self) -> tuple[str, str | None]:
        """The `vcov` and `cluster` that were asked for."""
        return (self.robust.kind, self.robust.cluster) if self.robust else ("classical", None)

    @property
    def df(self) -> Any:
        """The degrees of freedom of its t and F tests."""
        clustered = self.robust is not None and self.robust.cluster is not None
        return self.robust.clusters - 1 if self.robust and clustered else self.solution.df_residual

    @property
    def scaled_covariance(self) -> Doubled:
        """Of all the scaled coefficients."""
        if self.robust is not None:
            return self.robust.matrix
        return self.classical

    @property
    def classical(self) -> Doubled:
        """The classical covariance of all the scaled coefficients."""
        return self.solution.inverse * Doubled.of(self.solution.scaled_variance)

    @functools.cached_property
    def only_rounding(self) -> Mask:
        """The columns whose robust variance is 0 by construction, and so tells nothing."""
        if self.robust is None:
            return np.zeros_like(self.solution.kept)
        return self.robust.matrix.hi.diagonal() < ONLY_ROUNDING * self.classical.hi.diagonal()

    def rounding_note(self) -> str | None:
        """Says which errors are NaN for that reason."""
        model = self.model
        names = list(
            itertools.compress(model.names, (self.only_rounding & self.solution.kept)[model.shown])
        )
        if self.robust is None or not names:
            return None
        cause = (
            "the model fits each cluster's own mean, so the residuals cancel within it. Cluster at "
            "another level, or use vcov='HC1'"
            if self.robust.cluster
            else "the rows that determine it are fitted exactly. Use classical errors, or more rows"
        )
        return f"The robust error of {listing(names, 5)} is NaN: {cause}."

    def standard_errors(self) -> Floats:
        """Of the listed coefficients; NaN where aliased."""
        solution = self.solution
        if self.robust is not None:
            variances = np.maximum(self.robust.matrix.hi.diagonal(), 0.0)
            variances[self.only_rounding] = np.nan
        else:
            variances = (
                solution.elimination.inverse_diagonal() * solution.scaled_variance[..., None]
            )
        errors = np.where(solution.kept, np.ldexp(np.sqrt(variances), solution.units), np.nan)
        return errors[..., self.model.shown]

    def covariance(self) -> Floats:
        """Of the listed coefficients; NaN where aliased."""
        solution, shown = self.solution, self.model.shown
        with np.errstate(over="ignore"):
            whole = np.ldexp(self.scaled_covariance.hi, solution.units[:, None] + solution.units)
        whole = np.triu(whole) + np.triu(whole, 1).T
        known = solution.kept & ~self.only_rounding
        return np.where(known[:, None] & known, whole, np.nan)[shown, shown]


def wald(values: Doubled, covariance: Doubled, floor: Floats | float = 0.0) -> float:
    """values' inverse(covariance) values; NaN if singular, or if a pivot is under `floor`."""
    count = len(values.hi)
    bordered = Doubled.zeros(count + 1, count + 1)
    bordered[:-1, :-1], bordered[:-1, -1] = covariance, values
    lengths = np.sqrt(np.abs(bordered.hi.diagonal()))
    elimination = eliminate(bordered, lengths, least_gap=1e-13)
    regular = elimination.kept[:-1] & (elimination.pivots[:-1] >= floor)
    return float(elimination.explained.sum()) if regular.all() else np.nan


def wald_of_columns(estimates: Estimates, columns: Integers) -> float:
    """The Wald statistic for these coefficients all being 0."""
    solution, covariance = estimates.solution, estimates.scaled_covariance
    floor = ONLY_ROUNDING * solution.scaled_variance / solution.within.hi.diagonal()[columns]
    return wald(solution.residual_weights[columns], covariance[columns[:, None], columns], floor)
