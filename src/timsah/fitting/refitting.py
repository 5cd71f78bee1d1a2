"""A changed model of the same data, from the old summary wherever that holds enough."""

import contextlib
from dataclasses import replace

from timsah.design.layout import lay_out
from timsah.design.recipe import Parsed, Question, Recipe, parse
from timsah.fitting.model import Model, fit_model, refined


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
    parsed = parse(question, model.source.names if model.source else tuple(recipe.kinds))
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
