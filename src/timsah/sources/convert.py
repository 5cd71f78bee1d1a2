"""A Polars series or a NumPy array -> a column of the kind that the model takes."""

import datetime as dt
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from timsah.errors import TimsahError, listing, shorten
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

Cells: TypeAlias = pl.Series | np.ndarray  # an array here is always of numbers or booleans

_NAN = pl.Series([np.nan])
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
NOUNS = {"number": "numbers", "logical": "TRUE or FALSE", "date": "dates", "datetime": "times"}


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
    if cells.dtype == pl.Object:
        examples = {type(value): value for value in cells if value is not None}.values()
        raise TimsahError(
            f"Column {name!r} holds values of mixed or unusable types, such as "
            f"{listing(examples, 3)}. Make them all numbers, or all text."
        )
    return kind_of_type(name, cells.dtype)


def _floats(series: pl.Series) -> np.ndarray:
    if series.dtype != pl.Float64:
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


def canonical_numbers(labels: Labels) -> Labels:
    """Spell the levels that are numbers as R does, so that "1.0" and "1" are one level."""
    levels = labels.levels
    names = levels.cast(pl.Int128, strict=False).cast(pl.String)
    if names.has_nulls():
        parsed = as_labels(Numbers(levels.cast(pl.Float64, strict=False).to_numpy()))
        spelt = parsed.levels.extend_constant(None, 1).gather(parsed.codes)
        names = names.zip_with(names.is_not_null(), spelt.zip_with(spelt.is_not_null(), levels))
    return labels.renamed(names, Style(numeric=True))


def convert(name: str, cells: Cells, kind: Kind) -> Column:
    """The column as the given kind, which in prediction is the one it had in the fit."""
    if kind in ("text", "code"):
        labels = _codes(name, cells)
        return canonical_numbers(labels) if kind == "code" and not labels.style.numeric else labels
    column = _natural(name, cells)
    if isinstance(column, Labels):
        return _parsed(name, column, kind)
    if column.kind == kind:
        return column
    if {column.kind, kind} == {"date", "datetime"}:
        days = column.kind == "date"
        values = column.values * SECONDS_PER_DAY if days else column.values / SECONDS_PER_DAY
        return Numbers(values, kind)
    if column.kind in ("date", "datetime"):
        raise _mismatch(name, NOUNS[column.kind], kind)
    if kind == "logical" and len(
        odd := column.values[np.abs(column.values**2 - column.values) > 0]
    ):
        raise _mismatch(name, f"{odd[0]:g}", kind)
    return Numbers(column.values, kind)


def _mismatch(name: str, value: str, kind: Kind) -> TimsahError:
    return TimsahError(
        f"Column {name!r} holds {shorten(value)!r}, where the model needs {NOUNS[kind]}. "
        "Correct the value, or convert the column."
    )


def _parsed(name: str, labels: Labels, kind: Kind) -> Numbers:
    values = parse_text(labels.levels, kind)
    if len(bad := np.flatnonzero(np.isnan(values) & np.isin(np.arange(len(values)), labels.codes))):
        raise _mismatch(name, labels.levels[int(bad[0])], kind)
    return Numbers(labels.lookup(values, np.nan), kind)


def parse_text(text: pl.Series, kind: Kind) -> np.ndarray:
    """Plainly written numbers, logicals or ISO dates, as numbers; NaN where there is none."""
    if kind == "number":
        return _floats(text.cast(pl.Float64, strict=False))
    if kind == "logical":
        truth = {"true": 1.0, "false": 0.0}
        return np.array([truth.get(word.lower(), np.nan) for word in text], np.float64)
    seconds = np.array([_iso_seconds(word) for word in text], np.float64)
    return seconds / SECONDS_PER_DAY if kind == "date" else seconds


def _iso_seconds(word: str) -> float:
    try:
        moment = dt.datetime.fromisoformat(word.replace("/", "-"))
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
