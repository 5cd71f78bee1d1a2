"""Double-double arithmetic: a number is the unevaluated sum of two doubles, about 32 digits."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.primitives import Real, accumulate, each, fma

_LARGE = 1 << 15  # entries, from which NumPy's temporary arrays leave the cache


@helper
def two_sum(a: Real, b: Real) -> tuple[Real, Real]:
    """The rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def add(a_hi: Real, a_lo: Real, b_hi: Real, b_lo: Real) -> tuple[Real, Real]:
    """The sum, with an error of about 1e-32 of the larger term."""
    total, error = two_sum(a_hi, b_hi)
    error = error + (a_lo + b_lo)
    hi = total + error
    return hi, error - (hi - total)


@helper
def multiply(a_hi: Real, a_lo: Real, b_hi: Real, b_lo: Real) -> tuple[Real, Real]:
    """The product."""
    product = a_hi * b_hi
    return product, fma(a_hi, b_hi, -product) + (a_hi * b_lo + a_lo * b_hi)


@helper
def divide(a_hi: Real, a_lo: Real, b_hi: Real, b_lo: Real) -> tuple[Real, Real]:
    """The quotient."""
    quotient = a_hi / b_hi
    return two_sum(quotient, (fma(-quotient, b_hi, a_hi) + (a_lo - quotient * b_lo)) / b_hi)


@helper
def add_multiple(
    hi: Floats, lo: Floats, times_hi: float, times_lo: float, of_hi: Floats, of_lo: Floats
) -> None:
    """Add a multiple of one vector to another, in place."""
    for i in each(len(hi)):
        term_hi, term_lo = multiply(times_hi, times_lo, of_hi[i], of_lo[i])
        hi[i], lo[i] = add(hi[i], lo[i], term_hi, term_lo)


@Kernel
def _matmul(a_hi: Floats, a_lo: Floats, b_hi: Floats, b_lo: Floats, hi: Floats, lo: Floats) -> None:
    inner = a_hi.shape[1]
    for first in range(0, inner, 16):  # a few rows of b at a time stay in the cache
        for i in range(a_hi.shape[0]):
            for k in range(first, min(first + 16, inner)):
                if a_hi[i, k] != 0.0:
                    add_multiple(hi[i], lo[i], a_hi[i, k], a_lo[i, k], b_hi[k], b_lo[k])


@Kernel
def _add_large(
    a: tuple[Floats, Floats], sign: float, b: tuple[Floats, Floats], hi: Floats, lo: Floats
) -> None:
    for i in each(len(hi)):
        hi[i], lo[i] = add(a[0][i], a[1][i], sign * b[0][i], sign * b[1][i])


@Kernel
def _add_rows(places: Integers, terms: tuple[Floats, Floats], out: tuple[Floats, Floats]) -> None:
    for k in each(len(places)):
        for j in range(terms[0].shape[1]):
            accumulate(out, np.int64(places[k]), j, terms[0][k, j], terms[1][k, j])


@Kernel
def _total(terms_hi: Floats, terms_lo: Floats, hi: Floats, lo: Floats) -> None:
    for k in range(len(terms_hi)):
        for i in each(len(hi)):
            hi[i], lo[i] = add(hi[i], lo[i], terms_hi[k][i], terms_lo[k][i])


@Kernel
def _less_outer(hi: Floats, lo: Floats, vectors: Floats, out: Floats) -> None:
    a_hi, a_lo, b_hi, b_lo, c_hi, c_lo, d_hi, d_lo = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
        vectors[6],
        vectors[7],
    )
    for i in range(len(out)):
        row_hi, row_lo, found = hi[i], lo[i], out[i]
        for j in each(len(found)):
            term_hi, term_lo = multiply(-a_hi[i], -a_lo[i], b_hi[j], b_lo[j])
            left_hi, left_lo = add(row_hi[j], row_lo[j], term_hi, term_lo)
            term_hi, term_lo = multiply(-c_hi[i], -c_lo[i], d_hi[j], d_lo[j])
            found[j] = add(left_hi, left_lo, term_hi, term_lo)[0]


@Kernel
def _symmetric(upper: Floats, left: Integers, right: Integers, out: Floats) -> None:
    for first in range(0, len(right), 32):  # so that what is read down a column stays in the cache
        columns = right[first : first + 32]
        for i in range(len(left)):
            row, found = left[i], out[i][first:]
            for k in each(len(columns)):
                found[k] = upper[np.minimum(row, columns[k]), np.maximum(row, columns[k])]


def symmetric(upper: Floats, left: Integers, right: Integers) -> Floats:
    """Some rows and columns of a large symmetric matrix, given its upper triangle."""
    out = np.empty((len(left), len(right)))
    _symmetric(
        2e-7 * out.size,
        np.ascontiguousarray(upper),
        left.astype(np.int64),
        right.astype(np.int64),
        out,
    )
    return out


@dataclass(frozen=True, eq=False)
class DoubleDouble:
    """An array of double-doubles. `hi` is the value rounded to a double."""

    hi: Floats
    lo: Floats

    @classmethod
    def of(cls, values: Any) -> "DoubleDouble":
        """Plain doubles, copied."""
        hi = np.array(values, dtype=np.float64)
        return cls(hi, np.zeros_like(hi))

    @classmethod
    def zeros(cls, *shape: int) -> "DoubleDouble":
        """An array of zeros."""
        return cls(np.zeros(shape), np.zeros(shape))

    @property
    def T(self) -> "DoubleDouble":  # noqa: N802
        """The transpose."""
        return DoubleDouble(self.hi.T, self.lo.T)

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: "DoubleDouble") -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.hi, -self.lo)

    def _plus(self, sign: float, other: "DoubleDouble") -> "DoubleDouble":
        if self.hi.size < _LARGE or self.hi.shape != other.hi.shape:
            return DoubleDouble(*add(self.hi, self.lo, sign * other.hi, sign * other.lo))
        a, b = ((np.ravel(each.hi), np.ravel(each.lo)) for each in (self, other))
        hi, lo = np.empty(self.hi.shape), np.empty(self.hi.shape)
        _add_large(3e-8 * hi.size, a, sign, b, hi.reshape(-1), lo.reshape(-1))
        return DoubleDouble(hi, lo)

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        return self._plus(1.0, other)

    def __sub__(self, other: "DoubleDouble") -> "DoubleDouble":
        return self._plus(-1.0, other)

    def __mul__(self, other: "DoubleDouble") -> "DoubleDouble":
        return DoubleDouble(*two_sum(*multiply(self.hi, self.lo, other.hi, other.lo)))

    def over(self, other: "DoubleDouble") -> "DoubleDouble":
        """The quotient, taken as 0 where the divisor is 0."""
        divisor = np.where(other.hi == 0, 1.0, other.hi)
        hi, lo = divide(self.hi, self.lo, divisor, other.lo)
        return DoubleDouble(hi * (other.hi != 0), lo * (other.hi != 0))

    def __matmul__(self, other: "DoubleDouble") -> "DoubleDouble":
        """The matrix product. Zeros on the left cost nothing."""
        a, b = self.packed(), other.packed()
        out = DoubleDouble.zeros(a.hi.shape[0], b.hi.shape[1])
        seconds = np.count_nonzero(a.hi) * (3e-5 + 3e-8 * b.hi.shape[1]) + a.hi.size * 2e-7
        _matmul(seconds, a.hi, a.lo, b.hi, b.lo, out.hi, out.lo)
        return out

    def total(self) -> "DoubleDouble":
        """The sum along the last axis."""
        *leading, count = self.hi.shape
        out = DoubleDouble.zeros(math.prod(leading))
        terms = self.reshape(len(out.hi), count).T.packed()
        _total(count * (1e-5 + 3e-8 * len(out.hi)), terms.hi, terms.lo, out.hi, out.lo)
        return out.reshape(*leading)

    def rows(self, positions: Integers) -> "DoubleDouble":
        """Some rows, copied; quicker than indexing."""
        return DoubleDouble(self.hi.take(positions, axis=0), self.lo.take(positions, axis=0))

    def add_rows(self, places: Integers, terms: "DoubleDouble") -> None:
        """Add each row of `terms` to the row at its place. Places may repeat."""
        terms, places = terms.packed(), np.require(places, np.int32, ("C", "W"))
        seconds = terms.hi.shape[1] * (3e-5 + 4e-8 * len(places))
        _add_rows(seconds, places, (terms.hi, terms.lo), (self.hi, self.lo))

    def followed_by(self, other: "DoubleDouble") -> "DoubleDouble":
        """These rows and then those."""
        return DoubleDouble(
            np.concatenate([self.hi, other.hi]), np.concatenate([self.lo, other.lo])
        )

    def packed(self) -> "DoubleDouble":
        """Laid out as kernels take it."""
        return DoubleDouble(np.ascontiguousarray(self.hi), np.ascontiguousarray(self.lo))

    def reshape(self, *shape: int) -> "DoubleDouble":
        """The same numbers in another shape."""
        return DoubleDouble(self.hi.reshape(shape), self.lo.reshape(shape))

    def shifted(self, exponents: Integers) -> "DoubleDouble":
        """Times powers of two, which is exact."""
        return DoubleDouble(np.ldexp(self.hi, exponents), np.ldexp(self.lo, exponents))


def less_outer(
    matrix: DoubleDouble,
    first: tuple[DoubleDouble, DoubleDouble],
    second: tuple[DoubleDouble, DoubleDouble],
) -> Floats:
    """A square matrix less the outer products of two pairs of vectors, rounded only at the end."""
    matrix, out = matrix.packed(), np.empty(matrix.hi.shape)
    vectors = np.array([part for vector in (*first, *second) for part in (vector.hi, vector.lo)])
    _less_outer(len(out) * (1e-4 + 1e-7 * len(out)), matrix.hi, matrix.lo, vectors, out)
    return out
