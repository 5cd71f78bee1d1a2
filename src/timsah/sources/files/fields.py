"""Counts the fields on each line of a block, on bitmaps of its bytes.

Polars pads a short line, and ignores a long one when it reads only some columns, so it cannot be
left to notice that cells have slipped into the wrong column.
"""

import numpy as np

from timsah.arrays import Integers

_STRIDE = 1 << 18  # bytes compared at a time, so that they stay in the cache


def _bitmaps(data: np.ndarray, characters: bytes) -> np.ndarray:
    """For each character, a bit for each byte that is that character."""
    packed = np.zeros((len(characters), len(data) // 64 * 8 + 8), np.uint8)
    for start in range(0, len(data), _STRIDE):
        for row, character in zip(packed, characters, strict=True):
            bits = np.packbits(data[start : start + _STRIDE] == character, bitorder="little")
            row[start // 8 :][: len(bits)] = bits
    return packed.view("<u8")


def _inside(quotes: np.ndarray) -> np.ndarray:
    """The bits that follow an odd number of quotes."""
    for shift in (1, 2, 4, 8, 16, 32):
        quotes = quotes ^ (quotes << np.uint64(shift))
    carried = np.bitwise_xor.accumulate(quotes >> np.uint64(63))
    quotes[1:] ^= np.uint64(0) - carried[:-1]
    return quotes


def line_fields(block: bytes, separator: str) -> tuple[Integers, Integers]:
    """Where each record ends, and how many fields it has."""
    characters = separator.encode() + b"\n" + b'"' * (b'"' in block)
    separators, breaks, *quotes = _bitmaps(np.frombuffer(block, np.uint8), characters)
    if quotes:
        outside = ~_inside(quotes[0])
        separators, breaks = separators & outside, breaks & outside
    ends = np.flatnonzero(np.unpackbits(breaks.view(np.uint8), bitorder="little").view(bool))
    if not block.endswith(b"\n"):
        ends = np.append(ends, len(block))
    words, totals = ends >> 6, np.cumsum(np.bitwise_count(separators), dtype=np.int64)
    before = totals[words] - np.bitwise_count(separators[words] >> (ends & 63).astype(np.uint64))
    return ends, np.diff(before, prepend=0) + 1
