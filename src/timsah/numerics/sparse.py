"""Cross-products of rows that are mostly 0, in double-double."""

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel
from timsah.numerics.double_double import DoubleDouble, add, multiply
from timsah.numerics.primitives import each


@Kernel
def _products(
    starts: Integers, places: Integers, values: Floats, weights: Floats, hi: Floats, lo: Floats
) -> None:
    for row in range(len(weights)):
        for first in range(starts[row], starts[row + 1]):
            times_hi, times_lo = multiply(values[first], 0.0, weights[row], 0.0)
            row_hi, row_lo = hi[places[first]], lo[places[first]]
            later, others = places[first : starts[row + 1]], values[first:]
            for k in each(len(later)):
                term_hi, term_lo = multiply(times_hi, times_lo, others[k], 0.0)
                at = later[k]
                row_hi[at], row_lo[at] = add(row_hi[at], row_lo[at], term_hi, term_lo)


def sparse_products(
    starts: Integers, places: Integers, values: Floats, weights: Floats, width: int
) -> DoubleDouble:
    """On and above the diagonal, of compressed rows whose places are in order."""
    out = DoubleDouble.zeros(width, width)
    given = (
        starts.astype(np.int64),
        places.astype(np.int64),
        np.array(values),
        np.array(weights, float),
    )
    _products(4e-5 * len(values), *given, out.hi, out.lo)
    return out
