"""The mergeable summary of some rows, from which the whole fit follows."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from timsah.arrays import Floats, Integers
from timsah.design.coding import largest_absorbed
from timsah.design.frame import Frame, observations
from timsah.design.layout import ONES_COLUMN, RESPONSE_COLUMN, Factors, Layout, require_width
from timsah.design.levels import Levels
from timsah.errors import TimsahError
from timsah.fitting.accidents import bare_text, refuse_accident
from timsah.numerics.products import Rows
from timsah.numerics.sums import CellSums, InfiniteColumnError, Sums, sum_rows
from timsah.sources.columns import united
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.source import Batch, Request, Source

_COUNT_AND_LOG = np.array([[0, 0], [0, 1]], np.int64)


@dataclass(frozen=True, eq=False)
class Summary:
    """Cross-products, with the names of the levels that index them and the counts of rows."""

    sums: Sums
    levels: dict[str, Levels]
    rows: int
    missing: int
    kept: int  # rows in the fit, with those of weight 0
    nobs: int
    log_weights: float
    # For weighted fits by group: each group's count of rows and sum of log weights.
    tallies: Sums | None = None
    undefined: frozenset[str] = frozenset()  # expressions that made NaN from numbers
    order: Fingerprint | None = None  # of the response, where the source may reorder its rows

    def recoded(self, levels: dict[str, Levels], codes: Mapping[str, Integers]) -> "Summary":
        """With other levels, given each old level's new code."""
        tallies = self.tallies and self.tallies.recoded(codes)
        return replace(self, sums=self.sums.recoded(codes), levels=levels, tallies=tallies)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of the rows of both. Levels are matched by name."""
        levels, codes = {}, {}
        for factor, mine in self.levels.items():
            names, codes[factor] = united(mine.names, other.levels[factor].names)
            levels[factor] = Levels(names, mine.style if len(mine) else other.levels[factor].style)
        other = other.recoded(levels, codes)
        return Summary(
            self.sums.merge(other.sums),
            levels,
            self.rows + other.rows,
            self.missing + other.missing,
            self.kept + other.kept,
            self.nobs + other.nobs,
            self.log_weights + other.log_weights,
            self.tallies and other.tallies and self.tallies.merge(other.tallies),
            self.undefined | other.undefined,
            self.order and other.order and self.order.merge(other.order),
        )

    def present(self, factor: str) -> Integers:
        """The codes of the levels that some kept row has."""
        key = min((key for key in self.sums.by_cell if factor in key), key=len)
        seen = np.zeros(len(self.levels[factor]), bool)
        seen[self.sums.by_cell[key].cells[key.index(factor)]] = True
        return np.flatnonzero(seen)

    def weights_by_level(self, factor: str) -> Floats:
        """Each level's share of the rows, in some unit."""
        key = min((key for key in self.sums.by_cell if factor in key), key=len)
        table = self.sums.by_cell[key]
        codes, count = table.cells[key.index(factor)], len(self.levels[factor])
        return np.asarray(np.bincount(codes, table.sums.hi[:, 0], count), np.float64)

    def settled(self, layout: Layout) -> "Summary":
        """Without unused levels, and with the others in R's order wherever the order matters."""
        if not self.levels:
            return self
        present = {factor: self.present(factor) for factor in self.levels}
        absorbed, _ = largest_absorbed(layout, {f: len(p) for f, p in present.items()})
        levels, codes = {}, {}
        for factor, old in self.levels.items():
            used = present[factor]
            if layout.recipe.shapes.get(factor, ()) is None or factor != absorbed:
                used = old.order(used)
            levels[factor], codes[factor] = old.only(used), np.full(len(old), -1, np.int32)
            codes[factor][used] = np.arange(len(used))
        return self.recoded(levels, codes)

    def restricted(self, whole: Layout, part: Layout) -> "Summary":
        """The summary of a smaller model on the same rows; a KeyError if it is not in this one."""
        old = np.array([whole.products[product] for product in part.products])
        by_cell = {}
        for factors, pairs in part.wanted.items():
            table = self.sums.by_cell[factors]
            by_cell[factors] = CellSums(table.cells, pairs, table.of(*old[pairs].T))
        sums = Sums(self.sums.exponents[old], self.sums.between(old, old), by_cell)
        return replace(self, sums=sums, levels={f: self.levels[f] for f in part.factors})


def _sum_of_logs(weights: Floats) -> float:
    """Takes the logarithm of products of eight, which costs less than one for each weight."""
    whole = len(weights) // 8 * 8
    try:
        with np.errstate(over="raise", under="raise"):
            products = weights[:whole].reshape(8, -1).prod(axis=0)
    except FloatingPointError:
        return float(np.log(weights).sum())
    return float(np.log(products).sum() + np.log(weights[whole:]).sum())


def require_levels(layout: Layout, counts: dict[str, int]) -> None:
    """Refuse factors with so many levels that the design would be too wide."""
    require_width(largest_absorbed(layout, counts)[1] + layout.pieces, counts)


def _require_batch_width(frame: Frame) -> None:
    """Levels that no kept row has do not count, but finding them is worth it only in doubt."""
    try:
        require_levels(frame.layout, {f: len(v.levels) for f, v in frame.factors.items()})
    except TimsahError:
        frame.leave_out_missing()
        used = {f: np.bincount(v.codes[frame.keep]) for f, v in frame.factors.items()}
    else:
        return
    try:
        require_levels(frame.layout, {f: int(np.count_nonzero(n)) for f, n in used.items()})
    except TimsahError:
        for factor, labels in frame.factors.items():
            if column := bare_text(frame.layout, factor, labels.style):
                present, rows = np.flatnonzero(used[factor]), int(used[factor].sum())
                names, shares = (
                    labels.levels.gather(present),
                    used[factor][present].astype(np.float64),
                )
                refuse_accident(column, names, shares, rows, "The data")
        raise


def _tallies(frame: Frame, by: Factors, weights: Floats) -> Sums:
    positive = frame.keep & (weights > 0)
    columns = [frame.columns[ONES_COLUMN], np.log(np.where(positive, weights, 1.0))]
    codes = {f: (frame.factors[f].codes, len(frame.factors[f].levels)) for f in by}
    return sum_rows(
        Rows(columns, np.zeros(2, np.int32), None, positive), codes, {by: _COUNT_AND_LOG}
    )


def summarise_batch(layout: Layout, steady: bool, batch: Batch) -> Summary:
    """The summary of one batch. Unless its source is `steady`, its order is noted."""
    frame = observations(layout, batch)
    if frame.factors:
        _require_batch_width(frame)
    rows = Rows(frame.columns, np.zeros(len(frame.columns), np.int32), frame.weights, frame.keep)
    codes = {f: (labels.codes, len(labels.levels)) for f, labels in frame.factors.items()}
    try:
        sums = sum_rows(rows, codes, layout.wanted)
    except InfiniteColumnError as error:
        raise frame.infinity(*error.args) from None
    nobs = kept = int(np.count_nonzero(frame.keep))
    log_weights, tallies = 0.0, None
    if (weights := frame.weights) is not None:
        tallies = _tallies(frame, layout.by, weights) if layout.by else None
        if kept < frame.size or weights.min(initial=1) == 0:
            weights = weights[frame.keep & (weights > 0)]
        nobs, log_weights = len(weights), _sum_of_logs(weights)
    levels = {f: Levels(labels.levels, labels.style) for f, labels in frame.factors.items()}
    counts = frame.size, frame.size - frame.outside - kept, kept, nobs
    order = None if steady else Fingerprint.of(frame.columns[RESPONSE_COLUMN])
    undefined = frozenset(frame.scope.undefined)
    return Summary(sums, levels, *counts, log_weights, tallies, undefined, order)


def merge(layout: Layout, left: Summary, right: Summary) -> Summary:
    """Merge, and stop as soon as the levels seen make the model too wide."""
    both = left.merge(right)
    if both.levels:
        require_levels(layout, {factor: len(both.present(factor)) for factor in both.levels})
    return both


def summarise(layout: Layout, source: Source, request: Request | None = None) -> Summary:
    """One pass over all the rows. Others than the fit's come with their own request."""
    return source.reduce(
        functools.partial(summarise_batch, layout, source.steady),
        lambda left, right: merge(layout, left, right),
        request or layout.request,
    )


def refuse_accidents(layout: Layout, summary: Summary, where: str) -> None:
    """Refuse a settled summary that has a factor only by accident."""
    for factor, levels in summary.levels.items():
        if column := bare_text(layout, factor, levels.style):
            shares = summary.weights_by_level(factor)
            refuse_accident(column, levels.names, shares, summary.kept, where)
