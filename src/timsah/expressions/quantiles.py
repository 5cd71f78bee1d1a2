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
_BITS_LEFT = (64, 46, 32, 18, 4, 0)  # that are still unknown before each pass
_SIGN = np.uint64(1 << 63)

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


@dataclass(frozen=True, eq=False)
class _Tally:
    """The keys in one bin: themselves while they are few, and then their counts by smaller bin."""

    size: int
    least: int
    most: int
    kept: tuple[Keys, ...]
    counts: Integers | None = None

    @classmethod
    def of(cls, keys: Keys) -> "_Tally":
        ends = (int(keys.min()), int(keys.max())) if len(keys) else (1 << 64, 0)
        return cls(len(keys), *ends, (keys,))

    def merge(self, other: "_Tally", depth: int, room: int) -> "_Tally":
        size, kept = self.size + other.size, self.kept + other.kept
        ends = min(self.least, other.least), max(self.most, other.most)
        if size <= room:
            return _Tally(size, *ends, kept)
        shift, bins = _BITS_LEFT[depth + 1], 1 << _BITS_LEFT[depth] - _BITS_LEFT[depth + 1]
        counts = [c for c in (self.counts, other.counts) if c is not None]
        counts += [
            np.bincount((k >> shift).view(np.int64) & bins - 1, minlength=bins) for k in kept
        ]
        return _Tally(size, *ends, (), functools.reduce(np.add, counts))


def _tallies(
    column: Column, within: tuple[float, float] | None, depth: int, bins: list[int]
) -> list[_Tally]:
    values = known(column)
    if within is not None:
        values = values[(values >= within[0]) & (values <= within[1])]
    keys = _keys(values)
    if depth == 0:
        return [_Tally.of(keys)]
    wanted = np.zeros(1 << 64 - _BITS_LEFT[1], bool)
    wanted[[b >> _BITS_LEFT[1] - _BITS_LEFT[depth] for b in bins]] = True
    keys = keys[wanted.take((keys >> _BITS_LEFT[1]).view(np.int64))]
    leading = keys >> _BITS_LEFT[depth]
    return [_Tally.of(keys[leading == b]) for b in bins]


def _merge(a: list[_Tally], b: list[_Tally], depth: int) -> list[_Tally]:
    return [x.merge(y, depth, MOST_KEPT // len(a)) for x, y in zip(a, b, strict=True)]


def quantiles(probabilities: Sequence[float], within: tuple[float, float] | None = None) -> Learner:
    """R's default quantiles of the values, or of those within some bounds."""
    found: dict[int, int] = {}
    sought: dict[int, dict[int, int]] = {0: {}}  # bin -> overall rank -> rank within the bin
    for depth in range(len(_BITS_LEFT) - 1):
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
            ordered = np.sort(np.concatenate(tally.kept)) if tally.counts is None else None
            ends = np.cumsum(tally.counts) if ordered is None else np.empty(0)
            for overall, rank in ranks.items():
                if ordered is not None:
                    found[overall] = int(ordered[rank])
                elif rank in (0, tally.size - 1) or tally.least == tally.most:
                    found[overall] = tally.most if rank else tally.least
                else:
                    inner = int(np.searchsorted(ends, rank, side="right"))
                    key = prefix * len(ends) + inner
                    before = int(ends[inner - 1]) if inner else 0
                    narrower.setdefault(key, {})[overall] = rank - before
        if not (sought := narrower):
            break
    found |= {overall: key for key, ranks in sought.items() for overall in ranks}
    sides = [(_value(found[math.floor(p)]), _value(found[math.ceil(p)]), p % 1) for p in places]
    return tuple(a if a == b else (1 - share) * a + share * b for a, b, share in sides)
