"""From a question and a source to a solved model."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from timsah.design.coding import Coding, code
from timsah.design.frame import NotNumbersError, observations
from timsah.design.layout import Layout, Tables, lay_out
from timsah.design.learners import Learnt
from timsah.design.recipe import Question, Recipe, bind
from timsah.errors import TimsahError
from timsah.fitting import cautions
from timsah.fitting.placing import Placer
from timsah.fitting.solution import Refinement, Solution, solve
from timsah.fitting.summary import Summary, refuse_accidents, summarise
from timsah.formula.terms import Formula
from timsah.numerics.doubled import Doubled
from timsah.numerics.sums import Sums
from timsah.sources.source import Batch, Request, Source, data_changed


@dataclass(frozen=True, eq=False)
class Model:
    """A solved model. All but `source` is saved, or follows from what is."""

    layout: Layout
    summary: Summary
    tol: float
    refinement: Refinement | None
    source: Source | None
    coding: Coding
    solution: Solution

    @classmethod
    def solved(
        cls,
        layout: Layout,
        summary: Summary,
        tol: float,
        refinement: Refinement | None = None,
        source: Source | None = None,
    ) -> "Model":
        """The model of a settled summary."""
        coding = code(layout, summary.levels)
        solution = solve(layout, summary, coding, tol, refinement)
        return cls(layout, summary, tol, refinement, source, coding, solution)

    @property
    def recipe(self) -> Recipe:
        """How rows become a design."""
        return self.layout.recipe

    @property
    def formula(self) -> Formula:
        """The formula."""
        return self.recipe.formula

    @property
    def question(self) -> Question:
        """The formula and the options, as text."""
        return self.recipe.parsed.question

    @property
    def shown(self) -> slice:
        """The columns whose coefficients are listed."""
        return slice(self.coding.hidden, self.coding.width)

    @property
    def names(self) -> list[str]:
        """The names of the listed coefficients."""
        return self.coding.names[self.shown]

    @property
    def total_weight(self) -> float:
        """The sum of the weights."""
        sums = self.summary.sums
        return float(np.ldexp(sums.overall.hi[0, 0], 2 * sums.exponents[0]))

    @functools.cached_property
    def placer(self) -> Placer:
        """Evaluates rows in this design."""
        exponents = self.summary.sums.exponents
        return Placer(
            self.layout, self.coding, self.summary.levels, exponents, self.solution.absorbed
        )

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it was fitted on, which no output may replace."""
        return self.source.paths if self.source else ()

    def rows(self, purpose: str) -> Source:
        """The rows that were fitted."""
        if self.source is None:
            raise TimsahError(
                f"{purpose} needs the rows, and a loaded or extended fit holds only their summary. "
                "Fit the model on the data again with lm()."
            )
        return self.source


def _sum_residuals(
    placer: Placer, weights: list[Doubled], wanted: Tables, batch: Batch
) -> tuple[int, Sums]:
    placed = placer.place(observations(placer.layout, batch))
    frame = placed.frame
    residuals = [placer.combine(placed, each, response=True) for each in weights]
    sums = placer.sums(placed, residuals, frame.weights, frame.keep, wanted)
    return int(np.count_nonzero(frame.keep)), sums


def _add(left: tuple[int, Sums], right: tuple[int, Sums]) -> tuple[int, Sums]:
    return left[0] + right[0], left[1].merge(right[1])


def second_pass(
    model: Model, basis: Doubled, source: Source, request: Request, expected: Summary
) -> Sums:
    """Sum the rows again, with some combinations of their columns as further columns."""
    count = basis.hi.shape[-2]
    weights = [model.placer.weights(basis[..., k, :]) for k in range(count)]
    request = replace(request, derived=request.derived + count)
    each = functools.partial(_sum_residuals, model.placer, weights, model.layout.tables(count))
    kept, sums = source.reduce(each, _add, request)
    before = expected.sums.rescaled(model.placer.exponents).overall.hi.diagonal()
    if kept != expected.kept or not np.allclose(
        sums.overall.hi.diagonal()[:-count], before, 1e-12, 0
    ):
        raise data_changed()
    return sums


def refined(model: Model) -> Model:
    """The model after a second pass, if one pass left digits at risk and the rows are at hand."""
    risky = model.solution.at_risk
    if model.source is None or not risky.any():
        return model
    columns = np.flatnonzero(risky.reshape(-1, risky.shape[-1]).any(axis=0))
    basis = model.solution.elimination.combinations[..., columns, :]
    sums = second_pass(model, basis, model.source, model.layout.request, model.summary)
    refinement = Refinement(columns, basis, sums)
    solution = solve(model.layout, model.summary, model.coding, model.tol, refinement)
    return replace(model, refinement=refinement, solution=solution)


def _fitted(
    question: Question, tol: float, known: Mapping[str, Learnt] | None, source: Source
) -> Model:
    recipe, source = bind(question, source, known)
    layout = lay_out(recipe)
    try:
        summary = summarise(layout, source)
    except NotNumbersError as error:
        raise TimsahError(f"{source.title}: " * bool(source.paths) + str(error)) from None
    if not summary.nobs:
        raise cautions.no_rows(layout, summary, source)
    summary = summary.settled(layout)
    refuse_accidents(layout, summary, source.title)
    return refined(Model.solved(layout, summary, tol, source=source))


def fit_model(
    question: Question, source: Source, tol: float = 0.0, known: Mapping[str, Learnt] | None = None
) -> Model:
    """Learn, summarise and solve."""
    model = source.attempt(functools.partial(_fitted, question, tol, known))
    cautions.give(model.layout, model.summary, model.coding, model.solution)
    return model
