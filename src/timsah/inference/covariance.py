"""The covariance of the coefficients, classical or robust, and the tests that rest on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.arrays import Floats, Integers
from timsah.fitting.model import Model
from timsah.fitting.solution import Solution
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import eliminate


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
        return self.solution.inverse * Doubled.of(self.solution.scaled_variance)

    def standard_errors(self) -> Floats:
        """Of the listed coefficients; NaN where aliased."""
        solution = self.solution
        if self.robust is not None:
            variances = np.maximum(self.robust.matrix.hi.diagonal(), 0.0)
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
        return np.where(solution.kept[:, None] & solution.kept, whole, np.nan)[shown, shown]


def wald(values: Doubled, covariance: Doubled) -> float:
    """values' inverse(covariance) values; NaN where the covariance is singular."""
    count = len(values.hi)
    bordered = Doubled.zeros(count + 1, count + 1)
    bordered[:-1, :-1], bordered[:-1, -1] = covariance, values
    lengths = np.sqrt(np.abs(bordered.hi.diagonal()))
    elimination = eliminate(bordered, lengths, least_gap=1e-13)
    return float(elimination.explained.sum()) if elimination.kept[:-1].all() else np.nan


def wald_of_columns(solution: Solution, covariance: Doubled, columns: Integers) -> float:
    """The Wald statistic for these coefficients all being 0."""
    return wald(solution.residual_weights[columns], covariance[columns[:, None], columns])
