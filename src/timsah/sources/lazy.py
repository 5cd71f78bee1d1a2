"""Polars LazyFrames, streamed."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator

import polars as pl
from polars.io.plugins import register_io_source

from timsah.base.errors import TimsahError, shorten
from timsah.base.progress import progress
from timsah.sources.convert import kind_of_type
from timsah.sources.keeping import Keeping
from timsah.sources.memory import MemorySource
from timsah.sources.reading import Reading
from timsah.sources.source import Part, Request, Source, typed_reading, with_types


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


def _query_failure(error: BaseException) -> TimsahError:
    return TimsahError(f"The LazyFrame could not be read: {first_line(error)}. Fix its query.")


class LazySource(Source):
    """A query that is run again for each pass."""

    lazy = True

    def __init__(
        self,
        query: Callable[[], pl.LazyFrame],
        failure: Callable[[BaseException], TimsahError] = _query_failure,
    ) -> None:
        self.query, self.failure = query, failure

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn Polars' errors into ours."""
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise self.failure(error) from None

    @functools.cached_property
    def schema(self) -> pl.Schema:
        """The columns' types."""
        with self.explaining():
            return self.query().collect_schema()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return tuple(self.schema)

    def carrying(self, request: Request) -> Request:
        """As they stand."""
        return with_types(request, self.schema)

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """From the columns' types."""
        kinds = {name: kind_of_type(name, self.schema[name]) for name in names}
        return typed_reading(kinds, labels, lambda n: getattr(self.schema[n], "time_zone", None))

    def keeping(self) -> contextlib.AbstractContextManager[Source]:
        """A query may do any amount of work."""
        return contextlib.closing(Keeping(self, may_spill=True))

    def frames(self, names: Collection[str]) -> Iterator[pl.DataFrame]:
        """Some columns as Polars streams them, in at least one table."""
        wanted = set(names)
        positions = [k for k, name in enumerate(self.names) if name in wanted] or [0]
        with self.explaining():
            query, empty = self.query().select(pl.nth(positions)), True
            for frame in query.collect_batches():
                empty = False
                yield frame
            if empty:
                yield query.clear().collect()

    def parts(self, request: Request) -> Iterator[Part]:
        """The rows."""
        with progress("Reading") as report:
            for frame in self.frames(request.names):
                report(None)
                yield from MemorySource.of(frame).parts(request)
