"""Cross-products of some rows, in all and by level: a value whose size ignores the row count."""

import functools
import math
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

    def merge(self, other: "CellSums") -> "CellSums":
        """The sums of both, whose codes must mean the same levels."""
        both = np.concatenate([self.cells, other.cells], axis=1)
        numbers, cells = number_cells(list(both), both.max(axis=1, initial=0) + 1, compact=True)
        mine, theirs = np.split(numbers, [self.cells.shape[1]])
        places = np.full(cells.shape[1], -1)
        places[mine] = np.arange(len(mine))
        places = places.take(theirs)
        shared, new = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        sums = self.sums.followed_by(other.sums.rows(new))
        for start in range(0, len(shared), _CACHED_ROWS):
            some = shared[start : start + _CACHED_ROWS]
            sums[places[some]] = sums.rows(places[some]) + other.sums.rows(some)
        return CellSums(np.hstack([self.cells, other.cells[:, new]]), self.pairs, sums)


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
            rows = zip(factors, table.cells, strict=True)
            cells = np.array([codes[f][row] if f in codes else row for f, row in rows])
            by_cell[factors] = replace(table, cells=cells)
        folds = {name: fold.recoded(codes) for name, fold in self.folds.items()}
        return replace(self, by_cell=by_cell, folds=folds)

    def merge(self, other: "CrossProducts") -> "CrossProducts":
        """The sums of the rows of both."""
        exponents = np.maximum(self.exponents, other.exponents)
        # A column of zeros has no scale of its own.
        exponents = np.where(self.overall.hi.diagonal() == 0, other.exponents, exponents)
        exponents = np.where(other.overall.hi.diagonal() == 0, self.exponents, exponents)
        return self.rescaled(exponents)._plus(other.rescaled(exponents))

    def _plus(self, other: "CrossProducts") -> "CrossProducts":
        by_cell = {key: table.merge(other.by_cell[key]) for key, table in self.by_cell.items()}
        shared = {
            n: fold._plus(other.folds[n]) for n, fold in self.folds.items() if n in other.folds
        }
        folds = {**self.folds, **other.folds, **shared}
        return CrossProducts(self.exponents, self.overall + other.overall, by_cell, folds)

    def without(self, part: "CrossProducts") -> "CrossProducts":
        """Of the other rows. A column or a cell that only `part` has is left exactly 0."""
        overall, by_cell = self.overall - part.overall, {}
        gone = overall.hi.diagonal() <= _NOTHING_LEFT * self.overall.hi.diagonal()
        for values in (overall.hi, overall.lo):
            values[gone], values[:, gone] = 0.0, 0.0
        for key, table in self.by_cell.items():
            by_cell[key] = left = table.merge(
                replace(part.by_cell[key], sums=-part.by_cell[key].sums)
            )
            gone = np.abs(left.sums.hi) <= _NOTHING_LEFT * np.abs(table.sums.hi)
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
    total = functools.reduce(CrossProducts._plus, parts)
    return replace(total, folds=dict(zip(names, parts, strict=False)))


def sum_cells(rows: Rows, codes: Sequence[tuple[Integers, int]], pairs: Integers) -> CellSums:
    """Sum some pairs of columns by the levels of some factors. `rows.keep` must be final."""
    numbers, cells = number_cells([c for c, _ in codes], [size for _, size in codes])
    used, renumbered = np.unique(pairs, return_inverse=True)
    few = Rows([rows.columns[j] for j in used], rows.exponents[used], rows.weights, rows.keep)
    sums = cell_products(few, numbers, cells.shape[1], renumbered.reshape(-1, 2))
    present = sums.hi[:, 0] != 0
    if rows.weights is not None:
        # As in R, a level whose rows all weigh nothing still has a coefficient.
        present[numbers[rows.keep & (rows.weights == 0)]] = True
    return CellSums(cells[:, present], pairs, sums.rows(np.flatnonzero(present)))
