"""The model matrix X of one batch, with its factors never expanded. Xβ is taken by `matvec`.

For y ~ x + g, where g has the levels a, b and c, each row has three entries that can be other
than 0. The last is the numeric column of ones, at a place that the row's level shifts:

    x    g         X as R holds it          as it is held here
    2.5  a         1  2.5  0  0             ones at 1,  x at 2,  ones nowhere
    4.0  c         1  4.0  0  1             ones at 1,  x at 2,  ones at 3 + 1

So the cost of a row does not grow with the number of levels. `design.coding` explains places.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.design.design import Design
from timsah.design.frame import ModelFrame
from timsah.design.layout import RESPONSE_COLUMN, Tables
from timsah.matrix.assembly import to_places
from timsah.matrix.gram import Gram
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.forms import COLUMN, PLACE, Entries, linear_form
from timsah.numerics.products import Rows
from timsah.numerics.sums import CrossProducts, sum_rows

if TYPE_CHECKING:
    from timsah.matrix.absorption import Absorbed


@dataclass(frozen=True, eq=False)
class LinearForm:
    """A combination of the columns of [X y], laid out by place, less its absorbed effects."""

    table: DoubleDouble  # X's places, y's, and then the effects'

    @classmethod
    def of(
        cls, design: Design, combination: DoubleDouble, absorbed: "Absorbed | None"
    ) -> "LinearForm":
        """From scaled multipliers, one for each column."""
        table = to_places(design.coding, combination).reshape(-1)
        return cls(table.followed_by(-absorbed.of(combination)) if absorbed else table)


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """A frame whose factors are coded by a design's levels. Rows that are not kept have code 0."""

    design: Design
    frame: ModelFrame
    codes: dict[str, Integers]
    unseen: dict[str, Mask]  # the rows that are left out because the design lacks their level
    entries: Entries

    @classmethod
    def of(cls, design: Design, frame: ModelFrame) -> "ModelMatrix":
        """Match a frame's levels with the design's, by name."""
        codes, unseen, coding = {}, {}, design.coding
        for factor, labels in frame.factors.items():
            known = design.levels[factor].find(labels.levels)
            codes[factor] = labels.lookup(known, -1)
            if known.min(initial=0) < 0 or not len(known):
                unseen[factor] = frame.keep & (codes[factor] < 0)
                frame, codes[factor] = frame.without(unseen[factor]), np.maximum(codes[factor], 0)
        shifts = [slots.shift(codes) for slots in coding.slots.values() if slots.moves]
        for by in design.layout.by:
            start = codes[by] * (coding.size + 1)
            shifts = [start, *(shift + start for shift in shifts)]
        shifts += [codes[factor] for factor in design.layout.absorbed]
        stacked = np.array(shifts, np.int32).reshape(len(shifts), frame.size)
        entries = Entries(frame.columns, design.exponents, design.slots, stacked)
        return cls(design, frame, codes, unseen, entries)

    def without(self, rows: Mask) -> "ModelMatrix":
        """With these rows left out."""
        return replace(self, frame=self.frame.without(rows))

    def scaled_column(self, column: int) -> Floats:
        """One of the numeric columns."""
        values, exponent = self.frame.columns[column], self.design.exponents[column]
        return np.asarray(np.ldexp(values, -exponent)) if exponent else values

    def _effect_slots(self, first: int) -> list[tuple[int, int, int]]:
        """For a table that has the absorbed effects from the place `first`."""
        factors = list(self.design.layout.absorbed)
        shift = len(self.entries.shifts) - len(factors)
        return [
            (e.column, first + e.start, shift + factors.index(e.factor))
            for e in self.design.effects
        ]

    def matvec(self, form: LinearForm, *, response: bool) -> Floats:
        """Each row's scaled value of a form, with or without y's part in it."""
        coding, more = self.design.coding, []
        if response:
            more.append((RESPONSE_COLUMN, coding.size, 0 if self.design.layout.by else -1))
        more += self._effect_slots(coding.size + 1)
        slots = np.concatenate([self.design.slots, np.array(more, np.int64).reshape(-1, 3)])
        return linear_form(replace(self.entries, slots=slots), form.table)

    def scaled_columns(self) -> list[Floats]:
        """X written out, scaled. Plain columns are not copied."""
        if self.design.is_plain:
            return self.plain_within(None)
        return list(np.ldexp(self.toarray(), -self.design.exponents[self.design.coding.numeric]).T)

    def plain_within(self, absorbed: "Absorbed | None") -> list[Floats]:
        """The columns of X that no factor moves, scaled, and less their absorbed effects."""
        design, found = self.design, []
        for column, position in zip(design.slots[:, COLUMN], design.plain_columns, strict=False):
            if absorbed is None:
                found.append(self.scaled_column(column))
            else:
                slots = np.array([(column, 1, -1), *self._effect_slots(2)], np.int64)
                table = DoubleDouble.of([0, 1]).followed_by(-absorbed.effects[:, position])
                found.append(linear_form(replace(self.entries, slots=slots), table))
        return found

    def cross_products(
        self,
        weights: Floats | float | None,
        extra: Sequence[Floats] = (),
        wanted: Tables | None = None,
        more_codes: Mapping[str, Integers] | None = None,
    ) -> CrossProducts:
        """Of the kept rows under any weights, with further numeric columns that are not scaled."""
        exponents = np.append(self.design.exponents, np.zeros(len(extra), np.int32))
        every = {**self.codes, **(more_codes or {})}
        codes = {factor: (found, int(found.max(initial=0)) + 1) for factor, found in every.items()}
        if weights is not None:  # a kernel reads them by their address
            weights = np.broadcast_to(np.asarray(weights, np.float64), self.frame.size)
        rows = Rows([*self.frame.columns, *extra], exponents, weights, self.frame.keep.copy())
        wanted = self.design.layout.tables(len(extra)) if wanted is None else wanted
        return sum_rows(rows, codes, wanted).rescaled(exponents)

    def gram(self, weights: Floats | float | None) -> Gram:
        """Of the kept rows, under weights that replace the model's own: one for every row."""
        return Gram.of(self.design, self.cross_products(weights))

    def toarray(self, rows: Integers | None = None) -> Floats:
        """X written out, or some of its rows, in the user's units."""
        entries, coding = self.entries, self.design.coding
        chosen = slice(None) if rows is None else rows
        every = np.arange(self.frame.size if rows is None else len(rows))
        by_place = np.zeros((coding.size, len(every)))
        for column, place, shift in entries.slots:
            values = entries.columns[column][chosen]
            if shift < 0:
                by_place[place] = values
            else:
                by_place[np.maximum(place + entries.shifts[shift][chosen], 0), every] = values
        matrix = coding.contrast_matrix(0)
        return np.asarray(by_place[1:] if matrix is None else matrix.T @ by_place).T

    def term_means(self, span: range, run: int) -> Floats:
        """A term's columns of X in the user's units, averaged over each `run` consecutive rows."""
        first, _, matrix = next(
            m for m in reversed(self.design.coding.matrices) if m[1] == span.start
        )
        size, entries = matrix if isinstance(matrix, int) else len(matrix), self.entries
        by_place = np.zeros((count := self.frame.size // run) * (size + 1))
        starts, places = np.arange(count).repeat(run) * (size + 1), entries.slots[:, PLACE] - first
        for column, place, shift in entries.slots[(places >= 0) & (places < size)]:
            moved = np.maximum(place - first + 1 + (entries.shifts[shift] if shift >= 0 else 0), 0)
            np.add.at(by_place, starts + moved, entries.columns[column])
        means = by_place.reshape(count, -1)[:, 1:] / run
        return means if isinstance(matrix, int) else means @ matrix
