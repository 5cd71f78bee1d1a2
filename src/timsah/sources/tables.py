"""Columns of pandas and Arrow tables and of dicts, taken without importing either library."""

import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.errors import TimsahError
from timsah.sources.columns import Numbers, as_labels, strings
from timsah.sources.convert import Cells
from timsah.sources.memory import MemorySource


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


def _from_categorical(categorical: Any) -> pl.Series:
    categories = np.asarray(categorical.categories)
    if categories.dtype.kind in "bf":
        kind = Numbers(
            categories.astype(float), "logical" if categories.dtype == bool else "number"
        )
        labels = as_labels(kind)
        names = labels.levels.gather(labels.codes)
    else:
        names = strings([str(category) for category in categorical.categories])
    levels = names.cast(pl.Enum(names.unique(maintain_order=True))).extend_constant(None, 1)
    return levels.gather(np.asarray(categorical.codes))


def _from_pandas(name: str, column: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _from_array(name, np.asarray(column))
    array = getattr(column, "array", column)
    if dtype.name == "category":
        return _from_categorical(array)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(array.__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        moments = pl.Series(_from_array(name, np.asarray(array.tz_convert(None))))
        return moments.dt.replace_time_zone("UTC")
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
        return pl.Series(pl.from_arrow(values, rechunk=False))
    return _from_objects(list(values) if _is_sequence(values) else [values])


def _is_sequence(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)


class _Columns:
    """Looks a column up by its name as text, which a table's own labels need not be."""

    def __init__(self, table: Any, labels: Iterable[object]) -> None:
        self.table = table
        named = [(str(label), label) for label in labels]
        self.labels = dict(named)
        self.repeated = {n for n, count in Counter(n for n, _ in named).items() if count > 1}

    def __call__(self, name: str) -> Cells:
        if name in self.repeated:
            raise TimsahError(f"More than one column is named {name!r}. Rename all but one.")
        return cells_of(name, self.table[self.labels[name]])


def pandas_source(frame: Any) -> MemorySource:
    """A pandas DataFrame. Its index is ignored: rows are known by position."""
    columns = _Columns(frame.copy(deep=False), frame.columns.tolist())
    return MemorySource(columns.labels, columns, len(frame))


def arrow_source(table: Any) -> MemorySource:
    """A PyArrow table. Only the columns that are used are converted."""
    columns = _Columns(table, table.column_names)
    return MemorySource(columns.labels, columns, table.num_rows)


def mapping_source(mapping: Mapping[Any, Any]) -> MemorySource:
    """A dict of columns. A single value stands for that value in every row."""
    sized = {
        label: values if hasattr(values, "__len__") else list(values)
        for label, values in mapping.items()
        if _is_sequence(values) and getattr(values, "ndim", 1) != 0
    }
    size = len(next(iter(sized.values()))) if sized else min(1, len(mapping))
    table = {label: sized[label] if label in sized else [v] * size for label, v in mapping.items()}
    columns = _Columns(table, table)
    return MemorySource(columns.labels, columns, size)
