"""A Polars series or a NumPy array -> a column of the kind that the model takes."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, listing, shorten
from timsah.sources.columns import (
    SECONDS_PER_DAY,
    Column,
    Kind,
    Labels,
    Numbers,
    Style,
    as_labels,
    encode,
    label_integers,
    physical_codes,
)
from timsah.sources.reading import Reading
from timsah.sources.text import dates, parsing
from timsah.sources.text.notation import Notation
from timsah.sources.text.numbers import blanked

Cells: TypeAlias = pl.Series | np.ndarray  # an array here is always of numbers or booleans

_NAN = pl.Series([np.nan])
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_TIMES = ("date", "datetime")
LEAST_INEXACT = 2.0**53  # from here on, float64 merges neighbouring whole numbers


def kind_of_type(name: str, dtype: pl.DataType) -> Kind | None:
    """The kind that a Polars type stands for; None for a column that is all null."""
    if dtype.is_numeric() or isinstance(dtype, pl.Duration | pl.Time):
        return "number"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    if isinstance(dtype, pl.Boolean):
        return "logical"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "date" if isinstance(dtype, pl.Date) else "datetime"
    if isinstance(dtype, pl.Null):
        return None
    raise TimsahError(
        f"Column {name!r} holds {shorten(str(dtype))}, which a model cannot use. "
        "Convert it to numbers, text, logicals or dates."
    )


def kind_of(name: str, cells: Cells) -> Kind | None:
    """The kind of a column as it stands."""
    if isinstance(cells, np.ndarray):
        return "logical" if cells.dtype == bool else "number"
    if isinstance(dtype := cells.dtype, pl.Object):
        examples = {type(value): value for value in cells if value is not None}.values()
        raise TimsahError(
            f"Column {name!r} holds values of mixed or unusable types, such as "
            f"{listing(examples, 3)}. Make them all numbers, or all text."
        )
    return kind_of_type(name, dtype)


def _floats(series: pl.Series) -> np.ndarray:
    if not isinstance(series.dtype, pl.Float64):
        series = series.to_physical() if series.dtype.is_temporal() else series
        if series.has_nulls() or series.dtype.is_decimal() or series.dtype == pl.Int128:
            series = series.cast(pl.Float64)
    if series.has_nulls():  # three times as fast as leaving it to to_numpy
        series = series.zip_with(series.is_not_null(), _NAN)
    return np.asarray(series.to_numpy(), np.float64)


def _natural(name: str, cells: Cells) -> Column:
    kind = kind_of(name, cells)
    if isinstance(cells, np.ndarray):
        return Numbers(np.asarray(cells, np.float64), kind or "number")
    if kind is None:
        return Numbers(np.full(len(cells), np.nan))
    dtype = cells.dtype
    if isinstance(dtype, pl.Enum):
        return Labels(physical_codes(cells), dtype.categories, Style(declared=True))
    if kind == "text":
        return encode(cells.cast(pl.String))
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        unit = "ns" if isinstance(dtype, pl.Time) else dtype.time_unit
        # Whole seconds and their fractions apart, so that only the sum is rounded.
        ticks, per_second = cells.to_physical(), _PER_SECOND[unit]
        return Numbers(
            _floats(ticks // per_second) + _floats(ticks % per_second) / per_second, kind
        )
    return Numbers(_floats(cells), kind)


def _codes(name: str, cells: Cells) -> Labels:
    """Labels from anything. Whole numbers never pass through float64, which would merge ids."""
    if isinstance(cells, np.ndarray):
        return (
            label_integers(cells) if cells.dtype.kind in "iu" else as_labels(_natural(name, cells))
        )
    if cells.dtype.is_integer() or (isinstance(cells.dtype, pl.Decimal) and not cells.dtype.scale):
        if cells.has_nulls() or cells.dtype.is_decimal() or cells.dtype == pl.Int128:
            return replace(encode(cells.cast(pl.String)), style=Style(numeric=True))
        return label_integers(cells.to_numpy())
    return as_labels(_natural(name, cells))


def _labels(name: str, cells: Cells, kind: Kind, notation: Notation, typed: bool) -> Labels:
    labels = _codes(name, cells)
    if not typed:
        labels = parsing.as_typed(name, labels, kind, notation)
    if kind == "code" and not labels.style.numeric:
        labels = parsing.canonical_numbers(labels)
    if notation.missing and (marked := labels.levels.is_in(notation.missing)).any():
        labels = labels.renamed(blanked(labels.levels.clone(), marked), labels.style)
    return labels


def _mismatch(name: str, value: str, kind: Kind) -> TimsahError:
    example = ' Write dates as in "2024-01-31".' * (kind in _TIMES)
    return TimsahError(
        f"Column {name!r} holds {shorten(value)}, where the model needs {parsing.NOUNS[kind]}. "
        f"Correct the value, or convert the column.{example}"
    )


def _as_kind(name: str, column: Numbers, kind: Kind, zoned: bool, zone: str | None) -> Numbers:
    """Typed values as the kind that the model takes. Times that name no zone are in `zone`."""
    values = column.values
    if column.kind in _TIMES and kind in _TIMES:
        if column.kind == "date" and kind == "date":
            return column
        values = values * SECONDS_PER_DAY if column.kind == "date" else values
        if kind == "date":
            return Numbers(values / SECONDS_PER_DAY, kind)
        if zone is None:
            return Numbers(values, kind)
        offset = dates.offsets_in(zone, values, on_the_wall=not zoned)
        return Numbers(values if zoned else values - offset, kind, offset)
    if column.kind == kind:
        return column
    odd = values[~np.isnan(values)]
    if column.kind in _TIMES and len(odd):
        raise _mismatch(name, parsing.NOUNS[column.kind], kind)
    if kind != "number" and len(odd := odd[(odd * odd != odd) | (kind in _TIMES)]):
        raise _mismatch(name, f"the number {odd[0]:.15g}", kind)
    return Numbers(values, kind)


def convert(name: str, cells: Cells, reading: Reading, typed: bool = True) -> Column:
    """The column as the reading has it. Cells that are not `typed` come from a file of text."""
    kind, notation = reading.kinds[name], reading.notation(name)
    if kind in ("text", "code"):
        return _labels(name, cells, kind, notation, typed)
    if kind == "number" and type(cells.dtype) is pl.Float64 and not notation.missing:
        column = Numbers(_floats(cells))  # the usual case, in few calls
    elif isinstance(cells, pl.Series) and kind_of(name, cells) == "text":
        column = parsing.strictly(name, cells.cast(pl.String), kind, notation)
    else:
        natural = _natural(name, cells)
        assert isinstance(natural, Numbers)
        zoned = getattr(cells.dtype, "time_zone", None) is not None
        column = _as_kind(name, natural, kind, zoned, notation.zone)
        if kind == "number" and notation.missing:
            column = Numbers(parsing.without_marked(column.values, notation))
    if name in reading.labelled and (np.abs(column.values) >= LEAST_INEXACT).any():
        column = replace(column, exact=_labels(name, cells, "code", notation, typed))
    return column
