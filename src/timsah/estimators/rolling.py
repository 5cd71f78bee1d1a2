"""Least squares on each window of rows. Its results grow with the rows, so it holds them too."""

from dataclasses import dataclass, replace

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats, Integers, Mask
from timsah.base.errors import TimsahError, listing
from timsah.base.folds import Fold
from timsah.design.layout import RESPONSE_COLUMN
from timsah.design.timeline import Stamps, Timeline
from timsah.matrix.model import Model
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.scaling import Coefficients
from timsah.numerics.windows import EXPLAINED, RSS, Windows
from timsah.sources.threads import in_order


@dataclass(frozen=True, eq=False)
class _Rows:
    """Those of a batch that lie in the subset."""

    stamps: Stamps
    columns: list[Floats]  # of [X y], scaled
    counted: Mask
    weights: Floats | None

    @classmethod
    def listed(cls, residuals: Residuals) -> list["_Rows"]:
        matrix, frame = residuals.matrix, residuals.frame
        inside = np.ones(frame.size, bool) if frame.inside is None else frame.inside
        rows = slice(None) if frame.inside is None else inside
        columns = [*matrix.scaled_columns(), matrix.scaled_column(RESPONSE_COLUMN)]
        weights = None if frame.weights is None else frame.weights[rows]
        own = [column[rows] for column in columns]
        return [cls(Stamps.of(frame, inside), own, residuals.counted[rows], weights)]


@dataclass(frozen=True, eq=False)
class Rolling:
    """Each array has an entry for each window along its last axis. Sums of squares are scaled."""

    model: Model
    window: int | None
    timeline: Timeline
    ends: Integers  # each window's last row, in the timeline's order
    nobs: Integers
    solved: Floats  # as `Windows.solve` gives it

    @property
    def estimates(self) -> Floats:
        """NaN where a window cannot tell a column from those before it."""
        scaling = self.model.gram.scaling
        return np.ldexp(self.solved[: len(scaling.columns)], scaling.coefficients[:, None])

    @property
    def df_residual(self) -> Integers:
        """Its rows, less the coefficients that it estimates."""
        width = self.model.gram.width
        return np.asarray(self.nobs - width + np.isnan(self.solved[:width]).sum(axis=0))

    @property
    def variance(self) -> Floats:
        """Of the residuals."""
        return np.asarray(self.solved[RSS] / np.where((df := self.df_residual) > 0, df, np.nan))

    @property
    def standard_errors(self) -> Floats:
        """Classical ones."""
        scaled = np.sqrt(self.solved[self.model.gram.width : RSS] * self.variance)
        return np.ldexp(scaled, self.model.gram.scaling.coefficients[:, None], out=scaled)

    @property
    def r_squared(self) -> Floats:
        """As `lm` defines it."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.solved[EXPLAINED] / (self.solved[EXPLAINED] + self.solved[RSS]))


def _require_room(model: Model, window: int | None, least: int | None) -> None:
    width = model.gram.width
    if not 0 < width <= limits.ROLLING_COLUMNS:
        raise TimsahError(
            f"A rolling fit takes from 1 to {limits.ROLLING_COLUMNS} coefficients, and this has "
            f"{width:,}. Change its terms."
        )
    if model.stats.rows * (3 * width + 10) > limits.ORDERED_ENTRIES:
        raise TimsahError(
            f"The windows would hold more than {limits.ORDERED_ENTRIES:,} numbers. Fit the series "
            "or the groups in parts."
        )
    for name, rows in (("window", window), ("min_rows", least)):
        if rows is not None and rows < width:
            raise TimsahError(
                f"{name} is {rows:,} rows, which is shorter than the {width:,} coefficients "
                f"({listing(model.names, 5)}), so no row would have a fit. "
                f"Give {width + 1:,} or more."
            )
    if window is not None and least is not None and least > window:
        raise TimsahError(f"min_rows is {least:,}, which no window of {window:,} has. Lower it.")


def _gathered(model: Model) -> tuple[Timeline, Floats, Floats | None, Mask]:
    nothing = Coefficients.of(np.zeros(model.gram.width), model.gram.scaling)
    request = replace(model.request.numbered(), locates=True)
    parts: list[_Rows] = scan(
        model, LinearPredictor.of(model, nothing), Fold(_Rows.listed), "rolling()", request
    )
    timeline = Timeline.of([part.stamps for part in parts], model.schema.parsed, "by")
    columns = np.empty((model.gram.width + 1, len(timeline.order)))
    for j, column in enumerate(columns):
        np.concatenate([part.columns[j] for part in parts], out=column)
    counted, weights = np.concatenate([part.counted for part in parts]), None
    if own := [part.weights for part in parts if part.weights is not None]:
        weights = np.where(counted, np.concatenate(own), 0.0)
    columns[:, np.flatnonzero(~counted)] = 0.0
    if timeline.is_in_order:
        return timeline, columns, weights, counted
    order = timeline.order
    for column in columns:
        column[:] = column.take(order)
    return timeline, columns, None if weights is None else weights[order], counted[order]


def rolled(model: Model, window: int | None, least: int | None) -> Rolling:
    """Without `least`, each window of full length is fitted, on the rows that it can use."""
    _require_room(model, window, least)
    timeline, columns, weights, counted = _gathered(model)
    rows = np.arange(len(counted))
    firsts = np.maximum.accumulate(np.where(timeline.follows, 0, rows))
    length, depth = min(window or len(rows), len(rows) + 1), rows - firsts
    starts, blocks = np.maximum(rows - (length - 1), firsts), firsts + depth // length * length
    running = np.append(0, np.cumsum(counted))
    nobs, width = running[1:] - running.take(starts), model.gram.width
    wanted = nobs >= (least or width + 1) if least or not window else depth >= length - 1
    if not len(ends := np.flatnonzero(wanted)):
        raise TimsahError(
            f"No window has {least or window or width + 1:,} rows: the longest series has "
            f"{depth.max() + 1:,}. Take a shorter window, or give a smaller min_rows."
        )
    windows = Windows(columns, weights, starts, np.append(blocks, len(rows)), model.slopes.start)
    solved = np.empty((2 * len(columns), len(ends)))

    def solve(run: slice) -> None:
        first, last = np.searchsorted(ends, (run.start, run.stop))
        if first < last:
            found = windows.solve(run)
            solved[:, first:last] = (
                found if last - first == found.shape[1] else found[:, wanted[run]]
            )

    list(in_order(solve, windows.runs()))
    return Rolling(model, window, timeline, ends, nobs.take(ends), solved)
