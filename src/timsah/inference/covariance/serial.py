"""Newey-West and Driscoll-Kraay errors, for errors that are correlated over time.

With L lags, Bartlett's weights give two scores j steps apart the share 1 - j / (L + 1). That is the
share of all windows of L + 1 steps that hold both. So the meat is Σ S S' / (L + 1), where S is each
window's sum of scores, and its cost does not grow with L. Driscoll-Kraay first sums each time's.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError
from timsah.base.folds import Fold
from timsah.design.timeline import Stamps, Timeline
from timsah.inference.covariance.covariance import Label, Sandwiches
from timsah.inference.covariance.equations import Equations
from timsah.matrix.predictor import Residuals
from timsah.matrix.sandwich import Bread, RowScores
from timsah.matrix.scores import Scorer
from timsah.sources.threads import without_blas_threads

_ENTRIES_AT_ONCE = 1 << 16


def default_lags(periods: int) -> int:
    """Newey and West's rule."""
    return math.floor(4 * math.pow(periods / 100, 2 / 9))


def bartlett(scores: Floats, lags: int, positions: Integers | None = None) -> Floats:
    """The meat of scores that have a row for each column, at rising positions or else in a run."""
    width, count = scores.shape
    if positions is None:
        lags, more = min(lags, max(count - 1, 0)), lags
        running = np.zeros((width, count + 2 * lags + 1))
        np.cumsum(scores, axis=1, out=running[:, lags + 1 : count + lags + 1])
        running[:, count + lags + 1 :] = total = running[:, count + lags, None].copy()
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        return np.asarray((sums @ sums.T + (more - lags) * (total @ total.T)) / (more + 1))
    running, found = np.zeros((width, count + 1)), np.zeros((width, width))
    np.cumsum(scores, axis=1, out=running[:, 1:])
    changes = np.sort(np.append(positions, positions + lags + 1))
    changes = changes[np.diff(changes, prepend=-1) > 0]  # np.unique hashes, which is far slower
    for start in range(0, len(changes) - 1, step := _ENTRIES_AT_ONCE // (width + 1) + 1):
        some = changes[start : start + step + 1]
        last, first = (np.searchsorted(positions, some[:-1] - k, "right") for k in (0, lags + 1))
        sums = (running.take(last, axis=1) - running.take(first, axis=1)) * np.sqrt(np.diff(some))
        found += sums @ sums.T
    return found / (lags + 1)


@dataclass(frozen=True, eq=False)
class _Run:
    """The meat of consecutive rows, with the scores at both ends that reach beyond them."""

    lags: int
    meat: Floats
    head: Floats
    tail: Floats
    span: tuple[float, float] | None  # its first and last time, unless it has no rows or no time
    is_in_order: bool

    @classmethod
    def of(cls, scores: RowScores, lags: int, residuals: Residuals) -> "_Run":
        own, times = scores(residuals), Stamps.of(residuals.frame, residuals.counted).times
        span = (times[0], times[-1]) if times is not None and len(times) else None
        ends = own[:, :lags].copy(), own[:, max(own.shape[1] - lags, 0) :].copy()
        is_in_order = times is None or bool((times[1:] > times[:-1]).all())
        return cls(lags, bartlett(own, lags), *ends, span, is_in_order)

    def merge(self, later: "_Run") -> "_Run":
        lags, sides = self.lags, (self.tail, later.head)
        across = bartlett(np.hstack(sides), lags) - sum(bartlett(side, lags) for side in sides)
        head, tail = np.hstack([self.head, later.head]), np.hstack([self.tail, later.tail])
        span, is_in_order = self.span or later.span, self.is_in_order and later.is_in_order
        if self.span and later.span:
            span, is_in_order = (
                (self.span[0], later.span[1]),
                is_in_order and self.span[1] < later.span[0],
            )
        ends = head[:, :lags], tail[:, max(tail.shape[1] - lags, 0) :]
        return _Run(lags, self.meat + later.meat + across, *ends, span, is_in_order)


def _listed(scores: RowScores, residuals: Residuals) -> list[Floats]:
    return [scores(residuals)]


def _stamps(residuals: Residuals) -> list[Stamps]:
    return [Stamps.of(residuals.frame, residuals.counted)]


def _require_room(equations: Equations) -> None:
    model = equations.model
    if model.stats.nobs * (model.gram.width * len(equations.each) + 4) > limits.ORDERED_ENTRIES:
        raise TimsahError(
            f"Putting the rows in order would hold more than {limits.ORDERED_ENTRIES:,} numbers. "
            "One series that is sorted by its time holds none, nor does cluster= on the unit."
        )


def _newey_west(equations: Equations, lags: int | None) -> tuple[list[tuple[Floats, bool]], int]:
    model, parsed = equations.model, equations.model.schema.parsed
    scores = [RowScores.of(model.design, model.gram.absorbed, e.bread) for e in equations.each]
    in_basis, request = (
        [s.forms is not None for s in scores],
        model.request.deriving(model.gram.width),
    )
    if parsed.unit is None:
        lags = default_lags(model.stats.nobs) if lags is None else lags
        runs = equations.scan([Fold(functools.partial(_Run.of, s, lags)) for s in scores], request)
        if runs[0].is_in_order:
            return list(zip((run.meat for run in runs), in_basis, strict=True)), lags
    _require_room(equations)
    folds: list[Fold[Residuals, Any]] = [Fold(functools.partial(_listed, s)) for s in scores]
    *every, stamps = equations.scan([*folds, Fold(_stamps)], request.numbered())
    timeline = Timeline.of(stamps, parsed)
    lags = default_lags(timeline.periods) if lags is None else lags
    positions = None
    if parsed.unit is not None:
        timeline.refuse_packed_dates()
        positions = timeline.positions(lags)
    ordered = (np.hstack(parts).take(timeline.order, axis=1) for parts in every)
    return list(
        zip((bartlett(own, lags, positions) for own in ordered), in_basis, strict=True)
    ), lags


@dataclass(frozen=True, eq=False)
class _ByTime:
    """Each time's sum of scores, in the bread's basis."""

    times: Floats
    totals: Floats

    @classmethod
    def of(cls, scorer: Scorer, bread: Bread, residuals: Residuals) -> "_ByTime":
        stamps = Stamps.of(residuals.frame, counted := residuals.counted)
        assert stamps.times is not None
        times, groups = np.unique(stamps.times), np.zeros(len(counted), np.int32)
        groups[counted] = np.searchsorted(times, stamps.times)
        totals = scorer.totals(residuals, groups, max(len(times), 1))
        return cls(times, bread.in_basis(totals)[:, : len(times)])

    def merge(self, other: "_ByTime") -> "_ByTime":
        times = np.union1d(self.times, other.times)
        totals = np.zeros((len(self.totals), len(times)))
        for part in (self, other):
            totals[:, np.searchsorted(times, part.times)] += part.totals
        return _ByTime(times, totals)


def _driscoll_kraay(
    equations: Equations, lags: int | None
) -> tuple[list[tuple[Floats, bool]], int]:
    model, parsed = equations.model, equations.model.schema.parsed
    scorer, checks = Scorer.of(model.gram.absorbed), parsed.unit is not None
    folds: list[Fold[Residuals, Any]] = [
        Fold(functools.partial(_ByTime.of, scorer, each.bread)) for each in equations.each
    ]
    found = equations.scan(folds + [Fold(_stamps)] * checks, model.request.numbered())
    if checks:
        Timeline.of(found[-1], parsed)  # which refuses a repeated time
    if (periods := len(found[0].times)) < 2:
        raise TimsahError("Driscoll-Kraay errors need several times, and there is one. Use HC1.")
    lags = default_lags(periods) if lags is None else lags
    return [(bartlett(each.totals, lags), True) for each in found[: len(folds)]], lags


def serial_label(kind: str, lags: int, is_default: bool) -> Label:
    """Of NW or DK."""
    return Label(kind.lower(), {"kind": kind, "lags": lags, "is_default": is_default})


def serial(equations: Equations, kind: str, lags: int | None) -> Sandwiches:
    """Times n / (n - k)."""
    model = equations.model
    if kind == "DK" and model.spec.time is None:
        raise TimsahError(
            "vcov='DK' sums the rows of each time. Name its column, as in time='year'."
        )
    if lags is not None and lags >= model.stats.nobs:
        raise TimsahError(f"lags must be fewer than the {model.stats.nobs:,} rows. Leave it out.")
    with without_blas_threads():
        meats, used = (_newey_west if kind == "NW" else _driscoll_kraay)(equations, lags)
    found = [
        each.bread.around_plain(
            meat, model.stats.nobs / each.df_residual if each.df_residual > 0 else np.nan, in_basis
        )
        for each, (meat, in_basis) in zip(equations.each, meats, strict=True)
    ]
    return found, serial_label(kind, used, lags is None)
