"""Linear and quadratic forms of each row of a design, in double-double, with no indicator built."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble, multiply, two_sum
from timsah.numerics.primitives import (
    Columns,
    Real,
    each,
    fetch,
    fma,
    load,
    spread,
    store,
    strips,
    where,
)
from timsah.numerics.products import BLOCK_ROWS, block_for

# The columns of `Entries.slots`.
COLUMN, PLACE, SHIFT = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Entries:
    """The entries of some design rows that can be other than 0.

    Each slot takes its values from a column, times 2 ** -exponent. They belong at the slot's place
    in the design row, moved on by the slot's row of `shifts` unless that is -1. Places below 0 all
    mean place 0, which is outside the design: a baseline level goes there.
    """

    columns: list[Floats]
    exponents: Integers
    slots: Integers
    shifts: Integers


@helper
def _add_term(hi: Real, lo: Real, value: Real, by_hi: Real, by_lo: Real) -> tuple[Real, Real]:
    product = value * by_hi
    total, error = two_sum(hi, product)
    return total, lo + (error + (fma(value, by_hi, -product) + value * by_lo))


@helper
def _add_terms(
    hi: Floats,
    lo: Floats,
    values: Floats,
    table: tuple[Floats, Floats],
    places: Integers,
    offsets: Integers,
    varying: bool,
) -> None:
    """Add each value times the table's entry at its place plus its offset."""
    table_hi, table_lo = table
    if varying:
        for i in each(len(hi)):
            at = np.uint64(places[i] + offsets[i])
            hi[i], lo[i] = _add_term(hi[i], lo[i], values[i], table_hi[at], table_lo[at])
    else:
        by_hi, by_lo = table_hi[places[0] + offsets[0]], table_lo[places[0] + offsets[0]]
        for i in each(len(hi)):
            hi[i], lo[i] = _add_term(hi[i], lo[i], values[i], by_hi, by_lo)


@helper
def _locate(slot: Integers, shifts: Integers, start: int, count: int, places: Integers) -> None:
    places[0] = slot[PLACE]
    if slot[SHIFT] >= 0:
        moves = shifts[slot[SHIFT]][start:]
        for i in each(count):
            place = slot[PLACE] + moves[i]
            places[i] = where(place > 0, place, 0)


@helper
def _fill(values: Real, value: Real) -> None:
    for i in each(len(values)):
        values[i] = value


@Kernel
def _linear(
    columns: Columns,
    scales: Floats,
    slots: Integers,
    shifts: Integers,
    table: tuple[Floats, Floats],
    block: Floats,
    places: Integers,
    out: Floats,
) -> None:
    for start in range(0, len(out), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(out) - start)
        hi, lo = out[start : start + count], block[1][:count]
        _fill(hi, 0.0)
        _fill(lo, 0.0)
        for k in range(len(slots)):
            column = slots[k, COLUMN]
            fetch(columns, column, start, count, scales[column], block[0])
            _locate(slots[k], shifts, start, count, places[0])
            _add_terms(hi, lo, block[0], table, places[0], places[1], slots[k, SHIFT] >= 0)
        for i in each(count):
            hi[i] += lo[i]


@Kernel
def _quadratic(
    columns: Columns,
    scales: Floats,
    slots: Integers,
    shifts: Integers,
    table: tuple[Floats, Floats],
    block: Floats,
    places: Integers,
    out: Floats,
    size: int,
) -> None:
    offsets = places[len(slots)]
    for start in range(0, len(out), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(out) - start)
        hi, lo = out[start : start + count], block[-1][:count]
        inner_hi, inner_lo = block[-2][:count], block[-3][:count]
        _fill(hi, 0.0)
        _fill(lo, 0.0)
        for k in range(len(slots)):
            values, column = block[k], slots[k, COLUMN]
            fetch(columns, column, start, count, scales[column], values)
            _fill(places[k], slots[k, PLACE])
            _locate(slots[k], shifts, start, count, places[k])
            for i in each(count):
                offsets[i], inner_hi[i], inner_lo[i] = places[k][i] * size, 0.0, 0.0
            for j in range(k + 1):
                varying = max(slots[k, SHIFT], slots[j, SHIFT]) >= 0
                _add_terms(inner_hi, inner_lo, block[j], table, places[j], offsets, varying)
            for i in each(count):
                term_hi, term_lo = multiply(inner_hi[i], inner_lo[i], values[i], 0.0)
                hi[i], error = two_sum(hi[i], term_hi)
                lo[i] += error + term_lo
        for i in each(count):
            hi[i] += lo[i]


@Kernel
def _rough_quadratic(
    columns: Columns, scales: Floats, matrix: Floats, block: Floats, out: Floats
) -> None:
    last = len(block) - 1
    for start in range(0, len(out), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(out) - start)
        for k in range(last):
            fetch(columns, k, start, count, scales[k], block[k])
        for s in strips(count):
            total = spread(0.0)
            for k in range(last):
                inner = spread(0.0)
                for j in range(k + 1):
                    inner = fma(load(block, j, s), spread(matrix[k, j]), inner)
                total = fma(load(block, k, s), inner, total)
            store(block, last, s, total)
        for i in each(count):
            out[start:][i] = block[last][i]


def _arguments(
    entries: Entries, table: DoubleDouble, rows: int
) -> tuple[list[Floats], Floats, Integers, Integers, tuple[Floats, Floats], Floats, Integers]:
    count, flat = entries.shifts.shape[1], table.reshape(-1).packed()
    return (
        entries.columns,
        np.ldexp(1.0, -entries.exponents),
        entries.slots,
        entries.shifts,
        (flat.hi, flat.lo),
        block_for(rows, count),
        np.zeros((rows, min(count, BLOCK_ROWS)), np.int64),
    )


def linear_form(entries: Entries, combination: DoubleDouble) -> Floats:
    """For each row x, the sum of x[i] * combination[i]."""
    out = np.empty(entries.shifts.shape[1])
    seconds = len(entries.slots) * (5e-5 + 1e-7 * len(out))
    _linear(seconds, *_arguments(entries, combination, 2), out)
    return out


def folded(symmetric: DoubleDouble) -> DoubleDouble:
    """A matrix as `quadratic_form` takes it: that visits each pair once, so they count twice."""
    return symmetric.shifted(1 - np.eye(len(symmetric.hi), dtype=np.int32))


def quadratic_form(entries: Entries, matrix: DoubleDouble, rough: bool) -> Floats:
    """For each row x, the sum of x[i] * x[j] * symmetric[i, j], given `folded(symmetric)`.

    `rough` says that little cancels. Plain doubles then do, if no factor moves the entries.
    """
    out, slots = np.empty(entries.shifts.shape[1]), entries.slots
    seconds = len(slots) ** 2 * (5e-5 + 1e-7 * len(out))
    if rough and len(slots) and (slots[:, SHIFT] < 0).all():
        columns = [entries.columns[j] for j in slots[:, COLUMN]]
        scales = np.ldexp(1.0, -entries.exponents[slots[:, COLUMN]])
        square = np.ascontiguousarray(matrix.hi[slots[:, PLACE, None], slots[:, PLACE]])
        _rough_quadratic(seconds, columns, scales, square, block_for(len(slots) + 1, len(out)), out)
    else:
        _quadratic(seconds, *_arguments(entries, matrix, len(slots) + 3), out, len(matrix.hi))
    return out
