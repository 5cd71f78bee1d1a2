"""Where some characters stand in a text, as bits."""

import numpy as np

from timsah.numerics.dispatch import Kernel
from timsah.numerics.primitives import WORD_BITS, each, matching

_WORDS_AT_ONCE = 256  # so that the text stays in the cache from one character to the next


@Kernel
def _mark(text: np.ndarray, characters: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, len(text) // WORD_BITS, _WORDS_AT_ONCE):
        part = text[first * WORD_BITS :]
        for k in range(len(characters)):
            for word in each(min(_WORDS_AT_ONCE, len(part) // WORD_BITS)):
                out[k][first:][word] = matching(part, word, characters[k])


def bitmaps(text: bytes, characters: bytes) -> np.ndarray:
    """For each character, words with a bit for each byte that is that character."""
    out, whole = (
        np.empty((len(characters), len(text) // WORD_BITS + 1), np.uint64),
        len(text) // WORD_BITS,
    )
    wanted, last = np.frombuffer(characters, np.uint8), np.empty((len(characters), 1), np.uint64)
    _mark(4e-10 * len(text) * len(characters), np.frombuffer(text, np.uint8), wanted, out)
    _mark(
        0.0,
        np.frombuffer(text[whole * WORD_BITS :].ljust(WORD_BITS, b"\0"), np.uint8),
        wanted,
        last,
    )
    out[:, whole:] = last
    return out
