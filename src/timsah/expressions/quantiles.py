"""Exact quantiles in bounded memory.

While the values are few, they are kept and sorted. Otherwise a pass counts them by their leading
bits, and the next looks only inside the bins that hold the wanted ranks.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.folds import Fold
from timsah.expressions.learners import Learner, known, require_values
from timsah.sources.columns import Column
from timsah.sources.source import data_changed

MOST_KEPT = 1 << 21
_DIGIT = 16  # bits, which each pass learns
_BINS, _DEPTHS = 1 << _DIGIT, 64 // _DIGIT
_SIGN = np.uint64(1 << 63)
# The bin of each leading digit of a float's own bits, in which the negative numbers run backwards.
_BIN_OF = np.r_[_BINS // 2 : _BINS, _BINS // 2 - 1 : -1 : -1]

Keys: TypeAlias = Integers


def _keys(values: Floats) -> Keys:
    """Whole numbers that sort as the values do."""
    keys = (np.ascontiguousarray(values).view(np.int64) >> 63).view(np.uint64)
    keys |= _SIGN
    keys ^= values.view(np.uint64)
    return keys


def _value(key: int) -> float:
    bits = np.uint64(key)
    return float((bits ^ _SIGN if bits & _SIGN else ~bits).view(np.float64))


def _leading(values: Floats) -> Integers:
    return np.ascontiguousarray(values).view(np.uint16)[3 if np.little_endian else 0 :: 4]


def _counts(values: Floats, depth: int) -> Integers:
    if depth:
        digits = (_keys(values) >> np.uint64(64 - _DIGIT * (depth + 1))).view(np.int64) & _BINS - 1
        return np.bincount(digits, minlength=_BINS)
    found = np.empty(_BINS, np.int64)
    found[_BIN_OF] = np.bincount(_leading(values), minlength=_BINS)
    return found


@dataclass(frozen=True, eq=False)
class _Tally:
    """The values in one bin: themselves while they are few, and their counts by smaller bin."""

    size: int
    least: float
    most: float
    kept: tuple[Floats, ...] | None
    counts: Integers | None
    uncounted: tuple[Floats, ...]

    @classmethod
    def of(cls, values: Floats, depth: int) -> "_Tally":
        ends = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        if len(values) < _BINS // 4:  # too few to be worth counts of their own
            return cls(len(values), *ends, (values,), None, (values,))
        return cls(len(values), *ends, (values,), _counts(values, depth), ())

    def merge(self, other: "_Tally", depth: int, room: int) -> "_Tally":
        size, ends = (
            self.size + other.size,
            (min(self.least, other.least), max(self.most, other.most)),
        )
        counts, uncounted = (
            [c for c in (self.counts, other.counts) if c is not None],
            self.uncounted + other.uncounted,
        )
        kept = self.kept + other.kept if self.kept and other.kept and size <= room else None
        if kept is None and uncounted:
            counts, uncounted = [*counts, _counts(np.concatenate(uncounted), depth)], ()
        return _Tally(
            size, *ends, kept, functools.reduce(np.add, counts) if counts else None, uncounted
        )


def _tallies(
    column: Column, within: tuple[float, float] | None, depth: int, bins: list[int]
) -> list[_Tally]:
    values = known(column)
    if within is not None:
        values = values[(values >= within[0]) & (values <= within[1])]
    if depth == 0:
        return [_Tally.of(values, depth)]
    wanted = np.zeros(_BINS, bool)
    wanted[[b >> _DIGIT * (depth - 1) for b in bins]] = True
    values = values[wanted.take(_BIN_OF).take(_leading(values))]
    leading = _keys(values) >> np.uint64(64 - _DIGIT * depth)
    return [_Tally.of(values[leading == b], depth) for b in bins]


def _merge(a: list[_Tally], b: list[_Tally], depth: int) -> list[_Tally]:
    return [x.merge(y, depth, MOST_KEPT // len(a)) for x, y in zip(a, b, strict=True)]


def quantiles(probabilities: Sequence[float], within: tuple[float, float] | None = None) -> Learner:
    """R's default quantiles of the values, or of those within some bounds."""
    found: dict[int, float] = {}
    sought: dict[int, dict[int, int]] = {0: {}}  # bin -> overall rank -> rank within the bin
    for depth in range(_DEPTHS):
        function = functools.partial(_tallies, within=within, depth=depth, bins=list(sought))
        tallies = yield Fold(function, functools.partial(_merge, depth=depth))
        if depth == 0:
            require_values(tallies[0].size)
            places = [(tallies[0].size - 1) * p for p in probabilities]
            sought[0] = {r: r for place in places for r in (math.floor(place), math.ceil(place))}
        narrower: dict[int, dict[int, int]] = {}
        for (prefix, ranks), tally in zip(sought.items(), tallies, strict=True):
            if tally.size <= max(ranks.values()):
                raise data_changed()
            ordered = np.sort(np.concatenate(tally.kept)) if tally.kept else None
            ends = np.empty(0) if tally.counts is None or tally.kept else np.cumsum(tally.counts)
            for overall, rank in ranks.items():
                if ordered is not None:
                    found[overall] = float(ordered[rank])
                elif rank in (0, tally.size - 1) or tally.least == tally.most:
                    found[overall] = tally.most if rank else tally.least
                else:
                    inner = int(np.searchsorted(ends, rank, side="right"))
                    key = prefix * len(ends) + inner
                    before = int(ends[inner - 1]) if inner else 0
                    narrower.setdefault(key, {})[overall] = rank - before
        if not (sought := narrower):
            break
    found |= {overall: _value(key) for key, ranks in sought.items() for overall in ranks}
    sides = [(found[math.floor(p)], found[math.ceil(p)], p % 1) for p in places]
    return tuple(a if a == b else (1 - share) * a + share * b for a, b, share in sides)
