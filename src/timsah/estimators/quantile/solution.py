"""Exact quantile fits of any number of rows, by Portnoy and Koenker's method.

1. Fit a sample. Its error shows how wide a band about that fit holds the true one.
2. In one pass, take the rows in the band, and sum the others, whose signs are then known.
   If the band's rows are too many, take a sample of them, and go round again with a narrower band.
3. Solve exactly, and check every sign in one more pass. Rows that prove wrong join the band.

A check that finds none proves the minimum, so chance decides only the time. Several τ share passes.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.base.folds import Fold
from timsah.base.progress import progress
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.quantile import bands
from timsah.estimators.quantile.bands import Band, Crossed, Picker, Trial
from timsah.estimators.quantile.program import Outside, check_loss, multipliers, typical_size
from timsah.estimators.quantile.rows import Rows, Solved, solve_rows
from timsah.estimators.quantile.simplex import FAR, not_reached
from timsah.matrix.gram import DATA_ROUNDING, Gram
from timsah.matrix.orthonormal import Orthonormal
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.row_variance import RowVariance
from timsah.matrix.scaling import Coefficients
from timsah.sources.source import data_changed
from timsah.sources.threads import in_order, without_blas_threads

PURPOSE = "A quantile fit"
WHOLE_ROWS = 10_000  # up to which a sample saves nothing
BAND_ENTRIES = 1 << 21  # of X, in one band
HELD_ENTRIES = 1 << 24  # in all the bands that share a pass
_ROWS_PER_COORDINATE = 60  # with fewer, a band's sample would not narrow the band
_MOST_ERRORS = 3.6  # a band's half-width, in standard errors of the fit
_JITTER, _TIE = 1e-5, 1e-11  # as shares of a typical residual
_PULL_ROUNDING = 1e-16  # for each row that is summed
_NEARLY_ALL = 0.7  # a band that needs thinning only to this share is taken whole, sparing a pass
_MOST_STAGES, _MOST_CHECKS = 12, 200


@dataclass(frozen=True, eq=False)
class Minimum:
    """`loss` is the weighted sum of check losses."""

    tau: float
    coefficients: Coefficients
    loss: float
    is_unique: bool


@dataclass(frozen=True, eq=False)
class _Near:
    """A band's rows, and the pull of the others."""

    band: Band
    rows: Rows
    pull: Floats
    below: int  # how many of all the rows were below, which a later pass must confirm
    misses: int = 0  # how often a move that seemed endless crossed no further row


@dataclass(frozen=True, eq=False)
class _Search:
    """What the passes of one model share."""

    start: LeastSquares
    axes: Orthonormal
    together: int = 1  # how many τ share a pass

    @functools.cached_property
    def picker(self) -> Picker:
        model = self.start.model
        unitless = replace(self.start.scaling, response=0)
        inverse = replace(self.start.regression.inverse, scaling=unitless)
        leverage = RowVariance.of(model.design, inverse, None)
        return Picker(leverage, model.gram.weight, model.mean_weight, self.axes.rank)

    @property
    def most_rows(self) -> int:
        """In one band."""
        return max(
            BAND_ENTRIES // self.start.model.gram.width, _ROWS_PER_COORDINATE * self.axes.rank
        )

    @property
    def sample_rows(self) -> int:
        rank = self.axes.rank
        wanted = max((self.start.nobs * rank) ** (2 / 3) / 2, _ROWS_PER_COORDINATE * rank)
        return int(min(wanted, self.most_rows))

    def _scan(self, predictor: LinearPredictor, function: Callable[[Residuals], Any]) -> Any:
        """Every pass asks for the same, so that its batches, and so their jitter, are the same."""
        model = self.start.model
        request = model.request.deriving(self.together)
        return scan(model, predictor, Fold(function), PURPOSE, request)

    def _predictor(self, coefficients: Coefficients) -> LinearPredictor:
        return self.start.predictor.moved_to(coefficients)

    def whole(self, rows: Rows, taus: Sequence[float]) -> list[Minimum]:
        """With all the rows written out."""
        found = []
        for tau in taus:
            solved = solve_rows(self.axes, self.start.coefficients, rows, tau)
            losses = check_loss(rows.at(solved.coefficients).residuals, tau)
            loss = float(losses @ rows.weights) * self.start.model.mean_weight
            found.append(Minimum(tau, solved.coefficients, loss, solved.vertex.is_unique))
        return found

    def _narrowed(self, band: Band, rows: Rows, solved: Solved) -> Band:
        """The band, moved to a sample's fit and cut to the width that its error calls for."""
        count, rank = self.start.nobs, self.axes.rank
        half = band.error * min(_MOST_ERRORS, 2.5 + math.sqrt(rank) / 3)
        half += 4 * rank * rows.counts.mean() / count  # for the extremes, where that is too few
        relative = solved.residuals / (solved.lengths + np.finfo(float).eps)
        edges, inside = [], 1.0
        for side, outer in zip((-1, 1), band.edges, strict=True):
            here = np.flatnonzero(side * relative > 0)
            here = here[np.argsort(side * relative[here])]
            # By weight, unless that would take in far more than the same share of the rows.
            counts = np.cumsum(rows.counts[here])
            reached = np.maximum(np.cumsum(rows.weights[here]), counts / 3)
            last = int(np.searchsorted(reached, half * count))
            edges.append(float(relative[here[last]]) if last < len(here) else outer)
            inside += counts[: last + 1].max(initial=0)
        kept = self.most_rows / inside
        predictor = self._predictor(solved.coefficients)
        narrowed = replace(band, predictor=predictor, edges=(edges[0], edges[1]))
        return replace(narrowed, kept=1.0 if kept > _NEARLY_ALL else kept)

    def _pilot(self, sample: Rows, tau: float) -> Band:
        """The first band."""
        solved = solve_rows(self.axes, self.start.coefficients, sample, tau)
        sizes = np.abs(solved.residuals)
        rounding = 100 * DATA_ROUNDING * np.abs(sample.y) + _TIE * np.abs(solved.vertex.delta).max()
        nearest = np.sort(sizes[sizes > rounding])[: len(sample) // 20]  # most may be far outliers
        spread = 10 * typical_size(nearest) or float(self.start.sigma)
        error = math.sqrt(self.axes.rank * tau * (1 - tau) / len(sample))
        band = Band(tau, self.start.predictor, error, tie=_TIE * spread)
        if np.count_nonzero(sizes <= rounding) > 2 * self.axes.rank + 10:
            band, sample = replace(band, jitter=_JITTER * spread), sample.at(solved.coefficients)
            noise = bands.jitter(np.random.default_rng(0), len(sample), band.jitter)
            sample = replace(sample, y=sample.y + noise, residuals=sample.residuals + noise)
            solved = solve_rows(self.axes, solved.coefficients, sample, tau)
        return self._narrowed(band, sample, solved)

    def _split(self, each: Sequence[Band]) -> list[_Near]:
        taken, below, sums = self._scan(
            each[0].predictor, functools.partial(self.picker.split, each)
        )
        extra = range(len(sums.exponents) - len(each), len(sums.exponents))
        pulls = self.axes.products(Gram.of(self.start.model.design, sums, extra))
        return list(map(_Near, each, (near.rows for near in taken), pulls, below))

    def _pull_of(self, rows: Rows, sides: Floats, tau: float) -> Floats:
        return self.axes.columns(rows.x) @ (multipliers(sides, tau) * rows.weights)

    def _refined(self, near: _Near) -> Band:
        """From a sample of a band. Only the rows that change sides then add to the error."""
        band, rows, base = near.band, near.rows, near.band.predictor.coefficients
        rows = replace(rows, y=rows.y + (rows.residuals - rows.at(base).residuals))  # the jitter
        pull = near.pull - self._pull_of(rows, rows.residuals, band.tau)
        solved = solve_rows(self.axes, base, rows, band.tau, Outside(pull))
        if solved.vertex.basis is None:  # the band missed the fit, so try a wider one
            edges = band.edges[0] * 3, band.edges[1] * 3
            return replace(band, edges=edges, kept=band.kept / 3, error=3 * band.error)
        error = math.sqrt(self.axes.rank * band.error / (band.kept * self.start.nobs))
        return self._narrowed(replace(band, error=error), rows, solved)

    def _bands(self, sample: Rows, taus: Sequence[float]) -> dict[float, _Near]:
        """For each τ, a band whose rows are all at hand."""
        pending = list(in_order(functools.partial(self._pilot, sample), taus))
        found: dict[float, _Near] = {}
        for stage in range(_MOST_STAGES, -1, -1):
            if not pending:
                break
            each = self._split([band if stage else _shrunk(band) for band in pending])
            found |= {near.band.tau: near for near in each if near.band.kept == 1}
            pending = list(in_order(self._refined, (n for n in each if n.band.kept < 1)))
        return found

    def _solved(self, near: _Near) -> Solved:
        band, slack = near.band, _PULL_ROUNDING * self.start.nobs
        outside = Outside(
            near.pull, slack, band.tie / _TIE * FAR**near.misses if near.misses else 0.0
        )
        return solve_rows(
            self.axes, band.predictor.coefficients, near.rows, band.tau, outside, band.tie
        )

    def _widened(self, near: _Near, solved: Solved, crossed: Crossed) -> _Near | None:
        """With the rows that crossed first, or None if the solution stands."""
        wrong, rows = crossed.gathered.rows, near.rows
        new = np.flatnonzero(~np.isin(wrong.positions, rows.positions, assume_unique=True))
        if not len(new):
            return replace(near, misses=near.misses + 1) if solved.vertex.basis is None else None
        first = np.argsort(np.concatenate(crossed.progress)[new])[: crossed.most]
        wrong = wrong.only(new[first])
        pull = self._pull_of(wrong, -wrong.at(solved.coefficients).residuals, near.band.tau)
        return replace(near, rows=Rows.joined([rows, wrong]), pull=near.pull - pull)

    def banded(self, sample: Rows, taus: Sequence[float]) -> list[Minimum]:
        """With only the rows near each fit written out."""
        pending, found = self._bands(sample, taus), dict[float, Minimum]()
        for _ in range(_MOST_CHECKS):
            solutions = list(in_order(self._solved, pending.values()))
            trials = [
                Trial(near.band, self._predictor(solved.coefficients), len(near.rows) + len(sample))
                for near, solved in zip(pending.values(), solutions, strict=True)
            ]
            check = functools.partial(bands.check_all, trials, self.start.model.mean_weight)
            checks = self._scan(trials[0].predictor, check)
            for tau, solved, (crossed, below, loss) in zip(
                list(pending), solutions, checks, strict=True
            ):
                if (near := pending.pop(tau)).below != below:
                    raise data_changed()
                if wider := self._widened(near, solved, crossed):
                    pending[tau] = wider
                else:
                    found[tau] = Minimum(tau, solved.coefficients, loss, solved.vertex.is_unique)
            if not pending:
                return [found[tau] for tau in taus]
        raise not_reached()


def _shrunk(band: Band) -> Band:
    """A band that is narrow enough to take whole. The checks make up for what it misses."""
    return replace(band, edges=(band.edges[0] * band.kept, band.edges[1] * band.kept), kept=1.0)


def minima(start: LeastSquares, taus: Sequence[float]) -> list[Minimum]:
    """For each τ."""
    model = start.model
    if model.gram.width > limits.QUANTILE_COLUMNS:
        raise TimsahError(
            f"rq takes up to {limits.QUANTILE_COLUMNS:,} coefficients, and this model has "
            f"{model.gram.width:,}. Merge rare levels, or use rlm()."
        )
    if start.is_perfect or not start.rank:
        fold = Fold(functools.partial(bands.losses, taus))
        losses = scan(model, start.predictor, fold, PURPOSE)
        return [Minimum(t, start.coefficients, x, True) for t, x in zip(taus, losses, strict=True)]
    search = _Search(start, Orthonormal.of(start.regression))
    is_small = start.nobs <= max(WHOLE_ROWS, 3 * search.sample_rows)
    alone = contextlib.nullcontext() if is_small else without_blas_threads()
    with progress("Fitting quantiles") as report, alone:
        if is_small:
            everything = Fold(functools.partial(bands.everything, model.mean_weight))
            rows = Rows.joined(scan(model, start.predictor, everything, PURPOSE))
            solve, together = functools.partial(search.whole, rows), 1
        else:
            draw = functools.partial(search.picker.sample, search.sample_rows / start.nobs)
            sample = scan(model, start.predictor, Fold(draw), PURPOSE).rows
            held = min(search.most_rows, 4 * search.sample_rows) * model.gram.width
            together = min(max(1, HELD_ENTRIES // held), len(taus))
            solve = functools.partial(replace(search, together=together).banded, sample)
        found: list[Minimum] = []
        for first in range(0, len(taus), together):
            report(first / len(taus) or None)
            found += solve(taus[first : first + together])
    return found
