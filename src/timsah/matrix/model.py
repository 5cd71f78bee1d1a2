"""A model before any estimator: its design, its sufficient statistics, and its rows if at hand."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from timsah.base.errors import TimsahError, warn_of
from timsah.design.coding import Coding, code
from timsah.design.contrasting import require_factors
from timsah.design.design import Design
from timsah.design.frame import NotNumbersError
from timsah.design.layout import Layout, lay_out
from timsah.design.positions import positions_of
from timsah.design.schema import Schema, bind
from timsah.design.spec import ModelSpec
from timsah.expressions.learners import Learnt
from timsah.formula.terms import Formula
from timsah.matrix import cautions
from timsah.matrix.gram import Gram
from timsah.matrix.sufficient import SufficientStats, refuse_accidents, summarise
from timsah.sources.source import Request, Source


@dataclass(frozen=True, eq=False)
class Model:
    """All but `source` is saved, or follows from what is."""

    design: Design
    stats: SufficientStats
    gram: Gram
    request: Request  # what a pass reads
    source: Source | None = None
    wide: "Model | None" = None  # with its instruments as further columns

    @classmethod
    def of(cls, layout: Layout, stats: SufficientStats, source: Source | None = None) -> "Model":
        """From statistics whose levels are settled."""
        design = Design.of(layout, stats.levels, stats.sums.exponents)
        if not layout.wide:
            return cls(design, stats, Gram.of(design, stats.sums), layout.request, source)
        every = replace(design, coding=code(layout, stats.levels, is_wide=True))
        wide = cls(every, stats, Gram.of(every, stats.sums), layout.request)
        gram = wide.gram.select(design.coding.places_in(every.coding), effects=True)
        return cls(design, stats, gram, layout.request, source, wide)

    @property
    def layout(self) -> Layout:
        """The numeric columns."""
        return self.design.layout

    @property
    def coding(self) -> Coding:
        """The columns of the model matrix."""
        return self.design.coding

    @property
    def schema(self) -> Schema:
        """The columns' kinds, and what the formula learnt."""
        return self.layout.schema

    @property
    def spec(self) -> ModelSpec:
        """The formula and the options, as text."""
        return self.schema.parsed.spec

    @property
    def formula(self) -> Formula:
        """The formula."""
        return self.schema.formula

    @property
    def slopes(self) -> slice:
        """The columns but the intercept."""
        return slice(int(() in self.coding.spans), self.coding.width)

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return self.coding.names

    @property
    def mean_weight(self) -> float:
        """Of the rows that count."""
        return float(self.gram.weight / self.stats.nobs)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it was fitted on, which no output may replace."""
        return self.source.paths if self.source else ()

    def require_no_instruments(self, what: str) -> None:
        """Refuse what holds only for least squares itself."""
        refuse_instruments(self.formula, what)

    def rows(self, purpose: str) -> Source:
        """The rows that were fitted."""
        if self.source is None:
            raise TimsahError(
                f"{purpose} needs the rows, and a loaded or extended fit holds only their summary. "
                "Fit the model on the data again."
            )
        return self.source

    @contextlib.contextmanager
    def keeping_rows(self) -> Iterator["Model"]:
        """The same model, for work of many passes: its source is parsed only for the first."""
        with self.source.keeping() if self.source else contextlib.nullcontext() as source:
            yield replace(self, source=source)


def refuse_instruments(formula: Formula, what: str) -> None:
    """`what` names what cannot take them."""
    if formula.instruments:
        raise TimsahError(
            f"{what} is not for a model with instruments. Use lm(), and its test() and diagnose(), "
            "or leave out the instruments."
        )


def laid_out(
    spec: ModelSpec, source: Source, known: Mapping[str, Learnt] | None
) -> tuple[Layout, Source]:
    """All that comes before the first pass."""
    schema, source = bind(spec, source, known)
    require_factors(schema)
    return lay_out(schema), source


def _built(spec: ModelSpec, known: Mapping[str, Learnt] | None, source: Source) -> Model:
    layout, source = laid_out(spec, source, known)
    try:
        stats = summarise(layout, source)
    except NotNumbersError as error:
        raise TimsahError(f"{source.title}: " * bool(source.paths) + str(error)) from None
    return finished(layout, stats, source)


def finished(layout: Layout, stats: SufficientStats, source: Source) -> Model:
    """From the first pass, if what it found can be fitted."""
    if positions := positions_of(layout.schema.parsed.subset):
        positions.require_within(stats.rows)
    if not stats.nobs:
        raise cautions.no_rows(layout, stats, source)
    stats = stats.settled(layout)
    refuse_accidents(layout, stats, source.title)
    return Model.of(layout, stats, source)


def unwarned_model(spec: ModelSpec, source: Source, known: Mapping[str, Learnt] | None) -> Model:
    """Bind a formula to a source, let it learn, and make the first pass."""
    return source.attempt(functools.partial(_built, spec, known))


def build_model(
    spec: ModelSpec, source: Source, known: Mapping[str, Learnt] | None = None
) -> Model:
    """The same, with the warnings that a new model deserves."""
    model = unwarned_model(spec, source, known)
    warn_of(cautions.cautions_of(model.layout, model.stats))
    return model
