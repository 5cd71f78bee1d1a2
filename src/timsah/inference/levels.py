"""Tables with a row for each absorbed level, or for each group."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, listing
from timsah.expressions.ordering import JOINT
from timsah.inference.coefficients import table_of
from timsah.matrix.connections import centre
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.sources.columns import Kind, Numbers


def absorbed_effects(model: Model, predictor: LinearPredictor) -> pl.DataFrame:
    """A row's fitted value is its slopes' part plus its level's effect for each factor.

    In each connected set, every factor but the largest has 0 for its first level.
    """
    if (absorbed := model.gram.absorbed) is None:
        raise TimsahError(
            "This model absorbs no factor. Write one after '|', as in 'y ~ x | firm'."
        )
    design, values = model.design, predictor.level_effects.hi.copy()
    firsts, tables = np.zeros(len(values)), []
    for sets in absorbed.sets:
        firsts[sets.own.rows] = sets.of_own == np.arange(sets.own.size)
    centre(list(absorbed.sets), values, firsts)
    for factor in model.layout.absorbed:
        levels, own = design.levels[factor], [e for e in design.effects if e.factor == factor]
        order = levels.order(np.arange(len(levels)))
        names = levels.names.gather(order).str.replace_all(JOINT, "_")
        slopes = (f"{factor}[{s.children[0].text}]" for s in model.formula.slopes.get(factor, ()))
        for label, effect in zip([factor, *slopes], own, strict=True):
            exponent = model.gram.scaling.response - design.exponents[effect.column]
            found = np.where(absorbed.weightless, np.nan, values)[effect.rows][order]
            columns = {"factor": label, "level": names, "effect": np.ldexp(found, exponent)}
            tables.append(pl.DataFrame(columns))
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


def time_series(name: str, times: Numbers, zone: str | None) -> pl.Series:
    """Times in their own type."""
    values = pl.Series(name, times.values)
    if times.kind == "datetime":
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", zone))
    if times.kind == "date":
        return values.cast(pl.Int32).cast(pl.Date)
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(values).all() else values


def level_values(names: pl.Series, by: Sequence[str], kinds: Mapping[str, Kind]) -> pl.DataFrame:
    """The group columns, with a row for each of their combinations' names."""
    parts = names.str.splitn(JOINT, len(by)).struct.unnest().get_columns()[::-1]
    return pl.DataFrame({n: restored(part, kinds[n]) for n, part in zip(by, parts, strict=True)})


def keyed(
    keys: pl.DataFrame, columns: Mapping[str, Any], terms: list[str] | None = None
) -> pl.DataFrame:
    """The keys, then values that have a row for each of theirs and perhaps for each term."""
    if clashes := [name for name in keys.columns if name in (*columns, *["term"] * bool(terms))]:
        raise TimsahError(f"The result has its own column {listing(clashes)}. Rename yours.")
    if terms is not None:
        row, term = np.indices((keys.height, len(terms)), np.uint32).reshape(2, -1)
        keys = keys[row].with_columns(pl.Series("term", terms, pl.String).gather(term))
    return keys.hstack(table_of(columns))


def by_group(
    model: Model, columns: Mapping[str, Any], terms: list[str] | None = None
) -> pl.DataFrame:
    """Keyed by the groups of a model."""
    names = model.stats.levels[model.layout.by[0]].names
    return keyed(level_values(names, model.spec.by, model.schema.kinds), columns, terms)
