"""The levels of a factor, by name."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.arrays import Integers
from timsah.design import ordering
from timsah.sources.columns import Style, physical_codes, positions


@dataclass(frozen=True, eq=False)
class Levels:
    """Distinct names; a level's code is its position."""

    names: pl.Series
    style: Style

    def __len__(self) -> int:
        return len(self.names)

    @functools.cached_property
    def _index(self) -> pl.Enum:
        return pl.Enum(self.names)

    def find(self, names: pl.Series) -> Integers:
        """The code of each name; -1 for one that is not a level."""
        if len(self) < 1000:
            return positions(names, self.names)
        return physical_codes(names.cast(self._index, strict=False))

    def order(self, codes: Integers) -> Integers:
        """These codes, in R's order of their levels."""
        names = self.names.gather(codes).to_list()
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
