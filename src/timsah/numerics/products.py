"""The kernels that read rows: weighted cross-products of columns, in all and by cell."""

import math
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble, add, multiply
from timsah.numerics.primitives import (
    WIDEST_STRIP,
    WIDEST_TURN,
    Columns,
    Real,
    accumulate,
    across,
    binade,
    each,
    fetch,
    fma,
    gather,
    halves,
    load,
    load_down,
    plus,
    prefetch,
    spread,
    strips,
    turns,
    where,
)

BLOCK_ROWS = 512
PANEL_COLUMNS = 48
# After its columns, a block has a column of zeros, then these working rows.
SPARE_ROWS = 7
LEFT, LEFT_ERROR, WEIGHT, ROW_SCALE = -6, -4, -2, -1


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns to be read by a kernel, each times 2 ** -exponent.

    A kernel clears `keep` in rows that hold a NaN, and leaves out every row that is not kept.
    """

    columns: list[Floats]
    exponents: Integers
    weights: Floats | None
    keep: Mask


@helper
def padded(count: int, multiple: int) -> int:
    """Rounded up to a multiple."""
    return (count + multiple - 1) // multiple * multiple


def scratch(rows: int, width: int) -> Floats:
    """Zeros that start on a cache line."""
    memory = np.zeros(rows * width + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * width].reshape(rows, width)


@helper
def _take(
    columns: Columns, scales: Floats, start: int, count: int, block: Floats, squares: Floats
) -> None:
    """Copy the next rows into the block, with their weights, and find each column's length."""
    for j in range(len(scales)):
        squares[j] = fetch(columns, j, start, count, scales[j], block[j])
    if len(columns) > len(scales):
        fetch(columns, len(scales), start, count, 1.0, block[WEIGHT])


@helper
def _stage(weighted: bool, keep: Mask, block: Floats, squares: Floats) -> None:
    """Zero the block's rows that are left out, and take their part from each column's length.

    A weight is split into a power of four, whose root scales the row exactly, and a rest in
    [1, 4). The lengths then bound the weighted products closely, however the weights vary.
    """
    count, width, kept = len(keep), len(block) - SPARE_ROWS, 0.0
    for j in range(width):
        values = block[j]
        for i in range(count, padded(count, WIDEST_TURN)):
            values[i] = 0.0
        if squares[j] != squares[j]:
            for i in each(count):
                keep[i] = keep[i] & (values[i] == values[i])
    weight, row_scale = block[WEIGHT], block[ROW_SCALE]
    for i in each(count):
        row_scale[i] = where(keep[i], 1.0, 0.0)
        kept = plus(kept, row_scale[i])
    if weighted:
        for i in each(count):
            root = binade(np.sqrt(weight[i]))
            weight[i] = where(root * row_scale[i] > 0.0, weight[i] / (root * root), 0.0)
            row_scale[i] = root * row_scale[i]
    if weighted or kept < count:
        for j in range(width):
            values, total = block[j], 0.0
            for i in each(count):
                value = where(row_scale[i] > 0.0, values[i] * row_scale[i], 0.0)
                values[i], total = value, plus(total, value * value)
            squares[j] = total


@helper
def _add_product(a: Real, b: Real, coarse: Real) -> tuple[Real, Real]:
    """The sum and its error. `coarse` carries a bias so large that the subtraction is exact."""
    moved = fma(a, b, coarse)
    return moved, fma(a, b, coarse - moved)


@helper
def _bank(hi: Floats, lo: Floats, i: int, j: int, coarse: Real, fine: Real, bias: float) -> None:
    hi[i, j], lo[i, j] = add(hi[i, j], lo[i, j], across(coarse - spread(bias)), across(fine))


@helper
def _tile(
    block: Floats,
    length: int,
    bounds: Floats,
    corner: tuple[int, int],
    totals: tuple[Floats, Floats],
    coming: tuple[Columns, int, int, int],
    weighted: bool,
) -> None:
    """Add the four products of columns i, i + 1 and j, j + 1, while fetching a coming column."""
    (i, j), (hi, lo) = corner, totals
    left, left_error = len(block) + LEFT if weighted else i, len(block) + LEFT_ERROR
    # By Cauchy-Schwarz, no partial sum exceeds a quarter of its bias.
    bias00, bias01 = bounds[i] * bounds[j], bounds[i] * bounds[j + 1]
    bias10, bias11 = bounds[i + 1] * bounds[j], bounds[i + 1] * bounds[j + 1]
    c00, c01, c10, c11 = spread(bias00), spread(bias01), spread(bias10), spread(bias11)
    f00 = f01 = f10 = f11 = spread(0.0)
    for turn in turns(length):
        for s in halves(turn):
            prefetch(coming[0], coming[1], coming[2], s, coming[3])
            a0, a1 = load(block, left, s), load(block, left + 1, s)
            b0, b1 = load(block, j, s), load(block, j + 1, s)
            c00, e00 = _add_product(a0, b0, c00)
            c01, e01 = _add_product(a0, b1, c01)
            c10, e10 = _add_product(a1, b0, c10)
            c11, e11 = _add_product(a1, b1, c11)
            if weighted:
                a0, a1 = load(block, left_error, s), load(block, left_error + 1, s)
                e00, e01 = fma(a0, b0, e00), fma(a0, b1, e01)
                e10, e11 = fma(a1, b0, e10), fma(a1, b1, e11)
            f00, f01, f10, f11 = f00 + e00, f01 + e01, f10 + e10, f11 + e11
    _bank(hi, lo, i, j, c00, f00, bias00)
    if j + 1 < len(hi):  # an odd column is paired with zeros
        _bank(hi, lo, i, j + 1, c01, f01, bias01)
        _bank(hi, lo, i + 1, j + 1, c11, f11, bias11)
    if i < j:
        _bank(hi, lo, i + 1, j, c10, f10, bias10)


@helper
def _add_block(
    columns: Columns,
    weighted: bool,
    keep: Mask,
    block: Floats,
    bounds: Floats,
    totals: tuple[Floats, Floats],
    coming: int,
) -> None:
    """Add the products of the rows in the block, while fetching those that start at `coming`."""
    width, length = len(block) - SPARE_ROWS, padded(len(keep), WIDEST_TURN)
    _stage(weighted, keep, block, bounds)
    for j in range(width):
        bounds[j] = (4.0 if weighted else 2.0) * math.sqrt(bounds[j])
    # Counted down, so that the last tiles fetch the next block.
    tiles = (width + 1) // 2 * ((width + 1) // 2 + 1) // 2
    # Memory is slower than the arithmetic, so up to four tiles share the fetching of a column.
    shared = int(2 * tiles > 3 * width) + int(tiles > 4 * width)
    for panel in range(0, width, PANEL_COLUMNS):
        end = min(panel + PANEL_COLUMNS, width)
        for i in range(0, end, 2):
            for k in range(2 if weighted else 0):
                weight, plain = block[WEIGHT], block[i + k]
                product, error = block[LEFT + k], block[LEFT_ERROR + k]
                for r in each(length):
                    product[r] = weight[r] * plain[r]
                    error[r] = fma(weight[r], plain[r], -product[r])
            for j in range(max(i, panel), end, 2):
                tiles -= 1
                part = (tiles & (1 << shared) - 1) * (BLOCK_ROWS >> shared)
                ahead = (
                    columns,
                    min(1 + (tiles >> shared), len(columns) - 1),
                    coming + part,
                    shared,
                )
                # A constant argument gives each case a loop with no branch in it.
                if weighted:
                    _tile(block, length, bounds, (i, j), totals, ahead, True)
                else:
                    _tile(block, length, bounds, (i, j), totals, ahead, False)


@Kernel
def _cross_products(
    columns: Columns,
    scales: Floats,
    keep: Mask,
    block: Floats,
    bounds: Floats,
    hi: Floats,
    lo: Floats,
) -> None:
    weighted = len(columns) > len(scales)
    for start in range(0, len(keep), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(keep) - start)
        _take(columns, scales, start, count, block, bounds)
        _add_block(
            columns,
            weighted,
            keep[start : start + count],
            block,
            bounds,
            (hi, lo),
            start + BLOCK_ROWS,
        )


@Kernel
def _fold_products(
    columns: Columns,
    scales: Floats,
    keep: Mask,
    block: Floats,
    bounds: Floats,
    folds: Integers,
    waiting: Integers,
    counts: Integers,
    taken: Mask,
    hi: Floats,
    lo: Floats,
) -> None:
    """Rows wait in their fold's queue until it fills a block, and so are still in the cache."""
    weighted = len(columns) > len(scales)
    # After the last row, one more turn for each fold takes whatever is left in its queue.
    for row in range(len(keep) + len(counts)):
        fold = row - len(keep)
        if fold < 0:
            fold = int(folds[row])
            waiting[fold, counts[fold]] = row
            counts[fold] += keep[row]
        if counts[fold] == BLOCK_ROWS or (row >= len(keep) and counts[fold] > 0):
            rows, flags = waiting[fold][: counts[fold]], taken[: counts[fold]]
            for j in range(len(scales)):
                bounds[j] = gather(columns, j, rows, scales[j], block[j])
            if weighted:
                gather(columns, len(scales), rows, 1.0, block[WEIGHT])
            for i in each(len(rows)):
                flags[i] = True
            _add_block(
                columns,
                weighted,
                flags,
                block,
                bounds,
                (hi[fold], lo[fold]),
                row + fold * BLOCK_ROWS,
            )
            for i in each(len(rows)):
                keep[rows[i]] = flags[i]
            counts[fold] = 0


@Kernel
def _cell_products(
    columns: Columns,
    scales: Floats,
    keep: Mask,
    block: Floats,
    squares: Floats,
    cells: Integers,
    pairs: Integers,
    products: Floats,
    errors: Floats,
    sums: tuple[Floats, Floats],
) -> None:
    weighted = len(columns) > len(scales)
    for start in range(0, len(keep), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(keep) - start)
        _take(columns, scales, start, count, block, squares)
        _stage(weighted, keep[start : start + count], block, squares)
        weight = block[WEIGHT]
        for p in range(len(pairs)):
            a, b = block[pairs[p, 0]], block[pairs[p, 1]]
            product, error = products[p], errors[p]
            for i in each(count):
                product[i] = a[i] * b[i]
                error[i] = fma(a[i], b[i], -product[i])
            for i in each(count if weighted else 0):
                product[i], error[i] = multiply(product[i], error[i], weight[i], 0.0)
        for s in strips(len(pairs)):
            for i in each(count):
                term_hi, term_lo = load_down(products, s, i), load_down(errors, s, i)
                accumulate(sums, np.int64(cells[start:][i]), s, term_hi, term_lo)


def block_for(rows: int, count: int) -> Floats:
    """Working rows for a kernel that reads `count` rows of data."""
    # One more cache line to a row puts neighbouring rows in different cache sets.
    return scratch(rows, padded(min(count, BLOCK_ROWS), WIDEST_TURN) + 8)


def _inputs(rows: Rows) -> tuple[list[Floats], Floats, Mask, Floats, Floats]:
    width = len(rows.columns)
    columns = rows.columns if rows.weights is None else [*rows.columns, rows.weights]
    block = block_for(width + SPARE_ROWS, len(rows.keep))
    return columns, np.ldexp(1.0, -rows.exponents), rows.keep, block, np.zeros(width + 1)


def cross_products(rows: Rows) -> DoubleDouble:
    """The weighted sums of products of every two columns, on and above the diagonal."""
    width, count = len(rows.columns), len(rows.keep)
    out = DoubleDouble.zeros(width, width)
    seconds = width**2 / 2 * (1e-4 + 2e-7 * count)
    # A program that keeps fitting tables of some size is a loop, which gains from compiling early.
    seconds += 2e-5 * min(count, 1000)
    _cross_products(seconds, *_inputs(rows), out.hi, out.lo)
    return out


def fold_products(rows: Rows, folds: Integers, count: int) -> DoubleDouble:
    """The same for each of a few folds, along a leading axis."""
    width, size = len(rows.columns), len(rows.keep)
    out = DoubleDouble.zeros(count, width, width)
    seconds = width**2 / 2 * (1e-4 * count + 2e-7 * size) + 2e-5 * size
    queues = (
        np.empty((count, BLOCK_ROWS), np.int32),
        np.zeros(count, np.int64),
        np.empty(BLOCK_ROWS, bool),
    )
    _fold_products(seconds, *_inputs(rows), folds.astype(np.int16), *queues, out.hi, out.lo)
    return out


def cell_products(rows: Rows, cells: Integers, size: int, pairs: Integers) -> DoubleDouble:
    """For each of `size` cells, the weighted sums of products of the given pairs of columns."""
    count, width = len(cells), padded(len(pairs), WIDEST_STRIP)
    sums = DoubleDouble(scratch(size, width), scratch(size, width))
    terms, cells = block_for(2 * width, count), np.require(cells, np.int32, ("C", "W"))
    seconds = (1 + count // BLOCK_ROWS) * len(pairs) * (6e-5 + 2e-8 * size)
    parts = terms[:width], terms[width:], (sums.hi, sums.lo)
    _cell_products(seconds, *_inputs(rows), cells, pairs, *parts)
    return sums[:, : len(pairs)]
