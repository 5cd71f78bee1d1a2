"""Places a batch's rows in a fitted design, and evaluates forms of them there."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from timsah.arrays import Floats, Integers, Mask
from timsah.design.coding import Coding
from timsah.design.frame import Frame
from timsah.design.layout import ONES_COLUMN, RESPONSE_COLUMN, Layout, Tables
from timsah.design.levels import Levels
from timsah.fitting.gram import Absorbed, chunks, to_places
from timsah.numerics.doubled import Doubled
from timsah.numerics.forms import CELLS, COLUMN, Entries, folded, linear_form, quadratic_form
from timsah.numerics.products import Rows
from timsah.numerics.sums import Sums, sum_rows


@dataclass(frozen=True, eq=False)
class Placed:
    """A frame whose factors are coded by a fit's levels. Rows not kept have code 0."""

    frame: Frame
    codes: dict[str, Integers]
    unseen: dict[str, Mask]  # the kept rows whose level the fit lacks; they are no longer kept
    design: Entries


@dataclass(frozen=True, eq=False)
class Placer:
    """What a fit knows that evaluating rows needs. It is small enough to send to workers."""

    layout: Layout
    coding: Coding
    levels: dict[str, Levels]
    exponents: Integers  # of the numeric columns
    absorbed: Absorbed | None

    @property
    def stride(self) -> int:
        """The places of one model: the design's and the response's."""
        return self.coding.size + 1

    @functools.cached_property
    def _slots(self) -> Integers:
        shared = 1 if self.layout.by else 0
        rows = [
            (column, place, k - 1 + shared)
            for k, slots in enumerate(self.coding.all_slots([]))
            for column, place in zip(slots.columns, slots.places, strict=True)
        ]
        return np.array(rows, np.int64).reshape(-1, 3)

    def place(self, frame: Frame) -> Placed:
        """Match a frame's levels with the fit's, by name."""
        codes, unseen = {}, {}
        for factor, labels in frame.factors.items():
            known = self.levels[factor].find(labels.levels)
            codes[factor] = labels.lookup(known, -1)
            if known.min(initial=0) < 0 or not len(known):
                unseen[factor] = frame.keep & (codes[factor] < 0)
                frame.keep &= codes[factor] >= 0
                codes[factor] = np.maximum(codes[factor], 0)
        cells = [slots.shift(codes) for slots in self.coding.slots.values() if slots.moves]
        for by in self.layout.by:
            start = codes[by] * self.stride
            cells = [start, *(shift + start for shift in cells)]
        if self.coding.absorbed is not None:
            cells.append(codes[self.coding.absorbed])
        stacked = np.array(cells, np.int32).reshape(len(cells), frame.size)
        design = Entries(frame.columns, self.exponents, self._slots, stacked)
        return Placed(frame, codes, unseen, design)

    def weights(self, combination: Doubled) -> Doubled:
        """A combination of the design's columns and the response, in the form `combine` takes.

        An absorbed factor's levels follow, each taking away its mean of that combination.
        """
        table = to_places(self.coding, combination).reshape(-1)
        if self.absorbed is None:
            return table
        means = self.absorbed.means[:, : len(combination.hi)]
        whole = Doubled.zeros(self.stride + len(means.hi))
        whole[: self.stride] = table
        effects = whole[self.stride :]
        for rows in chunks(means):
            effects[rows] = -(combination[None] @ means[rows].T)[0]
        return whole

    def combine(self, rows: Placed, weights: Doubled, *, response: bool) -> Floats:
        """Each row's value of a combination, with or without the response's part in it."""
        more = []
        if response:
            more.append((RESPONSE_COLUMN, self.coding.size, 0 if self.layout.by else -1))
        if self.absorbed is not None:
            more.append((ONES_COLUMN, self.stride, len(rows.design.cells) - 1))
        slots = np.concatenate([self._slots, np.array(more, np.int64).reshape(-1, 3)])
        return linear_form(replace(rows.design, slots=slots), weights)

    def sums(
        self, rows: Placed, extra: list[Floats], weights: Floats | None, keep: Mask, wanted: Tables
    ) -> Sums:
        """Sums on the fit's own scale and levels, with further columns that are not scaled."""
        exponents = np.append(self.exponents, np.zeros(len(extra), np.int32))
        codes = {
            factor: (found, int(found.max(initial=0)) + 1) for factor, found in rows.codes.items()
        }
        summed = Rows(rows.frame.columns + extra, exponents, weights, keep)
        return sum_rows(summed, codes, wanted).rescaled(exponents)

    def expanded(self, rows: Placed) -> Floats:
        """The design written out, a row per column, for the few uses that need it whole."""
        design, every = rows.design, np.arange(rows.frame.size)
        by_place = np.zeros((self.coding.size, len(every)))
        for column, place, cells in design.slots:
            if cells < 0:
                by_place[place] = design.columns[column]
            else:
                by_place[np.maximum(place + design.cells[cells], 0), every] = design.columns[column]
        matrix = self.coding.contrast_matrix(0)
        return by_place[1:] if matrix is None else matrix.T @ by_place

    def quadratic(self, matrix: Doubled, rough: bool = False) -> "Quadratic":
        """The form x' matrix x, of rows x less their absorbed level's mean."""
        by_place = to_places(self.coding, to_places(self.coding, matrix).T)
        if self.absorbed is None:
            return Quadratic(self, folded(by_place), rough)
        # Plain columns are centred row by row, which is exact enough for any offset. Columns by
        # level cannot be, so their means enter as a correction.
        means = self.absorbed.means.hi[:, : self.coding.width].copy()
        means[:, self.plain_columns] = 0.0
        crossed = means @ matrix.hi if len(self.coding.slots) > 1 else None
        if crossed is None:
            return Quadratic(self, folded(by_place), rough)
        correction = to_places(self.coding, Doubled.of(-2 * crossed))
        return Quadratic(self, folded(by_place), rough, correction, (crossed * means).sum(axis=1))

    @functools.cached_property
    def plain_columns(self) -> Integers:
        """The column of each slot that no factor moves."""
        places = np.array(self.coding.slots[()].places, int)
        matrix = self.coding.contrast_matrix(0)
        return np.asarray(places - 1 if matrix is None else matrix[places].argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A quadratic form of a design's rows."""

    placer: Placer
    matrix: Doubled
    rough: bool
    correction: Doubled | None = None  # by absorbed level and place
    constant: Floats | None = None  # by absorbed level

    def of(self, rows: Placed) -> Floats:
        """Its value in each row."""
        placer, design = self.placer, rows.design
        if placer.absorbed is None:
            return quadratic_form(design, self.matrix, self.rough)
        level = design.cells[-1]
        columns, slots = list(design.columns), design.slots.copy()
        for k, position in enumerate(placer.plain_columns):
            column = slots[k, COLUMN]
            mean = placer.absorbed.means[:, position]
            mean = mean.shifted(design.exponents[column] - design.exponents[ONES_COLUMN])
            slots[k, COLUMN] = len(columns)
            columns.append(columns[column] - mean.hi[level] - mean.lo[level])
        exponents = np.append(design.exponents, design.exponents[design.slots[:, COLUMN]])
        centred = Entries(columns, exponents[: len(columns)], slots, design.cells)
        total = quadratic_form(centred, self.matrix, self.rough)
        if self.correction is None or self.constant is None:
            return total
        start = level * np.int32(self.correction.hi.shape[1])
        slots = slots.copy()
        slots[slots[:, CELLS] < 0, CELLS] = len(design.cells) - 1
        cells = np.vstack([design.cells[:-1] + start, start])
        by_level = replace(centred, slots=slots, cells=cells)
        total += linear_form(by_level, self.correction) + self.constant[level]
        return total
