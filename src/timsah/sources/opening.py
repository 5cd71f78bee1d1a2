"""Chooses the source for whatever the user passed as data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.files.file import Options
from timsah.sources.forked import readable_here
from timsah.sources.lazy import LazySource
from timsah.sources.memory import MemorySource
from timsah.sources.source import Request, Source
from timsah.sources.tables import arrow_source, library_of, mapping_source, pandas_source
from timsah.writing import PathLike

if TYPE_CHECKING:
    from timsah.sources.files.file_set import FileSet


def _paths(data: Any) -> list[PathLike] | None:
    paths = list(data) if isinstance(data, list | tuple) else [data]
    return paths if paths and all(isinstance(path, str | os.PathLike) for path in paths) else None


@dataclass(frozen=True)
class Table:
    """Files, and how to read them. `read` makes one, and nothing is read until it is used."""

    _paths: Sequence[PathLike]
    _options: Options

    def _open(self, lazy: bool) -> "FileSet":
        from timsah.sources.files.file_set import FileSet
        from timsah.sources.files.formats import open_files

        files = FileSet(open_files(self._paths, self._options), lazy=lazy)
        given = {name: value for name, value in vars(self._options).items() if value is not None}
        given |= {"names": ",".join(given["names"])} if "names" in given else {}
        flags = (word for name, value in given.items() for word in (f"--{name}", str(value)))
        files.arguments = (*map(str, self._paths), *flags)
        return files

    def collect(self) -> pl.DataFrame:
        """All the rows, as the reader understands them."""
        source = readable_here(self._open(lazy=False))
        request = Request({}, source.names, types=source.carried_types())
        return pl.concat(source.map(lambda batch: pl.DataFrame(batch.carried), request))


def read(
    path: PathLike | Sequence[PathLike],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    names: Sequence[str] | None = None,
    dates: str | None = None,
    skip: int | None = None,
) -> Table:
    """A lazy table to pass as `data`, for files that need telling. Options left out are found.

    `sheet` is a name, or a position from 1. `names` gives or replaces the header. `dates` is "dmy"
    or "mdy", for dates such as 01/02/2024. `skip` is the number of lines above the table.
    """
    if (paths := _paths(path)) is None:
        raise TimsahError("read takes a path, a glob, a folder, or a list of them.")
    return Table(paths, Options(sep, decimal, encoding, sheet, names, dates, skip))


def _local(data: Any) -> Source:
    if isinstance(data, pl.DataFrame):
        return MemorySource.of(data)
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        return readable_here(LazySource(data.clone))
    if isinstance(data, Mapping):
        return mapping_source(data)
    if "pandas" in library_of(data) and hasattr(data, "columns"):
        return pandas_source(data)
    if "pyarrow" in library_of(data) and hasattr(data, "column_names"):
        return arrow_source(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return MemorySource.of(pl.DataFrame(data))
    raise TimsahError(
        f"data cannot be {type(data).__name__}. Pass a Polars, pandas, Arrow or Dask table, "
        "a dict of columns such as {'x': [1, 2]}, or a path or a list of paths."
    )


def open_source(data: Any, client: Any = None) -> Source:
    """A source of the user's rows. Nothing is copied. `client` is a Dask client."""
    if client is not None and not hasattr(client, "scheduler_info"):
        raise TimsahError("client must be a Dask client, as in distributed.Client(address).")
    if isinstance(data, Table) or _paths(data):
        files = data._open(lazy=True) if isinstance(data, Table) else read(data)._open(lazy=False)
        if client is None:
            return readable_here(files)
        from timsah.sources.cluster import DaskFiles

        return DaskFiles(files, client)
    if hasattr(type(data), "to_delayed") and hasattr(data, "columns"):
        from timsah.sources.cluster import DaskTable

        return DaskTable(data, client)
    if client is not None:
        raise TimsahError(
            "client= is for files and Dask tables. Leave it out for a table in memory."
        )
    return _local(data)
