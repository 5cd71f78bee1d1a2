"""The first pass: sufficient statistics of the rows, whose size does not grow with them.

They are the cross-products of the numeric columns, in all and by level, and they merge exactly.
So batches, threads, files and workers all give the fit of the whole.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.base.errors import TimsahError
from timsah.base.folds import Pile, merged
from timsah.design.accidents import bare_text, refuse_accident, refuse_instrument
from timsah.design.design import by_size
from timsah.design.frame import ModelFrame, observations
from timsah.design.layout import (
    ONES_COLUMN,
    RESPONSE,
    RESPONSE_COLUMN,
    Factors,
    Layout,
    Product,
    require_width,
)
from timsah.design.levels import Levels, united_levels
from timsah.matrix.inputs import Inputs
from timsah.numerics.products import Rows
from timsah.numerics.sparse import sparse_products
from timsah.numerics.sums import CellSums, CrossProducts, InfiniteColumnError, sum_folds, sum_rows
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.source import Batch, Request, Source

SAME_SUMS = 1e-14  # sums of the same rows agree to float64's last digits, in any order
_COUNT_AND_LOG = np.array([[0, 0], [0, 1]], np.int64)


def are_alike(a: Floats, b: Floats) -> bool:
    """Whether two tables of cross-products are of the same rows."""
    norms = np.sqrt(a.diagonal())
    return not (np.abs(a - b) > SAME_SUMS * np.outer(norms, norms)).any()


@dataclass(frozen=True, eq=False)
class SufficientStats:
    """Cross-products, with the names of the levels that index them and the counts of rows."""

    sums: CrossProducts
    levels: dict[str, Levels]
    rows: int
    missing: int
    kept: int  # rows in the fit, with those of weight 0
    nobs: int
    log_weights: float
    inputs: Inputs
    # For weighted fits by group: each group's count of rows and sum of log weights.
    tallies: CrossProducts | None = None
    undefined: frozenset[str] = frozenset()  # expressions that made NaN from numbers
    order: Fingerprint | None = None  # of the response, where the source may reorder its rows

    def recoded(
        self, levels: dict[str, Levels], codes: Mapping[str, Integers]
    ) -> "SufficientStats":
        """With other levels, given each old level's new code."""
        tallies = self.tallies and self.tallies.recoded(codes)
        return replace(self, sums=self.sums.recoded(codes), levels=levels, tallies=tallies)

    @property
    def size(self) -> int:
        """How many numbers it holds by level."""
        return self.sums.size

    @classmethod
    def joined(cls, parts: Sequence["SufficientStats"]) -> "SufficientStats":
        """The statistics of the rows of all. Levels are matched by name."""
        united = {f: united_levels([part.levels[f] for part in parts]) for f in parts[0].levels}
        levels = {factor: found for factor, (found, _) in united.items()}
        parts = [parts[0]] + [
            part.recoded(levels, {f: codes[k] for f, (_, codes) in united.items()})
            for k, part in enumerate(parts[1:], 1)
        ]
        rest = (
            (p.rows, p.missing, p.kept, p.nobs, p.log_weights, p.inputs, p.tallies) for p in parts
        )
        orders = [part.order for part in parts]
        return cls(
            CrossProducts.joined([part.sums for part in parts]),
            levels,
            *functools.reduce(merged, rest),
            undefined=frozenset[str]().union(*(part.undefined for part in parts)),
            order=functools.reduce(merged, orders) if all(orders) else None,
        )

    def like(self, whole: "SufficientStats") -> "SufficientStats":
        """On the levels and the scale of some statistics that include these."""
        codes = {f: whole.levels[f].find(levels.names) for f, levels in self.levels.items()}
        recoded = self.recoded(whole.levels, codes)
        return replace(recoded, sums=recoded.sums.rescaled(whole.sums.exponents))

    def response_moments(self) -> Floats:
        """The cross-products of ones and y, in the user's units.

        They tell two sets of rows apart.
        """
        chosen = np.array([ONES_COLUMN, RESPONSE_COLUMN])
        exponents = self.sums.exponents[chosen]
        return self.sums.between(chosen, chosen).shifted(exponents[:, None] + exponents).hi

    def has_the_rows_of(self, other: "SufficientStats") -> bool:
        """As far as their count and their sums can tell. Both must be of one layout."""
        each = np.arange(len(self.sums.exponents))
        a, b = (s.sums.rescaled(other.sums.exponents).between(each, each).hi for s in (self, other))
        return self.nobs == other.nobs and are_alike(a, b)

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

    def settled(self, layout: Layout) -> "SufficientStats":
        """Without unused levels, and with the others in R's order wherever the order matters."""
        if not self.levels:
            return self
        present = {factor: self.present(factor) for factor in self.levels}
        largest = by_size(layout, {f: len(p) for f, p in present.items()})[:1]
        levels, codes = {}, {}
        for factor, old in self.levels.items():
            used = present[factor]
            if layout.schema.all_shapes.get(factor, ()) is None or factor not in largest:
                used = old.order(used)
            levels[factor], codes[factor] = old.only(used), np.full(len(old), -1, np.int32)
            codes[factor][used] = np.arange(len(used))
        return self.recoded(levels, codes)

    def restricted(
        self, whole: Layout, part: Layout, response: Product = RESPONSE
    ) -> "SufficientStats":
        """Those of a smaller model on the same rows; a KeyError if they are not among these."""
        old = np.array([whole.products[response if p == RESPONSE else p] for p in part.products])
        by_cell = {}
        for factors, pairs in part.tables().items():
            table = self.sums.by_cell[factors]
            by_cell[factors] = CellSums(table.cells, pairs, table.of(*old[pairs].T))
        sums = CrossProducts(self.sums.exponents[old], self.sums.between(old, old), by_cell)
        levels = {f: self.levels[f] for f in part.factors}
        inputs = self.inputs.only(tuple(part.schema.numeric_inputs))
        return replace(self, sums=sums, levels=levels, inputs=inputs)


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
    require_width(layout.wide or layout.pieces, counts)


def _require_batch_width(frame: ModelFrame) -> None:
    """Levels that no kept row has do not count, but finding them is worth it only in doubt."""
    try:
        require_levels(frame.layout, {f: len(v.levels) for f, v in frame.factors.items()})
    except TimsahError:
        frame = frame.complete()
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


def _tallies(frame: ModelFrame, keep: Mask, by: Factors, weights: Floats) -> CrossProducts:
    positive = keep & (weights > 0)
    columns = [frame.columns[ONES_COLUMN], np.log(np.where(positive, weights, 1.0))]
    codes = {f: (frame.factors[f].codes, len(frame.factors[f].levels)) for f in by}
    return sum_rows(
        Rows(columns, np.zeros(2, np.int32), None, positive), codes, {by: _COUNT_AND_LOG}
    )


def summarise_batch(layout: Layout, steady: bool, batch: Batch) -> SufficientStats:
    """The statistics of one batch. Unless its source is `steady`, its order is noted."""
    return summarise_frame(observations(layout, batch), steady)


def summarise_frame(
    frame: ModelFrame, steady: bool, folds: tuple[Integers, Sequence[str]] | None = None
) -> SufficientStats:
    """The same, of its variables. `folds` are each row's code, and their names."""
    layout = frame.layout
    if frame.factors:
        _require_batch_width(frame)
    keep = frame.keep.copy()  # the kernel clears it where it meets a NaN, which spares a pass
    rows = Rows(frame.columns, np.zeros(len(frame.columns), np.int32), frame.weights, keep)
    codes = {f: (labels.codes, len(labels.levels)) for f, labels in frame.factors.items()}
    try:
        wanted = layout.tables()
        sums = sum_folds(rows, codes, wanted, *folds) if folds else sum_rows(rows, codes, wanted)
    except InfiniteColumnError as error:
        raise frame.infinity(*error.args) from None
    nobs = kept = int(np.count_nonzero(keep))
    log_weights, tallies, counted = 0.0, None, keep
    if (weights := frame.weights) is not None:
        tallies = _tallies(frame, keep, layout.by, weights) if layout.by else None
        if kept < frame.size or weights.min(initial=1) == 0:
            weights = weights[counted := keep & (weights > 0)]
        nobs, log_weights = len(weights), _sum_of_logs(weights)
    levels = {f: Levels(labels.levels, labels.style) for f, labels in frame.factors.items()}
    counts = frame.size, frame.size - frame.outside - kept, kept, nobs
    order = None if steady else Fingerprint.of(frame.response)
    undefined, inputs = frozenset(frame.scope.undefined), Inputs.of(frame, counted, nobs, sums)
    return SufficientStats(sums, levels, *counts, log_weights, inputs, tallies, undefined, order)


def _not_too_wide(layout: Layout, stats: SufficientStats) -> SufficientStats:
    if factors := {factor for piece in layout.wide or layout.pieces for factor in piece.factors}:
        require_levels(layout, {factor: len(stats.present(factor)) for factor in factors})
    return stats


def merge(layout: Layout, left: SufficientStats, right: SufficientStats) -> SufficientStats:
    """Merge, and stop as soon as the levels seen make the model too wide."""
    return _not_too_wide(layout, SufficientStats.joined([left, right]))


def _piled(layout: Layout, steady: bool, batch: Batch) -> Pile[SufficientStats]:
    return Pile((summarise_batch(layout, steady, batch),))


def _merge_piles(
    layout: Layout, left: Pile[SufficientStats], right: Pile[SufficientStats]
) -> Pile[SufficientStats]:
    if len((both := left.merge(right)).parts) == 1:
        _not_too_wide(layout, both.whole)
    return both


def summarise(layout: Layout, source: Source, request: Request | None = None) -> SufficientStats:
    """One pass over all the rows. Others than the fit's come with their own request."""
    pile = source.reduce(
        functools.partial(_piled, layout, source.steady),
        functools.partial(_merge_piles, layout),
        request or layout.request,
    )
    return _not_too_wide(layout, pile.whole) if len(pile.parts) > 1 else pile.whole


def refuse_accidents(layout: Layout, stats: SufficientStats, where: str) -> None:
    """Refuse settled statistics that have a factor only by accident."""
    for factor, levels in stats.levels.items():
        if column := bare_text(layout, factor, levels.style):
            shares = stats.weights_by_level(factor)
            refuse_accident(column, levels.names, shares, stats.kept, where)
    for node in layout.schema.formula.absorbed:
        refuse_instrument(node, stats.levels[node.text].names, stats.kept)


def summarise_sparse(layout: Layout, rows: Any, weights: Floats) -> SufficientStats:
    """Of a SciPy matrix of compressed rows, which has the layout's numeric columns in order.

    Its values and weights must be finite, and their products well within float64's range.
    """
    count, width = rows.shape
    products = sparse_products(rows.indptr, rows.indices, rows.data, weights, width)
    sums, counted = CrossProducts(np.zeros(width, np.int32), products, {}), weights[weights > 0]
    inputs = Inputs.from_sums(layout, sums, count)
    return SufficientStats(sums, {}, count, 0, count, len(counted), _sum_of_logs(counted), inputs)
