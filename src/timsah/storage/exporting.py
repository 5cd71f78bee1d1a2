"""Streams tables to CSV or Parquet."""

import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from timsah.base.writing import PathLike, format_of, replacing

# A spreadsheet would run a cell that starts like this, unless it is only a signed number.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][0-9.,]+(?:[eE][+-]?[0-9]+)?\s*$"


def _as_text(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def _for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column, name in zip(table, _as_text(pl.Series(table.columns)), strict=True):
        dtype = column.dtype
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            column = pl.Series(
                [None if v is None else str(v) for v in column.to_list()], dtype=pl.String
            )
        textual = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_as_text(column) if textual else column).alias(name))
    return pl.DataFrame(columns)


def write_csv(tables: Iterable[pl.DataFrame], file: BinaryIO, separator: str = ",") -> None:
    """With one header."""
    for count, table in enumerate(tables):
        text = _for_spreadsheets(table).write_csv(include_header=not count, separator=separator)
        file.write(text.encode())


def _write_parquet(tables: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """With PyArrow, a table at a time. Polars' own sink cannot be interrupted."""
    import pyarrow.parquet

    first = next(tables)
    text = [name for name, dtype in first.schema.items() if not dtype.is_numeric()]
    options = {"compression": "zstd", "compression_level": 1, "use_dictionary": text}
    with pyarrow.parquet.ParquetWriter(file, first.to_arrow().schema, **options) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema).to_arrow())


def export(tables: Iterator[pl.DataFrame], path: PathLike, inputs: Iterable[PathLike]) -> None:
    """In the format that the path's name asks for, whole or not at all."""
    kind = format_of(path, ("csv", "tsv", "parquet"))
    with replacing(path, inputs) as file:
        if kind == "parquet":
            _write_parquet(tables, file)
        else:
            write_csv(tables, file, "," if kind == "csv" else "\t")
