"""Chooses the source for whatever the user passed as data."""

import os
from collections.abc import Mapping
from typing import Any

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.lazy import LazySource
from timsah.sources.memory import MemorySource
from timsah.sources.source import Source
from timsah.sources.tables import library_of, mapping_source, pandas_source


def open_source(data: Any) -> Source:
    """A source of the user's rows. Nothing is copied."""
    if isinstance(data, pl.DataFrame):
        return MemorySource.of(data)
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        return LazySource(data)
    if isinstance(data, Mapping):
        return mapping_source(data)
    if isinstance(data, str | os.PathLike):
        if str(data).endswith(".parquet"):
            return LazySource(pl.scan_parquet(str(data)))
        return MemorySource.of(pl.read_csv(str(data), null_values="NA", infer_schema_length=None))
    if "pandas" in library_of(data) and hasattr(data, "columns"):
        return pandas_source(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return MemorySource.of(pl.DataFrame(data))
    raise TimsahError(
        f"data cannot be {type(data).__name__}. Pass a Polars, pandas or Arrow table, "
        "a dict of columns such as {'x': [1, 2]}, or a file's path."
    )
