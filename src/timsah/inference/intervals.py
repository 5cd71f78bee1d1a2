"""Predictions for new rows, with or without their intervals."""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.design.frame import numbers_of, predictors
from timsah.design.layout import ONES_COLUMN, Layout
from timsah.design.learners import Learnt
from timsah.design.learning import learn
from timsah.design.recipe import columns_among, having, option, require_meaning
from timsah.errors import TimsahError, listing, require_choice, shorten
from timsah.fitting.model import Model
from timsah.fitting.placing import Placed, Quadratic
from timsah.fitting.prediction import Predictor, new_rows, warning_of_inestimable
from timsah.formula.syntax import Literal, Node, label, names_in
from timsah.inference.covariance import ONLY_ROUNDING, Estimates
from timsah.inference.distributions import t_multiplier
from timsah.numerics.elimination import eliminate
from timsah.sources.source import Batch, Request, Source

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


def _is_singular(estimates: Estimates) -> bool:
    """Whether some combination's robust variance may be only rounding."""
    solution, covariance = estimates.solution, estimates.scaled_covariance
    pivots = eliminate(covariance, np.sqrt(np.abs(covariance.hi.diagonal()))).pivots
    floor = ONLY_ROUNDING * estimates.classical.hi.diagonal()
    return bool((solution.kept & (pivots < floor)).any())


def _new_weights(model: Model, given: str | float | None, source: Source | None) -> Node | None:
    """The expression for a new observation's weight: the one given, or else the fit's."""
    if given is None:
        return model.recipe.parsed.weights
    if isinstance(given, str):
        node = option(given, "weights", source.names if source else ())
        require_meaning([node] if node else [])
        return node
    if not isinstance(given, numbers.Real) or not 0 < float(given) < np.inf:
        raise TimsahError(
            f"weights must be an expression or a positive number, not {shorten(repr(given), 40)}."
        )
    return Literal(str(given), (), 0, float(given))


@dataclass(frozen=True, eq=False)
class Band:
    """Turns predictions into intervals."""

    variance: RowVariance
    unit: float  # of the root of that variance
    noise: float  # the standard deviation of a new observation of weight 1, if it counts
    multiplier: float
    weights: Node | None = None  # of a new observation
    floor: tuple[RowVariance, float] | None = None  # times which a variance is only rounding

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        kind: str,
        level: float,
        weights: str | float | None = None,
        source: Source | None = None,
    ) -> "Band":
        """A confidence or a prediction band. `weights` may name the columns of a `source`."""
        require_choice("kind", kind, KINDS)
        model, solution, floor = estimates.model, estimates.solution, None
        if estimates.robust is None:
            variance, unit = RowVariance.unit(model), solution.sigma
        elif solution.absorbed is None:
            variance = RowVariance(model.placer.quadratic(estimates.robust.matrix), None)
            unit = np.ldexp(1.0, solution.exponents[-1])
            if _is_singular(estimates):
                floor = RowVariance.unit(model), ONLY_ROUNDING * solution.scaled_variance
        else:
            raise TimsahError(
                "Robust errors do not cover absorbed effects, so they give no interval for a row. "
                "Use fit.update(vcov='classical', cluster=None), or make the factor a term."
            )
        multiplier, node = t_multiplier(level, estimates.df), _new_weights(model, weights, source)
        if kind == "confidence":
            return cls(variance, unit, 0.0, multiplier, None, floor)
        return cls(variance, unit, solution.sigma, multiplier, node, floor)

    def _weights_of(self, rows: Placed) -> Floats | float:
        if self.weights is None:
            return 1.0
        weights = numbers_of(rows.frame.scope, self.weights, "The weights")
        if (rows.frame.keep & (weights < 0)).any():
            raise TimsahError(
                f"The weights {shorten(label(self.weights))!r} are negative in some new rows. "
                "Correct them, or give others with weights=."
            )
        return np.abs(weights)

    def around(self, rows: Placed, fit: Floats) -> dict[str, Floats]:
        """The bounds and the standard error."""
        variance = self.variance(rows)
        variance[~rows.frame.keep] = np.nan
        if self.floor is not None:
            variance[variance < self.floor[0](rows) * self.floor[1]] = np.nan
        error = np.sqrt(variance)
        error *= self.unit
        if self.noise:
            with np.errstate(divide="ignore"):  # a row of weight 0 could lie anywhere
                variance += (self.noise / self.unit) ** 2 / self._weights_of(rows)
        margin = np.sqrt(variance, out=variance)
        margin *= self.multiplier * self.unit
        return {"lwr": fit - margin, "upr": np.add(fit, margin, out=margin), "se_fit": error}


def _with_weights(
    layout: Layout, node: Node, source: Source
) -> tuple[Source, Request, dict[str, Learnt]]:
    """What to read from new rows whose weights are wanted too, and what those have learnt."""
    recipe, names = layout.recipe, columns_among(names_in(node), [node], source)
    if node == recipe.parsed.weights:
        source = source.recalling(recipe.reading.only(names_in(*recipe.parsed.inputs)))
        if lacking := [name for name in names if name not in source.spelling(names).names]:
            raise TimsahError(
                f"A prediction interval needs each new row's weight, {shorten(label(node))!r}, but "
                f"the new data has no column {listing(lacking)}. Add it, or give weights= an "
                "expression or a number (on the command line, --weights)."
            )
    source, request = new_rows(layout, source, [node])
    source = having(source, names, "The new data")
    reading = request.reading.widened(
        source.survey([n for n in names if n not in request.kinds], ())
    )
    return source, replace(request, reading=reading), learn([node], source, reading, recipe.learnt)


def _predictions(
    predictor: Predictor, band: Band | None, carried: Sequence[str], source: Source
) -> Iterator[tuple[pl.DataFrame, int]]:
    layout = predictor.placer.layout
    if band is not None and band.weights is not None:
        source, request, learnt = _with_weights(layout, band.weights, source)
    else:
        (source, request), learnt = new_rows(layout, source), dict(layout.recipe.learnt)
    source = having(source, carried, "The new data")

    def predict(batch: Batch) -> tuple[pl.DataFrame, int]:
        frame = predictors(layout, batch)
        frame.scope.learnt = learnt
        rows, fit, inestimable = predictor(frame)
        columns = {"fit": fit, **(band.around(rows, fit) if band else {})}
        table = pl.DataFrame([*batch.carried, *map(pl.Series, columns, columns.values())])
        return table, inestimable

    return source.map(predict, replace(request, carried=dict.fromkeys(carried)))


def predictions(
    predictor: Predictor, source: Source, band: Band | None = None, carried: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """For each batch of new rows: the carried columns, `fit`, and the band's columns."""

    def started(source: Source) -> Iterator[tuple[pl.DataFrame, int]]:
        batches = _predictions(predictor, band, carried, source)
        return itertools.chain([next(batches)], batches)

    yield from warning_of_inestimable(source.attempt(started))


def predicted(predictor: Predictor, source: Source, band: Band | None = None) -> pl.DataFrame:
    """All the predictions."""
    return source.attempt(lambda rows: pl.concat([*predictions(predictor, rows, band)]))
