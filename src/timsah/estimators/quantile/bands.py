"""The passes of a large quantile fit: which rows lie near a fit, and what the others add up to.

A fit's error at a row grows with the length of the row's z. So a band holds the rows whose
residual over that length lies between two edges, and it is widest where the fit is least sure.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.quantile.program import check_loss, multipliers
from timsah.estimators.quantile.rows import Gathered, Rows
from timsah.matrix.gram import DATA_ROUNDING
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.row_variance import RowVariance
from timsah.numerics.sums import CrossProducts


def _random(matrix: ModelMatrix, purpose: int) -> np.random.Generator:
    """The batch itself seeds it, so that every pass over the batch draws the same."""
    frame = matrix.frame
    return np.random.default_rng([zlib.crc32(frame.response[:64].tobytes()), frame.size, purpose])


def jitter(random: np.random.Generator, count: int, width: float) -> Floats:
    """Noise that spreads tied rows over both sides of a fit."""
    return random.uniform(-width / 2, width / 2, count)


@dataclass(frozen=True, eq=False)
class Band:
    """The rows near one fit, of which a share `kept` is wanted."""

    tau: float
    predictor: LinearPredictor
    error: float  # the fit's standard error at a typical row, as a share of the rows
    edges: tuple[float, float] = (-math.inf, math.inf)
    kept: float = 1.0
    jitter: float = 0.0  # its width, if many rows tie
    tie: float = 0.0

    def distances(self, residuals: Residuals) -> Floats:
        """The residuals that decide each row's side."""
        if not self.jitter:
            return residuals.values
        return residuals.values + jitter(
            _random(residuals.matrix, 0), residuals.frame.size, self.jitter
        )


@dataclass(frozen=True, eq=False)
class Picker:
    """Takes rows from batches. Rows of much weight or leverage are the likelier to be drawn."""

    leverage: RowVariance
    total_weight: float
    mean_weight: float
    rank: int

    def lengths(self, matrix: ModelMatrix) -> Floats:
        """Of each row's z."""
        lengths = np.sqrt(self.leverage(matrix))
        lengths *= self.leverage.unit * math.sqrt(self.total_weight)
        return lengths

    def _drawn(self, residuals: Residuals, rows: Integers, lengths: Floats, share: float) -> Rows:
        chances = 1 + np.square(lengths[rows]) / self.rank
        if residuals.frame.weights is not None:
            chances *= residuals.frame.weights[rows] / self.mean_weight
        chances = (chances + 1) * (share / 3)  # a few heavy rows must not crowd out the rest
        lucky = np.flatnonzero(_random(residuals.matrix, len(rows)).random(len(rows)) < chances)
        drawn = Rows.of(residuals, rows[lucky], self.mean_weight)
        drawn.counts[:] /= np.minimum(chances[lucky], 1.0)
        drawn.weights[:] *= drawn.counts
        return drawn

    def _taken(
        self, residuals: Residuals, rows: Integers, lengths: Floats, share: float
    ) -> Gathered:
        if share < 1:
            return Gathered(len(lengths), (self._drawn(residuals, rows, lengths, share),))
        return Gathered(len(lengths), (Rows.of(residuals, rows, self.mean_weight),))

    def sample(self, share: float, residuals: Residuals) -> Gathered:
        """About this share of the rows, each weighted to stand for those that were not drawn."""
        lengths = self.lengths(residuals.matrix)
        return self._taken(residuals, np.flatnonzero(residuals.counted), lengths, share)

    def split(
        self, bands: Sequence[Band], first: Residuals
    ) -> tuple[tuple[Gathered, ...], tuple[int, ...], CrossProducts]:
        """Each band's rows, the count below its fit, and X' times the multipliers by side."""
        matrix, counted = first.matrix, first.counted
        lengths, taken, below, pulls = self.lengths(matrix), [], [], []
        for band in bands:
            residuals = first if band is bands[0] else band.predictor.residuals(matrix)
            distances = band.distances(residuals)
            with np.errstate(divide="ignore", invalid="ignore"):
                relative = distances / lengths
            inside = (relative >= band.edges[0]) & (relative <= band.edges[1]) & counted
            near = self._taken(residuals, np.flatnonzero(inside), lengths, band.kept)
            rows, pull = near.parts[0], multipliers(distances, band.tau)
            if band.kept < 1:
                rows.residuals[:] = distances[rows.positions]
            else:
                pull[rows.positions] = 0.0
            if first.frame.weights is not None:
                pull *= first.frame.weights / self.mean_weight
            taken.append(near)
            below.append(int(np.count_nonzero(distances < 0)))
            pulls.append(pull)
        return tuple(taken), tuple(below), matrix.cross_products(None, pulls)


@dataclass(frozen=True, eq=False)
class Crossed:
    """The rows that a move takes across the fit, or the `most` that it takes across first."""

    gathered: Gathered
    progress: tuple[Floats, ...]  # the share of the move at which each crosses
    most: int

    def merge(self, later: "Crossed") -> "Crossed":
        """Of both batches."""
        gathered, progress = self.gathered.merge(later.gathered), self.progress + later.progress
        if sum(map(len, progress)) > 2 * self.most:
            every = np.concatenate(progress)
            first = np.argpartition(every, self.most)[: self.most]
            gathered, progress = (
                Gathered(gathered.read, (gathered.rows.only(first),)),
                (every[first],),
            )
        return Crossed(gathered, progress, self.most)


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit of a band's rows, to be checked against all the others."""

    band: Band
    predictor: LinearPredictor
    most: int

    def check(self, mean_weight: float, residuals: Residuals) -> tuple[Crossed, int, float]:
        """From its residuals: the rows that changed sides, how many were below, and the loss."""
        band, frame, after = self.band, residuals.frame, residuals.values
        base = band.predictor.residuals(residuals.matrix)
        before = band.distances(base)
        was_below = before < 0
        rows = np.flatnonzero((was_below != (after < 0)) & residuals.counted)
        rows = rows[np.abs(after[rows]) > band.tie + DATA_ROUNDING * np.abs(frame.response[rows])]
        progress = before[rows] / (before[rows] - after[rows])
        if len(rows) > self.most:
            first = np.argpartition(progress, self.most)[: self.most]
            rows, progress = rows[first], progress[first]
        crossed = Gathered(frame.size, (Rows.of(base, rows, mean_weight),))
        below = int(np.count_nonzero(was_below))
        return Crossed(crossed, (progress,), self.most), below, loss_of(residuals, band.tau)


def loss_of(residuals: Residuals, tau: float) -> float:
    """A batch's weighted sum of check losses."""
    losses = check_loss(residuals.values, tau)
    if residuals.frame.weights is not None:
        losses *= residuals.frame.weights
    return float(losses.sum() if residuals.frame.keep.all() else losses[residuals.frame.keep].sum())


def check_all(
    trials: Sequence[Trial], mean_weight: float, first: Residuals
) -> tuple[tuple[Crossed, int, float], ...]:
    """`first` are the residuals of the first trial."""
    return tuple(
        trial.check(mean_weight, trial.predictor.residuals(first.matrix) if k else first)
        for k, trial in enumerate(trials)
    )


def losses(taus: Sequence[float], residuals: Residuals) -> tuple[float, ...]:
    """The loss of one fit at each τ."""
    return tuple(loss_of(residuals, tau) for tau in taus)


def everything(mean_weight: float, residuals: Residuals) -> list[Rows]:
    """All of a batch's rows."""
    return [Rows.of(residuals, np.flatnonzero(residuals.counted), mean_weight)]
