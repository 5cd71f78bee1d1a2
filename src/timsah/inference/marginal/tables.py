"""Tables of marginal means, of their differences, and of slopes."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from timsah.base import limits
from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, listing, require_choice, shorten
from timsah.design.schema import LOGICAL
from timsah.expressions.times import is_lag
from timsah.formula.syntax import Name, Node, label
from timsah.inference.distributions import t_multiplier
from timsah.inference.estimates import Estimates
from timsah.inference.marginal.averages import Averager, Averages
from timsah.inference.marginal.grid import (
    Dimension,
    node_named,
    own_levels,
    position_of,
    reference_grid,
    refuse_absorbed,
    values_at,
)
from timsah.inference.multiplicity import ADJUSTMENTS, adjusted
from timsah.inference.response_scale import Inverse
from timsah.matrix.model import Model
from timsah.sources.columns import Column, Numbers, rows_of

Names = str | Sequence[str] | None
_PAIRS_AT_ONCE = 2000
_STEPS = 2.0 ** -np.arange(8, 100, 6)  # of a derivative, as shares of the column's span
_FINEST = 2.0**-46  # a step, beside the value that it is added to
_SETTLED, _ROUNDING = 1e-7, 1e-14  # how nearly two steps' derivatives must agree


@dataclass(frozen=True, eq=False)
class Cells:
    """The combinations of `of` and `by` within a grid. The first dimension varies fastest."""

    model: Model
    grid: Mapping[str, Dimension]
    of: Sequence[Dimension]
    by: Sequence[Dimension]

    def require_unabsorbed(self, model: Model, with_groups: bool) -> None:
        """An absorbed factor may split differences into groups, since its effects cancel there."""
        refuse_absorbed(
            model, [each.name for each in (*self.of, *(self.by if with_groups else ()))]
        )

    @classmethod
    def asked(cls, model: Model, of: Names, by: Names, at: Mapping[str, Any] | None) -> "Cells":
        """From the user's arguments."""
        if not isinstance(at, Mapping | None) or not isinstance(by, Iterable | None):
            raise TimsahError("by takes names, and at a mapping, as in at={'age': [30, 50]}.")
        given, at = values_at(model, at or {}), at or {}
        nodes: list[list[Node]] = []
        for names in (of, by):
            listed = [names] if isinstance(names, str) else list(names if names is not None else ())
            nodes.append([node_named(model, name, as_column=str(name) in at) for name in listed])
        if len(set(every := nodes[0] + nodes[1])) < len(every):
            raise TimsahError(f"{listing(map(label, every))} names a predictor twice. Drop one.")
        grid = reference_grid(model, own_levels(model, every) | given)
        if lacking := [label(node) for node in every if node.text not in grid]:
            raise TimsahError(f"Say at which values to take {lacking[0]!r}, with at=.")
        cells = cls(model, grid, *([grid[node.text] for node in each] for each in nodes))
        if cells.size > limits.MEANS:
            raise TimsahError(
                f"That is {cells.size:,} combinations, and the limit is {limits.MEANS:,}. Name "
                "fewer factors, or choose some of their levels with at=."
            )
        return cells

    @property
    def dimensions(self) -> list[Dimension]:
        """Those of `of`, then those of `by`."""
        return [*self.of, *self.by]

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(map(len, self.dimensions))

    @functools.cached_property
    def places(self) -> Integers:
        """For each dimension, each cell's place in it."""
        shape = [len(each) for each in reversed(self.dimensions)]
        return np.indices(shape).reshape(len(shape), self.size)[::-1]

    @property
    def others(self) -> list[Dimension]:
        """What is held, or averaged over."""
        return [each for each in self.grid.values() if each not in self.dimensions]

    @property
    def values(self) -> dict[str, Column]:
        """Each cell's value of each dimension."""
        each = zip(self.dimensions, self.places, strict=True)
        return {d.node.text: rows_of(d.values, places) for d, places in each}

    def averages(self, within_groups: bool = False) -> Averages:
        """A row for each cell. `within_groups` follows the factors that absorbed ones nest in."""
        shapes, spans = self.model.schema.shapes, self.model.coding.spans
        factorial = (
            span for term, span in spans.items() if all(shapes[v] in (None, LOGICAL) for v in term)
        )
        followed = [j for span in factorial for j in span] * within_groups
        return Averager(self.model, self.grid, self.values, followed)(self.size, self.values)

    def keys(self, taken: Sequence[str]) -> list[pl.Series]:
        """The first columns of a table, whose other columns have these names."""
        each = zip(self.dimensions, self.places, strict=True)
        return [
            d.series.gather(at).alias(f"`{d.name}`" if d.name in taken else d.name)
            for d, at in each
        ]


@dataclass(frozen=True, eq=False)
class Marginal:
    """A table, and all that its printout and its figure must say about it."""

    kind: str  # means, slopes or pairs
    table: pl.DataFrame
    cells: Cells
    estimates: Estimates
    level: float
    inverse: Inverse
    slope_of: Dimension | None = None
    adjust: str = "none"
    family: int = 0  # how many tests each adjustment covers


def _table(cells: Cells, estimates: Estimates, found: Sequence[Floats]) -> pl.DataFrame:
    df = np.where(np.isnan(found[0]), np.nan, estimates.covariance.df)
    names = ("estimate", "std_error", "df", "conf_low", "conf_high")
    columns = map(pl.Series, names, [*found[:2], df, *found[2:]])
    return pl.DataFrame([*cells.keys(names), *columns])


def _with_bounds(
    estimates: Estimates, averages: Averages, level: float
) -> tuple[Floats, Floats, Floats, Floats]:
    values, errors = averages.estimates(estimates.predictor, estimates.covariance)
    margin = t_multiplier(level, estimates.covariance.df) * errors
    return values, errors, values - margin, values + margin


def means(estimates: Estimates, cells: Cells, level: float, inverse: Inverse) -> Marginal:
    """The fit in each cell."""
    found = inverse.around(*_with_bounds(estimates, cells.averages(within_groups=True), level))
    return Marginal("means", _table(cells, estimates, found), cells, estimates, level, inverse)


def _changes(cells: Cells, along: Dimension, span: float) -> Averages:
    """The derivative times `span`, by five-point differences, on steps that shrink to fit."""
    key, values, size = along.node.text, cells.values, cells.size
    middle = values.get(key) or rows_of(along.values, np.zeros(size, int))
    assert isinstance(middle, Numbers)
    averager = Averager(cells.model, cells.grid, {*values, key})

    def at(shift: float) -> tuple[Averages, Floats]:
        found = averager(size, values | {key: replace(middle, values=middle.values + shift)})
        return found, np.column_stack([found.weights, found.offset])

    (centre, level), earlier = at(0.0), None
    settled = np.full_like(level, np.nan)
    for step in _STEPS:
        near, far = (at(k * step * span)[1] - at(-k * step * span)[1] for k in (1, 2))
        change = (8 * near - far) / (12 * step)
        if earlier is not None:
            slack = _SETTLED * np.abs(change) + _ROUNDING * np.abs(level) / step
            agree = (np.abs(change - earlier) <= slack).all(axis=1) & np.isnan(settled[:, 0])
            can_move = step * span > _FINEST * np.abs(middle.values)
            settled[agree & can_move] = earlier[agree & can_move]
            if not (np.isnan(settled[:, 0]) & can_move).any():
                break
        earlier = change
    return centre.moved(settled[:, :-1], settled[:, -1])


def slopes(estimates: Estimates, name: str, by: Names, at: Any, level: float) -> Marginal:
    """The derivative of the fit along a numeric column.

    At several of its values, each has a row.
    """
    model = estimates.model
    node, inputs = node_named(model, name), model.stats.inputs
    if not (isinstance(node, Name) or is_lag(node)) or node.text not in inputs.names:
        raise TimsahError(
            f"{shorten(label(node))!r} is a factor here, so it has no slope. Use means()."
        )
    cells = Cells.asked(model, None, by, at)
    if len(along := cells.grid[node.text]) > 1 and along not in cells.by:
        cells = replace(cells, of=[along])
    assert isinstance(along.values, Numbers)
    rough = inputs.spans[inputs.names.index(node.text)] or np.abs(along.values.values).max() or 1.0
    span = 2.0 ** math.frexp(rough)[1]
    found = [part / span for part in _with_bounds(estimates, _changes(cells, along, span), level)]
    table, inverse = _table(cells, estimates, found), Inverse(model.formula.response)
    return Marginal("slopes", table, cells, estimates, level, inverse, slope_of=along)


def _compared(cells: Cells, against: Any) -> tuple[Integers, Integers]:
    """Within one group of `by`: the cells that come first and second in each difference."""
    if (count := math.prod(map(len, cells.of))) < 2:
        raise TimsahError(
            "There is only one value to compare. Name a factor, or give a number's values, as in "
            f"at={{{cells.of[0].name if cells.of else 'dose'!r}: [1, 2]}}."
        )
    if against is None:
        if (total := math.comb(count, 2) * (cells.size // count)) > limits.PAIRS:
            raise TimsahError(
                f"That is {total:,} pairs, and the limit is {limits.PAIRS:,}. Compare with a "
                "control by against=, or choose some levels with at=."
            )
        first, second = np.triu_indices(count, 1)
        return first, second
    levels = list(against) if isinstance(against, list | tuple) else [against]
    if len(levels) != len(cells.of):
        names = listing(each.name for each in cells.of)
        raise TimsahError(f"against must give one level for each of {names}.")
    places = [position_of(d, level, "against") for d, level in zip(cells.of, levels, strict=True)]
    control = int(np.ravel_multi_index(places, [len(each) for each in cells.of], order="F"))
    return np.delete(np.arange(count), control), np.full(count - 1, control)


def _cell_names(cells: Cells, count: int) -> list[str]:
    """As emmeans writes them: a number follows its column's name."""
    parts = [
        [d.name * d.is_number + d.texts[k] for k in places[:count]]
        for d, places in zip(cells.of, cells.places, strict=False)
    ]
    names = (" ".join(each) for each in zip(*parts, strict=True))
    return [f"({name})" if set(name) & set("+-*/") else name for name in names]


def _differences(estimates: Estimates, each: Averages, first: Integers, second: Integers) -> Floats:
    parts = []
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        a, b = first[start : start + _PAIRS_AT_ONCE], second[start : start + _PAIRS_AT_ONCE]
        gaps = each.moved(each.weights[a] - each.weights[b], each.offset[a] - each.offset[b])
        parts.append(gaps.estimates(estimates.predictor, estimates.covariance))
    return np.concatenate(parts, axis=1)


def pairs(
    estimates: Estimates, cells: Cells, against: Any, adjust: str, level: float, inverse: Inverse
) -> Marginal:
    """Differences between cells. Each group of `by` is a family of its own."""
    require_choice("adjust", adjust, ADJUSTMENTS)
    inverse = inverse.to_ratios()
    adjust = "sidak" if adjust == "tukey" and against is not None else adjust  # Tukey's needs all
    first, second = _compared(cells, against)
    starts = np.arange(0, cells.size, count := math.prod(map(len, cells.of)))[:, None]
    found = _differences(
        estimates, cells.averages(), (starts + first).ravel(), (starts + second).ravel()
    )
    values, errors = found.reshape(2, len(starts), -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = values / errors
    p_values, margins = np.empty_like(values), np.empty_like(values)
    for k, family in enumerate(statistics):
        involved = len(np.union1d(first[~np.isnan(family)], second[~np.isnan(family)]))
        p_values[k], multiplier = adjusted(
            family, estimates.covariance.df, level, adjust, involved, statistics.size
        )
        margins[k] = multiplier * errors[k]
    values, errors, low, high = inverse.around(values, errors, values - margins, values + margins)
    names, sign = _cell_names(cells, count), "/" if inverse.steps else "-"
    contrasts = [f"{names[a]} {sign} {names[b]}" for a, b in zip(first, second, strict=True)]
    heads = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
    numbers = map(np.ravel, (values, errors, statistics, p_values, low, high))
    groups = cells.keys([*heads, "contrast"])[len(cells.of) :]
    table = pl.DataFrame(
        [
            pl.Series("contrast", contrasts * len(starts)),
            *(keys.gather(starts.repeat(len(first))) for keys in groups),
            *map(pl.Series, heads, numbers),
        ]
    )
    return Marginal("pairs", table, cells, estimates, level, inverse, None, adjust, len(first))
