"""A changed model, or more rows, from the old statistics wherever that holds enough."""

import contextlib
import functools
import itertools
from dataclasses import replace

import numpy as np

from timsah.base.errors import TimsahError, listing, shorten, warn
from timsah.design.contrasting import still_used
from timsah.design.layout import Product, lay_out
from timsah.design.positions import positions_of
from timsah.design.schema import Schema, like_the_fit
from timsah.design.spec import ModelSpec, ParsedSpec, parse
from timsah.estimators.least_squares.solution import LeastSquares, least_squares, solve
from timsah.formula.parser import parse_expression
from timsah.formula.syntax import label
from timsah.formula.terms import parse_formula
from timsah.matrix.model import Model
from timsah.matrix.refinement import carried_on, short_of_digits
from timsah.matrix.sufficient import merge, summarise
from timsah.sources.source import Source


def _same_rows(model: Model, new: ParsedSpec) -> bool:
    """Whether the spec keeps the response, weights and rows, and adds no variable."""
    old = model.schema.parsed

    def fixed_parts(parsed: ParsedSpec) -> tuple[object, ...]:
        formula = parsed.formula
        own = formula.response, formula.offsets, formula.absorbed_labels
        return *own, parsed.weights, parsed.subset, parsed.time, parsed.unit

    before, after = set(old.nodes), set(new.nodes)
    covered = after == before if model.stats.missing else after <= before
    same_coding = set(new.spec.contrasts) <= set(old.spec.contrasts) and all(
        old.contrasts.get(v.text) == new.contrasts.get(v.text) for v in new.formula.predictors
    )
    return covered and same_coding and fixed_parts(old) == fixed_parts(new)


def refitted(fit: LeastSquares, spec: ModelSpec, tol: float) -> LeastSquares:
    """The fit of another spec to the same rows."""
    model = fit.model
    if (spec, tol) == (model.spec, fit.tol):
        return fit
    schema = model.schema
    parsed = parse(spec, schema.parsed.columns)
    if _same_rows(model, parsed):
        layout = lay_out(Schema(parsed, schema.reading.only(parsed.uses.names), schema.learnt))
        with contextlib.suppress(KeyError):  # it needs sums that the old model did not
            stats = model.stats.restricted(model.layout, layout)
            return solve(Model.of(layout, stats, model.source), tol)
    return least_squares(spec, model.rows("This change to the model"), tol, schema.learnt)


def on_the_same_rows(fit: LeastSquares, formula: str) -> LeastSquares:
    """The fit of another formula, which still leaves out the rows that this one left out."""
    model, required = fit.model, fit.model.spec.required
    if model.stats.missing:
        required = tuple(dict.fromkeys([*required, *list(model.formula.variables)[1:]]))
    spec = replace(model.spec, formula=formula, required=required)
    return refitted(
        fit, still_used(spec, parse(spec, model.schema.parsed.columns).formula), fit.tol
    )


def first_stage(fit: LeastSquares, response: str, product: Product | None) -> LeastSquares:
    """Of an endogenous column, on the same rows. If it is a numeric column, no row is read."""
    model, formula = fit.model, fit.model.formula
    plain = replace(
        formula, response=parse_expression(response, "A response"), offsets=(), instruments=()
    )
    text = plain.spelt_out([*formula.instruments, *formula.terms])
    required = (*model.spec.required, *formula.variables) if model.stats.missing else ()
    spec = still_used(replace(model.spec, formula=text, required=required), parse_formula(text, ()))
    parsed, schema = parse(spec, model.schema.parsed.columns), model.schema
    layout = lay_out(Schema(parsed, schema.reading.only(parsed.uses.names), schema.learnt))
    with contextlib.suppress(KeyError):
        if product is not None:
            stats = replace(model.stats.restricted(model.layout, layout, product), order=None)
            return solve(Model.of(layout, stats, model.source), fit.tol)
    return least_squares(spec, model.rows("This first stage"), fit.tol, schema.learnt)


def _require_digits(old: LeastSquares, new: LeastSquares) -> None:
    """Refuse a fit that needs a second pass over rows that are gone."""
    names, old_names = new.model.coding.names, old.model.coding.names
    columns, response = short_of_digits(new.model.gram, new.refinement)
    # More rows cannot make a column depend on the others, but for R's coarser rule.
    if not new.tol and set(old_names) <= set(names):
        had = set(itertools.compress(old_names, old.regression.independent))
        columns |= np.array([name in had for name in names], bool) & ~new.regression.independent
    lost = [*itertools.compress(names, columns)]
    lost += [label(new.model.formula.response)] * (response and bool(new.df_residual > 0))
    if lost:
        raise TimsahError(
            f"These rows cannot be added without losing most of the digits of {listing(lost)}, "
            "which the other columns very nearly explain: that takes a second pass over the old "
            "rows. Fit all the rows together, or take any large offset out of the column, as in "
            "I(t - 1.7e9)."
        )


def _extended(fit: LeastSquares, source: Source) -> LeastSquares:
    layout = fit.model.layout
    if lags := layout.schema.parsed.lags:
        raise TimsahError(
            f"A fit with {shorten(lags[0].text)} cannot be extended: the first new rows would need "
            "the last old ones, which it does not hold. Fit all the rows together."
        )
    source, request = like_the_fit(source, layout.request)
    if positions := positions_of(layout.schema.parsed.subset):
        if not positions.are_dropped:
            raise TimsahError(
                "The fit's subset keeps rows by their positions, so it would keep none of these. "
                "Fit those rows as a table of their own, and extend that."
            )
        request = replace(request, first_row=fit.model.stats.rows)
    added = summarise(layout, source, request)
    if added.rows and not added.nobs and added.missing == added.rows:
        warn(f"All {added.rows:,} new rows have a missing value, so the fit is unchanged.")
    whole, second = Model.of(layout, merge(layout, fit.model.stats, added).settled(layout)), None
    if fit.refinement is not None:
        part = replace(Model.of(layout, added.like(whole.stats), source), request=request)
        second = carried_on(fit.refinement, fit.model, part)
    found = LeastSquares.of(whole, fit.tol, second)
    _require_digits(fit, found)
    return found


def extended(fit: LeastSquares, source: Source) -> LeastSquares:
    """The fit of the old rows and these together. It keeps what was learnt, and no rows."""
    return source.attempt(functools.partial(_extended, fit))
