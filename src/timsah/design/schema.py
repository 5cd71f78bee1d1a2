"""A spec bound to a table: the kinds of its columns, and what the formula learnt."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from timsah.base.errors import TimsahError, shorten, suggest
from timsah.design.lags import with_lags
from timsah.design.positions import positions_of
from timsah.design.spec import (
    ModelSpec,
    ParsedSpec,
    parse,
)
from timsah.expressions.evaluate import Scope
from timsah.expressions.learners import Learnt
from timsah.expressions.learning import learn
from timsah.expressions.times import is_lag
from timsah.expressions.values import Basis
from timsah.expressions.vocabulary import (
    CONSTANTS,
    NUMBER_MAKERS,
    TAKE_SETTINGS,
    own_column,
    r_spelling,
    require_function,
)
from timsah.formula import syntax
from timsah.formula.syntax import Call, Chain, Name, Node
from timsah.formula.terms import Formula
from timsah.sources.added import ADDED_COLUMNS
from timsah.sources.columns import Kind, Labels, Numbers
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Request, Source


@dataclass(frozen=True, eq=False)
class Schema:
    """All that turns a batch into a design, but for the factors' levels."""

    parsed: ParsedSpec
    reading: Reading
    learnt: Mapping[str, Learnt]

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """Of the columns that it reads."""
        return self.reading.kinds

    @property
    def formula(self) -> Formula:
        """The formula."""
        return self.parsed.formula

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[str, ...] | None]:
        """The suffixes of each predictor's columns; None for a factor, whose levels come later."""
        return self._shapes(self.formula.predictors)

    @functools.cached_property
    def all_shapes(self) -> dict[str, tuple[str, ...] | None]:
        """With the instruments'."""
        formula = self.formula
        return self.shapes | self._shapes(
            [formula.variables[v] for t in formula.instruments for v in t]
        )

    def _shapes(self, nodes: Sequence[Node]) -> dict[str, tuple[str, ...] | None]:
        scope = Scope(Batch.empty(self.kinds), self.learnt)
        found: dict[str, tuple[str, ...] | None] = {}
        for node in nodes:
            value = scope.variable(node)
            if isinstance(value, Basis):
                found[node.text] = value.suffixes if len(value.suffixes) > 1 else ("",)
            elif isinstance(value, Labels):
                found[node.text] = None
            else:
                found[node.text] = LOGICAL if value.kind == "logical" else ("",)
                if value.kind == "logical" and self.parsed.contrasts.get(node.text):
                    found[node.text] = None  # only treatment contrasts make it its own indicator
        return found

    def is_logical(self, variable: Node) -> bool:
        """Whatever its contrasts."""
        value = Scope(Batch.empty(self.kinds), self.learnt).variable(variable)
        return isinstance(value, Numbers) and value.kind == "logical"

    @functools.cached_property
    def factor_columns(self) -> dict[str, str]:
        """The columns whose values are a factor's levels, and that factor."""
        factors = (self.formula.variables[v] for v, shape in self.shapes.items() if shape is None)
        return {own.name: node.text for node in factors if (own := own_column(node))}

    @functools.cached_property
    def numeric_inputs(self) -> dict[str, Node]:
        """The numbers that the terms are made from: numeric columns, and `as.numeric` of text."""
        kinds = {n: kind for n, kind in self.kinds.items() if n not in self.factor_columns}

        def within(node: Node) -> Iterable[Node]:
            if isinstance(node, Name):
                return [node] * (kinds.get(node.name) in ("number", "date", "datetime"))
            if is_lag(node):
                return [node] * (
                    not isinstance(Scope(Batch.empty(self.kinds), self.learnt).value(node), Labels)
                )
            converts = isinstance(node, Call) and node.function in NUMBER_MAKERS
            if converts and any(kinds.get(n) in ("text", "code") for n in syntax.names_in(node)):
                return [node]
            return (part for child in node.children for part in within(child))

        used = (*self.formula.predictors, *self.formula.offsets)
        return {part.text: part for node in used for part in within(node)}

    def request(self, nodes: Sequence[Node], derived: int = 0) -> Request:
        """What to read in order to evaluate these expressions."""
        derived += 2 * sum(not isinstance(node, Name) for node in nodes)
        by_position = self.parsed.subset in nodes and positions_of(self.parsed.subset)
        reading = self.reading.only(syntax.names_in(*nodes))
        return Request(reading, derived, first_row=0 if by_position else None)


LOGICAL = ("FALSE", "TRUE")


def _instead_of(name: str, nodes: Sequence[Node]) -> str | None:
    """For a name that was not meant as a column."""
    if name in ADDED_COLUMNS.values():
        return f"The fit was given {name.strip('()')} as an array, which other rows do not have."
    if (r_name := r_spelling(name)) is not None:
        return f"Formulas are R's, so write {r_name}."
    calls = (part for node in nodes for part in node.walk() if isinstance(part, Call))
    options = (
        child for call in calls if call.function in TAKE_SETTINGS for child in call.children[1:]
    )
    if syntax.name(name) in options:
        example = f'f"...{{{name}}}..."'
        return f"A formula cannot see Python's variables. Put the value in, as {example} does."
    return None


def having(
    source: Source, names: Iterable[str], what: str | None = None, nodes: Sequence[Node] = ()
) -> Source:
    """The source, once it is known to have these columns."""
    wanted = list(names)
    if not set(wanted) <= set(source.names):
        source = source.spelling(wanted)
        present = set(source.names)
        for name in wanted:
            if name == ".":
                raise TimsahError("'.' stands for all other columns only as a term of its own.")
            if name not in present:
                advice = _instead_of(name, nodes) or suggest(name, source.names, "columns")
                what = source.title if source.paths or what is None else what
                raise TimsahError(f"{what} has no column {shorten(name)!r}. {advice}")
    return source


def columns_among(names: Iterable[str], nodes: Iterable[Node], source: Source) -> list[str]:
    """The names that must be columns. `pi` need not be, unless it stands as a variable alone."""
    alone = {node.name for node in nodes if isinstance(node, Name)}
    return [n for n in names if n not in CONSTANTS or n in alone or n in source.names]


def like_the_fit(source: Source, request: Request) -> tuple[Source, Request]:
    """New rows, and how to read from them what a request read from the fit's."""
    source = having(source.recalling(request.reading), request.kinds, "The new data")
    return source, replace(request, reading=source.survey_like(request.reading))


def require_meaning(nodes: Iterable[Node]) -> None:
    """Name an unknown function before anything is said about its arguments."""
    for node in nodes:
        for part in reversed(list(node.walk())):
            if isinstance(part, Call):
                require_function(part.function)


def _refuse_random_effects(formula: Formula) -> None:
    for node in formula.variables.values():
        if isinstance(node, Chain) and node.operators[0] in ("|", "||"):
            group = shorten(node.children[-1].text)
            raise TimsahError(
                f"({shorten(node.text)}) is a random effect, and timsah fits no mixed models. For "
                f"an intercept for each {group}, end the formula with '| {group}'. For a logical "
                f"'or', write I({shorten(node.text)})."
            )


@functools.lru_cache(maxsize=64)
def _checked(parsed: ParsedSpec) -> ParsedSpec:
    _refuse_random_effects(parsed.formula)
    require_meaning(parsed.nodes)
    return parsed


@functools.lru_cache(maxsize=64)
def _unlearnt(parsed: ParsedSpec, kinds: tuple[tuple[str, Kind], ...]) -> Schema:
    return Schema(parsed, Reading(dict(kinds), labelled=parsed.uses.both), {})


def bind(
    spec: ModelSpec, source: Source, known: Mapping[str, Learnt] | None = None
) -> tuple[Schema, Source]:
    """Find the spec's columns in the source, and learn what its functions need."""
    parsed = _checked(parse(spec, source.names))
    names = columns_among(parsed.uses.names, parsed.nodes, source)
    spelt = having(
        source, [name for name in names if name not in parsed.formula.implied], nodes=parsed.nodes
    )
    if spelt is not source:
        return bind(spec, spelt, known)
    reading = replace(source.survey(names, parsed.uses.labels), labelled=parsed.uses.both)
    if parsed.lags:
        source, known = with_lags(
            parsed, parsed.nodes, source, reading, known or {}, is_fitted=True
        )
    learnt = learn(parsed.nodes, source, reading, known or {})
    if not learnt and not reading.notations:  # the same object as last time, with all it worked out
        return _unlearnt(parsed, tuple(reading.kinds.items())), source
    return Schema(parsed, reading, learnt), source
