"""Tables with a row for each absorbed level, or for each group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, listing
from timsah.expressions.ordering import JOINT
from timsah.inference.coefficients import table_of
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.sources.columns import Kind


def absorbed_effects(model: Model, predictor: LinearPredictor) -> pl.DataFrame:
    """A row's fitted value is its slopes' part plus its level's effect for each factor."""
    coding, values = model.coding, predictor.coefficients.values
    if not model.formula.absorbed:
        raise TimsahError(
            "This model absorbs no factor. Write one after '|', as in 'y ~ x | firm'."
        )
    tables = []
    for factor in (node.text for node in model.formula.absorbed):
        levels = model.stats.levels[factor]
        order = levels.order(np.arange(len(levels)))
        if factor == coding.absorbed:
            effects = predictor.level_effects
        else:
            effects = np.append(0, np.nan_to_num(values[coding.hidden_spans[factor]]))
        names = levels.names.gather(order).str.replace_all(JOINT, "_")
        tables.append(pl.DataFrame({"factor": factor, "level": names, "effect": effects[order]}))
    return pl.concat(tables)


def restored(names: pl.Series, kind: Kind) -> pl.Series:
    """Levels as the values that they were."""
    if kind == "logical":
        return names == "TRUE"
    if kind in ("date", "datetime"):
        moments = names.str.to_datetime("%F" if kind == "date" else "%F %T%.f", strict=False)
        return moments.cast(pl.Date) if kind == "date" else moments
    for dtype in () if kind == "text" else (pl.Int64, pl.Int128, pl.Float64):
        if not (numbers := names.cast(dtype, strict=False)).has_nulls():
            return numbers
    return names


def group_keys(model: Model) -> pl.DataFrame:
    """The group columns, with a row for each group."""
    by, names = model.spec.by, model.stats.levels[model.layout.by[0]].names
    parts = names.str.splitn(JOINT, len(by)).struct.unnest().get_columns()[::-1]
    each = zip(by, parts, strict=True)
    return pl.DataFrame({name: restored(part, model.schema.kinds[name]) for name, part in each})


def by_group(
    model: Model, columns: Mapping[str, Any], terms: list[str] | None = None
) -> pl.DataFrame:
    """The group columns, then values that have a row for each group and perhaps for each term."""
    keys = group_keys(model)
    if clashes := [name for name in keys.columns if name in (*columns, *["term"] * bool(terms))]:
        raise TimsahError(
            f"The result has its own column {listing(clashes)}. Rename the group column."
        )
    if terms is not None:
        group, term = np.indices((keys.height, len(terms))).reshape(2, -1)
        keys = keys[group].with_columns(pl.Series("term", terms, pl.String).gather(term))
    return keys.hstack(table_of(columns))
