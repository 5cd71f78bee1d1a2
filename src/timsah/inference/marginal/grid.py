"""The reference grid: every input of a model, with the values that it takes.

A factor takes each of its levels, a number its plain mean, and `at` replaces either. For
y ~ g + log(x), the grid is g in (a, b, c) by x = 2.5, whose logarithm is taken afterwards.
"""

import functools
import math
import numbers
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, shorten, suggest
from timsah.design.schema import LOGICAL, like_the_fit
from timsah.expressions.ordering import shown
from timsah.expressions.times import inputs_in, is_lag
from timsah.expressions.vocabulary import own_column
from timsah.formula.syntax import Name, Node, label
from timsah.inference.levels import restored
from timsah.matrix.model import Model
from timsah.sources.columns import (
    Column,
    Labels,
    Numbers,
    as_labels,
    is_missing,
    rows_of,
    size_of,
    strings,
)
from timsah.sources.convert import convert
from timsah.sources.reading import Reading
from timsah.sources.source import Request
from timsah.sources.tables import mapping_source
from timsah.sources.text.dates import offsets_in

_MOST_COMBINATIONS = 1 << 13  # of the inputs of one variable
_TRUTHS = Numbers(np.array([0.0, 1.0]), "logical")


@dataclass(frozen=True, eq=False)
class Dimension:
    """A column, or a whole variable such as `cut(age, 3)`, and its values in the grid."""

    node: Node
    values: Column
    has_levels: bool
    is_chosen: bool = False  # the user gave its values

    def __len__(self) -> int:
        return size_of(self.values)

    @property
    def name(self) -> str:
        """What tables and captions call it."""
        return label(self.node)

    @property
    def is_number(self) -> bool:
        """Whether its values are numbers, even as levels."""
        values = self.values
        return values.kind == "number" if isinstance(values, Numbers) else values.style.numeric

    @functools.cached_property
    def texts(self) -> list[str]:
        """Its values, as they are shown."""
        values = self.values
        if isinstance(values, Numbers) and not self.has_levels:
            if values.kind == "number":
                each = ([f"{v:.{digits}g}" for v in values.values] for digits in (7, 12, 17))
                return next(texts for texts in each if len(set(texts)) == len(set(values.values)))
            values = Numbers(np.round(values.clock), values.kind)
        labels = as_labels(values)
        return [shown(name, labels.style) for name in labels.levels.gather(labels.codes)]

    @property
    def series(self) -> pl.Series:
        """Its values, in their own type."""
        values = self.values
        if isinstance(values, Labels):
            return restored(strings(self.texts), "code" if values.style.numeric else "text")
        if values.kind == "number" and not self.has_levels:
            return pl.Series(values.values)
        return restored(strings(self.texts), values.kind)


def _levels(model: Model, variable: str) -> Column:
    if model.schema.shapes.get(variable) == LOGICAL:
        return _TRUTHS
    levels = model.design.levels[variable]
    return Labels(np.arange(len(levels)), levels.names, levels.style)


def _of_factor_column(model: Model, name: str) -> Column:
    levels, kind = model.design.levels[model.schema.factor_columns[name]], model.schema.kinds[name]
    return convert(name, levels.names, Reading({name: kind}))


def _at_its_mean(model: Model, node: Node) -> Column | None:
    if np.isnan(mean := np.array([model.stats.inputs.means[node.text]])).any():
        return None
    if not isinstance(node, Name):
        return Numbers(mean)
    kind, zone = model.schema.kinds[node.name], model.schema.reading.notation(node.name).zone
    return Numbers(mean, kind, offsets_in(zone, mean) if zone and kind == "datetime" else None)


def _stands_alone(model: Model, variable: Node, given: Collection[str]) -> bool:
    """Whether a factor such as `cut(age, 3)` takes its own levels, and not its columns' values."""
    schema, names = model.schema, set(inputs_in(variable))
    if schema.shapes.get(variable.text, ()) not in (None, LOGICAL):
        return False
    if own_column(variable) or names & {*given, *schema.factor_columns}:
        return False
    numeric = (v for v in schema.formula.predictors if schema.shapes[v.text] not in (None, LOGICAL))
    return not schema.is_logical(variable) or names.isdisjoint(inputs_in(*numeric))


def reference_grid(
    model: Model, given: Mapping[Node, Column], typical: Mapping[str, Column] | None = None
) -> dict[str, Dimension]:
    """By each one's text. `typical` has a value for any column that the summary knows none for."""
    schema = model.schema
    fixed = {label(node) for node in given if isinstance(node, Name) or is_lag(node)}

    def inputs(node: Node) -> Iterator[tuple[Node, Column | None]]:
        if node in given:
            yield node, given[node]
        elif node.text in schema.numeric_inputs and fixed.isdisjoint(inputs_in(node)):
            yield node, _at_its_mean(model, node)
        elif _stands_alone(model, node, fixed):
            yield node, _levels(model, node.text)
        elif is_lag(node):
            yield node, None
        elif not isinstance(node, Name):
            yield from (found for child in node.children for found in inputs(child))
        elif node.name in schema.factor_columns:
            yield node, _of_factor_column(model, node.name)
        elif node.name in schema.kinds:
            yield node, _TRUTHS if schema.kinds[node.name] == "logical" else None

    def within_reach(found: dict[Node, Column | None]) -> dict[Node, Column | None]:
        """A sum of 40 logicals has too many combinations to average over."""
        sizes = (size_of(values) for node, values in found.items() if values and node not in given)
        if math.prod(sizes) <= _MOST_COMBINATIONS:
            return found
        return {
            n: v if n in given or n.text in schema.numeric_inputs else None
            for n, v in found.items()
        }

    grid = {}
    for variable in (*schema.formula.predictors, *schema.formula.offsets):
        for node, values in within_reach(dict(inputs(variable))).items():
            if (values := values or (typical or {}).get(label(node))) is None:
                raise TimsahError(
                    f"The fit holds no usual value of {shorten(label(node))!r}. Give one, as in "
                    f"at={{{next(iter(inputs_in(node)))!r}: ...}}."
                )
            grid[node.text] = Dimension(
                node, values, node.text not in schema.numeric_inputs, node in given
            )
    return grid


def refuse_absorbed(model: Model, names: Iterable[object]) -> None:
    """Means along an absorbed factor would lack its own effects, even if a term uses it too."""
    for name in names:
        if any(name in (a.text, *inputs_in(a)) for a in model.formula.absorbed):
            raise TimsahError(
                f"{shorten(str(name))!r} is absorbed after |, so its levels have no standard "
                "errors. Make it a term, or see effects()."
            )


def node_named(model: Model, name: object, as_column: bool = False) -> Node:
    """The column or the factor that an argument names."""
    schema, formula = model.schema, model.formula
    used = [*formula.predictors, *formula.offsets]
    columns = {n: node for n, node in inputs_in(*used).items() if n in schema.kinds or is_lag(node)}
    factors = [v for v in formula.predictors if schema.shapes[v.text] in (None, LOGICAL)]
    for variable in factors:
        is_wrapped = getattr(variable, "function", "") == "factor" and not own_column(variable)
        if name == variable.text or (
            is_wrapped and name == variable.children[0].text and not is_lag(variable.children[0])
        ):
            return own_column(variable) or variable
    if isinstance(name, str) and name in columns:
        users = [variable for variable in used if name in inputs_in(variable)]
        is_whole = len(users) == 1 and not as_column and _stands_alone(model, users[0], ())
        return users[0] if is_whole else columns[name]
    refuse_absorbed(model, [name])
    advice = suggest(str(name), columns, "predictors")
    raise TimsahError(f"The model has no predictor {shorten(str(name))!r}. {advice}")


def position_of(dimension: Dimension, level: object, option: str) -> int:
    """Where a level that the user gave stands."""
    values = dimension.values
    if isinstance(values, Numbers) and isinstance(level, numbers.Real) and level in values.values:
        return int((values.values == level).argmax())
    text = str(level).upper() if isinstance(level, bool | np.bool_) else str(level)
    for spelling in (
        text,
        text.removesuffix(".0"),
        text.removesuffix(" 00:00:00"),
        f"{text} 00:00:00",
    ):
        if spelling in dimension.texts:
            return dimension.texts.index(spelling)
    raise TimsahError(
        f"{option} gives {shorten(text)!r}, which is not a level of {shorten(dimension.name)!r}. "
        + suggest(text, dimension.texts, "levels")
    )


def values_at(model: Model, at: Mapping[str, Any]) -> dict[Node, Column]:
    """The option `at`, checked."""
    found, schema = dict[Node, Column](), model.schema
    for name, values in at.items():
        node = node_named(model, name, as_column=True)
        is_list = (
            isinstance(values, Iterable)
            and not isinstance(values, str)
            and getattr(values, "shape", None) != ()
        )
        listed = list(values) if is_list else [values]
        if not listed or not all(isinstance(value, Hashable) for value in listed):
            raise TimsahError(f"at must give {shorten(name)!r} a value, or a list of values.")
        if is_lag(node) and node.text in schema.numeric_inputs:
            if not all(isinstance(value, numbers.Real) for value in listed):
                raise TimsahError(f"at must give {shorten(name)!r} numbers.")
            found[node] = Numbers(np.array(listed, np.float64))
            continue
        is_column = isinstance(node, Name)
        if not is_column or label(node) in schema.factor_columns:
            every = (
                _of_factor_column(model, label(node)) if is_column else _levels(model, node.text)
            )
            places = [position_of(Dimension(node, every, True), level, "at") for level in listed]
            found[node] = rows_of(every, np.array(list(dict.fromkeys(places))))
            continue
        fitted = Request(schema.reading.only([label(node)]))
        source, request = like_the_fit(
            mapping_source({label(node): [*dict.fromkeys(listed)]}), fitted
        )
        found[node] = next(source.parts(request))().columns[label(node)]
        if is_missing(found[node]).any():
            raise TimsahError(f"at gives {shorten(name)!r} a missing value. Give a real one.")
    return found


def own_levels(model: Model, nodes: Iterable[Node]) -> dict[Node, Column]:
    """A factor that is asked about by its text takes its levels, whatever its columns hold."""
    return {
        node: _levels(model, node.text)
        for node in nodes
        if not isinstance(node, Name) and node.text not in model.schema.numeric_inputs
    }
