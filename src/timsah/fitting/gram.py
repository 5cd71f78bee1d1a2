"""Builds the design's cross-products from sums by level, and applies the contrasts to them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah import limits
from timsah.arrays import Integers
from timsah.design.coding import Coding, Slots
from timsah.design.layout import ONES_COLUMN, Factors, joint
from timsah.errors import TimsahError
from timsah.numerics.doubled import Doubled
from timsah.numerics.sums import Sums

_CHUNK_CELLS = 1 << 16


def _room(*shape: int) -> Doubled:
    if np.prod(shape, dtype=float) > limits.CELLS:
        raise TimsahError(
            f"{shape[0]:,} levels or groups, by about {shape[-1]:,} columns, need a table of more "
            f"than {limits.CELLS:,} numbers. Use fewer columns, or fit the groups in parts."
        )
    return Doubled.zeros(*shape)


def _places(slots: Slots, codes: dict[str, Integers]) -> Integers:
    """A row per cell and a column per slot."""
    shift = slots.shift(codes)[:, None] if slots.moves else np.zeros((1, 1), np.int32)
    return np.asarray(np.maximum(shift + slots.places, 0))


def to_columns(coding: Coding, by_place: Doubled) -> Doubled:
    """Turn the last axis from places into columns."""
    *leading, size = by_place.hi.shape
    matrix = coding.contrast_matrix(size - coding.size)
    if matrix is None:
        return by_place[..., 1:]
    return (Doubled.of(matrix.T) @ by_place.reshape(-1, size).T).T.reshape(*leading, -1)


def to_places(coding: Coding, by_column: Doubled) -> Doubled:
    """Turn weights along the last axis from columns into places."""
    *leading, width = by_column.hi.shape
    matrix = coding.contrast_matrix(width - coding.width)
    if matrix is None:
        by_place = Doubled.zeros(*leading, width + 1)
        by_place[..., 1:] = by_column
        return by_place
    return (Doubled.of(matrix) @ by_column.reshape(-1, width).T).T.reshape(*leading, -1)


def _swapped(square: Doubled) -> Doubled:
    return Doubled(square.hi.swapaxes(-1, -2), square.lo.swapaxes(-1, -2))


def assemble(
    coding: Coding, sums: Sums, trailing: list[int], by: Factors = (), groups: int = 1
) -> Doubled:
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
    coding: Coding, sums: Sums, trailing: list[int], factor: str, count: int, times: int
) -> Doubled:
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


def chunks(table: Doubled) -> Sequence[slice]:
    """Runs of a long table's rows that fit in the cache."""
    count, width = table.hi.shape
    step = max(16, _CHUNK_CELLS // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]


@dataclass(frozen=True, eq=False)
class Absorbed:
    """What an absorbed factor explains: each level's weight, and its mean of each column."""

    weights: Doubled
    means: Doubled

    @property
    def count(self) -> int:
        """The degrees of freedom that the factor takes."""
        return int(np.count_nonzero(self.weights.hi))


def absorb(
    coding: Coding, sums: Sums, trailing: list[int], gram: Doubled, count: int
) -> tuple[Doubled, Absorbed]:
    """The cross-products left within the levels of the absorbed factor."""
    assert coding.absorbed is not None
    means = by_level(coding, sums, trailing, coding.absorbed, count, ONES_COLUMN)
    ones = means[:, coding.width + trailing.index(ONES_COLUMN)]
    weights = Doubled(ones.hi.copy(), ones.lo.copy())
    for rows in chunks(means):
        totals = means[rows]
        averages = totals.over(weights[rows, None])
        gram = gram - totals.T @ averages
        means[rows] = averages
    return gram, Absorbed(weights, means)
