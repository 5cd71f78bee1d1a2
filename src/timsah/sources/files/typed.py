"""Parquet and Arrow files, whose columns have types of their own."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from timsah.errors import TimsahError
from timsah.progress import is_watched
from timsah.sources.convert import kind_of_type
from timsah.sources.files.file import File
from timsah.sources.lazy import LazySource, first_line
from timsah.sources.source import Part, Request


class Parquet(File):
    """Streamed by Polars. Folders named `key=value` add their columns."""

    span: tuple[int, int] | None = None  # this piece's first row and length

    def scan(self) -> pl.LazyFrame:
        """The whole file."""
        partitioned = "=" in self.stored.path.parent.name
        return pl.scan_parquet(self.stored.path, glob=False, hive_partitioning=partitioned)

    def _failure(self, error: BaseException) -> TimsahError:
        return self.stored.problem(
            f"it is cut short or damaged ({first_line(error)}). Copy it again."
        )

    def _query(self) -> pl.LazyFrame:
        return self.scan() if self.span is None else self.scan().slice(*self.span)

    @functools.cached_property
    def _source(self) -> LazySource:
        return LazySource(self._query, self._failure)

    @functools.cached_property
    def names(self) -> Sequence[str]:
        """The columns, without the index that pandas stores."""
        return [name for name in self._source.names if not name.startswith("__index_level_")]

    def evidence(self, names: Collection[str]) -> dict[str, Counter[str]]:
        """A type counts as much as many cells."""
        kinds = {name: kind_of_type(name, self._source.schema[name]) for name in names}
        keys = {None: [], "datetime": ["filled", "date", "datetime"]}
        return {
            n: Counter(dict.fromkeys(keys.get(k, ["filled", str(k)]), 1000))
            for n, k in kinds.items()
        }

    def types(self) -> pl.Schema:
        """As stored."""
        return pl.Schema({name: self._source.schema[name] for name in self.names})

    @functools.cached_property
    def _rows(self) -> int:
        with self._source.explaining():
            return int(self.scan().select(pl.len()).collect().item())

    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """The rows."""
        done, rows = 0, self._rows if is_watched() else 0
        for table in self._source.tables(request):
            done += table.size
            yield from ((part, done / rows if rows else 0) for part in table.parts(request))

    def pieces(self, size: int) -> Sequence[File]:
        """Runs of rows."""
        found = []
        length = max(1, -(-self._rows // -(-self.stored.size // size)))
        for start in range(0, max(1, self._rows), length):
            found.append(piece := type(self)(self.stored, self.options))
            piece.span = start, length
        return found


class Arrow(Parquet):
    """Arrow's file format, also called Feather."""

    def scan(self) -> pl.LazyFrame:
        """The whole file."""
        return pl.scan_ipc(self.stored.path, glob=False)


class ArrowStream(Parquet):
    """Arrow's stream format, which has no index and so is read whole."""

    def scan(self) -> pl.LazyFrame:
        """The whole file."""
        return pl.read_ipc_stream(self.stored.path).lazy()
