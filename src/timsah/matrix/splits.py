"""The Gram matrices of each fold's training rows and held-out rows, from one pass.

The pass sums each fold apart, and a training set's sums are the total less its fold's. Where the
folds' sums would not fit in memory together, they are taken a few at a time, in further passes.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from timsah.base import limits
from timsah.base.errors import TimsahError
from timsah.design.folding import Folding, RandomFolds, too_many_folds
from timsah.design.frame import observations
from timsah.design.layout import ONES_COLUMN, Layout
from timsah.design.spec import ModelSpec
from timsah.expressions.learners import Learnt
from timsah.matrix.gram import Gram
from timsah.matrix.model import Model, finished, laid_out
from timsah.matrix.sufficient import SufficientStats, merge, summarise, summarise_frame
from timsah.numerics.sums import CrossProducts
from timsah.sources.columns import positions, strings
from timsah.sources.source import Batch, Request, Source

MOST_ENTRIES = 1 << 24  # in the sums of all the folds that one pass takes


class _TooManyError(Exception):
    """The folds' sums do not fit together."""


def _room(layout: Layout) -> int:
    return max(1, MOST_ENTRIES // len(layout.products) ** 2)


def _summarised(
    layout: Layout, folding: Folding, only: list[str] | None, steady: bool, batch: Batch
) -> SufficientStats:
    frame, labels = observations(layout, batch), folding.labels(batch)
    if labels.codes.min(initial=0) < 0:
        folding.require(frame.complete().keep & (labels.codes < 0))
    codes, names = labels.codes, labels.levels.to_list() if only is None else only
    if only is not None:
        codes = labels.lookup(positions(labels.levels, strings(only)), -1)
        frame = frame.without(codes < 0)
    elif len(names) > _room(layout):
        raise _TooManyError
    return summarise_frame(frame, steady, (codes, names))


def _merged(layout: Layout, a: SufficientStats, b: SufficientStats) -> SufficientStats:
    if len({*a.sums.folds, *b.sums.folds}) > _room(layout):
        raise _TooManyError
    return merge(layout, a, b)


def _listed(layout: Layout, folding: Folding, batch: Batch) -> set[str]:
    keep, labels = observations(layout, batch).complete().keep, folding.labels(batch)
    folding.require(keep & (labels.codes < 0))
    return set(labels.levels.gather(np.unique(labels.codes[keep & (labels.codes >= 0)])))


def _within_limit(a: set[str], b: set[str]) -> set[str]:
    if len(a | b) > limits.FOLDS:
        raise too_many_folds(len(a | b))
    return a | b


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. Its matrices are made when asked for, so that threads share that work."""

    model: Model
    sums: CrossProducts

    def grams(self) -> tuple[Gram, Gram]:
        """Of the other rows; and of the fold's, less the absorbed effects that those give."""
        design = self.model.design
        training = Gram.of(design, self.model.stats.sums.without(self.sums))
        centres = training.absorbed and training.absorbed.filled()
        return training, Gram.of(design, self.sums, centres=centres)


@dataclass(frozen=True, eq=False)
class Splits:
    """A model, and its folds in the order of their names."""

    model: Model
    folding: Folding
    request: Request  # that reads what the folding needs too
    names: list[str]
    _held: Mapping[str, CrossProducts] | None

    def _sums(self, names: list[str]) -> Mapping[str, CrossProducts]:
        if self._held is not None:
            return self._held
        layout, whole = self.model.layout, self.model.stats
        each = functools.partial(_summarised, layout, self.folding, names, True)
        stats: SufficientStats = self.model.rows("Folds").reduce(
            each, functools.partial(merge, layout), self.request
        )
        codes = {f: whole.levels[f].find(levels.names) for f, levels in stats.levels.items()}
        return stats.sums.recoded(codes).rescaled(whole.sums.exponents).folds

    def __iter__(self) -> Iterator[Split]:
        room = _room(self.model.layout)
        for start in range(0, len(self.names), room):
            sums = self._sums(names := self.names[start : start + room])
            yield from (Split(self.model, sums[name]) for name in names if _has_weight(sums[name]))

    def require_two(self) -> None:
        """Refuse folds that cannot cross-validate."""
        asked = self.folding.count if isinstance(self.folding, RandomFolds) else len(self.names)
        if asked > self.model.stats.nobs:
            raise TimsahError(
                f"There are more folds ({asked:,}) than usable rows ({self.model.stats.nobs:,}). "
                "Give folds= a smaller number."
            )
        if len(self.names) < 2:
            raise TimsahError(
                "The fitted rows all lie in one fold, and cross-validation needs at least two. "
                "Give folds= a number, or a column that has several values."
            )


def _has_weight(sums: CrossProducts) -> bool:
    return bool(sums.overall.hi[ONES_COLUMN, ONES_COLUMN] > 0)


def _built(
    spec: ModelSpec, folding: Folding, known: Mapping[str, Learnt] | None, source: Source
) -> Splits:
    layout, source = laid_out(spec, source, known)
    folding, source, request = folding.bound(source, layout.request)
    try:
        each = functools.partial(_summarised, layout, folding, None, source.steady)
        whole = source.reduce(each, functools.partial(_merged, layout), request)
    except _TooManyError:
        listing = functools.partial(_listed, layout, folding)
        names = _within_limit(source.reduce(listing, _within_limit, request), set())
        model = finished(layout, summarise(layout, source), source)
        return Splits(model, folding, request, sorted(names), None)
    model = finished(layout, whole, source)
    held, sums = model.stats.sums.folds, replace(model.stats.sums, folds={})
    model = replace(model, stats=replace(model.stats, sums=sums))
    return Splits(model, folding, request, sorted(n for n in held if _has_weight(held[n])), held)


def splits_of(
    spec: ModelSpec, source: Source, folding: Folding, known: Mapping[str, Learnt] | None = None
) -> Splits:
    """Build a model with its folds. What the formula learns comes from all the rows."""
    return source.attempt(functools.partial(_built, spec, folding, known))
