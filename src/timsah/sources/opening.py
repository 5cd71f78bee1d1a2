"""Chooses the source for whatever the user passed as data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from timsah.base.errors import TimsahError
from timsah.base.writing import PathLike
from timsah.sources.files.options import Options
from timsah.sources.lazy import LazySource
from timsah.sources.memory import MemorySource
from timsah.sources.source import Source
from timsah.sources.tables import (
    arrow_source,
    library_of,
    mapping_source,
    pandas_source,
    records_source,
)

if TYPE_CHECKING:
    from timsah.sources.files.file_set import FileSet


def as_paths(data: Any) -> list[PathLike] | None:
    """The paths, if the data is one or a list of them."""
    paths = list(data) if isinstance(data, list | tuple) else [data]
    return paths if paths and all(isinstance(path, str | os.PathLike) for path in paths) else None


def _without_home(path: PathLike) -> str:
    """A path that can be shown to others: from the working folder, or else its name alone."""
    given = Path(path)
    if not given.is_absolute():
        return str(path)
    return str(given.relative_to(Path.cwd())) if given.is_relative_to(Path.cwd()) else given.name


def _flags(options: Options) -> list[str]:
    words: list[str] = []
    for name, value in options.told.items():
        each = [",".join(value)] if name == "names" else [value]
        if name == "missing":
            each = value or [""]
        words += (word for item in each for word in (f"--{name.replace('_', '-')}", str(item)))
    return words


@dataclass(frozen=True)
class Files:
    """Paths as the user gave them, and how to read them."""

    _given: Sequence[PathLike]
    _options: Options

    def _open(self, lazy: bool) -> "FileSet":
        from timsah.sources.files.file_set import FileSet
        from timsah.sources.files.formats import open_files

        files = FileSet(open_files(self._given, self._options), lazy=lazy)
        files.arguments = (*map(_without_home, self._given), *_flags(self._options))
        return files


def _local(data: Any) -> Source:
    if isinstance(data, pl.DataFrame):
        return MemorySource.of(data)
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        return LazySource(data.clone)
    if isinstance(data, Mapping):
        return mapping_source(data)
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(row, Mapping) and row for row in data)
    ):
        return records_source(data)
    if "pandas" in library_of(data) and hasattr(data, "columns"):
        return pandas_source(data)
    if "pyarrow" in library_of(data) and hasattr(data, "column_names"):
        return arrow_source(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import pyarrow

        return arrow_source(pyarrow.table(data))
    raise TimsahError(
        f"data cannot be {type(data).__name__}. Pass a Polars, pandas, Arrow or Dask table, "
        "a dict of columns such as {'x': [1, 2]}, a list of dicts, or a path or a list of paths."
    )


def open_source(data: Any, client: Any = None) -> Source:
    """A source of the user's rows. Nothing is copied. `client` is a Dask client."""
    if client is not None and not hasattr(client, "scheduler_info"):
        raise TimsahError("client must be a Dask client, as in distributed.Client(address).")
    if isinstance(data, Files) or (paths := as_paths(data)):
        told = isinstance(data, Files)
        files = (data if told else Files(paths or [], Options()))._open(lazy=told)
        if client is None:
            return files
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
