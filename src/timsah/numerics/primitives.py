"""The few operations that kernels are written in, as NumPy runs them.

A kernel is written once and runs two ways. Here `each(n)` yields one slice, so a loop's body runs
once on whole arrays. `native.py` gives Numba the other meaning: a loop over single numbers.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from timsah.base.arrays import Floats

Real: TypeAlias = Any  # a number, a vector register or an array, by how the kernel runs
Index: TypeAlias = Any
Columns: TypeAlias = Any  # a list of arrays; once compiled, their Python objects' addresses

WORD_BITS = 64
WIDEST_STRIP = 8
WIDEST_TURN = 2 * WIDEST_STRIP


def each(count: int) -> Iterable[Index]:
    """Visit positions 0 to count - 1, whose turns must not depend on one another."""
    return (slice(0, count),) if count else ()


def strips(count: int) -> Iterable[Index]:
    """Like `each`, a vector register at a time. The last may overrun, so arrays are padded."""
    return each(count)


def turns(count: int) -> Iterable[Index]:
    """Like `strips`, two at a time, which spares a compiled loop a fifth of its instructions."""
    return each(count)


def halves(turn: Index) -> Iterable[Index]:
    """The strips of a turn."""
    return (turn,)


def load(block: Floats, row: Index, strip: Index) -> Real:
    """One strip of a row."""
    return block[row, strip]


def load_down(block: Floats, strip: Index, column: Index) -> Real:
    """One strip of a column."""
    return block[strip, column].T


def store(block: Floats, row: int, strip: Index, lanes: Real) -> None:
    """Write one strip of a row."""
    block[row, strip] = lanes


def spread(value: Real) -> Real:
    """The value in every lane."""
    return value if np.ndim(value) == 0 else np.asarray(value)[:, None]


def add_to(block: Floats, row: Index, strip: Index, lanes: Real) -> None:
    """Add to one strip of a row. Within `each`, several turns may add to the same row."""
    if np.ndim(row) == 0:
        block[row, strip] += lanes
    for j, terms in enumerate(lanes.T if np.ndim(row) else ()):
        totals = np.bincount(row, terms)
        block[: len(totals), j] += totals


def accumulate(pair: tuple[Floats, Floats], row: Index, strip: Index, hi: Real, lo: Real) -> None:
    """The same in double-double, for a strip or for one column.

    NumPy rounds the terms to a grid so coarse that their sum is exact, then what is left to a finer
    one, and sums the rest apart.
    """
    size = row.max() + 1
    for j, terms, rest in zip(
        np.atleast_1d(np.arange(pair[0].shape[1])[strip]),
        np.atleast_2d(hi.T),
        np.atleast_2d(lo.T),
        strict=True,
    ):
        old = pair[0][:size, j]
        bias = 4 * binade(np.bincount(row, np.abs(terms)) + np.abs(old))
        coarse, old_coarse = (terms + bias[row]) - bias[row], (old + bias) - bias
        exact = np.bincount(row, coarse) + old_coarse
        left, finer_bias = terms - coarse, (bias * 2.0**-40)[row]
        finer = (left + finer_bias) - finer_bias
        fine = np.bincount(row, finer) + (old - old_coarse)
        fine += np.bincount(row, (left - finer) + rest) + pair[1][:size, j]
        old[:] = total = exact + fine
        part = total - exact
        pair[1][:size, j] = (exact - (total - part)) + (fine - part)


def across(lanes: Real) -> Real:
    """The sum of the lanes."""
    return lanes.sum()


def plus(total: Real, term: Real) -> Real:
    """Add to a running total in whatever order is fastest."""
    return total + term.sum()


def where(condition: Real, then: Real, otherwise: Real) -> Real:
    """Choose without branching."""
    return np.where(condition, then, otherwise)


def fma(a: Real, b: Real, c: Real) -> Real:
    """a * b + c, without rounding the product. NumPy has none, so the factors are halved."""
    a_big, b_big = a * 134217729.0, b * 134217729.0
    a_top, b_top = a_big - (a_big - a), b_big - (b_big - b)
    a_rest, b_rest = a - a_top, b - b_top
    product = a * b
    error = ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return (product + c) + error


def binade(value: Real) -> Real:
    """The largest power of two that is at most the value; 0 for 0."""
    return (np.asarray(value).view(np.int64) & 0x7FF0000000000000).view(np.float64)


def matching(text: np.ndarray, word: Index, character: int) -> Real:
    """A bit for each of a word's 64 bytes that is this character."""
    found = text[word.start * WORD_BITS : word.stop * WORD_BITS] == character
    return np.packbits(found, bitorder="little").view("<u8")


def fetch(columns: Columns, column: int, start: int, count: int, scale: float, out: Floats) -> Real:
    """Copy some rows of a column, times a scale, and return their sum of squares."""
    values = np.multiply(columns[column][start : start + count], scale, out=out[:count])
    return values @ values


def gather(columns: Columns, column: int, rows: Index, scale: float, out: Floats) -> Real:
    """As `fetch`, for rows anywhere in the column."""
    values = np.multiply(columns[column][rows], scale, out=out[: len(rows)])
    return values @ values


def prefetch(columns: Columns, column: int, start: int, turn: Index, halvings: int) -> None:
    """Hint that the row at `start` + `turn` / 2 ** `halvings` of a column is wanted soon."""
