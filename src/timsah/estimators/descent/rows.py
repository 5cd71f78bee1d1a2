"""The rows written out, a window at a time, for the costs and the rules that go through them."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.folds import Fold
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.matrix.passes import drawn, scan, stream
from timsah.matrix.predictor import Residuals

WINDOW_ENTRIES = 1 << 24
SAMPLE_ROWS = 5000
_PURPOSE = "This cost or method"


def _written_out(
    change: Floats, mean_weight: float, power: float, share: float, residuals: Residuals
) -> Floats:
    frame, used = residuals.frame, residuals.counted
    chosen = None if share >= 1 and used.all() else drawn(residuals, share)
    every = slice(None) if chosen is None else chosen
    rows = residuals.matrix.toarray(chosen) @ change
    rows[:, -1] += frame.response[every]
    if frame.weights is not None:
        rows *= ((frame.weights[every] / mean_weight) ** power)[:, None]
    return np.asarray(rows)


def _stacked(earlier: Floats, later: Floats) -> Floats:
    return np.vstack([earlier, later])


@dataclass(eq=False)
class Rows:
    """Each is x'basis and then y - x'held, times its share of the mean weight to some `power`."""

    fit: LeastSquares
    basis: Floats
    held: Floats
    power: float

    @property
    def count(self) -> int:
        """How many there are."""
        return int(self.fit.nobs)

    @property
    def window_rows(self) -> int:
        """How many are held together."""
        return max(1, WINDOW_ENTRIES // (self.basis.shape[1] + 1))

    @property
    def are_resident(self) -> bool:
        """Whether one window holds them all."""
        return self.count <= self.window_rows

    def _writer(self, share: float) -> "functools.partial[Floats]":
        change = np.column_stack([self.basis, -self.held])
        mean_weight = self.fit.model.mean_weight
        return functools.partial(_written_out, change, mean_weight, self.power, share)

    def _read(self, size: int) -> Iterator[Floats]:
        model, window, filled = self.fit.model, np.empty((size, self.basis.shape[1] + 1)), 0
        request = model.request.deriving(2 * model.coding.size)
        for rows in stream(model, self.fit.predictor, self._writer(1), _PURPOSE, request):
            while len(rows):
                part, rows = rows[: size - filled], rows[size - filled :]
                window[filled : filled + len(part)] = part
                if not (filled := (filled + len(part)) % size):
                    yield window
        if filled:
            yield window[:filled]

    @functools.cached_property
    def whole(self) -> Floats:
        """All of them at once."""
        [rows] = self._read(self.count)
        return rows

    def windows(self) -> Iterator[Floats]:
        """They are read again each time, unless one window holds them."""
        return iter([self.whole]) if self.are_resident else self._read(self.window_rows)

    @functools.cached_property
    def sample(self) -> Floats:
        """All of them if they are few, and otherwise about SAMPLE_ROWS."""
        if self.count <= SAMPLE_ROWS:
            return self.whole
        fold = Fold(self._writer(SAMPLE_ROWS / self.count), _stacked)
        return scan(self.fit.model, self.fit.predictor, fold, _PURPOSE)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """While this lasts, their source is parsed only once."""
        if self.are_resident:
            yield
            return
        fit = self.fit
        with fit.model.keeping_rows() as model:
            self.fit = fit.on(model.source)
            try:
                yield
            finally:
                self.fit = fit
