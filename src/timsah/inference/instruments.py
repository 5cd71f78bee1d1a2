"""Tests of a fit with instruments. They read no rows.

Weak instruments   that the instruments have no part in a first stage, by the fit's own errors
Wu-Hausman         that least squares would do: the F test of the first stages' residuals in y
Sargan             that spare instruments agree: n R² of the residuals on all the instruments
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from timsah.base.errors import TimsahError, shorten
from timsah.design.layout import Product
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.formula.syntax import quoted_text
from timsah.inference import distributions
from timsah.inference.coefficients import table_of
from timsah.inference.covariance.covariance import ONLY_ROUNDING, Covariance, Strength
from timsah.matrix.model import Model
from timsah.matrix.variance import VarianceMatrix

WEAK, HAUSMAN, SARGAN = "Weak instruments", "Wu-Hausman", "Sargan"
LEAST_STRENGTH = 10  # Staiger and Stock's rule of thumb for the F statistic


def strengths(
    fit: LeastSquares, matrices: Sequence[VarianceMatrix] = (), df: int | None = None
) -> tuple[Strength, ...]:
    """Of each first stage, under its robust matrix, or else under classical errors."""
    if (instrumented := fit.instrumented) is None:
        return ()
    found, tested, first = [], instrumented.instruments, instrumented.first
    residual_df = int(fit.nobs - first.rank)
    for k, (name, coefficients, squares) in enumerate(instrumented.stages()):
        plain = first.inverse.times(squares / residual_df if residual_df > 0 else np.nan)
        floor = plain.times(ONLY_ROUNDING).of_columns(coefficients, tested)
        wald = (matrices[k] if matrices else plain).of_columns(coefficients, tested).wald(floor)
        is_exact = first.gaps[instrumented.endogenous[k]] < ONLY_ROUNDING**0.75
        statistic = np.inf if is_exact else wald / len(tested)
        found.append(Strength(name, statistic, len(tested), residual_df if df is None else df))
    return tuple(found)


def diagnose(fit: LeastSquares, covariance: Covariance) -> pl.DataFrame:
    """With the columns of least squares' own table. Sargan's needs a spare instrument."""
    instrumented = fit.instrumented
    assert instrumented is not None
    rows = {
        f"{WEAK} ({s.name})": (
            s.statistic,
            s.df,
            distributions.f_upper(s.statistic, s.df, s.df_residual),
        )
        for s in covariance.strengths
    }
    regression, added = instrumented.with_stage_residuals()
    df, left = regression.independent[added].sum(), fit.nobs - regression.rank
    spare = len(instrumented.instruments) - len(instrumented.endogenous)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = regression.explained[added].sum() / df / (regression.rss / np.float64(left))
        misfit = fit.nobs * instrumented.misfit / fit.scaled_rss if spare else np.nan
    rows[HAUSMAN] = ratio, df, distributions.f_upper(ratio, df, left)
    rows[SARGAN] = misfit, spare, distributions.chi_square_upper(misfit, spare)
    statistic, df, p_value = np.array(list(rows.values()), float).T.copy()
    columns = {
        "statistic": statistic,
        "df": df,
        "p_value": p_value,
        "row": np.full(len(df), np.nan),
    }
    return table_of(columns, list(rows)).rename({"term": "test"})


def stage_responses(model: Model) -> dict[str, tuple[str, Product | None]]:
    """For each endogenous column: its expression, and the numeric column that it is, if any."""
    found: dict[str, tuple[str, Product | None]] = {}
    for piece in (p for p in model.layout.pieces if p.term in model.formula.endogenous):
        axes, span = model.coding.axes[piece.term], model.coding.spans[piece.term]
        shape = [len(axis.suffixes) for axis in axes.values()]
        for offset, column in enumerate(span):
            parts = []
            for (text, axis), k in zip(
                axes.items(), np.unravel_index(offset, shape, "F"), strict=True
            ):
                if axis.matrix is not None or (axis.steps is None and len(axis.suffixes) > 1):
                    raise TimsahError(
                        f"{shorten(text)} has columns that no formula names one by one. Write each "
                        "as a term of its own, as in 'd + I(d^2)', to see its first stage."
                    )
                if axis.steps is not None:
                    level = model.design.levels[text].shown()[axis.steps.index(int(k))]
                    text = f"(as.character({text}) == {quoted_text(level)})"
                parts.append(text)
            response = (
                parts[0] if len(parts) == 1 and not piece.factors else f"I({' * '.join(parts)})"
            )
            found[model.names[column]] = response, None if piece.factors else piece.products[0]
    return found
