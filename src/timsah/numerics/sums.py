"""Cross-products of some rows, in all and by level: a value whose size ignores the row count."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.cells import number_cells
from timsah.numerics.double_double import DoubleDouble, symmetric
from timsah.numerics.products import Rows, cell_products, cross_products, fold_products

Factors: TypeAlias = tuple[str, ...]
Codes: TypeAlias = Mapping[str, tuple[Integers, int]]

# Within this range, no product, inverse or low part of a double-double leaves float64's.
_SAFE = 2.0**240
_CACHED_ROWS = 2048
_NOTHING_LEFT = 1e-26  # of a sum, when all its rows are taken out again


class InfiniteColumnError(ArithmeticError):
    """A kept row holds an infinity; the arguments are its column and its row."""


@dataclass(frozen=True, eq=False)
class CellSums:
    """For each combination of levels that occurs, the sums of products of some pairs of columns."""

    cells: Integers  # a row per factor, a column per combination
    pairs: Integers  # a row per pair, in sorted order; the first is (0, 0)
    sums: DoubleDouble  # a row per combination, a column per pair

    def of(self, left: Integers, right: Integers) -> DoubleDouble:
        """The sums for these pairs of columns. A pair that was not summed is a KeyError."""
        wanted = np.minimum(left, right) << 32 | np.maximum(left, right)
        known = self.pairs[:, 0] << 32 | self.pairs[:, 1]
        found = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        if (known[found] != wanted).any():
            raise KeyError("pair")
        return self.sums[:, found]

    def pair(self, left: int, right: int) -> DoubleDouble:
        """The sums for one pair, uncopied."""
        return self.sums[:, self.pairs.tolist().index(sorted((left, right)))]

    @classmethod
    def joined(cls, parts: Sequence["CellSums"]) -> "CellSums":
        """The sums of all, whose codes must mean the same levels. Cells come in order."""
        cells, sums = summed_by_cell([p.cells for p in parts], [p.sums for p in parts])
        return cls(cells, parts[0].pairs, sums)


def summed_by_cell(
    cells: Sequence[Integers], sums: Sequence[DoubleDouble]
) -> tuple[Integers, DoubleDouble]:
    """Of several tables that have a row for each cell: the distinct cells, and their sums."""
    every = np.concatenate(cells, axis=1)
    numbers, distinct = number_cells(list(every), every.max(axis=1, initial=0) + 1, compact=True)
    found = DoubleDouble.zeros(distinct.shape[1], sums[0].hi.shape[1])
    ends = np.cumsum([len(part.hi) for part in sums])
    for places, part in zip(np.split(numbers, ends), sums, strict=False):
        found.add_rows(places, part)
    return distinct, found


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Weighted sums of products of columns, each taken times 2 ** -exponent. Column 0 is ones."""

    exponents: Integers
    overall: DoubleDouble  # on and above the diagonal
    by_cell: dict[Factors, CellSums]
    folds: Mapping[str, "CrossProducts"] = field(default_factory=dict)  # the same, of some rows

    def between(self, left: Integers, right: Integers) -> DoubleDouble:
        """The sums over all rows of each of these columns times each of those."""
        if len(left) * len(right) > _CACHED_ROWS * 16:
            return DoubleDouble(
                *(symmetric(part, left, right) for part in (self.overall.hi, self.overall.lo))
            )
        return self.overall[np.minimum.outer(left, right), np.maximum.outer(left, right)]

    def rescaled(self, exponents: Integers) -> "CrossProducts":
        """The same sums under other exponents."""
        shift = self.exponents - exponents
        if not shift.any():
            return self
        by_cell = {
            factors: replace(table, sums=table.sums.shifted(shift[table.pairs].sum(axis=1)))
            for factors, table in self.by_cell.items()
        }
        folds = {name: fold.rescaled(exponents) for name, fold in self.folds.items()}
        return CrossProducts(
            exponents, self.overall.shifted(shift[:, None] + shift), by_cell, folds
        )

    def recoded(self, codes: Mapping[str, Integers]) -> "CrossProducts":
        """With each level of these factors given a new code."""
        by_cell = {}
        for factors, table in self.by_cell.items():
            cells = np.empty(table.cells.shape, np.int32)
            for factor, old, new in zip(factors, table.cells, cells, strict=True):
                new[:] = codes[factor].take(old) if factor in codes else old
            by_cell[factors] = replace(table, cells=cells)
        folds = {name: fold.recoded(codes) for name, fold in self.folds.items()}
        return replace(self, by_cell=by_cell, folds=folds)

    @property
    def size(self) -> int:
        """How many numbers it holds by level."""
        return sum(table.sums.hi.size for table in self.by_cell.values())

    @classmethod
    def joined(cls, parts: Sequence["CrossProducts"]) -> "CrossProducts":
        """The sums of the rows of all."""
        if len(parts) == 1:
            return parts[0]
        exponents = np.array([part.exponents for part in parts])
        # A column of zeros has no scale of its own.
        has_scale = np.array([part.overall.hi.diagonal() != 0 for part in parts])
        common = np.where(has_scale, exponents, exponents.min(axis=0)).max(axis=0)
        return cls._total([part.rescaled(common) for part in parts])

    @classmethod
    def _total(cls, parts: Sequence["CrossProducts"]) -> "CrossProducts":
        by_cell = {k: CellSums.joined([p.by_cell[k] for p in parts]) for k in parts[0].by_cell}
        names = dict.fromkeys(name for part in parts for name in part.folds)
        folds = {n: cls._total([p.folds[n] for p in parts if n in p.folds]) for n in names}
        overall = functools.reduce(operator.add, (part.overall for part in parts))
        return cls(parts[0].exponents, overall, by_cell, folds)

    def merge(self, other: "CrossProducts") -> "CrossProducts":
        """The sums of the rows of both."""
        return self.joined([self, other])

    def without(self, part: "CrossProducts") -> "CrossProducts":
        """Of the other rows. A column or a cell that only `part` has is left exactly 0."""
        overall, by_cell = self.overall - part.overall, {}
        gone = overall.hi.diagonal() <= _NOTHING_LEFT * self.overall.hi.diagonal()
        for values in (overall.hi, overall.lo):
            values[gone], values[:, gone] = 0.0, 0.0
        for key, table in self.by_cell.items():
            taken = replace(part.by_cell[key], sums=-part.by_cell[key].sums)
            by_cell[key] = left = CellSums.joined([table, taken])
            gone = np.abs(left.sums.hi) <= _NOTHING_LEFT * np.abs(CellSums.joined([table]).sums.hi)
            left.sums.hi[gone] = left.sums.lo[gone] = 0.0
        return CrossProducts(self.exponents, overall, by_cell)


def _exponent(rows: Rows, column: int) -> int:
    """The power of two that brings a column, times the root of its weight, to about 1."""
    used = rows.keep if rows.weights is None else rows.keep & (rows.weights > 0)
    sizes: Floats = np.where(used, np.abs(rows.columns[column]), 0.0)
    largest = sizes.max(initial=0.0)
    if math.isinf(largest):
        raise InfiniteColumnError(column, int(sizes.argmax()))
    exponent = math.frexp(largest)[1]
    if rows.weights is not None and largest:
        weighted = np.ldexp(sizes, -exponent)[used] * np.sqrt(rows.weights[used])
        exponent += math.frexp(weighted.max())[1]
    return min(max(exponent, -1000), 1000)


def _in_range(rows: Rows, multiply: Callable[[Rows], DoubleDouble]) -> tuple[Rows, DoubleDouble]:
    """The products, taken again under other exponents if any column's would leave the range."""
    products = multiply(rows)
    with np.errstate(all="ignore"):
        squares = products.hi.diagonal(0, -2, -1).reshape(-1, len(rows.columns)).sum(axis=0)
    safe = (squares > 1 / _SAFE) & (squares < _SAFE)
    if not safe.all():
        exponents = rows.exponents.copy()
        exponents[~safe] = [_exponent(rows, int(column)) for column in np.flatnonzero(~safe)]
        if (exponents != rows.exponents).any():
            rows = replace(rows, exponents=exponents)
            products = multiply(rows)
    return rows, products


def sum_rows(rows: Rows, codes: Codes, wanted: Mapping[Factors, Integers]) -> CrossProducts:
    """Sum some rows. `codes` gives each factor's codes and its number of levels."""
    rows, overall = _in_range(rows, cross_products)
    by_cell = {
        factors: sum_cells(rows, [codes[factor] for factor in factors], pairs)
        for factors, pairs in wanted.items()
    }
    return CrossProducts(rows.exponents, overall, by_cell)


def sum_folds(
    rows: Rows,
    codes: Codes,
    wanted: Mapping[Factors, Integers],
    folds: Integers,
    names: Sequence[str],
) -> CrossProducts:
    """The same, with each named fold's own sums. The code -1 is in no fold."""
    count = len(names) + bool(folds.min(initial=0) < 0 or not names)
    folds = np.where(folds < 0, len(names), folds) if count > len(names) else folds
    rows, products = _in_range(rows, lambda rows: fold_products(rows, folds, count))
    parts = [CrossProducts(rows.exponents, products[k], {}) for k in range(count)]
    for factors, pairs in wanted.items():
        table = sum_cells(rows, [(folds, count), *(codes[factor] for factor in factors)], pairs)
        ends = np.searchsorted(table.cells[0], np.arange(count + 1))
        for part, own in zip(parts, map(slice, ends, ends[1:]), strict=True):
            part.by_cell[factors] = CellSums(table.cells[1:, own], pairs, table.sums[own])
    total = CrossProducts._total(parts)
    return replace(total, folds=dict(zip(names, parts, strict=False)))


def _cell_weights(rows: Rows, numbers: Integers, size: int) -> DoubleDouble:
    """The first pair alone, which is all that two factors need of each other."""
    kept = slice(None) if rows.keep.all() else rows.keep
    if rows.weights is None:
        counts = np.bincount(numbers[kept], minlength=size)[:, None].astype(np.float64)
        return DoubleDouble(counts, np.zeros((size, 1)))
    found, weights = DoubleDouble.zeros(size, 1), rows.weights[kept, None]
    weights = np.ldexp(weights, -2 * rows.exponents[0])
    found.add_rows(numbers[kept], DoubleDouble(weights, np.zeros(weights.shape)))
    return found


def sum_cells(rows: Rows, codes: Sequence[tuple[Integers, int]], pairs: Integers) -> CellSums:
    """Sum some pairs of columns by the levels of some factors. `rows.keep` must be final."""
    numbers, cells = number_cells([c for c, _ in codes], [size for _, size in codes])
    if len(pairs) == 1:
        sums = _cell_weights(rows, numbers, cells.shape[1])
    else:
        used, renumbered = np.unique(pairs, return_inverse=True)
        few = Rows([rows.columns[j] for j in used], rows.exponents[used], rows.weights, rows.keep)
        sums = cell_products(few, numbers, cells.shape[1], renumbered.reshape(-1, 2))
    present = sums.hi[:, 0] != 0
    if rows.weights is not None:
        # As in R, a level whose rows all weigh nothing still has a coefficient.
        present[numbers[rows.keep & (rows.weights == 0)]] = True
    if present.all():
        return CellSums(cells, pairs, sums.packed())
    return CellSums(cells[:, present], pairs, sums.rows(np.flatnonzero(present)))
