"""The levels of a factor, by name."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from timsah.base.arrays import Integers
from timsah.expressions import ordering
from timsah.sources.columns import Style, encode, positions

_WORTH_A_TABLE = 1000


def _slots(names: pl.Series, size: int) -> Integers:
    return np.asarray(names.hash().to_numpy() >> np.uint64(65 - size.bit_length()), np.int64)


@dataclass(frozen=True, eq=False)
class Levels:
    """Distinct names; a level's code is its position."""

    names: pl.Series
    style: Style

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.names, self.style)  # another machine's Polars may hash differently

    @functools.cached_property
    def _table(self) -> Integers:
        """A hash table of the codes, with open addressing. -1 is an empty slot."""
        table = np.full(4 << len(self).bit_length(), -1, np.int32)
        codes, slots = np.arange(len(self), dtype=np.int32), _slots(self.names, len(table))
        while len(codes):
            free = table.take(slots) < 0
            table[slots[free]] = codes[free]
            lost = table.take(slots) != codes
            codes, slots = codes[lost], (slots[lost] + 1) % len(table)
        return table

    def find(self, names: pl.Series) -> Integers:
        """The code of each name; -1 for one that is not a level. Many levels cost no more."""
        if len(self) < _WORTH_A_TABLE:
            return positions(names, self.names)
        found = np.full(len(names), -1, np.int32)
        rows, slots = np.arange(len(names)), _slots(names, len(self._table))
        while len(rows):
            codes = self._table.take(slots)
            taken = codes >= 0
            rows, slots, codes = rows[taken], slots[taken], codes[taken]
            same = (self.names.gather(codes) == names.gather(rows)).to_numpy()
            found[rows[same]] = codes[same]
            rows, slots = rows[~same], (slots[~same] + 1) % len(self._table)
        return found

    def order(self, codes: Integers) -> Integers:
        """These codes, in R's order of their levels."""
        style, chosen = self.style, self.names.gather(codes)
        by_value = style.numeric and not (style.first or style.declared or style.parts)
        if by_value and not (numbers := chosen.cast(pl.Int64, strict=False)).has_nulls():
            return codes.take(np.argsort(numbers.to_numpy(), kind="stable"))
        names = chosen.to_list()
        key = ordering.sort_key(self.style, names)
        return codes.take(np.array(sorted(range(len(names)), key=lambda k: key(names[k])), int))

    def only(self, codes: Integers) -> "Levels":
        """Just these levels. A declared order is remembered, in case the others turn up."""
        style = self.style
        if style.declared and len(codes) < len(self) <= 100_000:
            style = replace(style, first=tuple(ordering.in_order(self.names.to_list(), style)))
        return Levels(self.names.gather(codes), style)

    def shown(self) -> list[str]:
        """The names as R prints them."""
        return [ordering.shown(name, self.style) for name in self.names]


def united_levels(parts: Sequence[Levels]) -> tuple[Levels, list[Integers]]:
    """All the levels, in the order in which they first occur, and each part's new codes."""
    if all(part is parts[0] for part in parts):
        return parts[0], [np.arange(len(parts[0]), dtype=np.int32)] * len(parts)
    every = pl.concat([part.names for part in parts], rechunk=True)
    codes, places = encode(every).codes, np.arange(len(every), dtype=np.int32)
    first = np.empty(len(every), np.int32)
    first[codes[::-1]] = places[::-1]
    first = first.take(codes)
    is_new = first == places
    codes = (np.cumsum(is_new, dtype=np.int32) - 1).take(first)
    style = next((part.style for part in parts if len(part)), parts[0].style)
    ends = np.cumsum([len(part) for part in parts[:-1]])
    return Levels(every.filter(is_new), style), np.split(codes, ends)
