"""An event study: the coefficients of a term of `i()` along its levels, with its reference."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from timsah.design.terms import term_named
from timsah.formula.terms import Term, is_indicators
from timsah.matrix.model import Model
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, Look
from timsah.present.wording import bare, words_in


def event_term(model: Model, asked: Sequence[str]) -> Term | None:
    """The one that was asked for; or with none, the model's only one, or only crossed one."""
    coding = model.coding
    terms = [
        term
        for term, span in coding.spans.items()
        if term and is_indicators(term[0]) and len(span) == coding.axes[term][term[0]].size
    ]
    if not asked:
        terms = [term for term in terms if term[1:]] or terms
        return terms[0] if len(terms) == 1 else None
    return term if not asked[1:] and (term := term_named(model.schema, asked[0])) in terms else None


def event_figure(
    model: Model, term: Term, tidy: pl.DataFrame, level: float, ax: Axes | None, look: Look
) -> Figure:
    """The figure of `plot_coef` for such a term."""
    words, (figure, [axes]), colour = words_in(), canvas.panels(1, ax), canvas.colour_of(look, BLUE)
    levels, axis = model.design.levels[term[0]], model.coding.axes[term][term[0]]
    names, is_estimated = levels.shown(), np.array(axis.steps) >= 0
    numbers = levels.names.cast(pl.Float64, strict=False).to_numpy()
    is_numeric = levels.style.numeric and bool(np.isfinite(numbers).all())
    x, table = (
        numbers if is_numeric else np.arange(len(names)),
        tidy[list(model.coding.spans[term])],
    )
    is_reference = (
        np.isin(names, levels.style.references) if levels.style.references else ~is_estimated
    )
    axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
    if "conf_low" in table:
        axes.vlines(x[is_estimated], table["conf_low"], table["conf_high"], colour, linewidth=2)
    axes.plot(x[is_estimated], table["estimate"], "o", color=colour)
    # The never treated are often coded as a period far from the rest.
    reach = (
        np.abs(x - np.median(x[is_estimated]))
        <= 2 * np.ptp(x[is_estimated]) + np.diff(np.sort(x)).min()
    )
    axes.plot(
        x[is_reference & reach],
        0 * x[is_reference & reach],
        "o",
        color=colour,
        markerfacecolor="white",
    )
    if is_numeric:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False)
    else:
        canvas.name_ticks(axes, names)
    xlabel = bare(model.formula.variables[term[0]].children[0])
    canvas.label(
        axes, look, xlabel=xlabel, ylabel=words("estimate_of", name=bare(model.formula.response))
    )
    references = [name for name, chosen in zip(names, is_reference, strict=True) if chosen]
    aliased = table.filter(pl.col("estimate").is_nan())["term"].to_list()
    notes = [words("interval_bars", level=f"{100 * level:g}")] * ("conf_low" in table)
    notes += [words("event_reference", names=words.listing(references))] * bool(references)
    notes += [words("event_aliased", names=words.listing(aliased))] * bool(aliased)
    canvas.footnote(axes, notes)
    return figure
