"""Which fold each row is held out in: by chance, by a column, or one fold for each of some rows."""

import numbers
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.base import limits
from timsah.base.arrays import Integers, Mask
from timsah.base.errors import TimsahError, require_count, shorten
from timsah.design.grouping import Grouping
from timsah.sources.columns import Labels, Style
from timsah.sources.source import Batch, Request, Source

NO_LOO = "folds='loo' is for least squares. Here, give folds= the number of rows."
_GOLDEN, _MIXERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


class Folding(ABC):
    """A row whose label is missing is in no fold, and so is always trained on."""

    def bound(self, source: Source, request: Request) -> tuple["Folding", Source, Request]:
        """With what a pass must read to tell the folds."""
        return self, source, replace(request, first_row=0)

    @abstractmethod
    def labels(self, batch: Batch) -> Labels:
        """Of a batch's rows."""

    def require(self, lacking: Mask) -> None:  # noqa: B027
        """Refuse fitted rows that have no fold, unless that is intended."""


def _names(numbers: Integers) -> pl.Series:
    return pl.Series(numbers).cast(pl.String)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: random bits for any row, with no need of the rows before it."""
    for shift, multiplier in zip((30, 27), _MIXERS, strict=True):
        values = (values ^ (values >> shift)) * np.uint64(multiplier)
    return np.asarray(values ^ (values >> 31))


@dataclass(frozen=True)
class RandomFolds(Folding):
    """Each run of `count` rows is dealt to the folds from a random start, which keeps them even."""

    count: int
    seed: int

    def labels(self, batch: Batch) -> Labels:
        """They depend on the seed and the row's number alone."""
        first, skipped = divmod(batch.first_row, self.count)
        runs = np.arange(first, first + (skipped + batch.size) // self.count + 1, dtype=np.uint64)
        key = _scrambled(np.array([(self.seed + 1) * _GOLDEN % 2**64], np.uint64))
        starts = (_scrambled(runs * np.uint64(_GOLDEN) + key) >> 32) * np.uint64(self.count) >> 32
        deck = np.arange(self.count, dtype=np.min_scalar_type(-self.count - 1))
        deals = np.lib.stride_tricks.sliding_window_view(np.tile(deck, 2), self.count)
        codes = deals[starts.view(np.int64)].ravel()[skipped : skipped + batch.size]
        return Labels(codes, _names(np.arange(1, self.count + 1)), Style(numeric=True))


@dataclass(frozen=True, eq=False)
class LabelledFolds(Folding):
    """The values of a column, or of an expression, name the folds."""

    text: str
    grouping: Grouping | None = None

    def bound(self, source: Source, request: Request) -> tuple[Folding, Source, Request]:
        """It reads that column too."""
        grouping, source, reading = Grouping.of(self.text, "folds", source, request.reading)
        return replace(self, grouping=grouping), source, replace(request, reading=reading)

    def labels(self, batch: Batch) -> Labels:
        """The column's."""
        assert self.grouping is not None
        return self.grouping.labels(batch)

    def require(self, lacking: Mask) -> None:
        """Every row needs one."""
        assert self.grouping is not None
        self.grouping.require(lacking, "fold")


@dataclass(frozen=True, eq=False)
class SingleRows(Folding):
    """Each of these rows, counted from 0 and in order, is held out by itself."""

    rows: Integers

    def labels(self, batch: Batch) -> Labels:
        """The others are in no fold."""
        first, last = np.searchsorted(self.rows, [batch.first_row, batch.first_row + batch.size])
        codes = np.full(batch.size, -1, np.int32)
        codes[self.rows[first:last] - batch.first_row] = np.arange(last - first)
        return Labels(codes, _names(self.rows[first:last]))


def folding_of(folds: object, seed: int) -> Folding:
    """From the options."""
    require_count("seed", seed, 0)
    if isinstance(folds, str) and re.fullmatch(r"[\d.]+", folds):
        raise TimsahError(f"folds must be a whole number or a column, not {shorten(folds)!r}.")
    if isinstance(folds, str):
        return LabelledFolds(folds)
    require_count("folds", folds, 2)
    assert isinstance(folds, numbers.Integral)
    if int(folds) > limits.FOLDS:
        raise too_many_folds(int(folds))
    return RandomFolds(int(folds), int(seed))


def too_many_folds(count: int) -> TimsahError:
    """Each fold is a fit."""
    return TimsahError(
        f"There are {count:,} folds, which is more than the rows or than the limit of "
        f"{limits.FOLDS:,}. Take 5 or 10, or for least squares folds='loo'."
    )
