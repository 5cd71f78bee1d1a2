"""Predictions for new rows, with or without their intervals."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.design.frame import predictors
from timsah.design.layout import ONES_COLUMN
from timsah.design.recipe import having
from timsah.errors import TimsahError, require_choice
from timsah.fitting.model import Model
from timsah.fitting.placing import Placed, Quadratic
from timsah.fitting.prediction import Predictor, new_rows, warn_inestimable
from timsah.inference.covariance import Estimates
from timsah.inference.distributions import t_multiplier
from timsah.sources.source import Batch, Source

KINDS = ("confidence", "prediction")
HARMLESS_CANCELLATION = 3000  # plain doubles then keep 13 digits of a row's variance


@dataclass(frozen=True, eq=False)
class RowVariance:
    """The variance of each row's fitted value, in scaled units."""

    form: Quadratic
    by_level: Floats | None  # what an absorbed level's own mean adds

    @classmethod
    def unit(cls, model: Model) -> "RowVariance":
        """Classical, for a residual variance of 1. Times a row's weight, this is its leverage."""
        absorbed, by_level = model.solution.absorbed, None
        if absorbed is not None:
            weights = np.ldexp(absorbed.weights.hi, 2 * model.placer.exponents[ONES_COLUMN])
            by_level = 1 / np.where(weights > 0, weights, np.inf)
        inverse, lengths = model.solution.inverse, model.solution.elimination.lengths[:-1]
        rough = lengths @ np.abs(inverse.hi) @ lengths < HARMLESS_CANCELLATION
        return cls(model.placer.quadratic(inverse, bool(rough)), by_level)

    def __call__(self, rows: Placed) -> Floats:
        """For a batch."""
        variance = self.form.of(rows)
        np.maximum(variance, 0.0, out=variance)
        return (
            variance if self.by_level is None else variance + self.by_level[rows.design.cells[-1]]
        )


@dataclass(frozen=True, eq=False)
class Band:
    """Turns predictions into intervals."""

    variance: RowVariance
    unit: float  # of the root of that variance
    noise: float  # the standard deviation of a new observation about its mean, if it counts
    multiplier: float

    @classmethod
    def of(cls, estimates: Estimates, kind: str, level: float) -> "Band":
        """A confidence or a prediction band. A new row's weight is taken as 1, as in R."""
        require_choice("kind", kind, KINDS)
        model, solution = estimates.model, estimates.solution
        if estimates.robust is None:
            variance, unit = RowVariance.unit(model), solution.sigma
        elif solution.absorbed is None:
            variance = RowVariance(model.placer.quadratic(estimates.robust.matrix), None)
            unit = np.ldexp(1.0, solution.exponents[-1])
        else:
            raise TimsahError(
                "Robust errors do not cover absorbed effects, so they give no interval for a row. "
                "Use fit.update(vcov='classical', cluster=None), or make the factor a term."
            )
        noise = solution.sigma if kind == "prediction" else 0.0
        return cls(variance, unit, noise, t_multiplier(level, estimates.df))

    def around(self, rows: Placed, fit: Floats) -> dict[str, Floats]:
        """The bounds and the standard error."""
        variance = self.variance(rows)
        variance[~rows.frame.keep] = np.nan
        error = np.sqrt(variance)
        error *= self.unit
        variance += (self.noise / self.unit) ** 2 if self.noise else 0.0
        margin = np.sqrt(variance, out=variance)
        margin *= self.multiplier * self.unit
        return {"lwr": fit - margin, "upr": np.add(fit, margin, out=margin), "se_fit": error}


def predictions(
    predictor: Predictor, source: Source, band: Band | None = None, carried: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """For each batch of new rows: the carried columns, `fit`, and the band's columns."""
    layout = predictor.placer.layout
    source, request = new_rows(layout, source)
    source = having(source, carried, "The new data")

    def predict(batch: Batch) -> tuple[pl.DataFrame, int]:
        rows, fit, inestimable = predictor(predictors(layout, batch))
        columns = {"fit": fit, **(band.around(rows, fit) if band else {})}
        return pl.DataFrame(
            [*batch.carried, *map(pl.Series, columns, columns.values())]
        ), inestimable

    total = 0
    for table, inestimable in source.map(
        predict, dataclasses.replace(request, carried=tuple(carried))
    ):
        total += inestimable
        yield table
    warn_inestimable(total)


def predicted(predictor: Predictor, source: Source) -> Floats:
    """The predictions as one array."""
    return np.concatenate([t.to_series().to_numpy() for t in predictions(predictor, source)])
