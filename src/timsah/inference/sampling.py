"""A sample of the fitted rows, for drawing."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError
from timsah.base.folds import Fold
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.influence import Influence, Partials
from timsah.matrix.model import Model
from timsah.matrix.passes import drawn, scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.sources.columns import Column, joined, rows_of

SAMPLE_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows, out of `read` input rows."""

    read: int
    rows: Integers  # their positions in the input
    columns: Mapping[str, Column]
    values: Mapping[str, Floats]
    names: Sequence[str] | None = None  # what the table calls them

    def named(self, model: Model) -> "Sample":
        """With the rows' names, if they have any."""
        return replace(self, names=model.rows("A figure").row_names(self.rows.tolist()))

    def labels(self, chosen: Integers) -> list[str]:
        """For some of these rows: their names, or else their positions from 1."""
        return [self.names[k] if self.names else str(self.rows[k] + 1) for k in chosen]

    def merge(self, other: "Sample") -> "Sample":
        """These rows followed by those."""
        return Sample(
            self.read + other.read,
            np.concatenate([self.rows, self.read + other.rows]),
            {name: joined(column, other.columns[name]) for name, column in self.columns.items()},
            {name: np.concatenate([v, other.values[name]]) for name, v in self.values.items()},
        )

    def only(self, chosen: Integers) -> "Sample":
        """Some of these rows."""
        columns = {name: rows_of(column, chosen) for name, column in self.columns.items()}
        values = {name: v[chosen] for name, v in self.values.items()}
        return Sample(self.read, self.rows[chosen], columns, values)


Measure: TypeAlias = Callable[[Residuals], dict[str, Floats]]


def _sample(share: float, measure: Measure | None, residuals: Residuals) -> Sample:
    frame = residuals.frame
    values = {"resid": residuals.values} | (measure(residuals) if measure else {})
    values |= {} if frame.weights is None else {"weight": frame.weights}
    batch = frame.scope.batch
    whole = Sample(frame.size, np.arange(frame.size), {**batch.columns, **batch.given}, values)
    return whole.only(drawn(residuals, share))


def sample_rows(
    model: Model,
    predictor: LinearPredictor,
    size: int = SAMPLE_ROWS,
    measure: Measure | None = None,
) -> Sample:
    """All the fitted rows if they are few, and otherwise about `size` of them, with residuals."""
    each = functools.partial(_sample, size / model.stats.nobs, measure)
    return scan(model, predictor, Fold(each), "A figure")


def _partials(partials: Partials, residuals: Residuals) -> dict[str, Floats]:
    return {f"partial {name}": values for name, values in partials(residuals).items()}


def sample_partials(fit: LeastSquares, names: Sequence[str]) -> Sample:
    """With each of these coefficients' columns, less what all the other columns explain."""
    measure = functools.partial(_partials, Partials.of(fit, names))
    return sample_rows(fit.model, fit.predictor, measure=measure).named(fit.model)


TAIL_ROWS = 150


def _extreme_rows(values: Mapping[str, Floats]) -> Integers:
    """Those with the lowest and highest standardised residuals, and the greatest influence."""
    standard = values["std_resid"]
    found = []
    for measure, count in (
        (standard, TAIL_ROWS),
        (-standard, TAIL_ROWS),
        (values["cooksd"], 30),
        (values["hat"], 30),
    ):
        # A high quantile of a few rows spares sorting them all.
        glimpse = np.sort(-measure[:: len(measure) // 20_000 + 1])[:count]
        candidates = np.flatnonzero(
            measure >= -np.nan_to_num(glimpse.max(initial=-np.inf), nan=np.inf)
        )
        found.append(candidates[np.argsort(-measure[candidates], kind="stable")[:count]])
    return np.unique(np.concatenate(found))


def _influential(influence: Influence, share: float, residuals: Residuals) -> tuple[Sample, Sample]:
    size = residuals.frame.size
    whole = Sample(
        size,
        np.arange(size),
        {},
        influence(residuals) | {"fitted": residuals.fitted, "resid": residuals.weighted},
    )
    return whole.only(drawn(residuals, share)), whole.only(_extreme_rows(whole.values))


def _both_influential(a: tuple[Sample, Sample], b: tuple[Sample, Sample]) -> tuple[Sample, Sample]:
    extreme = a[1].merge(b[1])
    return a[0].merge(b[0]), extreme.only(_extreme_rows(extreme.values))


def sample_influence(fit: LeastSquares) -> tuple[Sample, Sample]:
    """The measures of `augment` for a sample of the rows, and for the most extreme of them all."""
    if not fit.sigma > 0:
        raise TimsahError("The fit leaves no residuals to draw. Use more rows, or fewer terms.")
    each = functools.partial(_influential, Influence.of(fit), SAMPLE_ROWS / fit.nobs)
    sample, extreme = scan(fit.model, fit.predictor, Fold(each, _both_influential), "A figure")
    return sample, extreme.named(fit.model)
