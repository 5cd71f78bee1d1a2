"""Printouts of marginal means, slopes, pairs, and Box and Cox's power."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from timsah.expressions.times import inputs_in
from timsah.formula.numerals import format_together
from timsah.formula.syntax import Chain
from timsah.inference.boxcox import BoxCox
from timsah.inference.marginal.grid import Dimension
from timsah.inference.marginal.tables import Marginal
from timsah.matrix.model import Model
from timsah.present.captions import grid_notes
from timsah.present.text import numbers
from timsah.present.text.printout import LINE_WIDTH, Grid, printable
from timsah.present.text.summary import DIGITS, errors_note, tail_names
from timsah.present.wording import bare, words_in

_METHODS = {"tukey": "Tukey's", "holm": "Holm's", "bonferroni": "Bonferroni's", "sidak": "Sidak's"}
_FAMILIAR = {
    1: "{}",
    0: "log({})",
    0.5: "sqrt({})",
    -1: "I(1/{})",
    -0.5: "I({}^-0.5)",
    2: "I({}^2)",
}


def group_names(dimensions: Sequence[Dimension], named: bool = False) -> list[str]:
    """For each combination, with the first varying fastest."""
    parts = [
        [f"{bare(d.node)} = " * named + text for text in d.texts] for d in reversed(dimensions)
    ]
    return [", ".join(each[::-1]) for each in itertools.product(*parts)]


def _hidden_interactions(found: Marginal) -> list[str]:
    """What is averaged over or held, though it changes the very differences that are shown."""
    formula, cells = found.cells.model.formula, found.cells
    asked = {n for d in filter(None, [*cells.of, found.slope_of]) for n in inputs_in(d.node)}
    terms = ({*inputs_in(*(formula.variables[v] for v in term))} for term in formula.terms)
    crossed = {name for names in terms if names & asked for name in names} - asked
    return [
        bare(d.node) for d in cells.others if not d.is_chosen and crossed & {*inputs_in(d.node)}
    ]


def marginal_notes(found: Marginal) -> Iterator[str]:
    """What was averaged over or held, and all else that the numbers depend on."""
    words, model, table = words_in(), found.cells.model, found.table
    yield from grid_notes(model, found.cells.others, words, 20)
    if crossed := _hidden_interactions(found):
        yield f"The effect interacts with {words.listing(crossed)}, so look at it by that too."
    response = model.formula.response
    if found.inverse.steps:
        yield words("undone", name=bare(response))
    if (
        found.slope_of
        and (kind := model.schema.kinds.get(found.slope_of.name, "number")) != "number"
    ):
        yield f"The slope is per {'day' if kind == 'date' else 'second'}."
    if found.family > 1 and found.adjust != "none":
        scope = f"{found.family:,} comparisons" + " in each group" * bool(found.cells.by)
        intervals = ", and intervals by Bonferroni's" if found.adjust == "holm" else ""
        what = "P-values" if intervals else "P-values and intervals"
        yield f"{what} are adjusted by {_METHODS[found.adjust]} method{intervals}, for {scope}."
    elif found.family > 1:
        yield "P-values and intervals are not adjusted for the number of comparisons."
    for each in (d for d in found.cells.dimensions if not d.has_levels and not d.is_chosen):
        yield (
            f"{bare(each.node)} is a number in the model, so it is taken at its mean. Give other "
            f"values with at=, or fit factor({each.node.text})."
        )
    nests = model.formula.absorbed and np.isnan(found.estimates.coef).any()
    if nests and found.kind == "means":
        yield (
            "Where absorbed levels lie within a group, its mean is over its own. The errors are "
            "for those very levels, and do not allow for how levels vary."
        )
    if table["estimate"].is_nan().any():
        yield (
            "NaN cannot be estimated: it needs a combination of values that no row has, or a term "
            "that is aliased or undefined there."
        )
        if nests:
            yield "To compare groups of absorbed levels, cluster by them in place of absorbing."
    if model.formula.absorbed and (table["std_error"].is_nan() & ~table["estimate"].is_nan()).any():
        yield "Robust errors do not cover absorbed effects, so only differences have errors."


def _grid(found: Marginal, rows: Sequence[str], table: pl.DataFrame) -> Grid:
    estimate, error, low, high = (
        table["estimate", "std_error", "conf_low", "conf_high"].to_numpy().T
    )
    middle, errors, *bounds = numbers.rounded_alike([estimate, error, low, high], DIGITS - 1)
    tails = tail_names(found.level)
    head = "Ratio" if found.kind == "pairs" and found.inverse.steps else "Estimate"
    columns = [(head, middle), ("Std. Error", errors)]
    columns += zip(tails, bounds, strict=True)
    if found.kind == "pairs":
        columns.append(("t value", numbers.statistics(table["statistic"].to_numpy(), DIGITS)))
        columns.append(
            ("Pr(>|t|)", numbers.p_values(table["p_value"].to_numpy(), DIGITS - 1, "NaN"))
        )
    return Grid(rows, columns)


def marginal_blocks(found: Marginal) -> list[str | Grid]:
    """A table for each group of `by`, and then the notes."""
    cells, response = found.cells, bare(found.inverse.node)
    of, by = (" and ".join(bare(d.node) for d in each) for each in (cells.of, cells.by))
    if found.slope_of is not None:
        title, groups = f"Slopes of {response} on {bare(found.slope_of.node)}", [""]
        title += f", by {by}" * bool(by)
        rows = group_names(cells.dimensions, named=True)
    else:
        subject = "Marginal means of" if found.kind == "means" else "Comparisons of"
        title, groups = (
            f"{subject} {response}" + f", by {of}" * bool(of),
            group_names(cells.by, named=True),
        )
        rows = (
            group_names(cells.of)
            if found.kind == "means"
            else found.table["contrast"][: found.family].to_list()
        )
    whole, blocks = (
        _grid(found, rows * len(groups), found.table),
        list[str | Grid]([printable(title)]),
    )
    for k, group in enumerate(groups):
        part = slice(k * len(rows), (k + 1) * len(rows))
        blocks += ["", *([printable(f"{group}:")] if group else [])]
        blocks.append(Grid(rows, [(head, column[part]) for head, column in whole.columns]))
    covariance = found.estimates.covariance
    notes = [
        *marginal_notes(found),
        errors_note(covariance),
        f"Degrees of freedom: {covariance.df}",
    ]
    return [*blocks, "", *(textwrap.fill(printable(note), LINE_WIDTH) for note in notes if note)]


def boxcox_blocks(model: Model, found: BoxCox) -> list[str | Grid]:
    """The power, its interval, and a familiar transform within that."""
    tails = tail_names(found.level)
    values = format_together(np.round([found.power, found.low, found.high], 4))
    node = model.formula.response
    response = f"({node.text})" if isinstance(node, Chain) else node.text
    rounded = next(
        p for p in (round(found.power, k) for k in range(1, 17)) if found.low <= p <= found.high
    )
    within = [power for power in _FAMILIAR if found.low <= power <= found.high]
    advice = f"No familiar power lies in the interval. Try I({response}^{rounded:g})."
    if 1 in within:
        advice = "The interval includes 1, so the data is consistent with no transform."
    elif within:
        power = min(within, key=lambda each: abs(each - found.power))
        advice = f"The interval includes {power:g}, which is {_FAMILIAR[power].format(response)}."
    if math.isinf(found.high - found.low):
        advice += " The likelihood is too flat to bound the power."
    grid = Grid(
        None, [(head, [value]) for head, value in zip(["Power", *tails], values, strict=True)]
    )
    title = f"Box-Cox power of {bare(model.formula.response)}"
    return [printable(title), "", grid, "", textwrap.fill(printable(advice), LINE_WIDTH)]
