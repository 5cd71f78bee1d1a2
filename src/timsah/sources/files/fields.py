"""Counts the fields on each line of a block, and checks its quotes, on bitmaps of its bytes.

Polars pads a short line, ignores a long one when it reads only some columns, and pairs any two
quotes. So it cannot be left to notice that cells have slipped, or that rows have vanished.
"""

import numpy as np

from timsah.base.arrays import Integers
from timsah.numerics.bitmaps import bitmaps as marked

_ONE, _LAST = np.uint64(1), np.uint64(63)


def _inside(quotes: np.ndarray) -> np.ndarray:
    """The bits from each odd quote up to the next quote."""
    for shift in (1, 2, 4, 8, 16, 32):
        quotes = quotes ^ (quotes << np.uint64(shift))
    carried = np.bitwise_xor.accumulate(quotes >> _LAST)
    quotes[1:] ^= np.uint64(0) - carried[:-1]
    return quotes


def _positions(bits: np.ndarray) -> Integers:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(bool))


def _are_regular(quotes: np.ndarray, inside: np.ndarray, edges: np.ndarray) -> bool:
    """Whether each opening quote follows an edge of a cell, and each closing one precedes one."""
    after_edge = edges << _ONE | np.append(_ONE, edges[:-1] >> _LAST)
    before_edge = edges >> _ONE | np.append(edges[1:] << _LAST, np.uint64(0))
    misplaced = quotes & ~(inside & after_edge | ~inside & before_edge)
    return not (misplaced.any() or inside[-1] >> _LAST)


class Fields:
    """The separators and line ends outside the quotes of a block that ends with a line end."""

    def __init__(self, block: bytes, separator: str, is_quoted: bool) -> None:
        self.block, self.is_regular = block, True
        characters = separator.encode() + b"\n"
        if is_quoted:
            characters += b'"' + b"\r" * (b"\r" in block)
        bitmaps = marked(block, characters)
        self.separators, self.breaks = bitmaps[:2]
        self.quoted_breaks = self.breaks[:0]
        if len(characters) > 2:
            inside = _inside(bitmaps[2])
            self.is_regular = _are_regular(bitmaps[2], inside, np.bitwise_or.reduce(bitmaps))
            self.quoted_breaks = self.breaks & inside
            self.separators, self.breaks = self.separators & ~inside, self.breaks & ~inside

    def all_have(self, width: int) -> bool:
        """Whether every record has `width` fields. Quicker than counting each."""
        separators, breaks = self.separators, self.breaks
        # Each field adds 1, and each line takes the header's away, so every line must end at 0.
        lines = np.bitwise_count(breaks).astype(np.int32)
        changes = np.bitwise_count(separators) - (width - 1) * lines
        words = np.flatnonzero(breaks != 0)
        balance = (np.cumsum(changes, dtype=np.int32) - changes)[words]
        separators, breaks = separators[words], breaks[words]
        while len(breaks):
            before = breaks - _ONE
            balance -= width - 1
            if (balance + np.bitwise_count(separators & before & ~breaks)).any():
                return False
            breaks = breaks & before
            more = np.flatnonzero(breaks != 0)
            separators, breaks, balance = separators[more], breaks[more], balance[more]
        return True

    def records(self) -> tuple[Integers, Integers, Integers]:
        """Where each record starts, where its line end stands, and how many fields it has."""
        ends = _positions(self.breaks)
        words, totals = ends >> 6, np.cumsum(np.bitwise_count(self.separators), dtype=np.int64)
        after = np.bitwise_count(self.separators[words] >> (ends & 63).astype(np.uint64))
        return np.append(0, ends + 1)[:-1], ends, np.diff(totals[words] - after, prepend=0) + 1

    def breaks_in_cells(self) -> Integers:
        """Where the line ends inside quotes stand."""
        return _positions(self.quoted_breaks if self.quoted_breaks.any() else self.breaks[:0])
