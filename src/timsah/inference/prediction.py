"""Passes over new rows: their predictions, and how well those match the truth."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, require_choice, shorten, warn
from timsah.base.folds import Fold, Result
from timsah.design.frame import ModelFrame, numbers_of, predictors, with_response
from timsah.design.lags import lags_in, with_lags
from timsah.design.layout import RESPONSE_COLUMN, Layout
from timsah.design.schema import columns_among, having, like_the_fit
from timsah.expressions.learners import Learnt, Moments
from timsah.expressions.learning import learn
from timsah.formula.syntax import Node, label, names_in
from timsah.inference.coefficients import table_of
from timsah.inference.intervals import Band
from timsah.inference.response_scale import Inverse
from timsah.matrix.predictor import LinearPredictor
from timsah.sources.added import ADDED_COLUMNS
from timsah.sources.columns import Numbers
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.reading import LateEvidenceError
from timsah.sources.source import Batch, Request, Source

UNSEEN = ("error", "nan")


def new_rows(layout: Layout, source: Source, more: Sequence[Node] = ()) -> tuple[Source, Request]:
    """What to read from new data: the predictors, in the kinds that they had in the fit."""
    nodes = [*layout.schema.parsed.inputs, *more]
    schema, stamps = layout.schema, layout.schema.parsed.stamps if lags_in(nodes) else []
    request = schema.request([*nodes, *stamps], layout.request.derived + 2)
    source, request = like_the_fit(source, replace(request, locates=True))
    source, _ = with_lags(
        schema.parsed, nodes, source, request.reading, schema.learnt, is_fitted=False
    )
    return source, request


def warning_of_inestimable(batches: Iterable[tuple[Result, int]]) -> Iterator[Result]:
    """Each batch's result, and at the end one warning for all the rows that they count."""
    total = 0
    for result, inestimable in batches:
        total += inestimable
        yield result
    if total:
        warn(
            f"The prediction is NaN in {total:,} of the rows. The fit's data had no rows like "
            "these to tell the effects apart: columns are aliased, or the row joins absorbed "
            "levels that nothing connected."
        )


def _with_weights(
    layout: Layout, node: Node, source: Source
) -> tuple[Source, Request, Mapping[str, Learnt]]:
    """What to read from new rows whose weights are wanted too, and what those have learnt."""
    schema, names = layout.schema, columns_among(names_in(node), [node], source)
    if label(node) == ADDED_COLUMNS["weights"]:
        raise TimsahError(
            "A prediction interval needs each new row's weight, and the fit's were an array. Give "
            "weights= an expression or a number."
        )
    if node == schema.parsed.weights:
        source = source.recalling(schema.reading.only(names_in(*schema.parsed.inputs)))
        if lacking := [name for name in names if name not in source.spelling(names).names]:
            raise TimsahError(
                f"A prediction interval needs each new row's weight, {shorten(label(node))!r}, but "
                f"the new data has no column {listing(lacking)}. Add it, or give weights= an "
                "expression or a number."
            )
    source, request = new_rows(layout, source, [node])
    source = having(source, names, "The new data")
    more = source.survey([name for name in names if name not in request.kinds], ())
    reading = request.reading.widened(more)
    return source, replace(request, reading=reading), learn([node], source, reading, schema.learnt)


def _screened(frame: ModelFrame, invalid: str | None) -> ModelFrame:
    if invalid is not None:
        require_choice("invalid", invalid, UNSEEN)
    if invalid == "error":
        frame.refuse_undefined()
    return frame.finite() if invalid == "nan" else frame


@dataclass(frozen=True, eq=False)
class Prediction:
    """What to give for each new row: the `carried` columns, each predictor's value, and a band."""

    predictors: Mapping[str, LinearPredictor]  # of one design, by the name of their column
    unseen: str = "error"
    band: Band | None = None
    carried: Sequence[str] = ()
    inverse: Inverse | None = None
    # For a row such as log(0). By default only an infinity is an error, and log(-1) is missing.
    invalid: str | None = None

    def _table(self, learnt: Mapping[str, Learnt], batch: Batch) -> tuple[pl.DataFrame, int]:
        frame = predictors(self._layout, batch)
        frame.scope.learnt, columns = learnt, {}
        frame = _screened(frame, self.invalid)
        for name, predictor in self.predictors.items():
            found = predictor.predict(frame, self.unseen)
            columns[name] = found.values
        columns |= self.band.around(found) if self.band else {}
        if self.inverse and self.band:
            order = ("fit", "se_fit", "lwr", "upr")
            columns |= zip(
                order, self.inverse.around(*map(columns.__getitem__, order)), strict=True
            )
        elif self.inverse:
            columns = {name: self.inverse(values) for name, values in columns.items()}
        series = map(pl.Series, columns, columns.values())
        return pl.DataFrame([*batch.carried, *series]), found.inestimable

    @property
    def _layout(self) -> Layout:
        return next(iter(self.predictors.values())).design.layout

    def _counted(self, source: Source) -> Iterator[tuple[pl.DataFrame, int]]:
        if self.band is not None and self.band.weights is not None:
            source, request, learnt = _with_weights(self._layout, self.band.weights, source)
        else:
            (source, request), learnt = new_rows(self._layout, source), self._layout.schema.learnt
        source = having(source, self.carried, "The new data")
        request = replace(request, carried=dict.fromkeys(self.carried))
        return source.map(functools.partial(self._table, learnt), request)

    def _resuming(self, source: Source) -> Iterator[tuple[pl.DataFrame, int]]:
        """A late cell may change how a file is read. It goes on, if what has gone out stands."""
        given: list[Fingerprint] = []
        try:
            for table, count in self._counted(source):
                given.append(self._fingerprint(table))
                yield table, count
        except LateEvidenceError:
            again = self._counted(source.thorough())
            if given != [self._fingerprint(t) for t, _ in itertools.islice(again, len(given))]:
                raise
            yield from again

    def _fingerprint(self, table: pl.DataFrame) -> Fingerprint:
        return Fingerprint.of(table[next(iter(self.predictors))].to_numpy())

    def batches(self, source: Source) -> Iterator[pl.DataFrame]:
        """A table for each batch."""
        require_choice("unseen", self.unseen, UNSEEN)
        return warning_of_inestimable(self._resuming(source))

    def table(self, source: Source) -> pl.DataFrame:
        """All of them."""
        require_choice("unseen", self.unseen, UNSEEN)
        return source.attempt(lambda s: pl.concat([*warning_of_inestimable(self._counted(s))]))


def _errors(
    predictor: LinearPredictor, unseen: str, inverse: Inverse, invalid: str | None, batch: Batch
) -> tuple[tuple[Moments, Floats], int]:
    frame = with_response(predictor.design.layout, batch)
    if inverse.steps:  # a 0 has no logarithm, but can still be predicted
        frame.columns[RESPONSE_COLUMN] = (
            numbers_of(frame.scope, inverse.node, "The response") - frame.offset
        )
    frame = _screened(frame, invalid)
    found, truth = predictor.predict(frame, unseen), frame.response + frame.offset
    frame.refuse_infinities(np.flatnonzero(np.isinf(truth) & frame.keep))
    errors = truth - inverse(found.values)
    errors = errors[known := ~np.isnan(errors)]
    totals = np.array([np.square(errors).sum(), np.abs(errors).sum(), errors.sum()])
    return (Moments.of(Numbers(truth[known])), totals), found.inestimable


def evaluate(
    predictor: LinearPredictor,
    source: Source,
    unseen: str,
    inverse: Inverse,
    invalid: str | None,
    tau: float | None = None,
) -> pl.DataFrame:
    """Unweighted errors on other rows. R-squared is about their own mean; `tau` adds its loss."""
    require_choice("unseen", unseen, UNSEEN)
    layout = predictor.design.layout

    def scored(source: Source) -> tuple[tuple[Moments, Floats], int]:
        source, request = new_rows(layout, source, [layout.schema.formula.response])
        fold = Fold(functools.partial(_errors, predictor, unseen, inverse, invalid))
        return source.reduce(fold.function, fold.merge, request)

    [(truth, (squares, sizes, total))] = warning_of_inestimable([source.attempt(scored)])
    if not truth.n:
        raise TimsahError(
            "No new row has both a response and a prediction. Check for missing values."
        )
    r_squared = 1 - squares / truth.scatter if truth.scatter else np.nan
    rmse, mae = np.sqrt(squares / truth.n), sizes / truth.n
    found = {"rmse": rmse, "mae": mae, "r_squared": r_squared, "nobs": int(truth.n)}
    return table_of(found | ({"mean_loss": mae / 2 + (tau - 0.5) * total / truth.n} if tau else {}))


def predicted(
    predictor: LinearPredictor,
    source: Source,
    unseen: str,
    inverse: Inverse | None = None,
    invalid: str | None = None,
) -> Floats:
    """A value for each new row."""
    asked = Prediction({"fit": predictor}, unseen, inverse=inverse, invalid=invalid)
    return asked.table(source)["fit"].to_numpy(writable=True)
