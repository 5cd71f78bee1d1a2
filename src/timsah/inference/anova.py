"""Tables of sums of squares, and variance inflation. All are classical, and read no rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.design.layout import ONES_COLUMN, RESPONSE_COLUMN
from timsah.errors import TimsahError, listing, warn
from timsah.fitting.model import Model
from timsah.formula.terms import Term, outermost
from timsah.inference.coefficients import slopes, table_of
from timsah.inference.distributions import f_upper
from timsah.inference.submodels import Submodel
from timsah.numerics.elimination import eliminate


def _f_tests(df: Floats, sumsq: Floats, variance: float, df_residual: int) -> dict[str, Any]:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = sumsq / np.where(df == 0, np.nan, df) / variance
    statistic[statistic < 0] = np.nan
    return {"statistic": statistic, "p_value": f_upper(statistic, np.abs(df), df_residual)}


def _variance_table(model: Model, found: dict[Term, tuple[int, float]]) -> pl.DataFrame:
    solution = model.solution
    df, sumsq = np.array([*found.values(), (solution.df_residual, solution.scaled_rss)], float).T
    tests = _f_tests(np.append(df[:-1], 0), sumsq, solution.scaled_variance, solution.df_residual)
    sumsq = solution.squared(sumsq)
    columns = {"df": df, "sumsq": sumsq, "meansq": sumsq / np.where(df > 0, df, np.nan), **tests}
    return table_of(columns, [*map(":".join, found), "Residuals"])


def sequential(model: Model) -> pl.DataFrame:
    """Type I: what each term adds to those before it. A wholly aliased term is not listed."""
    kept, explained = model.solution.kept, model.solution.elimination.explained
    spans = {term: span for term, span in model.coding.spans.items() if term and kept[span].any()}
    return _variance_table(
        model, {t: (kept[s].sum(), explained[s].sum()) for t, s in spans.items()}
    )


def type_two(model: Model) -> pl.DataFrame:
    """Type II: what each term adds to all those that do not contain it."""
    terms = model.formula.terms
    outer = outermost(terms)
    found = dict(zip(outer, Submodel(model, terms).losses(outer), strict=True))
    for term in set(terms) - set(outer):
        others = [other for other in terms if not set(term) <= set(other)]
        [found[term]] = Submodel(model, others).gains([term])
    return _variance_table(model, {term: found[term] for term in terms})


def information(model: Model, scaled_rss: Any, rank: Any, penalty: float = 2.0) -> Any:
    """R's `extractAIC`, which lacks the constant in `glance`'s AIC and counts rows of weight 0."""
    rows = model.summary.kept
    with np.errstate(divide="ignore"):
        log_variance = np.log(scaled_rss / rows) + 2 * np.log(2) * model.solution.exponents[-1]
    return rows * log_variance + penalty * rank


def single_deletions(model: Model) -> pl.DataFrame:
    """R's `drop1`: the model without each term that no other contains."""
    solution, terms = model.solution, outermost(model.formula.terms)
    df, sumsq = np.array([(0, 0), *Submodel(model, model.formula.terms).losses(terms)], float).T
    rss = solution.scaled_rss + sumsq
    aic = information(model, rss, solution.rank - df)
    df[0] = sumsq[0] = np.nan
    tests = _f_tests(df, sumsq, solution.scaled_variance, solution.df_residual)
    columns = {"df": df, "sumsq": solution.squared(sumsq), "rss": solution.squared(rss), "aic": aic}
    return table_of(columns | tests, ["<none>", *map(":".join, terms)])


def _fingerprint(model: Model) -> Floats:
    sums, chosen = model.summary.sums, np.array([ONES_COLUMN, RESPONSE_COLUMN])
    return sums.between(chosen, chosen).shifted(np.add.outer(*[sums.exponents[chosen]] * 2)).hi


def _require_comparable(first: Model, other: Model) -> None:
    if first.formula.response != other.formula.response:
        responses = listing(model.formula.response.text for model in (first, other))
        raise TimsahError(f"The models have different responses, {responses}. Fit the same one.")
    if first.summary.nobs != other.summary.nobs:
        raise TimsahError(
            f"The models were fitted on different rows: {first.summary.nobs:,} and "
            f"{other.summary.nobs:,}. Give them the same subset, and leave out of both the rows "
            "that either lacks, as in subset='!is.na(x)'."
        )
    a, b = _fingerprint(first), _fingerprint(other)
    differs = np.abs(a - b) > 1e-14 * np.sqrt(np.outer(a.diagonal(), a.diagonal()))
    # The sums are of the response less its offsets, so with other offsets the subsets must agree.
    same_offsets = first.formula.offsets == other.formula.offsets
    other_subset = first.recipe.parsed.subset != other.recipe.parsed.subset
    if differs[0, 0] or (differs.any() and (same_offsets or other_subset)):
        raise TimsahError(
            "The models were fitted on different rows or weights, though on as many rows. "
            "Fit them on the same data, with the same subset and weights."
        )


def nested(models: Sequence[Model]) -> pl.DataFrame:
    """Each model against the one before it, on the residual variance of the largest."""
    for model in models[1:]:
        _require_comparable(models[0], model)
    df_residual = np.array([model.solution.df_residual for model in models], float)
    rss = np.array([model.solution.rss for model in models])
    df, sumsq = (np.append(np.nan, 0 - np.diff(values)) for values in (df_residual, rss))
    largest = models[int(df_residual.argmin())].solution
    tests = _f_tests(df, sumsq, largest.sigma**2, largest.df_residual)
    return table_of({"df_residual": df_residual, "rss": rss, "df": df, "sumsq": sumsq, **tests})


def variance_inflation(model: Model) -> pl.DataFrame:
    """Fox and Monette's generalised variance inflation factor of each term."""
    solution, first = model.solution, slopes(model).start
    if aliased := [model.coding.names[j] for j in np.flatnonzero(~solution.kept) if j >= first]:
        raise TimsahError(
            f"The coefficients {listing(aliased)} are aliased, so their variance inflation is "
            "infinite. Remove them from the model first."
        )
    if not model.formula.intercept:
        warn(
            "The model has no intercept, so its variance inflation is about 0, not about the means."
        )
    lengths = solution.elimination.lengths
    centred = eliminate(solution.within[:-1, :-1], lengths, allowed=np.arange(len(lengths)) < first)
    spans = [slice(span.start, span.stop) for term, span in model.coding.spans.items() if term]
    logs = [
        sum(
            np.log(eliminate(block, np.sqrt(block.hi.diagonal())).pivots).sum()
            for block in (centred.table[span, span], solution.inverse[span, span])
        )
        for span in spans
    ]
    df = np.array([span.stop - span.start for span in spans], np.int64)
    return table_of({"gvif": np.exp(logs), "df": df}, model.formula.labels)
