"""What was asked: the formula and the options, as text and as syntax trees."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from timsah.base.errors import TimsahError
from timsah.design.lags import lags_in
from timsah.expressions.vocabulary import (
    LABEL_ALL,
    LABEL_FIRST,
    own_column,
)
from timsah.formula import syntax
from timsah.formula.parser import parse_expression
from timsah.formula.syntax import Call, Chain, Name, Node
from timsah.formula.terms import Formula, parse_formula
from timsah.sources.added import ADDED_COLUMNS, TRAINING

EVERY_FACTOR = ""
_ADDED = (*ADDED_COLUMNS.values(), TRAINING)


@dataclass(frozen=True)
class ModelSpec:
    """What the user asked to fit, as text."""

    formula: str
    weights: str | None = None
    subset: str | None = None
    by: tuple[str, ...] = ()
    # Expressions whose missing rows are left out, though the formula no longer has them.
    required: tuple[str, ...] = ()
    # Each factor's contrasts, by its text or its column. EVERY_FACTOR stands for the rest.
    contrasts: tuple[tuple[str, str], ...] = ()
    time: str | None = None
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class ParsedSpec:
    """A spec as syntax trees."""

    spec: ModelSpec
    columns: tuple[str, ...]  # of the table that it was asked about
    formula: Formula
    weights: Node | None
    subset: Node | None
    required: tuple[Node, ...]
    # Variables that only group rows, whatever their type: the absorbed factors, and `by`.
    groupings: dict[str, Node]
    by: str | None
    time: Node | None
    unit: Node | None  # as a factor

    @property
    def stamps(self) -> list[Node]:
        """What puts the rows in order."""
        return [node for node in (self.time, self.unit) if node is not None]

    @functools.cached_property
    def lags(self) -> list[Call]:
        """The calls that reach into other rows."""
        return lags_in(self.nodes)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every expression that fitting evaluates."""
        options = [node for node in (self.weights, self.subset) if node is not None]
        return [
            *self.formula.variables.values(),
            *self.groupings.values(),
            *options,
            *self.required,
            *self.stamps,
        ]

    @property
    def inputs(self) -> list[Node]:
        """Every expression that prediction evaluates."""
        formula = self.formula
        slopes = (slope for each in formula.slopes.values() for slope in each)
        return [*formula.predictors, *formula.offsets, *self.groupings.values(), *slopes]

    @functools.cached_property
    def uses(self) -> "Uses":
        """What fitting does with each column."""
        return Uses.of(self.nodes)

    @functools.cached_property
    def contrasts(self) -> dict[str, str]:
        """Those asked for each predictor, should it be a factor. C() in the formula comes first."""
        asked, found = dict(self.spec.contrasts), dict[str, str]()
        for node in self.formula.predictors if asked else ():
            keys = spellings(node)
            if not (isinstance(node, Call) and node.function == "C"):
                keys.append(EVERY_FACTOR)
            if names := [asked[key] for key in keys if key in asked]:
                found[node.text] = names[0]
        return found


def spellings(variable: Node) -> list[str]:
    """What an option may call a variable: its text, and then the one column that it is made of."""
    names = syntax.names_in(variable) if (own := own_column(variable)) is None else [own.name]
    return [variable.text, *(names if len(names) == 1 else ())]


@dataclass(frozen=True, eq=False)
class Uses:
    """The names that some expressions mention."""

    names: list[str]
    labels: frozenset[str]  # those whose every mention makes a factor of them
    both: frozenset[str]  # those that serve as labels and as values

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Uses":
        """Of these expressions."""
        as_labels: set[str] = set()
        as_values: set[str] = set()

        def visit(node: Node, is_label: bool) -> None:
            if isinstance(node, Name):
                (as_labels if is_label else as_values).add(node.name)
            function = node.function if isinstance(node, Call) else ""
            for k, child in enumerate(node.children):
                visit(child, function in LABEL_ALL or (function in LABEL_FIRST and k == 0))

        for node in nodes:
            visit(node, False)
        both = frozenset(as_labels & as_values)
        return cls(syntax.names_in(*nodes), frozenset(as_labels - as_values), both)


def grouping(node: Node) -> Node:
    """The factor that an expression stands for where it groups rows: `a:b` and `a^b` combine."""

    def parts(part: Node) -> list[Node]:
        if isinstance(part, Chain) and set(part.operators) <= {":", "^"}:
            return [leaf for child in part.children for leaf in parts(child)]
        if (
            isinstance(part, Call)
            and part.function == "("
            and len(inner := parts(part.children[0])) > 1
        ):
            return inner
        return [part]

    arguments = [(None, part) for part in parts(node)]
    return syntax.call("interaction" if len(arguments) > 1 else "factor", arguments)


def option(text: str | None, what: str, columns: Collection[str]) -> Node | None:
    """An option's expression. A column's own name needs no backticks here."""
    if text is None:
        return None
    if isinstance(text, str) and text in columns:
        return syntax.name(text)
    return parse_expression(text, what)


def _parse(spec: ModelSpec, columns: tuple[str, ...]) -> ParsedSpec:
    formula = parse_formula(
        spec.formula, [c for c in columns if c and c not in (*spec.by, *_ADDED)]
    )
    groupings = {node.text: grouping(node) for node in formula.absorbed}
    by = None
    if spec.by and formula.absorbed:
        raise TimsahError("A model by group cannot absorb a factor. Make it a term, or a group.")
    if spec.by and formula.instruments:
        raise TimsahError("A model by group cannot have instruments. Fit each group with subset.")
    if spec.by:
        # The last part of an interaction sorts slowest, and the first group column should.
        parts = [syntax.name(name) for name in reversed(spec.by)]
        by = f"The group ({', '.join(spec.by)})"
        groupings[by] = grouping(syntax.chain(parts, ":" * (len(parts) - 1)))
    weights = option(spec.weights, "weights", columns)
    subset = option(spec.subset, "subset", columns)
    required = tuple(parse_expression(text, "A variable") for text in spec.required)
    time, unit = option(spec.time, "time", columns), option(spec.unit, "unit", columns)
    if lags_in([node for node in (time, unit) if node]):
        raise TimsahError("time and unit say what a lag is, so they cannot hold one. Name columns.")
    # A model by group lags within each group, unless it is told of other units.
    unit = (
        grouping(unit)
        if unit
        else groupings[by]
        if by and lags_in([*formula.variables.values(), *filter(None, (weights, subset))])
        else None
    )
    return ParsedSpec(spec, columns, formula, weights, subset, required, groupings, by, time, unit)


_parse_once = functools.lru_cache(maxsize=64)(_parse)


def parse(spec: ModelSpec, columns: tuple[str, ...]) -> ParsedSpec:
    """Parse a spec about a table with these columns."""
    texts = (spec.formula, spec.weights, spec.subset, spec.time, spec.unit)
    hashable = all(isinstance(text, str | None) for text in texts)
    return (_parse_once if hashable else _parse)(spec, columns)
