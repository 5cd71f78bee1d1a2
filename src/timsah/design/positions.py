"""A subset that gives rows by their positions, as R's `-c(6, 16)` and `1:100` do."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Integers, Mask
from timsah.base.errors import TimsahError, shorten
from timsah.expressions.evaluate import NotLearntError, Scope
from timsah.expressions.values import Constants
from timsah.formula.syntax import Node, names_in
from timsah.sources.columns import Numbers
from timsah.sources.source import Batch


@dataclass(frozen=True, eq=False)
class Positions:
    """Rows, counted from 1, to keep or else to drop."""

    rows: Integers  # in order
    are_dropped: bool

    def chosen(self, batch: Batch) -> Mask:
        """The rows of a numbered batch that stay."""
        first, last = np.searchsorted(
            self.rows, [batch.first_row + 1, batch.first_row + batch.size + 1]
        )
        keep = np.full(batch.size, self.are_dropped)
        keep[self.rows[first:last] - batch.first_row - 1] = not self.are_dropped
        return keep

    def require_within(self, count: int) -> None:
        """Refuse a position past the last row."""
        if self.rows[-1] > count:
            raise TimsahError(
                f"subset names row {self.rows[-1]:,}, but the data has {count:,} rows. Positions "
                "count from 1, below any header."
            )


@functools.lru_cache(maxsize=8)
def positions_of(subset: Node | None) -> Positions | None:
    """None for a subset that is a condition."""
    if subset is None or names_in(subset):
        return None
    start = f"subset {shorten(subset.text)!r}"
    try:
        value = Scope(Batch(1, {}), {}).value(subset)
    except NotLearntError:
        raise TimsahError(f"{start} names no column. Give a condition, or positions.") from None
    if isinstance(value, Numbers) and value.kind == "number":
        value = Constants((float(value.values),))
    if not isinstance(value, Constants):
        return None
    if not value.items or not all(type(k) is float and 0 < abs(k) < 2**62 for k in value.items):
        raise TimsahError(f"{start} must be a condition, or rows' positions, counted from 1.")
    given = np.array(value.items, float)
    rows = np.unique(np.abs(given))
    if (rows % 1).any() or given.min() < 0 < given.max():
        raise TimsahError(
            f"{start} must give whole numbers of one sign: c(1, 5) keeps those rows, and "
            "-c(1, 5) or -(1:5) leaves them out."
        )
    if given[0] > 0 and len(rows) < len(given):
        raise TimsahError(f"{start} repeats a row. Name each once, or repeat it in the table.")
    return Positions(rows.astype(np.int64), bool(given[0] < 0))
