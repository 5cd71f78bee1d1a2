"""Polars LazyFrames, streamed."""

import functools
from collections.abc import Callable, Collection, Iterator

import polars as pl
from polars.io.plugins import register_io_source

from timsah.errors import TimsahError, shorten
from timsah.sources.columns import Kind
from timsah.sources.convert import kind_of_type
from timsah.sources.memory import MemorySource
from timsah.sources.source import Part, Request, Source, settled


def first_line(error: BaseException) -> str:
    """The cause in a library's error, without its advice on that library's options."""
    return shorten(str(error).strip().split("\n")[0], 200).rstrip(".")


def deferred(tables: Callable[[], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """A LazyFrame whose batches are made only when it is collected."""

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for table in tables():
            part = table if rows is None else table.head(rows)
            part = part if predicate is None else part.filter(predicate)
            yield part if columns is None else part[columns]
            if rows is not None and (rows := rows - len(table)) <= 0:
                return

    return register_io_source(batches, schema=schema)


class LazySource(Source):
    """A query that is run again for each pass."""

    lazy = True

    def __init__(self, frame: pl.LazyFrame) -> None:
        self.frame = frame

    def failure(self, error: Exception) -> TimsahError:
        """The error for a query that cannot run."""
        return TimsahError(f"The LazyFrame could not be read: {first_line(error)}. Fix its query.")

    @functools.cached_property
    def schema(self) -> pl.Schema:
        """The columns' types."""
        try:
            return self.frame.collect_schema()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self.failure(error) from None

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return tuple(self.schema)

    def carried_types(self) -> pl.Schema:
        """The types of the columns as they stand."""
        return self.schema

    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        """What these columns hold."""
        return {n: settled(kind_of_type(n, self.schema[n]), n in labels) for n in names}

    def parts(self, request: Request) -> Iterator[Part]:
        """The rows, as Polars streams them."""
        names = list(dict.fromkeys([*request.kinds, *request.carried])) or self.names[:1]
        query = self.frame.select(pl.selectors.by_name(names) if names else [])
        try:
            frame = None
            for frame in query.collect_batches():
                yield from MemorySource.of(frame).parts(request)
            if frame is None:
                yield from MemorySource.of(query.clear().collect()).parts(request)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self.failure(error) from None
