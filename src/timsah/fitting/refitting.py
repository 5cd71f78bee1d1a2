"""A changed model, or more rows, from the old summary wherever that holds enough."""

import contextlib
import functools
import itertools
from dataclasses import replace

import numpy as np

from timsah.arrays import Integers
from timsah.design.layout import lay_out
from timsah.design.recipe import Parsed, Question, Recipe, like_the_fit, parse
from timsah.errors import TimsahError, listing, warn
from timsah.fitting.model import Model, fit_model, refined, second_pass
from timsah.fitting.solution import Refinement
from timsah.fitting.summary import Summary, merge, summarise
from timsah.formula.syntax import label
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import ALIASED_GAP, HALF_DIGITS_GAP, eliminate
from timsah.sources.source import Request, Source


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
        layout = lay_out(Recipe(parsed, recipe.reading.only(parsed.uses.names), recipe.learnt))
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


def _old_columns(old: Model, new: Model) -> Integers | None:
    """Where each old column and the response lie in the new design, if they keep their values."""
    places = {name: j for j, name in enumerate(new.coding.names)}
    same_scale = np.array_equal(old.placer.exponents, new.placer.exponents)
    if old.coding.absorbed or not same_scale or len(places) < new.coding.width:
        return None
    if old.coding.names != new.coding.names:
        # A new level adds an indicator, and leaves the others alone, unless contrasts mix them.
        renumbered = any(levels.style.numbered for levels in new.summary.levels.values())
        if renumbered or new.coding.contrast_matrix(0) is not None:
            return None
    found = np.array([*(places.get(name, -1) for name in old.coding.names), new.coding.width])
    return found if found[0] >= 0 and (np.diff(found) > 0).all() else None


def _carried_refinement(
    old: Model, new: Model, source: Source, request: Request, added: Summary
) -> Refinement | None:
    """The old second pass, carried on over the new rows."""
    if not old.refinement or (moved := _old_columns(old, new)) is None:
        return None
    basis = Doubled.zeros(len(old.refinement.columns), new.coding.width + 1)
    basis[:, moved] = old.refinement.basis
    codes = {
        f: new.summary.levels[f].find(levels.names) for f, levels in old.summary.levels.items()
    }
    sums = old.refinement.sums.recoded(codes).merge(second_pass(new, basis, source, request, added))
    return Refinement(moved[old.refinement.columns], basis, sums)


def _require_digits(old: Model, new: Model) -> None:
    """Refuse a fit that needs a second pass over rows that are gone."""
    solution, one_pass = new.solution, np.ones(new.coding.width + 1, bool)
    gaps = solution.elimination.gaps
    if new.refinement is not None:  # the columns that had their second pass are no risk to others
        one_pass[new.refinement.columns] = False
        lengths = solution.elimination.lengths
        gaps = eliminate(solution.within[:-1, :-1], lengths, allowed=one_pass).gaps
    lost = one_pass & (gaps > ALIASED_GAP) & (gaps < HALF_DIGITS_GAP)
    lost[-1] &= solution.df_residual > 0
    # More rows cannot make a column depend on the others, but for R's coarser rule.
    had = set(itertools.compress(old.coding.names, old.solution.kept))
    if not new.tol and set(old.coding.names) <= set(new.coding.names):
        lost[:-1] |= np.array([name in had for name in new.coding.names], bool) & ~new.solution.kept
    if lost.any():
        names = [*new.coding.names, label(new.formula.response)]
        raise TimsahError(
            f"These rows cannot be added without losing most of the digits of "
            f"{listing(names[j] for j in np.flatnonzero(lost))}, which the other columns very "
            "nearly explain: that takes a second pass over the old rows. Fit all the rows "
            "together, or take any large offset out of the column, as in I(t - 1.7e9)."
        )


def _extended(model: Model, source: Source) -> Model:
    layout = model.layout
    source, request = like_the_fit(source, layout.request)
    added = summarise(layout, source, request)
    if added.rows and not added.nobs and added.missing == added.rows:
        warn(f"All {added.rows:,} new rows have a missing value, so the fit is unchanged.")
    whole = Model.solved(layout, merge(layout, model.summary, added).settled(layout), model.tol)
    if refinement := _carried_refinement(model, whole, source, request, added):
        whole = Model.solved(layout, whole.summary, model.tol, refinement)
    _require_digits(model, whole)
    return whole


def extended(model: Model, source: Source) -> Model:
    """The model of the old rows and these together. It keeps what was learnt, and no rows."""
    return source.attempt(functools.partial(_extended, model))
