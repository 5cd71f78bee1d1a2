"""R's printout of a fit's summary."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from timsah.design.vocabulary import round_to
from timsah.errors import shorten
from timsah.fitting.model import Model
from timsah.formula.numerals import format_together, spell
from timsah.inference.covariance import Estimates
from timsah.inference.spread import Spread
from timsah.present import numbers
from timsah.present.printout import LINE_WIDTH, Grid, Printout, printable, with_stars

DIGITS = 4


def call_text(model: Model) -> str:
    """The call as R would echo it."""
    parsed = model.recipe.parsed
    options = {"subset": parsed.subset, "weights": parsed.weights}
    given = "".join(f", {name} = {node.text}" for name, node in options.items() if node)
    data = model.source.label if model.source else "data"
    if legacy := model.recipe.reading.options.get("legacy"):
        data = f'read({data}, encoding = "{legacy}")'
    return printable(f"lm(formula = {model.formula.text}, data = {data}{given})")


def errors_note(estimates: Estimates) -> str | None:
    """Which robust errors a fit has, if any."""
    robust = estimates.robust
    if robust is None:
        return None
    if robust.cluster is None:
        return f"Standard errors: heteroskedasticity-robust ({robust.kind})"
    return (
        f"Standard errors: clustered by {printable(robust.cluster)} "
        f"({robust.clusters} clusters, tests on {estimates.df} DF)"
    )


def _residuals(model: Model, spread: Spread) -> Iterator[str | Grid]:
    yield "Weighted Residuals:" if spread.weights_vary else "Residuals:"
    if spread.rows is None:
        names, values = (
            ["Min", "1Q", "Median", "3Q", "Max"],
            numbers.zapped(spread.values, DIGITS + 1),
        )
    else:
        names, values = list(map(str, spread.rows)), spread.values
    if model.solution.df_residual > 0:
        shown = format_together(values, DIGITS)
        yield Grid(None, [(name, [text]) for name, text in zip(names, shown, strict=True)])
    else:
        yield f"ALL {model.solution.rank} residuals are 0: no residual degrees of freedom!"
    yield ""


def _coefficient_blocks(table: pl.DataFrame) -> list[str | Grid]:
    estimate, error, statistic, p_value = (c.to_numpy() for c in table[:, 1:5].iter_columns())
    columns = [
        *numbers.estimates_and_errors(estimate, error, DIGITS),
        numbers.statistics(statistic, DIGITS),
        numbers.p_values(p_value, DIGITS - 1, "NaN"),
    ]
    for cells in columns:
        for k in np.flatnonzero(np.isnan(estimate)):
            cells[k] = "NA"
    heads = ("Estimate", "Std. Error", "t value", "Pr(>|t|)")
    grid = Grid(table["term"].to_list(), list(zip(heads, columns, strict=True)))
    return with_stars(grid, p_value)


def _coefficients(table: pl.DataFrame) -> list[str | Grid]:
    if table.is_empty():
        return ["No Coefficients"]
    aliased = table["estimate"].is_nan().sum()
    note = f" ({aliased} not defined because of singularities)" if aliased else ""
    return [f"Coefficients:{note}", *_coefficient_blocks(table)]


def _short(value: float) -> str:
    return (f"{value:.{DIGITS}g}" if math.isfinite(value) else spell(value)).rjust(DIGITS + 1)


def _footer(estimates: Estimates, glance: dict[str, Any]) -> Iterator[str]:
    model, sigma = estimates.model, float(glance["sigma"])
    if 0 < sigma < math.inf:
        sigma = float(round_to(sigma, DIGITS - 1 - math.floor(math.log10(sigma))))
    df = glance["df_residual"]
    yield f"Residual standard error: {spell(sigma, 7)} on {df} degrees of freedom"
    if missing := model.summary.missing:
        yield f"  ({missing} observation{'s' * (missing > 1)} deleted due to missingness)"
    if glance["df"] > 0 or model.formula.absorbed:
        yield (
            f"Multiple R-squared:  {_short(glance['r_squared'])},\t"
            f"Adjusted R-squared:  {_short(glance['adj_r_squared'])} "
        )
    if model.formula.absorbed:
        yield f"Within R-squared:  {_short(glance['within_r_squared'])}"
    if glance["df"] > 0:
        yield (
            f"F-statistic: {_short(glance['statistic'])} on {glance['df']:.0f} and {estimates.df} "
            f"DF,  p-value: {numbers.p_values([glance['p_value']], DIGITS)[0]}"
        )
    yield from _notes(estimates)


def _notes(estimates: Estimates) -> Iterator[str]:
    """What was absorbed, and which errors the fit has."""
    model = estimates.model
    if model.formula.absorbed:
        sizes = (
            f"{a.text} ({len(model.summary.levels[a.text])} levels)" for a in model.formula.absorbed
        )
        yield printable(f"Absorbed: {', '.join(sizes)}")
    if note := errors_note(estimates):
        yield note
    if note := estimates.rounding_note():
        yield textwrap.fill(printable(note), LINE_WIDTH)


def summary_printout(
    estimates: Estimates, table: pl.DataFrame, glance: dict[str, Any], spread: Spread | None
) -> Printout:
    """Without `spread`, the residuals are left out."""
    model = estimates.model
    residuals = _residuals(model, spread) if spread else ()
    blocks = ["", "Call:", call_text(model), "", *residuals, *_coefficients(table), ""]
    return Printout(table, [*blocks, *_footer(estimates, glance), ""])


def intervals_printout(table: pl.DataFrame, level: float) -> Printout:
    """The intervals of a `tidy` table, as R's `confint` prints them."""
    tails = {"conf_low": (1 - level) / 2, "conf_high": (1 + level) / 2}
    columns = [(f"{100 * p:.4g} %", format_together(table[name])) for name, p in tails.items()]
    return Printout(table, ["Confidence intervals:", Grid(table["term"].to_list(), columns)])


def brief(estimates: Estimates, glance: dict[str, Any], most: int = 12) -> list[str | Grid]:
    """A few lines: the formula, the first coefficients, and how well it fits."""
    model = estimates.model
    shown = format_together(model.solution.coef[model.shown][:most], DIGITS)
    cells = [(printable(name), [text]) for name, text in zip(model.names, shown, strict=False)]
    blocks: list[str | Grid] = [f"Fit: {printable(shorten(model.formula.text, 200))}"]
    blocks += [Grid(None, cells)] if cells else []
    blocks += (
        [f"and {len(model.names) - most:,} more coefficients"] if len(model.names) > most else []
    )
    quality = f"R-squared {glance['r_squared']:.4g}, residual standard error {glance['sigma']:.4g}"
    return [*blocks, f"{glance['nobs']:,} rows, {quality}", *_notes(estimates)]
