"""Arguments as Python users give them: arrays for options, and new rows in any shape."""

import datetime
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, listing, shorten
from timsah.formula.syntax import names_in, quote
from timsah.matrix.model import Model
from timsah.sources.added import ADDED_COLUMNS, Added
from timsah.sources.convert import Cells, kind_of
from timsah.sources.opening import as_paths, open_source
from timsah.sources.source import Source
from timsah.sources.tables import cells_of, is_series


def is_array(value: object) -> bool:
    """Whether an option is given as a value for each row."""
    return not isinstance(value, str | numbers.Number | None)


def _cells(option: str, values: Any, source: Source) -> Cells:
    if isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple):
        raise TimsahError(f"{option} must have one plain value for each row, not a list of lists.")
    cells = cells_of(option, source.lined_up(option, values))
    if option == "subset" and kind_of(option, cells) != "logical":
        raise TimsahError(
            "subset as an array must hold True or False for each row. For positions from 0, give "
            "np.isin(range(len(data)), positions); for a column of 0 and 1, flags == 1."
        )
    return cells.copy() if isinstance(cells, np.ndarray) else cells.clone()


def with_arrays(source: Source, **options: Any) -> tuple[Source, dict[str, Any]]:
    """Options that are arrays become columns of the source, and are replaced by their names."""
    if not (arrays := [option for option, value in options.items() if is_array(value)]):
        return source, options
    cells = {ADDED_COLUMNS[option]: _cells(option, options[option], source) for option in arrays}
    return Added(source, cells), options | {
        option: quote(ADDED_COLUMNS[option]) for option in arrays
    }


def _is_one_row(series: Any, name: str, model: Model) -> bool:
    """Whether a Series is indexed by the names of columns."""
    return name in series.index or any(
        column in series.index for column in model.schema.parsed.columns
    )


def new_source(model: Model, new: Any, client: Any = None) -> Source:
    """Beside any table: one row as a Series, or the values of a model's only predictor."""
    names = [name for name in names_in(*model.schema.parsed.inputs) if name in model.schema.kinds]
    if is_series(new) and (len(names) != 1 or _is_one_row(new, names[0], model)):
        return open_source(new.to_dict())
    if is_series(new) and names[0] in new.index.names and new.name != names[0]:
        return open_source(new.to_frame())
    label = new.name if is_series(new) or isinstance(new, pl.Series) else None
    if len(names) == 1 and isinstance(label, str) and label not in ("", names[0]):
        raise TimsahError(
            f"The new values are named {shorten(label)!r}, and the model's predictor is "
            f"{names[0]!r}. Pass that column, or rename this one."
        )
    is_listed = (
        isinstance(new, list | tuple | range) and len(new) and not isinstance(new[0], Mapping)
    )
    has_no_names = is_series(new) or isinstance(
        new, numbers.Number | datetime.date | np.generic | np.ndarray | pl.Series
    )
    if not (has_no_names or (is_listed and not as_paths(new))):
        return open_source(new, client)
    if len(names) != 1 or np.shape(new)[1:] not in ((), (1,)):
        raise TimsahError(
            f"The new rows need their columns' names: {listing(names)}. Pass a table, a dict such "
            f"as {{{(names or ['x'])[0]!r}: [1, 2], ...}}, or a list of dicts."
        )
    return open_source({names[0]: np.asarray(new) if np.ndim(new) == 2 else new})


def column_names(by: Any) -> tuple[str, ...]:
    """The option `by`, checked."""
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise TimsahError("by must be a column's name, or a list of names.")
    return tuple(dict.fromkeys(map(str, names)))
