"""Tables of sums of squares, and variance inflation. They read no rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, warn
from timsah.design.coding import INTERCEPT
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.formula.terms import Term, outermost
from timsah.inference.coefficients import table_of
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.distributions import f_upper
from timsah.inference.estimates import Estimates
from timsah.inference.submodels import Submodel
from timsah.inference.type_three import hypotheses
from timsah.matrix.model import Model
from timsah.matrix.sufficient import SAME_SUMS
from timsah.matrix.variance import independent_equations


def _f_tests(df: Floats, sumsq: Floats, variance: float, df_residual: int) -> dict[str, Any]:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = sumsq / np.where(df == 0, np.nan, df) / variance
    statistic[statistic < 0] = np.nan
    return {"statistic": statistic, "p_value": f_upper(statistic, np.abs(df), df_residual)}


def _variance_table(fit: LeastSquares, found: dict[Term, tuple[int, float]]) -> pl.DataFrame:
    df, sumsq = np.array([*found.values(), (fit.df_residual, fit.scaled_rss)], float).T
    tests = _f_tests(np.append(df[:-1], 0), sumsq, fit.scaled_variance, fit.df_residual)
    sumsq = fit.scaling.squares(sumsq)
    columns = {"df": df, "sumsq": sumsq, "meansq": sumsq / np.where(df > 0, df, np.nan), **tests}
    return table_of(columns, [*map(":".join, found), "Residuals"])


def sequential(fit: LeastSquares) -> pl.DataFrame:
    """Type I: what each term adds to those before it. A wholly aliased term is not listed."""
    independent, explained = fit.regression.independent, fit.regression.explained
    found = {
        term: (independent[span].sum(), explained[span].sum())
        for term, span in fit.model.coding.spans.items()
        if term and independent[span].any()
    }
    return _variance_table(fit, found)


def _wald(estimates: Estimates, rows: Floats) -> float:
    """The statistic of rows @ β = 0, times its degrees of freedom."""
    if not len(rows):
        return 0.0
    given, floor = (estimates.coefficients, rows, np.zeros(len(rows))), estimates.covariance.floor
    return estimates.covariance.matrix.of_rows(*given).wald(
        floor.of_rows(*given) if floor else None
    )


def _with_sizes(table: pl.DataFrame, estimates: Estimates, walds: Sequence[float]) -> pl.DataFrame:
    """With partial η², and with any Wald statistics in place of the classical ones."""
    df = table["df"].to_numpy()
    explained = np.where(table["term"] == INTERCEPT, np.nan, table["statistic"].to_numpy() * df)
    with np.errstate(divide="ignore"):
        columns = {"partial_eta_squared": 1 / (1 + df[-1] / explained)}
    if estimates.covariance.label != CLASSICAL:
        columns |= _f_tests(df, np.array([*walds, np.nan]), 1.0, estimates.covariance.df)
    return table.with_columns(map(pl.Series, columns, columns.values()))


def _robust_type_two(estimates: Estimates, term: Term, df: int) -> float:
    """As in car: the test of a term with all that contain it, less the test of those alone."""
    spans, known = estimates.model.coding.spans, estimates.coefficients.independent

    def wald(terms: Iterable[Term]) -> float:
        columns = [j for each in terms for j in spans[each] if known[j]]
        return _wald(estimates, np.equal.outer(columns, np.arange(len(known))).astype(float))

    wider = [other for other in spans if set(term) < set(other)]
    return wald([term, *wider]) - wald(wider) if known[spans[term]].sum() == df else np.nan


def type_two(fit: LeastSquares, estimates: Estimates) -> pl.DataFrame:
    """Type II: what each term adds to all those that do not contain it."""
    terms = fit.model.formula.terms
    outer = outermost(terms)
    found = dict(zip(outer, Submodel(fit, terms).losses(outer), strict=True))
    for term in set(terms) - set(outer):
        others = [other for other in terms if not set(term) <= set(other)]
        [found[term]] = Submodel(fit, others).gains([term])
    robust = terms if estimates.covariance.label != CLASSICAL else ()
    walds = [_robust_type_two(estimates, term, found[term][0]) for term in robust]
    return _with_sizes(_variance_table(fit, {t: found[t] for t in terms}), estimates, walds)


def type_three(fit: LeastSquares, estimates: Estimates) -> pl.DataFrame:
    """Type III: each term beside all the others. One that rests on an empty cell is NaN."""
    found, walds = dict[Term, tuple[int, float]](), []
    for piece, rows in zip(fit.model.layout.pieces, hypotheses(fit.model), strict=True):
        testable = fit.predictor.can_estimate(rows, np.eye(len(rows))).all()
        if len(rows) > len(fit.model.coding.spans[piece.term]):  # it keeps only some contrasts
            rows = rows[independent_equations(rows, np.zeros(len(rows)))[0]]
        tested = fit.regression.inverse.of_rows(fit.coefficients, rows, np.zeros(len(rows)))
        found[piece.term or (INTERCEPT,)] = len(rows), tested.wald() if testable else np.nan
        is_robust = testable and estimates.covariance.label != CLASSICAL
        walds.append(_wald(estimates, rows) if is_robust else np.nan)
    return _with_sizes(_variance_table(fit, found), estimates, walds)


def information(fit: LeastSquares, scaled_rss: Any, rank: Any, penalty: float = 2.0) -> Any:
    """R's `extractAIC`, which lacks the constant in `glance`'s AIC and counts rows of weight 0."""
    rows = fit.model.stats.kept
    return rows * fit.scaling.log_squares(scaled_rss / rows) + penalty * rank


def single_deletions(fit: LeastSquares) -> pl.DataFrame:
    """R's `drop1`: the model without each term that no other contains."""
    every, squares = fit.model.formula.terms, fit.scaling.squares
    terms = outermost(every)
    df, sumsq = np.array([(0, 0), *Submodel(fit, every).losses(terms)], float).T
    rss = fit.scaled_rss + sumsq
    aic = information(fit, rss, fit.rank - df)
    df[0] = sumsq[0] = np.nan
    tests = _f_tests(df, sumsq, fit.scaled_variance, fit.df_residual)
    columns = {"df": df, "sumsq": squares(sumsq), "rss": squares(rss), "aic": aic}
    return table_of(columns | tests, ["<none>", *map(":".join, terms)])


def require_comparable(first: Model, other: Model) -> None:
    """Refuse models of different responses, rows or weights."""
    if first.formula.response != other.formula.response:
        responses = listing(model.formula.response.text for model in (first, other))
        raise TimsahError(f"The models have different responses, {responses}. Fit the same one.")
    if first.stats.nobs != other.stats.nobs:
        raise TimsahError(
            f"The models were fitted on different rows: {first.stats.nobs:,} and "
            f"{other.stats.nobs:,}. Give them the same subset, and leave out of both the rows "
            "that either lacks, as in subset='!is.na(x)'."
        )
    a, b = first.stats.response_moments(), other.stats.response_moments()
    differs = np.abs(a - b) > SAME_SUMS * np.sqrt(np.outer(a.diagonal(), a.diagonal()))
    # The sums are of the response less its offsets, so with other offsets the subsets must agree.
    same_offsets = first.formula.offsets == other.formula.offsets
    other_subset = first.schema.parsed.subset != other.schema.parsed.subset
    if differs[0, 0] or (differs.any() and (same_offsets or other_subset)):
        raise TimsahError(
            "The models were fitted on different rows or weights, though on as many rows. "
            "Fit them on the same data, with the same subset and weights."
        )


def nested(fits: Sequence[LeastSquares]) -> pl.DataFrame:
    """Each fit against the one before it, on the residual variance of the largest."""
    for fit in fits[1:]:
        require_comparable(fits[0].model, fit.model)
    df_residual = np.array([fit.df_residual for fit in fits], float)
    rss = np.array([fit.rss for fit in fits])
    df, sumsq = (np.append(np.nan, 0 - np.diff(values)) for values in (df_residual, rss))
    largest = fits[int(df_residual.argmin())]
    tests = _f_tests(df, sumsq, largest.sigma**2, largest.df_residual)
    return table_of({"df_residual": df_residual, "rss": rss, "df": df, "sumsq": sumsq, **tests})


def variance_inflation(fit: LeastSquares) -> pl.DataFrame:
    """Fox and Monette's generalised variance inflation factor of each term."""
    model, first = fit.model, fit.model.slopes.start
    aliased = np.flatnonzero(~fit.regression.independent)
    if names := [model.coding.names[j] for j in aliased if j >= first]:
        raise TimsahError(
            f"The coefficients {listing(names)} are aliased, so their variance inflation is "
            "infinite. Remove them from the model first."
        )
    if not model.formula.intercept:
        warn(
            "The model has no intercept, so its variance inflation is about 0, not about the means."
        )
    spans = [slice(span.start, span.stop) for term, span in model.coding.spans.items() if term]
    df = np.array([span.stop - span.start for span in spans], np.int64)
    return table_of(
        {"gvif": fit.regression.inflation(spans, first), "df": df}, model.formula.labels
    )
