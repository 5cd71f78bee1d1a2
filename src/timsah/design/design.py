"""A design: the columns, contrasts and levels that turn any batch into rows of one model matrix."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Integers
from timsah.design.coding import Coding, code
from timsah.design.layout import Layout
from timsah.design.levels import Levels


@dataclass(frozen=True, eq=False)
class Effect:
    """An absorbed factor's intercepts, or one of its slopes: a numeric column by level."""

    factor: str
    column: int
    start: int  # among all the effects' levels, stacked
    size: int

    @property
    def rows(self) -> slice:
        """Its part of the stack."""
        return slice(self.start, self.start + self.size)


def by_size(layout: Layout, counts: Mapping[str, int]) -> list[str]:
    """The absorbed factors, from the one with the most effects."""
    return sorted(layout.absorbed, key=lambda f: -counts[f] * len(layout.absorbed[f]))


@dataclass(frozen=True, eq=False)
class Design:
    """It holds no rows and no coefficients, and is small enough to send to workers."""

    layout: Layout
    levels: dict[str, Levels]
    coding: Coding
    exponents: Integers  # by which `matrix` scales the numeric columns

    @classmethod
    def of(cls, layout: Layout, levels: dict[str, Levels], exponents: Integers) -> "Design":
        """Once the levels are known, and in their order."""
        return cls(layout, levels, code(layout, levels), exponents)

    @property
    def groups(self) -> int:
        """How many models it serves."""
        return len(self.levels[self.layout.by[0]]) if self.layout.by else 1

    @property
    def is_plain(self) -> bool:
        """Whether no factor is among its terms."""
        return len(self.coding.slots) == 1

    @property
    def contrasts(self) -> dict[str, str]:
        """Of each factor among the terms."""
        shapes = self.layout.schema.shapes
        return {f: self.levels[f].style.contrast for f, shape in shapes.items() if shape is None}

    @functools.cached_property
    def effects(self) -> list[Effect]:
        """Those of the largest factor first, and each factor's intercepts before its slopes."""
        found, start = [], 0
        for factor in by_size(self.layout, {f: len(each) for f, each in self.levels.items()}):
            for column in self.layout.absorbed[factor]:
                found.append(Effect(factor, column, start, len(self.levels[factor])))
                start += found[-1].size
        return found

    @functools.cached_property
    def slots(self) -> Integers:
        """For each entry that a row can have: its numeric column, its place, and what shifts it."""
        shared = 1 if self.layout.by else 0
        rows = [
            (column, place, k - 1 + shared)
            for k, slots in enumerate(self.coding.all_slots([]))
            for column, place in zip(slots.columns, slots.places, strict=True)
        ]
        return np.array(rows, np.int64).reshape(-1, 3)

    @functools.cached_property
    def plain_columns(self) -> Integers:
        """The column of each slot that no factor moves."""
        places = np.array(self.coding.slots[()].places, int)
        matrix = self.coding.contrast_matrix(0)
        return np.asarray(places - 1 if matrix is None else matrix[places].argmax(axis=1))
