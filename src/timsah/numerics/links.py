"""Sparse matrices as lists of entries, times a few dense columns: a vector step for each entry."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble, multiply
from timsah.numerics.primitives import (
    WIDEST_STRIP,
    accumulate,
    add_to,
    each,
    load,
    spread,
    strips,
)
from timsah.numerics.products import padded, scratch


@Kernel
def _product(rows: Integers, columns: Integers, values: Floats, x: Floats, out: Floats) -> None:
    for s in strips(x.shape[1]):
        for k in each(len(rows)):
            add_to(out, np.int64(rows[k]), s, load(x, np.int64(columns[k]), s) * spread(values[k]))


@Kernel
def _exact_product(
    rows: Integers,
    columns: Integers,
    values: tuple[Floats, Floats],
    x: tuple[Floats, Floats],
    out: tuple[Floats, Floats],
) -> None:
    for s in strips(x[0].shape[1]):
        for k in each(len(rows)):
            at = np.int64(columns[k])
            hi, lo = multiply(
                load(x[0], at, s), load(x[1], at, s), spread(values[0][k]), spread(values[1][k])
            )
            accumulate(out, np.int64(rows[k]), s, hi, lo)


def strip_zeros(rows: int, width: int) -> Floats:
    """Dense columns as the products take them: with zeros up to whole vector registers."""
    return scratch(rows, padded(width, WIDEST_STRIP))


def in_strips(columns: DoubleDouble) -> DoubleDouble:
    """A copy of that kind."""
    found = DoubleDouble(strip_zeros(*columns.hi.shape), strip_zeros(*columns.hi.shape))
    found[:, : columns.hi.shape[1]] = columns
    return found


@dataclass(frozen=True, eq=False)
class Links:
    """One block of a sparse matrix, whose top left is at `corner`. Entries may repeat."""

    rows: Integers
    columns: Integers
    values: DoubleDouble
    corner: tuple[int, int] = (0, 0)

    @classmethod
    def of(
        cls, rows: Integers, columns: Integers, values: DoubleDouble, corner: tuple[int, int]
    ) -> "Links":
        """From arrays of any layout."""
        rows, columns = (np.require(each, np.int32, ("C", "W")) for each in (rows, columns))
        return cls(rows, columns, values.packed(), corner)

    @classmethod
    def diagonal(cls, values: DoubleDouble, corner: tuple[int, int]) -> "Links":
        """A block that has only a diagonal."""
        places = np.arange(len(values.hi), dtype=np.int32)
        return cls.of(places, places, values, corner)

    @property
    def T(self) -> "Links":  # noqa: N802
        """The transpose."""
        return Links(self.columns, self.rows, self.values, self.corner[::-1])

    def add_product(self, x: Floats, out: Floats) -> None:
        """In plain doubles."""
        seconds = 1e-8 * len(self.rows) * x.shape[1]
        x, out = x[self.corner[1] :], out[self.corner[0] :]
        _product(seconds, self.rows, self.columns, self.values.hi, x, out)

    def add_exact_product(self, x: DoubleDouble, out: DoubleDouble) -> None:
        """In double-double."""
        seconds = 1e-7 * len(self.rows) * x.hi.shape[1]
        x, out = x[self.corner[1] :], out[self.corner[0] :]
        values = self.values.hi, self.values.lo
        _exact_product(seconds, self.rows, self.columns, values, (x.hi, x.lo), (out.hi, out.lo))


def product(blocks: list[Links], x: DoubleDouble) -> DoubleDouble:
    """A square matrix of these blocks, times columns that are in strips."""
    out = DoubleDouble(strip_zeros(*x.hi.shape), strip_zeros(*x.hi.shape))
    for block in blocks:
        block.add_exact_product(x, out)
    return out


@helper
def _root(parents: Integers, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@Kernel
def _unite(
    rows: Integers, columns: Integers, values: Floats, first: int, parents: Integers
) -> None:
    for k in range(len(rows)):
        if values[k] > 0.0:
            a, b = _root(parents, first + rows[k]), _root(parents, columns[k])
            parents[max(a, b)] = min(a, b)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


def components(links: Links, rows: int, columns: int) -> tuple[Integers, Integers]:
    """For each row and each column, the first column that positive entries connect it with.

    A row that has none gets a number past the columns.
    """
    parents = np.arange(rows + columns)
    _unite(2e-6 * len(links.rows), links.rows, links.columns, links.values.hi, columns, parents)
    return parents[columns:], parents[:columns]
