"""Numbers the combinations of levels of several factors."""

import math
from collections.abc import Sequence

import numpy as np

from timsah.base.arrays import Integers


def _squeeze_by_sorting(numbers: Integers, size: int) -> tuple[Integers, Integers]:
    if size.bit_length() + (bits := len(numbers).bit_length()) > 63 or not len(numbers):
        present, renumbered = np.unique(numbers, return_inverse=True)
        return renumbered, present
    # With its position in its low bits, a plain sort does for the far slower indirect one.
    keys = np.left_shift(numbers, bits, dtype=np.int64)
    keys |= np.arange(len(numbers), dtype=np.int32)
    keys.sort()
    order, is_new = keys & ((1 << bits) - 1), np.ones(len(numbers), bool)
    keys >>= bits
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    renumbered = np.empty(len(numbers), np.int32)
    renumbered[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return renumbered, keys[is_new]


def squeeze(numbers: Integers, size: int) -> tuple[Integers, Integers]:
    """Renumber whole numbers in [0, size) without gaps; also gives those that occur, in order."""
    if size > 8 * len(numbers) + 4096:
        return _squeeze_by_sorting(numbers, size)
    seen = np.zeros(size, bool)
    seen[numbers] = True
    if seen.all():
        return numbers, np.arange(size)
    return (np.cumsum(seen, dtype=np.int32) - 1).take(numbers), np.flatnonzero(seen)


def number_cells(
    codes: Sequence[Integers], sizes: Sequence[int] | Integers, *, compact: bool = False
) -> tuple[Integers, Integers]:
    """Each row's cell, and each cell's codes (a row per factor). Codes lie in [0, size).

    Cells that no row is in may be numbered too, while they are few, unless `compact`.
    """
    sizes = [max(1, int(size)) for size in sizes]
    grid = math.prod(sizes)
    if grid >= 1 << 62:
        inner, inner_cells = number_cells(codes[:2], sizes[:2], compact=True)
        rest = [inner_cells.shape[1], *sizes[2:]]
        numbers, cells = number_cells([inner, *codes[2:]], rest, compact=compact)
        return numbers, np.concatenate([inner_cells[:, cells[0]], cells[1:]])
    numbers = codes[0]
    for more, size in zip(codes[1:], sizes[1:], strict=True):
        numbers = np.multiply(numbers, size, dtype=np.int32 if grid < 1 << 31 else np.int64)
        numbers += more
    if compact or grid > len(numbers) // 4 + 64:
        numbers, present = squeeze(numbers, grid)
    else:
        present = np.arange(grid)
    cells, present = (
        np.empty((len(sizes), len(present)), np.int32),
        present.astype(np.int64, copy=False),
    )
    for row, size in zip(cells[:0:-1], sizes[:0:-1], strict=True):
        above = present // size
        np.subtract(present, above * size, out=row, casting="unsafe")
        present = above
    cells[0] = present
    return numbers, cells
