"""Assembles X'WX from sums by level, and applies the contrasts to it.

For y ~ x + g, the pass sums the products of 1, x and y in all, and their totals by level of g.
The indicator of level b is 1 in its rows and 0 elsewhere, so its products are that level's totals:

    level   Σ1   Σx   Σy                          (Intercept)    x    gb   gc
    a        2    3    5        (Intercept)            6        21     3    1
    b        3   12   20        x                     21        91    12    6
    c        1    6    9        gb                     3        12     3    0
                                gc                     1         6     0    1

Other contrasts give every level a place, and then multiply by the contrast matrix on both sides.
"""

import itertools

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Integers
from timsah.base.errors import TimsahError
from timsah.design.coding import Coding, Slots
from timsah.design.layout import Factors, joint
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.sums import CrossProducts


def _room(*shape: int) -> DoubleDouble:
    if np.prod(shape, dtype=float) > limits.TABLE_ENTRIES:
        raise TimsahError(
            f"{shape[0]:,} levels or groups, by about {shape[-1]:,} columns, need a table of more "
            f"than {limits.TABLE_ENTRIES:,} numbers. Use fewer columns, or fit the groups in parts."
        )
    return DoubleDouble.zeros(*shape)


def _places(slots: Slots, codes: dict[str, Integers]) -> Integers:
    """A row per cell and a column per slot."""
    shift = slots.shift(codes)[:, None] if slots.moves else np.zeros((1, 1), np.int32)
    return np.asarray(np.maximum(shift + slots.places, 0))


def to_columns(coding: Coding, by_place: DoubleDouble) -> DoubleDouble:
    """Turn the last axis from places into columns."""
    *leading, size = by_place.hi.shape
    matrix = coding.contrast_matrix(size - coding.size)
    if matrix is None:
        return by_place[..., 1:]
    return (DoubleDouble.of(matrix.T) @ by_place.reshape(-1, size).T).T.reshape(*leading, -1)


def to_places(coding: Coding, by_column: DoubleDouble) -> DoubleDouble:
    """Turn a combination along the last axis from columns into places."""
    *leading, width = by_column.hi.shape
    matrix = coding.contrast_matrix(width - coding.width)
    if matrix is None:
        by_place = DoubleDouble.zeros(*leading, width + 1)
        by_place[..., 1:] = by_column
        return by_place
    return (DoubleDouble.of(matrix) @ by_column.reshape(-1, width).T).T.reshape(*leading, -1)


def _swapped(square: DoubleDouble) -> DoubleDouble:
    return DoubleDouble(square.hi.swapaxes(-1, -2), square.lo.swapaxes(-1, -2))


def assemble(
    coding: Coding, sums: CrossProducts, trailing: list[int], by: Factors = (), groups: int = 1
) -> DoubleDouble:
    """Cross-products of the design and some trailing numeric columns; one table a group if `by`."""
    if len(coding.slots) == 1 and not by:
        columns = np.array(coding.numeric + trailing)
        return sums.between(columns, columns)
    size = coding.size + len(trailing)
    gram = _room(groups, size, size)
    for a, b in itertools.combinations_with_replacement(coding.all_slots(trailing), 2):
        left, right = np.array(a.columns), np.array(b.columns)
        codes: dict[str, Integers] = {}
        if key := joint(tuple(a.moves), tuple(b.moves), by):
            table = sums.by_cell[key]
            codes = dict(zip(key, table.cells, strict=True))
            values = table.of(left[:, None], right)
        else:
            values = sums.between(left, right)
        group = codes[by[0]][:, None, None] if by else 0
        rows, columns = _places(a, codes)[:, :, None], _places(b, codes)[:, None, :]
        gram[group, rows, columns] = values
        gram[group, columns, rows] = values
    gram = to_columns(coding, _swapped(to_columns(coding, gram)))
    return gram if by else gram[0]


def by_level(
    coding: Coding, sums: CrossProducts, trailing: list[int], factor: str, count: int, times: int
) -> DoubleDouble:
    """For each level of a factor, the sums of one numeric column times each design column."""
    totals = _room(count, coding.size + len(trailing))
    for slots in coding.all_slots(trailing):
        if slots.columns:
            key = joint((factor,), tuple(slots.moves))
            table = sums.by_cell[key]
            codes = dict(zip(key, table.cells, strict=True))
            values = table.of(np.array(times), np.array(slots.columns))
            totals[codes[factor][:, None], _places(slots, codes)] = values
    return to_columns(coding, totals)
