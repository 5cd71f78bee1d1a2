"""R's printouts of analyses of variance and of hypothesis tests."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.design.schema import LOGICAL
from timsah.formula.numerals import spell
from timsah.formula.syntax import label
from timsah.formula.terms import Term, outermost
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.present.text import numbers
from timsah.present.text.printout import LINE_WIDTH, Grid, Printout, printable, with_stars
from timsah.present.text.summary import errors_note

DIGITS = 5
_F_TEST = {"statistic": "F value", "p_value": "Pr(>F)"}
_CHANGES = {"df_residual": "Res.Df", "rss": "RSS", "df": "Df", "sumsq": "Sum of Sq"}
_CHANGES |= {"statistic": "F", "p_value": "Pr(>F)"}


def _cells(column: str, values: Floats) -> list[str]:
    if column == "p_value":
        cells = numbers.p_values(values, DIGITS - 1)
    elif column == "partial_eta_squared":
        cells = [f"{value:.3f}" for value in values]
    elif column == "statistic":
        cells = numbers.statistics(values, DIGITS)
    else:
        cells = numbers.sums_of_squares(values, DIGITS)
    return ["" if math.isnan(value) else cell for value, cell in zip(values, cells, strict=True)]


def anova_blocks(table: pl.DataFrame, heads: Mapping[str, str]) -> list[str | Grid]:
    """These columns of a table, under R's names for them."""
    rows = table["term"].to_list() if "term" in table else [str(k + 1) for k in range(len(table))]
    columns = [(head, _cells(name, table[name].to_numpy())) for name, head in heads.items()]
    return with_stars(Grid(rows, columns), table["p_value"].to_numpy())


def classical_note(*each: Estimates) -> list[str]:
    """For a table that ignores robust errors."""
    note = "Note: these tests are classical; they do not use the fit's robust errors."
    return [note] if any(estimates.covariance.label != CLASSICAL for estimates in each) else []


def echo(model: Model) -> str:
    """The formula, with `.` spelt out."""
    formula = model.formula
    return printable(formula.spelt_out(formula.terms) if formula.dotted else formula.text)


TYPE_ONE = {"df": "Df", "sumsq": "Sum Sq", "meansq": "Mean Sq", **_F_TEST}


def anova_printout(estimates: Estimates, table: pl.DataFrame, kind: str) -> Printout:
    """As `anova` prints type I, and `car::Anova` the others, but with their effect sizes."""
    title, heads, notes = "Analysis of Variance Table", TYPE_ONE, classical_note(estimates)
    shown = table
    if kind != "I":
        errors, title = errors_note(estimates.covariance), f"Anova Table (Type {kind} tests)"
        heads = {"df": "Df", "partial_eta_squared": "Partial eta²", **_F_TEST}
        heads = heads if errors else {"sumsq": "Sum Sq", **heads}
        notes = ["These are Wald tests.", errors] if errors else []
        shown = table.with_columns(
            df=table["df"].clone().scatter(len(table) - 1, estimates.covariance.df)
        )
    terms = table.head(-1)
    if terms["sumsq"].is_nan().any() or (terms["df"] == 0).any():
        cause = (
            "does not vary within the absorbed levels"
            if estimates.model.formula.absorbed
            else "is aliased"
        )
        notes.append(
            textwrap.fill(
                f"A blank term {cause}, or its test needs a combination of levels that no row has.",
                LINE_WIDTH,
            )
        )
    if kind == "III" and (held := _held_at_zero(estimates.model)):
        notes.append(printable(f"Terms that interact with {held} are tested where that is 0."))
    response = printable(f"Response: {label(estimates.model.formula.response)}")
    return Printout(table, [title, "", response, *anova_blocks(shown, heads), *notes])


def _held_at_zero(model: Model) -> str:
    crossed = dict.fromkeys(v for term in model.formula.terms if term[1:] for v in term)
    return " or ".join(v for v in crossed if model.schema.shapes[v] not in (None, LOGICAL))


def deletions_printout(estimates: Estimates, table: pl.DataFrame) -> Printout:
    """As `drop1` prints."""
    heads = {"df": "Df", "sumsq": "Sum of Sq", "rss": "RSS", "aic": "AIC", **_F_TEST}
    heading = ["Single term deletions", "", "Model:", echo(estimates.model)]
    return Printout(table, [*heading, *anova_blocks(table, heads), *classical_note(estimates)])


def nested_printout(each: Sequence[Estimates], table: pl.DataFrame) -> Printout:
    """As `anova` prints several models."""
    room = len(str(len(each)))
    models = [f"Model {k:{room}}: {echo(estimates.model)}" for k, estimates in enumerate(each, 1)]
    blocks = anova_blocks(table, _CHANGES)
    return Printout(
        table, ["Analysis of Variance Table", "", *models, *blocks, *classical_note(*each)]
    )


def _equation(names: Sequence[str], row: Floats) -> str:
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else spell(abs(weight)) + ' '}{name}"
        for name, weight in zip(names, row, strict=False)
        if weight
    ]
    return printable(f"{' '.join(terms).removeprefix('+ ')} = {spell(-row[-1])}")


def hypothesis_printout(
    estimates: Estimates,
    rows: Floats,
    table: pl.DataFrame,
    squares: tuple[float, float] | None,
    terms: Sequence[Term],
) -> Printout:
    """As `car::linearHypothesis` prints. `squares` are the RSS and its mean, where they apply."""
    (df, statistic, p_value), df_residual = table.row(0), estimates.covariance.df
    shown = {"df_residual": [df_residual + df, df_residual], "df": [np.nan, df]}
    shown |= {"statistic": [np.nan, statistic], "p_value": [np.nan, p_value]}
    if squares is not None:
        rss, sumsq = squares[0], statistic * df * squares[1]
        shown |= {"rss": [rss + sumsq, rss], "sumsq": [np.nan, sumsq]}
    heads = {name: head for name, head in _CHANGES.items() if name in shown}
    grid = anova_blocks(pl.DataFrame({k: np.array(v, float) for k, v in shown.items()}), heads)
    note = errors_note(estimates.covariance)
    heading = [
        *("", "Linear hypothesis test:", *(_equation(estimates.model.names, row) for row in rows)),
        *("", "Model 1: restricted model", f"Model 2: {echo(estimates.model)}", ""),
        *([note, ""] if note else []),
    ]
    outer = outermost(estimates.model.formula.terms)
    notes = [
        printable(
            f"{':'.join(term)} is part of an interaction, so this tests it only where the "
            "other variables' columns are 0. anova('II') and anova('III') test it overall."
        )
        for term in terms
        if term not in outer
    ]
    return Printout(table, [*heading, *grid, *(textwrap.fill(note, LINE_WIDTH) for note in notes)])
