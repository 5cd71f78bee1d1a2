"""Coefficients with their intervals, and each one's added-variable plot."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.inference.sampling import Sample
from timsah.matrix.model import Model
from timsah.present.captions import left_out, sample_note
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, RED, Look
from timsah.present.figures.diagnostics import name_rows
from timsah.present.figures.ticks import fitted_names
from timsah.present.wording import bare, words_in

MOST_COEFFICIENTS = 30
_UNLIKE = 100  # times, between the widest interval's reach and the narrowest's


def height_for(count: int) -> float:
    """In inches, for this many rows."""
    return 0.9 + 0.36 * count


def common_scale(model: Model, tidy: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """Per standard deviation of each column, if their units differ greatly; and whether they do."""
    spreads = dict(zip(model.names, model.gram.spreads(centred=True), strict=True))
    scale = pl.Series([spreads[term] for term in tidy["term"]], dtype=pl.Float64)
    numbers = pl.col("^(estimate|conf_low|conf_high)$")
    reach = np.nanmax(np.abs(tidy.select(numbers).to_numpy()), axis=1)
    unlike = bool(reach.max() > _UNLIKE * reach.min() > 0 and (scale > 0).all())
    return tidy.with_columns(numbers * scale) if unlike else tidy, unlike


def draw_intervals(
    axes: Axes, names: Sequence[str], table: pl.DataFrame, colour: object, null: float = 0
) -> None:
    """A row for each estimate, from the top, with a dashed line at no effect."""
    rows = -np.arange(len(table))
    axes.axvline(null, color=GREY, linewidth=1, linestyle="--")
    if "conf_low" in table:
        axes.hlines(rows, table["conf_low"], table["conf_high"], colour, linewidth=2)  # type: ignore[arg-type]
    axes.plot(table["estimate"], rows, "o", color=colour)
    if "conf_low" not in table and len(dropped := rows[table["estimate"].to_numpy() == 0]):
        axes.plot(0 * dropped, dropped, "o", color=colour, markerfacecolor="white")
    axes.set_yticks(rows, [canvas.plain(name) for name in fitted_names(names, 24)])
    axes.set_ylim(rows[-1] - 0.6, 0.6)


def coefficient_figure(
    model: Model,
    tidy: pl.DataFrame,
    omitted: Sequence[str],
    level: float,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `plot_coef`."""
    words, (figure, [axes]) = words_in(), canvas.panels(1, ax, height=height_for(len(tidy)) + 0.8)
    names = words.terms(model)
    draw_intervals(axes, [names[term] for term in tidy["term"]], tidy, canvas.colour_of(look, BLUE))
    canvas.label(axes, look, xlabel=words("estimate_of", name=bare(model.formula.response)))
    bars = words("interval_bars", level=f"{100 * level:g}") if "conf_low" in tidy else None
    bars = bars or (words("hollow_zero") if (tidy["estimate"] == 0).any() else None)
    canvas.footnote(axes, [bars, left_out([names[term] for term in omitted], words)])
    return figure


def added_figure(
    model: Model,
    sample: Sample,
    coef: dict[str, float],
    omitted: Sequence[str],
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `plot_added`.

    The sample has each coefficient's column, less the others' part.
    """
    words, (figure, each) = words_in(), canvas.panels(len(coef), ax)
    names, look, resid = words.terms(model), canvas.label_all(each, look), sample.values["resid"]
    for axes, (term, slope) in zip(each, coef.items(), strict=True):
        x = sample.values[f"partial {term}"]
        axes.scatter(
            x, y := slope * x + resid, color=canvas.colour_of(look, BLUE), **canvas.dots(len(x))
        )
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, slope * ends, color=canvas.colour_of(look, RED), linewidth=2)
        worst = np.unique([np.argsort(-np.abs(values))[:2] for values in (x, resid)])
        name_rows(axes, x[worst], y[worst], sample.labels(worst))
        xlabel, ylabel = (
            words("given_others", name=n) for n in (names[term], bare(model.formula.response))
        )
        canvas.label(axes, look, RED, xlabel=xlabel, ylabel=ylabel)
    notes = [words("added_variable"), left_out([names[term] for term in omitted], words)]
    canvas.footnote(each[0], [*notes, sample_note(len(resid), model.stats.nobs, words)])
    return figure
