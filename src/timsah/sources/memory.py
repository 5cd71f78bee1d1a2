"""Tables in memory. Columns are sliced where they lie, and converted a batch at a time."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError
from timsah.sources.convert import Cells, kind_of
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Part, Request, Source, typed_reading, with_types
from timsah.sources.threads import thread_count

MOST_ROWS = 1 << 19
LEAST_ROWS = 1 << 12
BY_LEVEL = 8  # times the copies, and twice the rows, for a pass that sums by many levels
COPIED_ENTRIES = 1 << 21  # a batch's own memory, in doubles
PRODUCTS_PER_BATCH = 1 << 32  # keeps Ctrl-C prompt
WORTH_A_THREAD = 1 << 22  # products


def _is_copied(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray):
        return cells.dtype != np.float64
    return cells.dtype != pl.Float64 or cells.has_nulls() or cells.n_chunks() > 1


def batch_bounds(size: int, width: int, copied: int, by_level: bool = False) -> list[int]:
    """Where to cut a table so that threads share it evenly and copies stay small."""
    products = (width + 4) ** 2
    most, room = (
        (2 * MOST_ROWS, BY_LEVEL * COPIED_ENTRIES) if by_level else (MOST_ROWS, COPIED_ENTRIES)
    )
    rows = min(most, room // (copied + 1), PRODUCTS_PER_BATCH // products)
    count = -(-size // max(rows, min(LEAST_ROWS, MOST_ROWS)))
    if size * products > 2 * WORTH_A_THREAD and size > LEAST_ROWS:
        threads = min(thread_count(), size * products // WORTH_A_THREAD)
        count = -(-count // threads) * threads
    return [size * k // max(count, 1) for k in range(max(count, 1) + 1)]


def slices_of(batch: Batch, request: Request) -> Iterator[Part]:
    """A batch that is already converted, cut to the size that a pass can work on."""
    bounds = batch_bounds(batch.size, len(request.kinds) + request.derived, request.derived)
    return (functools.partial(batch.part, *ends) for ends in itertools.pairwise(bounds))


class MemorySource(Source):
    """Named columns of one length, each fetched from the user's table when first needed."""

    def __init__(self, names: Collection[str], fetch: Callable[[str], Cells], size: int) -> None:
        self._names, self._fetch, self.size = tuple(names), fetch, size
        self._fetched: dict[str, Cells] = {}

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "MemorySource":
        """A Polars table as it is now: a clone shares its memory, but not later changes."""
        source = cls(frame.columns, frame.clone().get_column, frame.height)
        source.steady = True
        return source

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return self._names

    def cells(self, name: str) -> Cells:
        """A whole column."""
        if name not in self._fetched:
            cells = self._fetch(name)
            if len(cells) != self.size:
                raise TimsahError(
                    f"Column {name!r} has {len(cells):,} values, but the table has "
                    f"{self.size:,} rows. Give every column the same length."
                )
            self._fetched[name] = cells
        return self._fetched[name]

    def zone(self, name: str) -> str | None:
        """The time zone of a column of times."""
        return getattr(self.cells(name).dtype, "time_zone", None)

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """From the columns' types."""
        return typed_reading({n: kind_of(n, self.cells(n)) for n in names}, labels, self.zone)

    def batch(self, start: int, stop: int, request: Request) -> Batch:
        """Some of the rows."""

        def sliced(name: str) -> Cells:
            cells = self.cells(name)
            if isinstance(cells, np.ndarray):
                return cells[start:stop]
            return cells if stop - start == self.size else cells.slice(start, stop - start)

        return Batch.of(stop - start, sliced, request)

    def types(self) -> dict[str, pl.DataType]:
        """The types of the columns as they stand."""
        return {name: pl.Series(self.cells(name)[:0]).dtype for name in self.names}

    def carrying(self, request: Request) -> Request:
        """As they stand."""
        return with_types(request, self.types())

    def parts(self, request: Request) -> Iterator[Part]:
        """The rows, in slices."""
        bounds = [0, self.size]
        if self.size > min(LEAST_ROWS, MOST_ROWS):
            copied = sum(_is_copied(self.cells(name)) for name in request.kinds) + request.derived
            bounds = batch_bounds(
                self.size, len(request.kinds) + request.derived, copied, request.by_level
            )
        for start, stop in itertools.pairwise(bounds):
            yield functools.partial(self.batch, start, stop, request)
