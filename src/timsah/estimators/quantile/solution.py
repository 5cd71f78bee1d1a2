"""Exact quantile fits of any number of rows, by Portnoy and Koenker's method.

1. Fit a sample. Its error shows how wide a band about that fit holds the true one.
2. In one pass, take the rows in the band, and sum the others, whose signs are then known.
   If the band's rows are too many, take a sample of them, and go round again with a narrower band.
3. Solve exactly, and check every sign in one more pass. Rows that prove wrong join the band.

A check that finds none proves the minimum, so chance decides only the time. Several τ share passes.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.base.folds import Fold
from timsah.base.progress import progress
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.quantile import bands
from timsah.estimators.quantile.bands import Band, Picker, Trial
from timsah.estimators.quantile.program import check_loss, multipliers, typical_size
from timsah.estimators.quantile.rows import Rows, Solved, solve_rows
from timsah.matrix.gram import DATA_ROUNDING, Gram
from timsah.matrix.orthonormal import Orthonormal
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor
from timsah.matrix.row_variance import RowVariance
from timsah.matrix.scaling import Coefficients
from timsah.sources.source import Request
from timsah.sources.threads import in_order

PURPOSE = "A quantile fit"
WHOLE_ROWS = 10_000  # up to which a sample saves nothing
BAND_ENTRIES = 1 << 21  # of X, in one band
HELD_ENTRIES = 1 << 24  # in all the bands that share a pass
_ROWS_PER_COORDINATE = 60  # with fewer, a band's sample would not narrow the band
_MOST_ERRORS = 3.6  # a band's half-width, in standard errors of the fit
_JITTER, _TIE = 1e-5, 1e-11  # as shares of a typical residual
_PULL_ROUNDING = 1e-16  # for each row that is summed
_MOST_STAGES, _MOST_CHECKS = 12, 200


@dataclass(frozen=True, eq=False)
class Minimum:
    """`loss` is the weighted sum of check losses."""

    tau: float
    coefficients: Coefficients
    loss: float
    is_unique: bool


@dataclass(frozen=True, eq=False)
class _Search:
    """What the passes of one model share."""

    start: LeastSquares
    axes: Orthonormal

    @functools.cached_property
    def mean_weight(self) -> float:
        return float(self.start.model.gram.weight / self.start.nobs)

    @functools.cached_property
    def picker(self) -> Picker:
        model = self.start.model
        inverse = self.start.regression.inverse.times(self.start.scaling.scaled(1.0) ** 2)
        leverage = RowVariance.of(model.design, inverse, None)
        return Picker(leverage, model.gram.weight, self.mean_weight, self.axes.rank)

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

    def _request(self, count: int) -> Request:
        request = self.start.model.request
        return replace(request, derived=request.derived + count)

    def _predictor(self, coefficients: Coefficients) -> LinearPredictor:
        return self.start.predictor.moved_to(coefficients)

    def whole(self, rows: Rows, taus: Sequence[float]) -> list[Minimum]:
        """With all the rows written out."""
        found = []
        for tau in taus:
            solved = solve_rows(self.axes, self.start.coefficients, rows, tau)
            losses = check_loss(rows.at(solved.coefficients).residuals, tau)
            loss = float(losses @ rows.weights) * self.mean_weight
            found.append(Minimum(tau, solved.coefficients, loss, solved.vertex.is_unique))
        return found

    def _narrowed(self, band: Band, rows: Rows, solved: Solved, error: float) -> tuple[Band, float]:
        """The band about a sample's fit, whose rank has this standard error at a typical row."""
        count, rank = self.start.nobs, self.axes.rank
        half = error * min(_MOST_ERRORS, 2.5 + math.sqrt(rank) / 3) + 4 * rank / len(rows) * (
            rows.weights.sum() / count
        )
        relative = solved.residuals / (solved.lengths + np.finfo(float).eps)
        edges, share = [], 0.0
        for side, outer in zip((-1, 1), band.edges, strict=True):
            here = np.flatnonzero(side * relative > 0)
            here = here[np.argsort(side * relative[here])]
            shares = np.cumsum(rows.weights[here]) / count
            last = int(np.searchsorted(shares, half))
            edges.append(float(relative[here[last]]) if last < len(here) else outer)
            share += half if last < len(here) or not len(here) else shares[-1]
        kept = self.most_rows / (share * count)
        predictor = self._predictor(solved.coefficients)
        narrowed = replace(band, predictor=predictor, edges=(edges[0], edges[1]))
        return replace(narrowed, kept=1.0 if kept > 0.7 else kept), error

    def _pilot(self, sample: Rows, tau: float) -> tuple[Band, float]:
        """The first band, and the error of its fit."""
        solved = solve_rows(self.axes, self.start.coefficients, sample, tau)
        sizes = np.abs(solved.residuals)
        rounding = 100 * DATA_ROUNDING * np.abs(sample.y) + _TIE * np.abs(solved.vertex.delta).max()
        spread = typical_size(sizes * (sizes > rounding)) or float(self.start.sigma)
        band = Band(tau, self.start.predictor, tie=_TIE * spread)
        if np.count_nonzero(sizes <= rounding) > 2 * self.axes.rank + 10:
            band, sample = replace(band, jitter=_JITTER * spread), sample.at(solved.coefficients)
            noise = bands.jitter(np.random.default_rng(0), len(sample), band.jitter)
            sample = replace(sample, y=sample.y + noise, residuals=sample.residuals + noise)
            solved = solve_rows(self.axes, solved.coefficients, sample, tau)
        error = math.sqrt(self.axes.rank * tau * (1 - tau) / len(sample))
        return self._narrowed(band, sample, solved, error)

    def _split(self, each: Sequence[Band]) -> list[tuple[Rows, Floats]]:
        """Each band's rows and pull."""
        model, fold = self.start.model, Fold(functools.partial(self.picker.split, each))
        taken, sums = scan(model, each[0].predictor, fold, PURPOSE, self._request(len(each)))
        extra = range(len(sums.exponents) - len(each), len(sums.exponents))
        pulls = self.axes.products(Gram.of(model.design, sums, extra))
        return [(near.rows, pull) for near, pull in zip(taken, pulls, strict=True)]

    def _refined(self, band: Band, error: float, rows: Rows, pull: Floats) -> tuple[Band, float]:
        """From a sample of a band. Only the rows that change sides then add to the error."""
        base = band.predictor.coefficients
        rows = replace(rows, y=rows.y + (rows.residuals - rows.at(base).residuals))  # the jitter
        own = self.axes.columns(rows.x) @ (multipliers(rows.residuals, band.tau) * rows.weights)
        solved = solve_rows(self.axes, base, rows, band.tau, pull - own)
        if solved.vertex.basis is None:  # the band missed the fit, so try a wider one
            edges = band.edges[0] * 3, band.edges[1] * 3
            return replace(band, edges=edges, kept=band.kept / 3), 3 * error
        error = math.sqrt(self.axes.rank * error / (band.kept * self.start.nobs))
        return self._narrowed(band, rows, solved, error)

    def _bands(self, sample: Rows, taus: Sequence[float]) -> list[tuple[Band, Rows, Floats]]:
        """For each τ, a band whose rows are all at hand, with the pull of the others."""
        pending = dict(enumerate(in_order(functools.partial(self._pilot, sample), taus)))
        found: dict[int, tuple[Band, Rows, Floats]] = {}
        for stage in range(_MOST_STAGES, -1, -1):
            each = [band if stage else _shrunk(band) for band, _ in pending.values()]
            for k, band, (rows, pull) in zip(list(pending), each, self._split(each), strict=True):
                _, error = pending.pop(k)
                if band.kept < 1:
                    pending[k] = self._refined(band, error, rows, pull)
                else:
                    found[k] = band, rows, pull
            if not pending:
                break
        return [found[k] for k in range(len(taus))]

    def _solved(self, near: tuple[Band, Rows, Floats]) -> Solved:
        (band, rows, pull), slack = near, _PULL_ROUNDING * self.start.nobs
        base = band.predictor.coefficients
        return solve_rows(self.axes, base, rows, band.tau, pull, band.tie, slack)

    def banded(self, sample: Rows, taus: Sequence[float]) -> list[Minimum]:
        """With only the rows near each fit written out."""
        pending, found = dict(enumerate(self._bands(sample, taus))), dict[int, Minimum]()
        for _ in range(_MOST_CHECKS):
            solutions = list(in_order(self._solved, pending.values()))
            trials = [
                Trial(band, self._predictor(solved.coefficients), len(rows) + self.sample_rows)
                for (band, rows, _), solved in zip(pending.values(), solutions, strict=True)
            ]
            fold = Fold(functools.partial(bands.check_all, trials, self.mean_weight))
            checks = scan(self.start.model, trials[0].predictor, fold, PURPOSE)
            for k, solved, (crossed, loss) in zip(list(pending), solutions, checks, strict=True):
                band, rows, pull = pending.pop(k)
                wrong, progress = crossed.gathered.rows, np.concatenate(crossed.progress)
                new = np.flatnonzero(~np.isin(wrong.positions, rows.positions))
                if len(new):
                    wrong = wrong.only(
                        new[np.argsort(progress[new])[: len(rows) + self.sample_rows]]
                    )
                    # A row that has crossed was on the other side of where it is now.
                    sides = -wrong.at(solved.coefficients).residuals
                    own = self.axes.columns(wrong.x) @ (
                        multipliers(sides, band.tau) * wrong.weights
                    )
                    pending[k] = band, Rows.joined([rows, wrong]), pull - own
                elif solved.vertex.basis is None:
                    raise _unsettled()
                else:
                    found[k] = Minimum(band.tau, solved.coefficients, loss, solved.vertex.is_unique)
            if not pending:
                return [found[k] for k in range(len(taus))]
        raise _unsettled()


def _shrunk(band: Band) -> Band:
    """A band that is narrow enough to take whole. The checks make up for what it misses."""
    return replace(band, edges=(band.edges[0] * band.kept, band.edges[1] * band.kept), kept=1.0)


def _unsettled() -> TimsahError:
    return TimsahError(
        "The quantile fit did not reach its minimum. If the data's rows come in another order on "
        "each reading, fit a collected table; otherwise drop a term, or merge rare levels."
    )


def minima(start: LeastSquares, taus: Sequence[float]) -> list[Minimum]:
    """For each τ."""
    search, model = _Search(start, Orthonormal.of(start.regression)), start.model
    if model.gram.width > limits.QUANTILE_COLUMNS:
        raise TimsahError(
            f"rq takes up to {limits.QUANTILE_COLUMNS:,} coefficients, and this model has "
            f"{model.gram.width:,}. Merge rare levels, or use rlm()."
        )
    if start.is_exact or not start.rank:
        fold = Fold(functools.partial(bands.losses, taus))
        losses = scan(model, start.predictor, fold, PURPOSE)
        return [Minimum(t, start.coefficients, x, True) for t, x in zip(taus, losses, strict=True)]
    with progress("Fitting quantiles") as report:
        if start.nobs <= max(WHOLE_ROWS, 3 * search.sample_rows):
            everything = Fold(functools.partial(bands.everything, search.mean_weight))
            rows = Rows.joined(scan(model, start.predictor, everything, PURPOSE))
            solve, together = functools.partial(search.whole, rows), 1
        else:
            draw = functools.partial(search.picker.sample, search.sample_rows / start.nobs)
            sample = scan(model, start.predictor, Fold(draw), PURPOSE).rows
            held = min(search.most_rows, 4 * search.sample_rows) * model.gram.width
            solve, together = functools.partial(search.banded, sample), max(1, HELD_ENTRIES // held)
        found: list[Minimum] = []
        for first in range(0, len(taus), together):
            report(first / len(taus) or None)
            found += solve(taus[first : first + together])
    return found
