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


def _marks(block: bytes, separator: str) -> tuple[np.ndarray, np.ndarray]:
    """The separators and the line ends that lie outside quotes."""
    characters = separator.encode() + b"\n" + b'"' * (b'"' in block)
    separators, breaks, *quotes = _bitmaps(np.frombuffer(block, np.uint8), characters)
    outside = ~_inside(quotes[0]) if quotes else None
    return (separators, breaks) if outside is None else (separators & outside, breaks & outside)


def all_have(block: bytes, separator: str, width: int, lines: int) -> bool:
    """Whether there are this many lines, each of `width` fields. Quicker than counting each."""
    separators, breaks = _marks(block, separator)
    # Each field adds 1, and each line takes the header's away, so every line must end at 0.
    changes = np.bitwise_count(separators) - (width - 1) * np.bitwise_count(breaks).astype(np.int32)
    words = np.flatnonzero(breaks != 0)
    balance = (np.cumsum(changes, dtype=np.int32) - changes)[words]
    separators, breaks, seen = separators[words], breaks[words], 0
    while len(breaks):
        before = breaks - np.uint64(1)
        balance -= width - 1
        if (balance + np.bitwise_count(separators & before & ~breaks)).any():
            return False
        seen, breaks = seen + len(breaks), breaks & before
        more = np.flatnonzero(breaks != 0)
        separators, breaks, balance = separators[more], breaks[more], balance[more]
    return seen == lines


def line_fields(block: bytes, separator: str) -> tuple[Integers, Integers]:
    """Where each record ends, and how many fields it has."""
    separators, breaks = _marks(block, separator)
    ends = np.flatnonzero(np.unpackbits(breaks.view(np.uint8), bitorder="little").view(bool))
    if not block.endswith(b"\n"):
        ends = np.append(ends, len(block))
    words, totals = ends >> 6, np.cumsum(np.bitwise_count(separators), dtype=np.int64)
    before = totals[words] - np.bitwise_count(separators[words] >> (ends & 63).astype(np.uint64))
    return ends, np.diff(before, prepend=0) + 1
