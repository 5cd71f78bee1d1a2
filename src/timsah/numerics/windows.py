"""Least squares on many windows of rows, a vector register of windows at a time.

Nothing is ever subtracted, so a row that has left a window leaves no trace. The rows are cut into
blocks as long as a window. Each window is then the end of one block and the start of the next, and
its cross-products are a running sum from each side.
"""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.numerics.cholesky import DOUBTFUL_GAP
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble, add, divide, multiply, two_sum
from timsah.numerics.primitives import each, fma, where
from timsah.numerics.products import Rows, cross_products

_CELL = 4096  # rows whose sums are kept, for the long runs that some windows start with
_ABREAST = 64  # windows that are solved together
_RUNNING_ENTRIES = 1 << 17
# The working rows for those windows, and the last rows of the results.
BY_HI, BY_LO, INVERSE_HI, INVERSE_LO, REACH = range(5)
RSS, EXPLAINED = -2, -1


@Kernel
def _run(
    columns: Floats,
    weights: Floats,
    first: int,
    restarts: Mask,
    backwards: bool,
    carried: tuple[Floats, Floats],
    out: tuple[Floats, Floats],
) -> None:
    """Running sums of each product, from the row `first`. `out` has a row for each product."""
    count, entry = len(restarts), 0
    for j in range(len(columns)):
        for k in range(j, len(columns)):
            a, b, hi, lo = columns[j][first:], columns[k][first:], out[0][entry], out[1][entry]
            for i in each(count):
                hi[i] = a[i] * b[i]
                lo[i] = fma(a[i], b[i], -hi[i])
            for i in each(count if len(weights) else 0):
                hi[i], lo[i] = multiply(hi[i], lo[i], weights[first:][i], 0.0)
            total, rest = carried[0][j, k], carried[1][j, k]
            for step in range(count):
                i = np.uint64(count - 1 - step if backwards else step)
                if restarts[i]:
                    total = rest = 0.0
                total, error = two_sum(total, hi[i])
                rest += error + lo[i]
                hi[i], lo[i] = total, rest
            entry += 1


@helper
def _add_multiples(
    table: tuple[Floats, Floats], to: int, of: int, work: Floats, count: int
) -> None:
    hi, lo, of_hi, of_lo = table[0][to], table[1][to], table[0][of], table[1][of]
    for i in each(count):
        term_hi, term_lo = multiply(work[BY_HI][i], work[BY_LO][i], of_hi[i], of_lo[i])
        hi[i], lo[i] = add(hi[i], lo[i], term_hi, term_lo)


@helper
def _pivot(table: tuple[Floats, Floats], norms: Floats, k: int, work: Floats, count: int) -> None:
    """Minus the reciprocal of column k's pivot; 0 where it is aliased, by `cholesky`'s rule."""
    size, reach = len(norms), work[REACH]
    for i in each(count):
        reach[i] = norms[k][i]
    for j in range(k):
        for i in each(count):
            reach[i] += np.abs(table[0][k * size + j][i]) * norms[j][i]
    hi, lo = table[0][k * size + k], table[1][k * size + k]
    for i in each(count):
        is_new = hi[i] > (DOUBTFUL_GAP * reach[i]) ** 2
        work[INVERSE_HI][i], work[INVERSE_LO][i] = divide(
            where(is_new, -1.0, 0.0), 0.0, where(is_new, hi[i], 1.0), lo[i]
        )


@helper
def _factorise(
    table: tuple[Floats, Floats], norms: Floats, slopes: int, work: Floats, count: int, out: Floats
) -> None:
    """As `cholesky` does it. `out` gets the coefficients, their variances, RSS and EXPLAINED."""
    (hi, lo), size, inverse = table, len(norms), work[INVERSE_HI]
    last = size - 1
    for k in range(last):
        _pivot(table, norms, k, work, count)
        for i in each(count):
            out[last + k][i] = where(inverse[i] < 0.0, -inverse[i], np.nan)
            out[EXPLAINED][i] -= (k >= slopes) * inverse[i] * hi[k * size + last][i] ** 2
        for j in range(k):
            for i in each(count):
                out[last + j][i] -= inverse[i] * hi[k * size + j][i] ** 2
        for j in range(k + 1, size):
            for i in each(count):
                by_hi, by_lo = multiply(
                    hi[k * size + j][i], lo[k * size + j][i], inverse[i], work[INVERSE_LO][i]
                )
                work[BY_HI][i], work[BY_LO][i] = two_sum(by_hi, by_lo)
                hi[j * size + k][i], lo[j * size + k][i] = work[BY_HI][i], work[BY_LO][i]
            for m in range(size):
                if m < k or m >= j:
                    _add_multiples(table, j * size + m, k * size + m, work, count)
    for k in range(last):
        for i in each(count):
            out[k][i] = 0.0 * out[last + k][i] - hi[last * size + k][i]
    for i in each(count):
        out[RSS][i] = where(hi[-1][i] > 0.0, hi[-1][i], 0.0)


@Kernel
def _solve(
    heads: tuple[Floats, Floats],
    tails: tuple[Floats, Floats],
    places: Integers,
    slopes: int,
    table: tuple[Floats, Floats],
    norms: Floats,
    work: Floats,
    found: Floats,
    out: Floats,
) -> None:
    """Each window is one of `heads`, plus the one of `tails` at its place."""
    size = len(norms)
    for start in range(0, len(places), norms.shape[1]):
        count, entry, at = min(norms.shape[1], len(places) - start), 0, places[start:]
        for j in range(size):
            for k in range(j, size):
                hi, lo = table[0][j * size + k], table[1][j * size + k]
                a_hi, a_lo = heads[0][entry][start:], heads[1][entry][start:]
                for i in each(count):
                    hi[i], lo[i] = (
                        tails[0][entry][np.uint64(at[i])],
                        tails[1][entry][np.uint64(at[i])],
                    )
                for i in each(count):
                    hi[i], lo[i] = add(a_hi[i], a_lo[i], hi[i], lo[i])
                entry += 1
            for i in each(count):
                norms[j][i], found[EXPLAINED][i] = np.sqrt(table[0][j * size + j][i]), 0.0
        _factorise(table, norms, slopes, work, count, found)
        for k in range(len(found)):
            for i in each(count):
                out[k][start:][i] = found[k][i]


@dataclass(frozen=True, eq=False)
class Windows:
    """A window for each row, which ends at it."""

    columns: Floats  # a row for each of [X y], finite and well within range
    weights: Floats | None
    starts: Integers  # each window's first row
    blocks: Integers  # each row's block's first row, and then the number of rows
    slopes: int  # the first column that is not the intercept

    def _summed(self, start: int, stop: int) -> DoubleDouble:
        width, weights = (
            len(self.columns),
            None if self.weights is None else self.weights[start:stop],
        )
        exponents, keep = np.zeros(width, np.int32), np.ones(stop - start, bool)
        return cross_products(Rows(list(self.columns[:, start:stop]), exponents, weights, keep))

    @functools.cached_property
    def _cells(self) -> DoubleDouble:
        found = DoubleDouble.zeros(len(self.columns), len(self.columns), len(self.starts) // _CELL)
        for k in range(found.hi.shape[-1]):
            found[..., k] = self._summed(k * _CELL, (k + 1) * _CELL)
        return found

    def _between(self, start: int, stop: int) -> DoubleDouble:
        first, last = -(-start // _CELL), stop // _CELL
        if last - first < 2:
            return self._summed(start, stop)
        edges = self._summed(start, first * _CELL) + self._summed(last * _CELL, stop)
        return edges + self._cells[..., first:last].total()

    def _running(self, start: int, stop: int, backwards: bool) -> tuple[Floats, Floats]:
        """To or from each of these rows, within its block; and then zeros."""
        rows, width = np.arange(start, stop) + backwards, len(self.columns)
        if backwards:
            carried = self._between(
                stop, int(np.searchsorted(self.blocks, self.blocks[stop - 1], "right"))
            )
        else:
            carried = self._between(int(self.blocks[start]), start)
        hi, lo = np.empty((2, width * (width + 1) // 2, stop - start + 1))
        hi[:, -1] = lo[:, -1] = 0.0
        weights, restarts = (
            np.empty(0) if self.weights is None else self.weights,
            self.blocks[rows] == rows,
        )
        _run(
            2e-6 * hi.size,
            self.columns,
            weights,
            start,
            restarts,
            backwards,
            (carried.hi, carried.lo),
            (hi, lo),
        )
        return hi, lo

    def runs(self) -> list[slice]:
        """Of rows whose windows can be solved apart, and whose sums fit in the cache."""
        step, count = (
            max(_ABREAST, 2 * _RUNNING_ENTRIES // len(self.columns) ** 2),
            len(self.starts),
        )
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def solve(self, rows: slice) -> Floats:
        """A row for each coefficient, for each diagonal entry of (X'WX)⁻¹, RSS and EXPLAINED."""
        starts, size = self.starts[rows], len(self.columns)
        reaches_back = starts < self.blocks[rows]
        heads, earlier = self._running(rows.start, rows.stop, False), starts[reaches_back]
        first, last = (int(earlier[0]), int(earlier[-1]) + 1) if len(earlier) else (0, 0)
        tails = self._running(first, last, True) if last else (np.zeros((len(heads[0]), 1)),) * 2
        places, out = (
            np.where(reaches_back, starts - first, last - first),
            np.empty((2 * size, len(starts))),
        )
        table = np.zeros((size * size, _ABREAST)), np.zeros((size * size, _ABREAST))
        norms, work, found = (np.zeros((count, _ABREAST)) for count in (size, REACH + 1, 2 * size))
        seconds = 3e-5 * size**3 * (1 + len(starts) / _ABREAST)
        _solve(seconds, heads, tails, places, self.slopes, table, norms, work, found, out)
        return out
