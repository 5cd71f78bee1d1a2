"""Columns of pandas and Arrow tables and of dicts. Neither is imported unless it is used."""

import datetime as dt
import math
import numbers
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError
from timsah.sources.columns import as_labels, strings
from timsah.sources.convert import Cells, convert
from timsah.sources.lazy import first_line
from timsah.sources.memory import MemorySource
from timsah.sources.reading import Reading
from timsah.sources.text.dates import fixed_offset, polars_zone, zone_named


def library_of(value: object) -> set[str]:
    """The packages that an object's class and its ancestors come from."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _is_gap(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _from_objects(values: list[Any]) -> pl.Series:
    types = set(map(type, values))
    if types <= {str, type(None)} and str in types:
        return strings(values)
    if types <= {float, int, type(None)} and float in types:
        return pl.Series(np.array(values, np.float64))
    values = [None if _is_gap(v) else v.item() if isinstance(v, np.generic) else v for v in values]
    sample = {type(value): value for value in values if value is not None}
    if len(sample) > 1 and all(isinstance(value, numbers.Real) for value in sample.values()):
        return pl.Series(np.array(values, np.float64))
    try:
        if len(sample) <= 1:
            return pl.Series(values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series(values, dtype=pl.Object)


def _from_array(name: str, array: np.ndarray) -> Cells:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise TimsahError(
            f"Column {name!r} has shape {array.shape}. Give each column its own name and values."
        )
    if isinstance(array, np.ma.MaskedArray):
        return _from_objects(array.tolist())
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        if unit not in ("ms", "us", "ns"):
            dated = array.dtype.kind == "M" and unit in ("Y", "M", "W", "D")
            array = array.astype(f"{array.dtype.kind}8[{'D' if dated else 'ms'}]")
        return pl.Series(array)
    return _from_objects(array.tolist())


def declared(categories: Cells, codes: np.ndarray) -> pl.Series:
    """A factor whose levels are these values, in this order. The code -1 is missing."""
    labels = as_labels(convert("", categories, Reading({"": "text"})))
    names = labels.levels.extend_constant(None, 1).gather(labels.codes)
    levels = pl.Enum(names.drop_nulls().unique(maintain_order=True))
    return names.cast(levels).extend_constant(None, 1).gather(codes)


def _from_categorical(categorical: Any) -> pl.Series:
    categories = categorical.categories
    numeric = np.asarray(categories).dtype.kind in "biuf"
    values = np.asarray(categories) if numeric else strings(list(map(str, categories)))
    return declared(values, np.asarray(categorical.codes))


def _zone_of(values: Any) -> str | None:
    """The time zone of a pandas or Arrow column. Polars holds no offset such as +05:30."""
    zone = getattr(getattr(values, "type", None) or getattr(values, "dtype", None), "tz", None)
    if isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        return zone_named(offset.total_seconds())
    name = str(getattr(zone, "key", None) or getattr(zone, "zone", zone))
    return (
        name if fixed_offset(name) is not None or re.fullmatch(r"[\w+-]+/[\w/+-]+", name) else None
    )


def _in_zone(moments: pl.Series, zone: str | None) -> pl.Series:
    """Times in UTC, shown in their zone where Polars knows it."""
    moments = moments.dt.replace_time_zone("UTC")
    return moments.dt.convert_time_zone(polars_zone(zone) or "UTC")


def _from_arrow(name: str, column: Any, ordered: bool = False) -> Cells:
    """`ordered` says that a dictionary holds a factor's levels, and is not only compression."""
    import pyarrow as pa

    kind = column.type
    try:
        if pa.types.is_dictionary(kind) and (ordered or kind.ordered):
            whole = pa.chunked_array(column).combine_chunks()
            codes = whole.indices.cast(pa.int32()).fill_null(-1).to_numpy()
            return declared(_from_arrow(name, whole.dictionary), codes)
        if pa.types.is_timestamp(kind) and kind.tz:
            return _in_zone(pl.Series(column.cast(pa.timestamp(kind.unit))), _zone_of(column))
        if getattr(kind, "extension_name", None) == "pandas.period":
            return _from_pandas(name, column.to_pandas())
        if pa.types.is_decimal256(kind) or pa.types.is_float16(kind):
            column = column.cast(pa.float64())
        return pl.Series(pl.from_arrow(column, rechunk=False))
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise TimsahError(
            f"Column {name!r} holds {kind}, which cannot be read ({first_line(error)}). "
            "Convert it to numbers, text, logicals or dates."
        ) from None


def _from_pandas(name: str, column: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _from_array(name, np.asarray(column))
    array = getattr(column, "array", column)
    if dtype.name == "category":
        return _from_categorical(array)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(name, array.__arrow_array__())
    if dtype.name.startswith("period"):
        starts = pl.Series(_from_array(name, np.asarray(array.to_timestamp())))
        return starts if (starts.dt.truncate("1d") != starts).any() else starts.cast(pl.Date)
    if getattr(dtype, "tz", None) is not None:
        moments = pl.Series(_from_array(name, np.asarray(array.tz_convert(None))))
        return _in_zone(moments, _zone_of(column))
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype=dtype.numpy_dtype, na_value=0)
        gaps = np.flatnonzero(array.isna())
        return pl.Series(filled).scatter(gaps, None) if len(gaps) else filled
    return _from_objects(array.to_numpy(dtype=object, na_value=None).tolist())


def cells_of(name: str, values: Any) -> Cells:
    """Any one column of values."""
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray):
        return _from_array(name, np.atleast_1d(values))
    libraries = library_of(values)
    if "pandas" in libraries and hasattr(values, "dtype"):
        return _from_pandas(name, values)
    if "pyarrow" in libraries:
        return _from_arrow(name, values)
    return _from_objects(list(values) if _is_sequence(values) else [values])


def _is_sequence(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)


class _Table(MemorySource):
    """Looks a column up by its name as text, which a table's own labels need not be."""

    def __init__(self, table: Any, labels: Iterable[object], size: int) -> None:
        named = [(str(label), label) for label in labels]
        self.table, self.labels = table, dict(named)
        self.repeated = {n for n, count in Counter(n for n, _ in named).items() if count > 1}
        super().__init__(self.labels, self.fetch, size)

    def column(self, name: str) -> Any:
        if name in self.repeated:
            raise TimsahError(f"More than one column is named {name!r}. Rename all but one.")
        return self.table[self.labels[name]]

    def fetch(self, name: str) -> Cells:
        return cells_of(name, self.column(name))

    def zone(self, name: str) -> str | None:
        return _zone_of(self.column(name)) or super().zone(name)


class _ArrowTable(_Table):
    steady = True

    def fetch(self, name: str) -> Cells:
        return _from_arrow(name, self.column(name), has_factors(self.table.schema.metadata or {}))


class _Aligned(_Table):
    """A dict whose pandas Series differ in their index. As in pandas, the rows are their union."""

    def __init__(self, table: Mapping[Any, Any], indexes: list[Any]) -> None:
        self.index = indexes[0]
        for index in indexes[1:]:
            if self.index.is_unique and index.is_unique:
                self.index = self.index.union(index, sort=False)
        super().__init__(table, table, len(self.index))

    def column(self, name: str) -> Any:
        values = super().column(name)
        if not _is_sequence(values):
            return [values] * self.size
        if is_series(values) and values.index.equals(self.index):
            return values
        if is_series(values) and values.index.is_unique and self.index.is_unique:
            # A gap must not turn long ids into floats.
            return (values.convert_dtypes() if values.dtype.kind in "iu" else values).reindex(
                self.index
            )
        raise TimsahError(
            f"The Series in data have different indexes, and column {name!r} cannot be lined up "
            "with them. Put the columns in one DataFrame, or pass .to_numpy() of each."
        )


class _PandasTable(_Table):
    def spelling(self, wanted: Collection[str]) -> MemorySource:
        """A level of the index becomes a column once it is asked for."""
        index = self.table.index
        levels = [
            n for n in index.names if n is not None and str(n) in set(wanted) - set(self.names)
        ]
        if not levels:
            return self
        return pandas_source(
            self.table.assign(**{str(n): index.get_level_values(n).array for n in levels})
        )

    def lined_up(self, name: str, values: Any) -> Any:
        index = self.table.index
        if not is_series(values) or values.index.equals(index):
            return values
        if not (values.index.is_unique and index.isin(values.index).all()):
            fault = "lacks some of the table's" if values.index.is_unique else "has repeated"
            raise TimsahError(
                f"{name} is a Series whose index {fault} labels, so it does not match the table's "
                "rows. Take it from the table that is fitted, or make it a column there."
            )
        return values.reindex(index)

    def row_names(self, rows: Sequence[int]) -> list[str] | None:
        index = self.table.index
        if index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))):
            return super().row_names(rows)
        labels = index.take(list(rows)).to_flat_index().tolist()
        return [", ".join(map(_label, x)) if isinstance(x, tuple) else _label(x) for x in labels]


def _label(value: object) -> str:
    return str(value).removesuffix(" 00:00:00")


def is_series(values: object) -> bool:
    """Whether it is one of pandas'."""
    return (
        hasattr(values, "iloc")
        and not hasattr(values, "columns")
        and "pandas" in library_of(values)
    )


def is_column(name: str) -> bool:
    """Whether it is not an index that had no name, as pandas and Dask store those."""
    return not name.startswith(("__index_level_", "__null_dask_index__"))


def has_factors(metadata: Collection[str | bytes]) -> bool:
    """Whether pandas or R wrote an Arrow table, whose dictionaries are then factors' levels."""
    return any(key in metadata for key in ("pandas", b"pandas", "r", b"r"))


def pandas_source(frame: Any) -> MemorySource:
    """A pandas DataFrame. Its index names its rows, unless it only counts them from 0."""
    return _PandasTable(frame.copy(deep=False), frame.columns.tolist(), len(frame))


def arrow_source(table: Any) -> MemorySource:
    """A PyArrow table. Only the columns that are used are converted."""
    names = [name for name in table.column_names if is_column(name)]
    return _ArrowTable(table, names, table.num_rows)


def records_source(records: Sequence[Mapping[Any, Any]]) -> MemorySource:
    """A dict for each row. A key that a row lacks is missing there."""
    keys = dict.fromkeys(key for record in records for key in record)
    return mapping_source({key: [record.get(key) for record in records] for key in keys})


def mapping_source(mapping: Mapping[Any, Any]) -> MemorySource:
    """A dict of columns. A single value stands for that value in every row."""
    sized = {
        label: values if hasattr(values, "__len__") else list(values)
        for label, values in mapping.items()
        if _is_sequence(values) and getattr(values, "ndim", 1) != 0
    }
    indexes: list[Any] = [values.index for values in sized.values() if is_series(values)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        return _Aligned({**mapping, **sized}, indexes)
    size = len(next(iter(sized.values()))) if sized else min(1, len(mapping))
    table = {label: sized[label] if label in sized else [v] * size for label, v in mapping.items()}
    return _Table(table, table, size)
