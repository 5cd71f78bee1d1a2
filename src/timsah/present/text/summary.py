"""R's printout of a fit's summary."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import shorten
from timsah.design.lags import gaps_of, spacing_of
from timsah.expressions.vocabulary import NUMBER_MAKERS, round_to
from timsah.formula.numerals import format_together, spell
from timsah.formula.syntax import Call, label, quoted_text
from timsah.inference.covariance.choice import error_cautions
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.distributions import f_upper
from timsah.inference.estimates import Estimates
from timsah.inference.spread import Spread
from timsah.matrix.model import Model
from timsah.present.text import numbers
from timsah.present.text.printout import LINE_WIDTH, Grid, Printout, printable, with_stars
from timsah.present.wording import words_in

DIGITS = 4


def call_text(model: Model, function: str = "lm", options: Mapping[str, str] | None = None) -> str:
    """The call as R would echo it."""
    parsed = model.schema.parsed
    nodes = {"subset": parsed.subset, "weights": parsed.weights}
    given = {name: node.text for name, node in nodes.items() if node} | dict(options or {})
    given |= {k: quoted_text(v) for k in ("time", "unit") if (v := getattr(model.spec, k))}
    if model.spec.contrasts:
        pairs = (
            f'{key} = "contr.{name}"'
            for key, name in parsed.contrasts.items()
            if key in model.stats.levels
        )
        given["contrasts"] = f"list({', '.join(pairs)})"
    data = model.source.label if model.source else "data"
    if legacy := model.schema.reading.options.get("legacy"):
        data = f'read({data}, encoding = "{legacy}")'
    rest = "".join(f", {name} = {text}" for name, text in given.items())
    return printable(f"{function}(formula = {model.formula.text}, data = {data}{rest})")


def errors_note(covariance: Covariance) -> str | None:
    """Which errors a fit has, unless they are the classical ones."""
    if covariance.label == CLASSICAL:
        return None
    own = covariance.label
    return printable(words_in()(f"errors_{own.phrase}_line", df=covariance.df, **own.details))


def residual_blocks(spread: Spread, df_residual: int, rank: int) -> Iterator[str | Grid]:
    """The quartiles, or every residual."""
    yield "Weighted Residuals:" if spread.weights_vary else "Residuals:"
    if spread.rows is None:
        names, values = (
            ["Min", "1Q", "Median", "3Q", "Max"],
            numbers.zapped(spread.values, DIGITS + 1),
        )
    else:
        names, values = list(map(printable, spread.rows)), spread.values
    if df_residual > 0:
        shown = format_together(values, DIGITS)
        yield Grid(None, [(name, [text]) for name, text in zip(names, shown, strict=True)])
    else:
        yield f"ALL {rank} residuals are 0: no residual degrees of freedom!"
    yield ""


def _starred(table: pl.DataFrame) -> list[str | Grid]:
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


def coefficients_heading(table: pl.DataFrame) -> str:
    """It counts those that are aliased."""
    aliased = table["estimate"].is_nan().sum()
    return "Coefficients:" + f" ({aliased} not defined because of singularities)" * bool(aliased)


def coefficient_blocks(table: pl.DataFrame) -> list[str | Grid]:
    """A `tidy` table, under its heading."""
    if table.is_empty():
        return ["No Coefficients"]
    return [coefficients_heading(table), *_starred(table)]


def _short(value: float) -> str:
    return (f"{value:.{DIGITS}g}" if math.isfinite(value) else spell(value)).rjust(DIGITS + 1)


def scale_lines(model: Model, sigma: float, df: int) -> Iterator[str]:
    """The residual standard error, and the rows that were left out."""
    if 0 < sigma < math.inf:
        sigma = float(round_to(sigma, DIGITS - 1 - math.floor(math.log10(sigma))))
    yield f"Residual standard error: {spell(sigma, 7)} on {df} degrees of freedom"
    yield from missing_lines(model)


def missing_lines(model: Model) -> Iterator[str]:
    """How many rows were left out, if any were."""
    if missing := model.stats.missing:
        yield f"  ({missing} observation{'s' * (missing > 1)} deleted due to missingness)"


def time_lines(model: Model) -> Iterator[str]:
    """What a lag steps by, and what a date counts as a number."""
    parsed, kinds = model.schema.parsed, model.schema.kinds
    if parsed.lags and (spacing := spacing_of(model.schema.learnt)):
        step = (
            f"{spacing.text} of {label(parsed.time)}"
            if parsed.time
            else "row, in the table's order"
        )
        within = f", within {parsed.unit.text.partition('(')[2][:-1]}" if parsed.unit else ""
        gaps = f"; gaps in time: {count:,}" if (count := gaps_of(model.schema.learnt)) else ""
        yield printable(f"One lag: {'1 ' * (not parsed.time)}{step}{within}{gaps}")
    for call in dict.fromkeys(part for node in parsed.inputs for part in node.walk()):
        if isinstance(call, Call) and call.function in NUMBER_MAKERS and len(call.children) == 1:
            unit = {"date": "days", "datetime": "seconds"}.get(
                kinds.get(label(call.children[0]), "")
            )
            days = f"; as.numeric(as.Date({call.children[0].text})) counts days" * (
                unit == "seconds"
            )
            yield from [printable(f"{call.text} counts {unit} since 1970{days}")] * bool(unit)


def _stage_lines(estimates: Estimates) -> Iterator[str]:
    formula = estimates.model.formula
    if formula.instruments:
        sides = (
            ", ".join(formula.sum_of(each)) for each in (formula.endogenous, formula.instruments)
        )
        yield printable("Two-stage least squares: {} instrumented by {}".format(*sides))
    for name, statistic, df, df_residual in estimates.covariance.strengths:
        [p_value] = numbers.p_values([f_upper(statistic, df, df_residual)], DIGITS)
        test = f"{_short(statistic)} on {df} and {df_residual} DF,  p-value: {p_value}"
        yield printable(f"First-stage F for {name}: {test}")


def _footer(estimates: Estimates, glance: dict[str, Any]) -> Iterator[str]:
    model = estimates.model
    yield from scale_lines(model, float(glance["sigma"]), glance["df_residual"])
    if glance["df"] > 0 or model.formula.absorbed:
        yield (
            f"Multiple R-squared:  {_short(glance['r_squared'])},\t"
            f"Adjusted R-squared:  {_short(glance['adj_r_squared'])} "
        )
    if model.formula.absorbed:
        yield f"Within R-squared:  {_short(glance['within_r_squared'])}"
    if glance["df"] > 0:
        [p_value] = numbers.p_values([glance["p_value"]], DIGITS)
        yield (
            f"F-statistic: {_short(glance['statistic'])} on {glance['df']:.0f} and "
            f"{estimates.covariance.df} DF,  p-value: {p_value}"
        )
    yield from _notes(estimates)
    if model.formula.absorbed and not model.formula.instruments:
        yield "After |, each level gets its own intercept. For instruments, write y ~ x | d ~ z."


def absorbed_lines(model: Model) -> Iterator[str]:
    """What was absorbed, if anything, and how time is counted."""
    yield from time_lines(model)
    if model.formula.absorbed:
        counts = (len(model.stats.levels[node.text]) for node in model.formula.absorbed)
        sizes = (
            f"{n} ({k} levels)" for n, k in zip(model.formula.absorbed_labels, counts, strict=True)
        )
        yield printable(f"Absorbed: {', '.join(sizes)}")


def _notes(estimates: Estimates) -> Iterator[str]:
    """What was absorbed, and which errors the fit has."""
    yield from absorbed_lines(model := estimates.model)
    yield from _stage_lines(estimates)
    if note := errors_note(estimates.covariance):
        yield note + ", in the table's order" * (
            estimates.covariance.label.phrase == "nw" and not model.spec.time
        )
    for caution in error_cautions(model, estimates.covariance):
        yield textwrap.fill(printable(caution.message), LINE_WIDTH)


def summary_printout(
    estimates: Estimates, table: pl.DataFrame, glance: dict[str, Any], spread: Spread | None
) -> Printout:
    """Without `spread`, the residuals are left out."""
    model = estimates.model
    df, rank = glance["df_residual"], glance["nobs"] - glance["df_residual"]
    residuals = residual_blocks(spread, df, rank) if spread else ()
    blocks = ["", "Call:", call_text(model), "", *residuals, *coefficient_blocks(table), ""]
    return Printout(table, [*blocks, *_footer(estimates, glance), ""])


def tail_names(level: float) -> list[str]:
    """R's headings for an interval's bounds."""
    return [f"{50 * (1 + sign * level):.4g} %" for sign in (-1, 1)]


def intervals_printout(table: pl.DataFrame, level: float) -> Printout:
    """The intervals of a `tidy` table, as R's `confint` prints them."""
    bounds = (format_together(table[name]) for name in ("conf_low", "conf_high"))
    columns = list(zip(tail_names(level), bounds, strict=True))
    if "response" in table:
        columns.insert(0, ("response", list(map(printable, table["response"]))))
    if "tau" in table:
        columns.insert(0, ("tau", format_together(table["tau"])))
    return Printout(table, ["Confidence intervals:", Grid(table["term"].to_list(), columns)])


def coefficient_lines(title: str, model: Model, coef: Floats, most: int = 12) -> list[str | Grid]:
    """The formula and the first coefficients."""
    shown = format_together(coef[:most], DIGITS)
    cells = [(printable(name), [text]) for name, text in zip(model.names, shown, strict=False)]
    more = len(model.names) - most
    return [
        f"{title}: {printable(shorten(model.formula.text, 200))}",
        *([Grid(None, cells)] if cells else []),
        *([f"and {more:,} more coefficients"] if more > 0 else []),
    ]


def brief(estimates: Estimates, glance: dict[str, Any]) -> list[str | Grid]:
    """A few lines: the formula, the first coefficients, and how well it fits."""
    quality = f"R-squared {glance['r_squared']:.4g}, residual standard error {glance['sigma']:.4g}"
    rows = f"{glance['nobs']:,} rows, {quality}"
    return [*coefficient_lines("Fit", estimates.model, estimates.coef), rows, *_notes(estimates)]
