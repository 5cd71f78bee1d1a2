"""A changed model, or more rows, from the old summary wherever that holds enough."""

import contextlib
from dataclasses import replace

import numpy as np

from timsah.design.layout import lay_out
from timsah.design.recipe import Parsed, Question, Recipe, having, parse
from timsah.errors import warn
from timsah.fitting.model import Model, fit_model, refined, second_pass
from timsah.fitting.solution import Refinement
from timsah.fitting.summary import Summary, merge, summarise
from timsah.sources.source import Source


def _same_rows(model: Model, new: Parsed) -> bool:
    """Whether the question keeps the response, weights and rows, and adds no variable."""
    old = model.recipe.parsed

    def fixed_parts(parsed: Parsed) -> tuple[object, ...]:
        formula = parsed.formula
        return formula.response, formula.offsets, formula.absorbed, parsed.weights, parsed.subset

    before, after = set(old.nodes), set(new.nodes)
    covered = after == before if model.summary.missing else after <= before
    return covered and fixed_parts(old) == fixed_parts(new)


def refitted(model: Model, question: Question, tol: float) -> Model:
    """The model of another question about the same rows."""
    if (question, tol) == (model.question, model.tol):
        return model
    recipe = model.recipe
    parsed = parse(question, recipe.parsed.columns)
    if _same_rows(model, parsed):
        kinds = {name: recipe.kinds[name] for name in parsed.uses[0] if name in recipe.kinds}
        layout = lay_out(Recipe(parsed, kinds, recipe.learnt))
        with contextlib.suppress(KeyError):  # it needs sums that the old model did not
            summary = model.summary.restricted(model.layout, layout)
            return refined(Model.solved(layout, summary, tol, source=model.source))
    return fit_model(question, model.rows("This change to the model"), tol, recipe.learnt)


def on_the_same_rows(model: Model, formula: str) -> Model:
    """The model of another formula, which still leaves out the rows that this one left out."""
    required = model.question.required
    if model.summary.missing:
        required = tuple(dict.fromkeys([*required, *list(model.formula.variables)[1:]]))
    return refitted(model, replace(model.question, formula=formula, required=required), model.tol)


def _carried_refinement(
    old: Model, new: Model, source: Source, added: Summary
) -> Refinement | None:
    """The old second pass, carried on over the new rows, if the design has not changed."""
    same_scale = np.array_equal(old.placer.exponents, new.placer.exponents)
    if not old.refinement or old.coding.absorbed or old.names != new.names or not same_scale:
        return None
    more = second_pass(new, old.refinement.basis, source, added)
    return replace(old.refinement, sums=old.refinement.sums.merge(more))


def extended(model: Model, source: Source) -> Model:
    """The model of the old rows and these together. It keeps what was learnt, and no rows."""
    layout = model.layout
    source = having(source, layout.request.kinds, "The new data")
    added = summarise(layout, source)
    if added.rows and not added.nobs and added.missing == added.rows:
        warn(f"All {added.rows:,} new rows have a missing value, so the fit is unchanged.")
    whole = Model.solved(layout, merge(layout, model.summary, added).settled(layout), model.tol)
    if refinement := _carried_refinement(model, whole, source, added):
        return Model.solved(layout, whole.summary, model.tol, refinement)
    return whole
