"""The model frame: a batch's variables, evaluated, and the mask of the rows that count.

The mask is made here from the subset, the weights and missing levels. Nothing else changes it:
`without` and `complete` give a new frame.
"""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.base.errors import TimsahError, shorten
from timsah.design.layout import ONES, RESPONSE_COLUMN, Layout, Product
from timsah.design.positions import positions_of
from timsah.design.schema import LOGICAL
from timsah.expressions.evaluate import Scope
from timsah.expressions.operators import logical
from timsah.expressions.values import Basis
from timsah.expressions.values import column as one_column
from timsah.formula.syntax import Node, label, names_in
from timsah.sources.columns import Column, Labels, Numbers, as_labels, is_missing
from timsah.sources.source import Batch
from timsah.sources.text.numbers import WITH_UNIT

_ONE = np.ones(1)
_TO_NAN = "or pass invalid='nan' to pass over such rows"


class NotNumbersError(TimsahError):
    """Text, where the model needs numbers."""


@dataclass(eq=False)
class ModelFrame:
    """Rows with a NaN in `columns` are still kept, since the kernels find those at no cost."""

    layout: Layout
    scope: Scope
    keep: Mask
    columns: list[Floats] = field(default_factory=list)
    factors: dict[str, Labels] = field(default_factory=dict)
    offset: Floats | float = 0.0
    weights: Floats | None = None
    inside: Mask | None = None  # the rows of the subset
    outside: int = 0  # rows that the subset excludes, which do not count as missing

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.keep)

    @property
    def response(self) -> Floats:
        """y, less any offset."""
        return self.columns[RESPONSE_COLUMN]

    def without(self, rows: Mask) -> "ModelFrame":
        """With these rows left out."""
        return replace(self, keep=self.keep & ~rows)

    def complete(self) -> "ModelFrame":
        """Without the rows that have a missing value."""
        return self.without(functools.reduce(np.logical_or, map(np.isnan, self.columns)))

    def finite(self) -> "ModelFrame":
        """Without the rows that have an infinite value."""
        return self.without(functools.reduce(np.logical_or, map(np.isinf, self.columns)))

    def refuse_infinities(self, rows: Integers) -> None:
        """Refuse an infinite value in any of these rows."""
        for position, column in enumerate(self.columns):
            if len(infinite := rows[np.isinf(column[rows])]):
                raise self.infinity(position, int(infinite[0]), _TO_NAN)

    def refuse_undefined(self) -> None:
        """Refuse a row where a variable is NaN, as log(-1) is, though no column is missing."""
        if not self.scope.undefined:
            return
        rows = self.keep.copy()
        for column in self.scope.batch.columns.values():
            rows &= ~is_missing(column)
        for position, values in enumerate(self.columns):
            if (found := rows & np.isnan(values)).any():
                raise self.infinity(position, int(found.argmax()), _TO_NAN, undefined=True)

    def infinity(
        self, column: int, row: int, remedy: str | None = None, undefined: bool = False
    ) -> TimsahError:
        """The error for an infinite value in one of the columns, or an `undefined` one."""
        formula = self.layout.schema.formula
        product = list(self.layout.products)[column]
        if response := self.layout.responses.get(product):
            nodes = [response, *formula.offsets]
        else:
            nodes = [formula.variables[variable] for variable, _ in product]
        text = (" - " if response else ":").join(map(label, nodes))
        inputs = [(name, self.scope.batch.columns.get(name)) for name in names_in(*nodes)]
        cells = [f"{n} is {c.values[row]:g}" for n, c in inputs if isinstance(c, Numbers)]
        rule = shorten(" & ".join(f"is.finite({node.text})" for node in nodes), 200)
        remedy = remedy or f"or leave such rows out with subset '{rule}'"
        where = f" where {shorten(' and '.join(cells), 200)}" * bool(cells)
        cause = f"{shorten(text)} is {'undefined' if undefined else 'infinite'} in a row{where}"
        return self.scope.batch.problem(row, f"{cause}. Correct the data, {remedy}.")


def numbers_of(scope: Scope, node: Node, role: str) -> Floats:
    """An expression that must be a number in each row. `role` names it in an error."""
    value = scope.variable(node)
    if isinstance(value, Basis) and len(value.columns) == 1:
        return value.columns[0]
    if isinstance(value, Numbers):
        return value.values
    start = f"{role} {shorten(label(node))!r}"
    found = "several columns" if isinstance(value, Basis) else "text or a factor"
    if isinstance(value, Labels) and len(value.levels):
        words = value.levels.filter(value.levels.cast(float, strict=False).is_null())
        example = shorten((words if len(words) else value.levels)[0])
        found = f"text such as {example!r}"
        if len(words) and words.str.contains(WITH_UNIT).all():
            raise NotNumbersError(
                f"{start} holds numbers with a unit, such as {example!r}. Remove the unit from "
                f"the cells, or for a currency or % write as.numeric({shorten(node.text)})."
            )
    raise NotNumbersError(
        f"{start} must be numbers, but holds {found}. Choose a numeric column, correct the stray "
        'text, or compare it with a level, as in I(g == "a").'
    )


def _factor_of(value: Column | Basis, k: int, is_logical: bool) -> Floats:
    if isinstance(value, Basis):
        return value.columns[k]
    assert isinstance(value, Numbers)
    return 1 - value.values if is_logical and k == 0 else value.values


def _keeping_infinities(operation: np.ufunc, a: Floats, b: Floats | float) -> Floats:
    """Inf * 0 and Inf - Inf must be reported as infinite, not pass for missing."""
    try:
        with np.errstate(over="ignore", invalid="raise"):
            return np.asarray(operation(a, b))
    except FloatingPointError:
        with np.errstate(all="ignore"):
            result = operation(a, b)
        return np.where(np.isnan(result) & ~np.isnan(a) & ~np.isnan(b), np.inf, result)


def _product(product: Product, values: dict[str, Column | Basis], layout: Layout) -> Floats:
    shapes = layout.schema.all_shapes
    parts = [_factor_of(values[v], k, shapes.get(v) == LOGICAL) for v, k in product]
    return functools.reduce(functools.partial(_keeping_infinities, np.multiply), parts)


def predictors(layout: Layout, batch: Batch, instruments: bool = False) -> ModelFrame:
    """What prediction needs. The response's column is left at 1, as are the instruments'."""
    unused, unused_factors = (set(), set()) if instruments else layout.instruments
    schema = layout.schema
    frame = ModelFrame(layout, Scope(batch, schema.learnt), np.ones(batch.size, bool))
    groupings = schema.parsed.groupings
    values = {
        text: frame.scope.variable(schema.formula.variables[text])
        for text, shape in (schema.all_shapes if instruments else schema.shapes).items()
        if shape or text not in groupings
    }
    for slopes in schema.formula.slopes.values():
        values |= {s.text: Numbers(numbers_of(frame.scope, s, "The slope")) for s in slopes}
    ones = np.ndarray((batch.size,), np.float64, _ONE, strides=(0,))
    frame.columns = [
        ones
        if product == ONES or product in layout.responses or product in unused
        else _product(product, values, layout)
        for product in layout.products
    ]
    for name in (name for name in layout.factors if name not in unused_factors):
        labels = frame.scope.variable(groupings[name]) if name in groupings else values[name]
        if contrast := schema.parsed.contrasts.get(name):
            labels = as_labels(one_column(labels))
            labels = replace(labels, style=replace(labels.style, contrast=contrast))
        assert isinstance(labels, Labels)
        if labels.codes.min(initial=0) < 0:
            frame.keep &= labels.codes >= 0
            labels = Labels(np.maximum(labels.codes, 0), labels.levels, labels.style)
        frame.factors[name] = labels
    for node in schema.formula.offsets:
        offset = numbers_of(frame.scope, node, "The offset")
        frame.offset = _keeping_infinities(np.add, offset, frame.offset)
    return frame


def with_response(layout: Layout, batch: Batch, instruments: bool = False) -> ModelFrame:
    """What comparing predictions with the truth needs."""
    frame = predictors(layout, batch, instruments)
    for product, node in layout.responses.items():
        response = numbers_of(frame.scope, node, "The response")
        if layout.schema.formula.offsets:
            response = _keeping_infinities(np.subtract, response, frame.offset)
        frame.columns[layout.products[product]] = response
    return frame


def _apply_subset(frame: ModelFrame, node: Node) -> None:
    positions = positions_of(node)
    value = (
        logical(positions.chosen(frame.scope.batch)) if positions else frame.scope.variable(node)
    )
    if not isinstance(value, Numbers) or value.kind != "logical":
        raise TimsahError(
            f"subset {shorten(node.text)!r} must be TRUE or FALSE in each row, as in 'age > 30'. "
            "For a column of 0 and 1, write 'flag == 1'; for rows by position, '-c(6, 16)'."
        )
    frame.inside = value.values == 1
    frame.keep &= frame.inside
    frame.outside = int(np.count_nonzero(value.values == 0))


def _apply_weights(frame: ModelFrame, node: Node) -> None:
    weights = numbers_of(frame.scope, node, "The weights")
    if not 0 <= weights.min(initial=0) <= weights.max(initial=0) < np.inf:
        frame.keep &= ~np.isnan(weights)
        if ((weights < 0) | (weights == np.inf)).any():
            frame.keep = frame.complete().keep
        weights = np.where(frame.keep, weights, 0.0)
        if weights.min() < 0 or weights.max() == np.inf:
            bad = f"go as low as {weights.min():g}" if weights.min() < 0 else "reach Inf"
            rule = f"{node.text} >= 0" if weights.min() < 0 else f"is.finite({node.text})"
            raise TimsahError(
                f"The weights {shorten(label(node))!r} {bad}, and a weight must be finite and not "
                f"negative. Correct them, or leave those rows out with subset {shorten(rule)!r}."
            )
    frame.weights = weights


def observations(layout: Layout, batch: Batch) -> ModelFrame:
    """What fitting needs."""
    frame, parsed = with_response(layout, batch, instruments=True), layout.schema.parsed
    formula = parsed.formula
    if parsed.subset is not None:
        _apply_subset(frame, parsed.subset)
    others = [node for text, node in formula.variables.items() if text not in layout.schema.shapes]
    for node in [*others[1:], *parsed.required]:
        value = frame.scope.variable(node)
        frame.keep &= ~is_missing(Numbers(value.columns[0]) if isinstance(value, Basis) else value)
    if parsed.weights is not None:
        _apply_weights(frame, parsed.weights)
    return frame
