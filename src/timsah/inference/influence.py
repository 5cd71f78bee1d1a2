"""Each row's leverage and influence, and tables with a row for each input row."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.design import frame as frames
from timsah.design.layout import RESPONSE_COLUMN
from timsah.design.learners import Moments
from timsah.errors import TimsahError, listing
from timsah.fitting.model import Model
from timsah.fitting.prediction import Predictor, new_rows, warn_inestimable, warning_of_inestimable
from timsah.fitting.residuals import Residuals, map_rows
from timsah.formula.syntax import names_in
from timsah.inference.coefficients import table_of
from timsah.inference.distributions import f_quantile
from timsah.inference.intervals import RowVariance
from timsah.sources.columns import Numbers
from timsah.sources.lazy import deferred
from timsah.sources.source import Batch, Source

COLUMNS = ("fitted", "resid", "hat", "cooksd", "std_resid", "student_resid")


@dataclass(frozen=True, eq=False)
class Leverage:
    """The diagonal of the hat matrix."""

    variance: RowVariance

    @classmethod
    def of(cls, model: Model) -> "Leverage":
        """For a model."""
        return cls(RowVariance.unit(model))

    def __call__(self, residuals: Residuals) -> Floats:
        """For a batch; NaN in the rows left out."""
        hat = self.variance(residuals.rows) * residuals.weights
        hat[np.abs(hat - 1) < 1e-12] = 1.0
        hat[~residuals.rows.frame.keep] = np.nan
        return hat


@dataclass(frozen=True, eq=False)
class Influence:
    """The measures of `augment`. They are classical, whatever the fit's errors."""

    leverage: Leverage
    sigma: float
    rank: int
    df: int

    @classmethod
    def of(cls, model: Model) -> "Influence":
        """For a model."""
        solution = model.solution
        return cls(Leverage.of(model), solution.sigma, solution.rank, solution.df_residual)

    @property
    def great(self) -> float:
        """The Cook's distance of a row that moves the fit to the edge of its 50% region."""
        return float(f_quantile(0.5, self.rank, self.df))

    def __call__(self, residuals: Residuals) -> dict[str, Floats]:
        """For a batch. A row of leverage 1 or of weight 0 has no influence to measure."""
        hat = self.leverage(residuals)
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where((hat < 1) & residuals.counted, 1 - hat, np.nan)
            standard = residuals.weighted / (self.sigma * np.sqrt(room))
            squared = standard * standard
            student = standard * np.sqrt((self.df - 1 or np.nan) / (self.df - squared))
            cook = squared * hat / (room * self.rank)
        measures = residuals.fitted, residuals.values, hat, cook, standard, student
        return dict(zip(COLUMNS, measures, strict=True))


def added_names(source: Source, prefix: str) -> list[str]:
    """The names of the new columns, which must not replace any of the input's."""
    names = [f"{prefix}{name}" for name in COLUMNS]
    if clashes := [name for name in names if name in set(source.names)]:
        raise TimsahError(
            f"The data already has {listing(clashes)}. "
            f"Pass a prefix for the new columns, as in prefix={prefix + '.'!r}."
        )
    return names


def _beside(batch: Batch, names: list[str], measures: dict[str, Floats]) -> pl.DataFrame:
    return pl.DataFrame([*batch.carried, *map(pl.Series, names, measures.values())])


def _augment_fitted(model: Model, prefix: str) -> Iterator[pl.DataFrame]:
    """Batches of the fitted table, with the measures."""
    source, influence = model.rows("augment() without data"), Influence.of(model)
    names = added_names(source, prefix)

    def table(residuals: Residuals) -> pl.DataFrame:
        return _beside(residuals.rows.frame.scope.batch, names, influence(residuals))

    request = source.carrying(model.layout.request)
    return map_rows(model, "augment()", table, reading=request.reading, carried=request.carried)


def _holds(source: Source, names: list[str]) -> bool:
    return set(names) <= set(source.spelling(names).names)


def _augment_other(
    model: Model, prefix: str, source: Source
) -> tuple[Callable[[], Iterator[pl.DataFrame]], pl.Schema]:
    """Batches of any table, taken as the fitted one, with the measures that its columns allow."""
    layout, parsed = model.layout, model.recipe.parsed
    source = source.recalling(model.recipe.request(parsed.inputs).reading)
    response = [name for name in names_in(parsed.formula.response) if name in model.recipe.kinds]
    whole, answered = _holds(source, list(layout.request.kinds)), _holds(source, response)
    source, request = new_rows(
        layout, source, parsed.nodes if whole else [parsed.formula.response] * answered
    )
    names, request = added_names(source, prefix), source.carrying(request)
    strict, lenient, influence = (
        Predictor.of(model),
        Predictor.of(model, "nan"),
        Influence.of(model),
    )
    weights = model.placer.weights(model.solution.residual_weights)
    narrowed = parsed.subset or parsed.weights or parsed.required

    def measures(frame: frames.Frame, predictor: Predictor) -> tuple[dict[str, Floats], int]:
        frame.leave_out_missing()
        rows, fitted, inestimable = predictor(frame)
        scaled = model.placer.combine(rows, weights, response=True)
        scaled[~(frame.keep & answered)] = np.nan
        residuals = Residuals(rows, scaled, int(model.placer.exponents[RESPONSE_COLUMN]))
        return influence(residuals) | {"fitted": fitted}, inestimable

    def table(batch: Batch) -> tuple[pl.DataFrame, int]:
        frame = (frames.with_response if answered else frames.predictors)(layout, batch)
        for column in frame.columns if parsed.subset else ():  # the subset may be what avoids these
            frame.keep &= ~np.isinf(column)
        found, inestimable = measures(frame, lenient if narrowed and whole else strict)
        if narrowed:  # only rows that the fit would take have an influence
            taken = measures(frames.observations(layout, batch), strict)[0] if whole else None
            found |= {n: taken[n] if taken else np.full(batch.size, np.nan) for n in COLUMNS[2:]}
        return _beside(batch, names, found), inestimable

    types: dict[str, Any] = {**request.carried, **dict.fromkeys(names, pl.Float64)}
    return lambda: warning_of_inestimable(source.map(table, request)), pl.Schema(types)


def augment(model: Model, source: Source | None, prefix: str) -> pl.DataFrame | pl.LazyFrame:
    """The fitted table or another, with the measures. A lazy table stays lazy."""
    if source is None:
        return pl.concat([*_augment_fitted(model, prefix)])
    # Every column of a file is read through for its type, so the used ones may as well be.
    tables, schema = _augment_other(model, prefix, source.thorough())
    return deferred(tables, schema) if source.lazy else pl.concat([*tables()])


def _errors(predictor: Predictor, batch: Batch) -> tuple[Moments, Floats]:
    frame = frames.with_response(predictor.placer.layout, batch)
    _, fit, inestimable = predictor(frame)
    truth = frame.columns[RESPONSE_COLUMN] + frame.offset
    if len(infinite := np.flatnonzero(np.isinf(truth))):
        raise frame.infinity(RESPONSE_COLUMN, infinite[0])
    known = ~np.isnan(truth - fit)
    errors = (truth - fit)[known]
    totals = np.array([np.square(errors).sum(), np.abs(errors).sum(), inestimable])
    return Moments.of(Numbers(truth[known])), totals


def evaluate(model: Model, source: Source, unseen: str) -> pl.DataFrame:
    """Unweighted errors on other rows. R-squared is about those rows' own mean."""
    each = functools.partial(_errors, Predictor.of(model, unseen))

    def scored(source: Source) -> tuple[Moments, Floats]:
        source, request = new_rows(model.layout, source, [model.formula.response])
        return source.reduce(each, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]), request)

    truth, totals = source.attempt(scored)
    warn_inestimable(int(totals[2]))
    if not truth.n:
        raise TimsahError(
            "No new row has both a response and a prediction. Check for missing values."
        )
    r_squared = 1 - totals[0] / truth.scatter if truth.scatter else np.nan
    rmse, mae = np.sqrt(totals[0] / truth.n), totals[1] / truth.n
    return table_of({"rmse": rmse, "mae": mae, "r_squared": r_squared, "nobs": int(truth.n)})
