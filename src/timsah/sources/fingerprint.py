"""A checksum of a column that changes when its rows do, or their order, however it is batched."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats

_MODULUS = 1 << 64
_WIDTH = 512
_CACHED = 256 * _WIDTH  # values at a time
_POSITIONS = np.arange(_WIDTH, dtype=np.uint64)
_IGNORED_BITS = 28  # a query's sums may round differently from one run to the next


@dataclass(frozen=True)
class Fingerprint:
    """The count of some values, their sum, and their sum with each times its position."""

    size: int = 0
    total: int = 0
    moment: int = 0

    @classmethod
    def of(cls, values: Floats) -> "Fingerprint":
        """Of one run of values. Folded into a grid, they need sums and no products."""
        found, bits = cls(), np.empty(min(_CACHED, -(-len(values) // _WIDTH) * _WIDTH), np.uint64)
        for start in range(0, len(values), _CACHED):
            run = values[start : start + _CACHED].view(np.uint64)
            np.right_shift(run, _IGNORED_BITS, out=bits[: len(run)])
            bits[len(run) :] = 0
            by_row, by_column = (bits.reshape(-1, _WIDTH).sum(axis=axis) for axis in (1, 0))
            down, across = (int(s @ _POSITIONS[: len(s)]) for s in (by_row, by_column))
            found = found.merge(cls(len(run), int(by_column.sum()), down * _WIDTH + across))
        return found

    def merge(self, later: "Fingerprint") -> "Fingerprint":
        """Of this run followed by that one."""
        moment = self.moment + later.moment + self.size * later.total
        total = self.total + later.total
        return Fingerprint(self.size + later.size, total % _MODULUS, moment % _MODULUS)
