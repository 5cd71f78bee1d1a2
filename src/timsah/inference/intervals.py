"""Intervals: fit ± t √(x'Vx) for a row's mean, and ± t √(x'Vx + σ² / w) for a new row."""

import numbers
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.base.errors import TimsahError, require_choice, shorten
from timsah.design.frame import numbers_of
from timsah.design.schema import require_meaning
from timsah.design.spec import option
from timsah.expressions.evaluate import Scope
from timsah.formula.syntax import Literal, Node, label
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.distributions import t_multiplier
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.matrix.predictor import Predictions
from timsah.matrix.row_variance import RowVariance

KINDS = ("confidence", "prediction")


def new_weights(model: Model, given: str | float | None, columns: Collection[str]) -> Node | None:
    """The expression for a new observation's weight: the one given, or else the fit's."""
    if given is None:
        return model.schema.parsed.weights
    if isinstance(given, str):
        node = option(given, "weights", columns)
        require_meaning([node] if node else [])
        return node
    if not isinstance(given, numbers.Real) or not 0 < float(given) < np.inf:
        raise TimsahError(
            f"weights must be an expression or a positive number, not {shorten(repr(given), 40)}."
        )
    return Literal(str(given), (), 0, float(given))


def covers_rows(estimates: Estimates) -> bool:
    """Whether the covariance gives a row's fitted value a variance."""
    return estimates.model.gram.absorbed is None or estimates.covariance.label == CLASSICAL


@dataclass(frozen=True, eq=False)
class Band:
    """Turns predictions into intervals."""

    kind: str
    level: float
    covariance: Covariance
    variance: RowVariance
    floor: RowVariance | None  # under which a variance is only rounding
    multiplier: float
    sigma: float  # the standard deviation of a new observation of weight 1, if it counts
    weights: Node | None  # of a new observation

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        kind: str,
        level: float,
        sigma: float = 0.0,
        weights: Node | None = None,
    ) -> "Band":
        """`sigma` and `weights` count only in a prediction band."""
        require_choice("kind", kind, KINDS)
        if not covers_rows(estimates):
            raise TimsahError(
                "Robust errors do not cover absorbed effects, so they give no interval for a row. "
                "Use fit.update(vcov='classical', cluster=None), or make the factor a term."
            )
        design, covariance, floor = estimates.model.design, estimates.covariance, None
        variance = RowVariance.of(design, covariance.matrix, estimates.model.gram.absorbed)
        if covariance.floor and covariance.matrix.falls_below(covariance.floor):
            floor = RowVariance.of(design, covariance.floor, None)
        noise = (sigma, weights) if kind == "prediction" else (0.0, None)
        return cls(
            kind, level, covariance, variance, floor, t_multiplier(level, covariance.df), *noise
        )

    def _weights_of(self, scope: Scope, keep: Mask) -> Floats | float:
        if self.weights is None:
            return 1.0
        weights = numbers_of(scope, self.weights, "The weights")
        if (keep & (weights < 0)).any():
            raise TimsahError(
                f"The weights {shorten(label(self.weights))!r} are negative in some new rows. "
                "Correct them, or give others with weights=."
            )
        return np.abs(weights)

    def margins(self, errors: Floats, scope: Scope) -> Floats:
        """Half the width at some rows, given their standard errors."""
        with np.errstate(divide="ignore"):
            noise = self.sigma / np.sqrt(self._weights_of(scope, np.zeros(len(errors), bool)))
        return np.asarray(self.multiplier * np.hypot(errors, noise))

    def around(self, rows: Predictions) -> dict[str, Floats]:
        """The bounds and the standard error."""
        variance, unit, fit = self.variance(rows.matrix), self.variance.unit, rows.values
        variance[~rows.matrix.frame.keep] = np.nan
        if self.floor is not None:
            variance[variance < self.floor(rows.matrix) * (self.floor.unit / unit) ** 2] = np.nan
        error = np.sqrt(variance)
        error *= unit
        if self.sigma:
            with np.errstate(divide="ignore"):  # a row of weight 0 could lie anywhere
                variance += (self.sigma / unit) ** 2 / self._weights_of(
                    rows.matrix.frame.scope, rows.matrix.frame.keep
                )
        margin = np.sqrt(variance, out=variance)
        margin *= self.multiplier * unit
        return {"lwr": fit - margin, "upr": np.add(fit, margin, out=margin), "se_fit": error}
