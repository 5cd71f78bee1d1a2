"""R's printouts of analyses of variance, hypothesis tests and diagnostics."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.formula.numerals import spell
from timsah.formula.syntax import label
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.diagnostics import LEVERAGE
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.present.text import numbers
from timsah.present.text.printout import LINE_WIDTH, Grid, Printout, printable, with_stars
from timsah.present.text.summary import errors_note
from timsah.present.wording import Words, words_in

DIGITS = 5
_F_TEST = {"statistic": "F value", "p_value": "Pr(>F)"}
_CHANGES = {"df_residual": "Res.Df", "rss": "RSS", "df": "Df", "sumsq": "Sum of Sq"}
_CHANGES |= {"statistic": "F", "p_value": "Pr(>F)"}
_FAULTS = ("spread", "order", "shape", "outlier")


def _cells(column: str, values: Floats) -> list[str]:
    if column == "p_value":
        cells = numbers.p_values(values, DIGITS - 1)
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


def _classical(*each: Estimates) -> list[str]:
    note = "Note: these tests are classical; they do not use the fit's robust errors."
    return [note] if any(estimates.covariance.label != CLASSICAL for estimates in each) else []


def _echo(model: Model) -> str:
    formula = model.formula
    return printable(formula.spelt_out(formula.terms) if formula.dotted else formula.text)


TYPE_ONE = {"df": "Df", "sumsq": "Sum Sq", "meansq": "Mean Sq", **_F_TEST}


def anova_printout(estimates: Estimates, table: pl.DataFrame, kind: str) -> Printout:
    """As `anova` prints type I, and `car::Anova` type II."""
    title = "Analysis of Variance Table" if kind == "I" else "Anova Table (Type II tests)"
    heads = TYPE_ONE if kind == "I" else {"sumsq": "Sum Sq", "df": "Df", **_F_TEST}
    response = printable(f"Response: {label(estimates.model.formula.response)}")
    return Printout(
        table, [title, "", response, *anova_blocks(table, heads), *_classical(estimates)]
    )


def deletions_printout(estimates: Estimates, table: pl.DataFrame) -> Printout:
    """As `drop1` prints."""
    heads = {"df": "Df", "sumsq": "Sum of Sq", "rss": "RSS", "aic": "AIC", **_F_TEST}
    heading = ["Single term deletions", "", "Model:", _echo(estimates.model)]
    return Printout(table, [*heading, *anova_blocks(table, heads), *_classical(estimates)])


def nested_printout(each: Sequence[Estimates], table: pl.DataFrame) -> Printout:
    """As `anova` prints several models."""
    room = len(str(len(each)))
    models = [f"Model {k:{room}}: {_echo(estimates.model)}" for k, estimates in enumerate(each, 1)]
    blocks = anova_blocks(table, _CHANGES)
    return Printout(table, ["Analysis of Variance Table", "", *models, *blocks, *_classical(*each)])


def _equation(names: Sequence[str], row: Floats) -> str:
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else spell(abs(weight)) + ' '}{name}"
        for name, weight in zip(names, row, strict=False)
        if weight
    ]
    return printable(f"{' '.join(terms).removeprefix('+ ')} = {spell(-row[-1])}")


def hypothesis_printout(
    estimates: Estimates, rows: Floats, table: pl.DataFrame, squares: tuple[float, float] | None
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
        *("", "Model 1: restricted model", f"Model 2: {_echo(estimates.model)}", ""),
        *([note, ""] if note else []),
    ]
    return Printout(table, [*heading, *grid])


def diagnosis_grid(table: pl.DataFrame) -> Grid:
    """The tests' numbers."""
    statistic, df, p_value = (table[name].to_list() for name in ("statistic", "df", "p_value"))
    columns = [
        ("Statistic", ["" if math.isnan(v) else spell(v, DIGITS) for v in statistic]),
        ("Df", [f"{v:.0f}" if v > 0 else "" for v in df]),
        ("p-value", [numbers.p_values([v], DIGITS - 1, "")[0] for v in p_value]),
    ]
    return Grid(table["test"].to_list(), columns)


def _finding(estimates: Estimates, fault: str, p_value: float) -> str:
    """The key of a test's sentence. Its advice must suit the errors that the fit already has."""
    if math.isnan(p_value):
        return "untestable"
    if p_value >= 0.05:
        return f"{fault}_fine"
    errors, weighted = estimates.covariance.label.phrase, estimates.model.spec.weights
    if fault == "spread" and (errors != "classical" or weighted):
        return "spread_weighted" if errors == "classical" else "spread_allowed"
    return "order_clustered" if (fault, errors) == ("order", "clustered") else f"{fault}_fault"


def meanings(estimates: Estimates, table: pl.DataFrame, words: Words) -> list[str]:
    """What each test found, at the 5% level, and why each further row is named."""
    tests = zip(_FAULTS, table["p_value"], strict=False)
    keys = [_finding(estimates, fault, p_value) for fault, p_value in tests]
    keys += ["pinned" if test == LEVERAGE else "influential" for test in table["test"][len(keys) :]]
    return [words(key, row=f"{row:.0f}") for key, row in zip(keys, table["row"], strict=True)]


def diagnosis_printout(estimates: Estimates, table: pl.DataFrame) -> Printout:
    """The tests, each with a plain line on what it means."""
    lines = [
        textwrap.fill(f"{test}: {meaning}", LINE_WIDTH, subsequent_indent="  ")
        for test, meaning in zip(table["test"], meanings(estimates, table, words_in()), strict=True)
    ]
    heading = f"Diagnostic tests: {_echo(estimates.model)}"
    return Printout(table, [heading, "", diagnosis_grid(table), "", *lines, *_classical(estimates)])
