"""A table with each row's fitted value and residual, and whatever else its estimator measures."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, warn
from timsah.design import frame as frames
from timsah.formula.syntax import names_in
from timsah.inference.prediction import new_rows, warning_of_inestimable
from timsah.matrix.model import Model
from timsah.matrix.passes import stream
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.sources.added import ADDED_COLUMNS
from timsah.sources.lazy import deferred
from timsah.sources.source import Batch, Source


def _nothing_more(_: Residuals) -> dict[str, Floats]:
    return {}


@dataclass(frozen=True, eq=False)
class Augmenter:
    """`measure` gives the columns that `measures` names, for rows that a fit would take."""

    predictor: LinearPredictor
    prefix: str
    measures: Sequence[str] = ()
    measure: Callable[[Residuals], Mapping[str, Floats]] = _nothing_more

    def _names(self, source: Source) -> list[str]:
        """Of the new columns, which must not replace any of the input's."""
        names, own = (
            [self.prefix + n for n in ("fitted", "resid", *self.measures)],
            set(source.names),
        )
        if clashes := [name for name in names if name in own]:
            raise TimsahError(
                f"The data already has {listing(clashes)}. "
                f"Pass a prefix for the new columns, as in prefix={self.prefix + '.'!r}."
            )
        return names

    def _table(
        self, batch: Batch, fitted: Floats, resid: Floats, more: Residuals | None
    ) -> pl.DataFrame:
        found = (
            self.measure(more)
            if more
            else dict.fromkeys(self.measures, np.full(batch.size, np.nan))
        )
        columns = {
            "fitted": fitted,
            "resid": resid,
            **{name: found[name] for name in self.measures},
        }
        return pl.DataFrame(
            [*batch.carried, *(pl.Series(self.prefix + n, v) for n, v in columns.items())]
        )

    def _of_fitted(self, residuals: Residuals) -> pl.DataFrame:
        return self._table(
            residuals.frame.scope.batch, residuals.fitted, residuals.values, residuals
        )

    def fitted_table(self, model: Model) -> pl.DataFrame:
        """The rows that the model was built on."""
        source = model.rows("augment() without data")
        self._names(source)
        request = source.carrying(model.request)
        return pl.concat([*stream(model, self.predictor, self._of_fitted, "augment()", request)])

    def _of_other(self, whole: bool, answered: bool, batch: Batch) -> tuple[pl.DataFrame, int]:
        """`answered` says that the batch has the response, and `whole` all that fitting reads."""
        predictor, layout = self.predictor, self.predictor.design.layout
        parsed = layout.schema.parsed
        narrowed = bool(parsed.subset or parsed.weights or parsed.required)
        frame = (frames.with_response if answered else frames.predictors)(layout, batch).complete()
        # The subset may be what avoids infinite values and other levels.
        frame = frame.finite() if parsed.subset else frame
        found = predictor.predict(frame, "nan" if narrowed and whole else "error")
        residuals = predictor.residuals(found.matrix)
        if not answered:
            residuals.scaled[:] = np.nan
        taken = None if narrowed else residuals
        if narrowed and whole:  # only rows that the fit would take have an influence
            observed = frames.observations(layout, batch).complete()
            taken = predictor.residuals(predictor.predict(observed).matrix)
        return self._table(batch, found.values, residuals.values, taken), found.inestimable

    def other_table(self, source: Source) -> pl.DataFrame | pl.LazyFrame:
        """Any table, taken as the fitted one, with what its columns allow.

        A lazy one stays lazy.
        """
        layout = self.predictor.design.layout
        schema, response = layout.schema, layout.schema.formula.response
        # Every column of a file is read through for its type, so the used ones may as well be.
        rows = source.thorough().recalling(schema.request(schema.parsed.inputs).reading)

        def holds(names: Sequence[str]) -> bool:
            return set(names) <= set(rows.spelling(names).names)

        whole = holds(list(layout.request.kinds))
        if self.measures and not set(ADDED_COLUMNS.values()).isdisjoint(layout.request.kinds):
            warn(
                f"The fit was given an array, which this table lacks, so {self.measures[0]} and "
                "the like are NaN. For the fitted rows, call augment() with no data."
            )
        answered = holds([name for name in names_in(response) if name in schema.kinds])
        rows, request = new_rows(
            layout, rows, schema.parsed.nodes if whole else [response] * answered
        )
        names, request = self._names(rows), rows.carrying(request)

        def tables() -> Iterator[pl.DataFrame]:
            each = functools.partial(self._of_other, whole, answered)
            return warning_of_inestimable(rows.map(each, request))

        types: dict[str, Any] = {**request.carried, **dict.fromkeys(names, pl.Float64)}
        return deferred(tables, pl.Schema(types)) if source.lazy else pl.concat([*tables()])
