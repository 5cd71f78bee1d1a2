"""Parquet and Arrow files, whose columns have types of their own."""

import contextlib
import copy
import functools
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from timsah.base.errors import TimsahError
from timsah.base.progress import is_watched
from timsah.sources.convert import Cells, kind_of
from timsah.sources.files.file import File, Glimpse
from timsah.sources.lazy import LazySource, first_line
from timsah.sources.memory import MemorySource
from timsah.sources.source import Part, Request
from timsah.sources.tables import arrow_source, has_factors, is_column
from timsah.sources.text.evidence import Evidence


class TypedFile(File):
    """A run of tables, each converted as it would be in memory."""

    span: tuple[int, int] | None = None  # this piece's first row or batch, and how many it has

    @property
    @abstractmethod
    def outline(self) -> MemorySource:
        """A table of the file's types, which need have no rows."""

    @abstractmethod
    def tables(self, names: Collection[str]) -> Iterator[tuple[MemorySource, float]]:
        """Some columns in at least one table, each with the share of the file that is read."""

    def damaged(self, error: BaseException) -> TimsahError:
        """The error for a file that a library could not read."""
        cause = f"it is cut short or damaged ({first_line(error)}). Copy it again."
        return self.stored.problem(cause)

    @functools.cached_property
    def names(self) -> Sequence[str]:
        """The columns, without the index that pandas stores."""
        return [name for name in self.outline.names if is_column(name)]

    def _evidence(self, names: Collection[str]) -> dict[str, Evidence]:
        table = self.outline
        return {n: Evidence.of_type(kind_of(n, table.cells(n)), table.zone(n)) for n in names}

    def glimpses(self) -> Iterator[Glimpse]:
        """The types say it all."""
        yield self._evidence

    def types(self) -> dict[str, pl.DataType]:
        """As stored. Each part of the file may add to a factor's levels."""
        found = self.outline.types()
        for name in [name for name in self.names if isinstance(found[name], pl.Enum)]:
            each: list[Any] = [table.cells(name).dtype for table, _ in self.tables([name])]
            found[name] = pl.Enum(pl.concat(t.categories for t in each).unique(maintain_order=True))
        return {name: found[name] for name in self.names}

    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """The rows, as far as `rows` allows."""
        left = self.options.rows
        for table, share in self.tables(request.names):
            if left is not None and table.size >= left:
                yield functools.partial(table.batch, 0, left, request), share
                return
            left = left and left - table.size
            yield from ((part, share) for part in table.parts(request))

    def _divided(self, count: int, size: int) -> Sequence[File]:
        """Pieces of about `size` bytes, out of `count` rows or batches."""
        found, length = [], max(1, -(-count // -(-self.stored.size // size)))
        for start in range(0, max(1, count), length):
            found.append(piece := copy.copy(self))
            piece.span = start, length
        return [self] if self.options.rows else found


class Parquet(TypedFile):
    """Streamed by Polars."""

    partition: Mapping[str, pl.Series] = {}  # a value from each folder named `key=value`

    def with_options(self, options: Any) -> "Parquet":
        """In the same folders."""
        file = super().with_options(options)
        file.partition = self.partition
        return file

    def _scan(self) -> pl.LazyFrame:
        query = pl.scan_parquet(self.stored.seekable(), glob=False, hive_partitioning=False)
        own = query.collect_schema() if self.partition else {}
        added = {k: pl.lit(v[0], v.dtype) for k, v in self.partition.items() if k not in own}
        return (query if self.span is None else query.slice(*self.span)).with_columns(**added)

    @property
    def _source(self) -> LazySource:
        return LazySource(self._scan, self.damaged)

    @functools.cached_property
    def _schema(self) -> pl.Schema:
        return self._source.schema

    @functools.cached_property
    def _known_levels(self) -> dict[str, pl.Series | None]:
        return {}

    def _levels(self, name: str) -> pl.Series | None:
        """A factor's levels in their order, which Polars forgets and PyArrow does not."""
        if name not in self._known_levels:
            import pyarrow as pa
            import pyarrow.parquet

            content, levels = self.stored.seekable(), None
            source = pa.BufferReader(content) if isinstance(content, bytes) else content
            with self._source.explaining(), pyarrow.parquet.ParquetFile(source) as file:
                schema = file.schema_arrow
                if schema.field(name).type.ordered or has_factors(schema.metadata or {}):
                    first = next(file.iter_batches(1, columns=[name]), None)
                    levels = first and pl.Series(first[name].dictionary).cast(pl.String)
            self._known_levels[name] = levels
        return self._known_levels[name]

    def _cells(self, frame: pl.DataFrame, name: str) -> Cells:
        cells = frame[name]
        if isinstance(cells.dtype, pl.Extension):
            return arrow_source(frame[[name]].to_arrow()).cells(name)
        if cells.dtype != pl.Categorical or (levels := self._levels(name)) is None:
            return cells
        known = cells.cast(pl.Enum(levels), strict=False)
        if known.null_count() == cells.null_count():
            return known
        every = pl.concat([levels, cells.unique().drop_nulls().cast(pl.String).sort()])
        return cells.cast(pl.Enum(every.unique(maintain_order=True)))

    def _table(self, frame: pl.DataFrame) -> MemorySource:
        return MemorySource(frame.columns, functools.partial(self._cells, frame), frame.height)

    @functools.cached_property
    def outline(self) -> MemorySource:
        """From the schema."""
        return self._table(pl.DataFrame(schema=self._schema))

    @functools.cached_property
    def _rows(self) -> int:
        with self._source.explaining():
            return int(self._scan().select(pl.len()).collect().item())

    def tables(self, names: Collection[str]) -> Iterator[tuple[MemorySource, float]]:
        """As Polars streams them."""
        done, rows = 0, self._rows if is_watched() else 0
        for frame in self._source.frames(names):
            done += frame.height
            yield self._table(frame), done / rows if rows else 0

    def pieces(self, size: int) -> Sequence[File]:
        """Runs of rows."""
        return self._divided(self._rows, size)


class Arrow(TypedFile):
    """Arrow's file format, also called Feather. It is read, not mapped: a file may shrink."""

    @contextlib.contextmanager
    def reader(self, fields: list[int] | None = None) -> Iterator[Any]:
        """PyArrow's, for some of the columns."""
        import pyarrow as pa

        content, options = self.stored.seekable(), pa.ipc.IpcReadOptions(included_fields=fields)
        try:
            opening = pa.BufferReader if isinstance(content, bytes) else pa.OSFile
            with opening(content if isinstance(content, bytes) else str(content)) as file:
                kind = pa.ipc.open_stream if isinstance(self, ArrowStream) else pa.ipc.open_file
                yield kind(file, options=options)
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(error) from None

    def batches(self, reader: Any) -> Iterator[tuple[Any, float]]:
        """The record batches of this piece, each with the share that is read."""
        count = reader.num_record_batches
        start, length = self.span or (0, count)
        for k in range(start, min(count, start + length)):
            yield reader.get_batch(k), (k + 1) / count

    @functools.cached_property
    def outline(self) -> MemorySource:
        """From the schema."""
        with self.reader() as reader:
            return arrow_source(reader.schema.empty_table())

    def tables(self, names: Collection[str]) -> Iterator[tuple[MemorySource, float]]:
        """A record batch at a time."""
        with self.reader() as reader:
            fields = [k for k, name in enumerate(reader.schema.names) if name in set(names)]
        with self.reader(fields or [0]) as reader:
            for batch, share in self.batches(reader):
                batch.validate(full=True)  # a damaged offset would otherwise be followed
                yield arrow_source(batch), share
        yield self.outline, 1.0

    def pieces(self, size: int) -> Sequence[File]:
        """Runs of record batches."""
        with self.reader() as reader:
            return self._divided(reader.num_record_batches, size)


class ArrowStream(Arrow):
    """Arrow's stream format, which has no index."""

    def batches(self, reader: Any) -> Iterator[tuple[Any, float]]:
        """From start to end."""
        return ((batch, 0.0) for batch in reader)

    def pieces(self, size: int) -> Sequence[File]:
        """It does not divide."""
        return [self]
