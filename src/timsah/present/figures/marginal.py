"""Figures of marginal means, slopes and pairs, and of Box and Cox's likelihood."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.errors import TimsahError
from timsah.inference.boxcox import BoxCox
from timsah.inference.marginal.tables import Marginal
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, COLOURS, GREY, MARKERS, Look
from timsah.present.figures.coefficients import draw_intervals, height_for
from timsah.present.text.marginal import group_names, marginal_notes
from timsah.present.wording import bare, words_in

MOST_PAIRS = 120


def _draw_means(axes: Axes, found: Marginal, look: Look) -> str:
    """The first dimension lies along the axis, and the others make the lines. Gives its name."""
    along, rest = next(iter(found.cells.dimensions), None), found.cells.dimensions[1:]
    if (lines := math.prod(map(len, rest))) > len(COLOURS):
        raise TimsahError(
            f"That is {lines} lines, and {len(COLOURS)} can be told apart. Choose levels with at=."
        )
    values = found.table["estimate", "conf_low", "conf_high"].to_numpy().T.reshape(3, lines, -1)
    places, names = np.arange(values.shape[-1]), group_names(rest)
    entries: list[tuple[Artist, str]] = []
    for k, (middle, low, high) in enumerate(values.swapaxes(0, 1)):
        at, colour = (
            places + (k - (lines - 1) / 2) * 0.3 / lines,
            canvas.colour_of(look, COLOURS[k]),
        )
        axes.vlines(at, low, high, colour, linewidth=2)
        [line] = axes.plot(at, middle, color=colour, marker=MARKERS[k], linewidth=1.0 * bool(rest))
        entries.append((line, names[k]))
    axes.set_xlim(-0.5, len(places) - 0.5)
    canvas.name_ticks(axes, along.texts if along else [""])
    if rest:
        canvas.legend(axes, entries, ", ".join(bare(each.node) for each in rest))
    return bare(along.node) if along else ""


def marginal_figure(found: Marginal, ax: Axes | None, look: Look) -> Figure:
    """The figure of a table of means, slopes or pairs."""
    words, table, response = words_in(), found.table, bare(found.inverse.node)
    if found.kind == "pairs":
        if len(table) > MOST_PAIRS:
            raise TimsahError(
                f"That is {len(table):,} pairs, and {MOST_PAIRS} can be drawn. Compare with a "
                "control by against=, or choose some levels with at=."
            )
        figure, [axes] = canvas.panels(1, ax, height=height_for(len(table)) + 1.2)
        groups = np.repeat(group_names(found.cells.by, named=True), found.family)
        names = [f"{c}, {g}" if g else c for c, g in zip(table["contrast"], groups, strict=True)]
        is_ratio = bool(found.inverse.steps)
        draw_intervals(axes, names, table, canvas.colour_of(look, BLUE), null=float(is_ratio))
        canvas.label(
            axes, look, xlabel=words("ratio_in" if is_ratio else "difference_in", name=response)
        )
    else:
        figure, [axes] = canvas.panels(1, ax)
        xlabel, ylabel = _draw_means(axes, found, look), response
        if found.slope_of is not None:
            axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
            ylabel = words("slope_of", response=response, name=bare(found.slope_of.node))
        canvas.label(axes, look, xlabel=xlabel, ylabel=ylabel)
    bars = words("interval_bars", level=f"{100 * found.level:g}")
    canvas.footnote(axes, [bars, *marginal_notes(found)])
    return figure


def boxcox_figure(found: BoxCox, ax: Axes | None, look: Look) -> Figure:
    """The profile log-likelihood."""
    words, (figure, [axes]) = words_in(), canvas.panels(1, ax)
    axes.plot(*found.curve.linspace(200), color=canvas.colour_of(look, BLUE), linewidth=2)
    axes.axhline(-found.drop, color=GREY, linestyle="--", linewidth=1)
    for power in filter(math.isfinite, (found.low, found.power, found.high)):
        axes.axvline(power, color=GREY, linestyle=":", linewidth=1)
    canvas.label(axes, look, xlabel=words("power"), ylabel=words("log_likelihood"))
    canvas.footnote(axes, [words("boxcox_caption", level=f"{100 * found.level:g}")])
    return figure
