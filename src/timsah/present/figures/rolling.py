"""The coefficients of rolling fits, against time."""

from collections.abc import Sequence

import matplotlib.dates
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, shorten, suggest
from timsah.estimators.rolling import Rolling
from timsah.inference.distributions import t_multiplier
from timsah.inference.hypotheses import coefficients_named
from timsah.present.figures import canvas
from timsah.present.figures.canvas import COLOURS, GREY, Look
from timsah.present.figures.effects import MOST_PANELS
from timsah.present.wording import words_in

_MOST_POINTS = 4000  # of a line; a longer one keeps the least and greatest of each stretch


def _thinned(values: Floats) -> Integers:
    if (step := 2 * len(values) // _MOST_POINTS) < 3:
        return np.arange(len(values))
    stretches = np.nan_to_num(values[: len(values) // step * step]).reshape(-1, step)
    starts = step * np.arange(len(stretches))
    ends = stretches.argmin(axis=1) + starts, stretches.argmax(axis=1) + starts
    return np.unique(np.concatenate([*ends, [0, len(values) - 1]]))


def _chosen(fits: Rolling, terms: Sequence[str]) -> list[str]:
    model = fits.model
    for term in terms:
        if not coefficients_named(model, term):
            advice = suggest(term, [*model.formula.labels, *model.names], "terms")
            raise TimsahError(f"The model has no term {shorten(term)!r}. {advice}")
    named = [name for term in terms for name in coefficients_named(model, term)]
    return named or model.names[model.slopes] or model.names


def rolling_figure(
    fits: Rolling,
    keys: pl.DataFrame,
    terms: Sequence[str],
    level: float,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `RollingFits.plot`."""
    words, names, times = words_in(), _chosen(fits, terms), keys[:, -1]
    figure, each = canvas.panels(len(names[:MOST_PANELS]), ax)
    look, units = canvas.label_all(each, look), fits.timeline.units.take(fits.ends)
    groups = np.split(np.arange(len(units)), np.flatnonzero(np.diff(units)) + 1)
    x = (times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times).to_numpy()
    estimates, margins = (
        fits.estimates,
        fits.standard_errors * t_multiplier(level, fits.df_residual),
    )
    for axes, name in zip(each, names, strict=False):
        j, entries = fits.model.names.index(name), list[tuple[Artist, str]]()
        for rows, own in zip(groups, COLOURS, strict=False):
            rows, colour = rows[_thinned(estimates[j, rows])], canvas.colour_of(look, own)
            y, margin = estimates[j, rows], margins[j, rows]
            [line] = axes.plot(x[rows], y, color=colour, marker="o" if len(rows) < 3 else None)
            axes.fill_between(
                x[rows], y - margin, y + margin, color=colour, alpha=0.16, linewidth=0
            )
            entries.append((line, ", ".join(map(str, keys.row(int(rows[0]))[:-1]))))
        if axes.get_ylim()[0] < 0 < axes.get_ylim()[1]:
            axes.axhline(0, color=GREY, linewidth=1, linestyle="--")
        if times.dtype.is_temporal():
            axes.xaxis.set_major_locator(
                places := matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
            )
            axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(places))
        if keys.width > 1 and axes is each[0]:
            canvas.legend(axes, entries, ", ".join(keys.columns[:-1]))
        canvas.label(
            axes,
            look,
            xlabel=times.name,
            ylabel=words("coefficient_of", name=words.terms(fits.model)[name]),
        )
    notes = [
        words("rolling_window", rows=fits.window) if fits.window else words("expanding_window")
    ]
    notes += [words("confidence_band", level=f"{100 * level:g}")]
    notes += [words("first_groups", shown=len(COLOURS), count=len(groups))] * (
        len(groups) > len(COLOURS)
    )
    notes += [words("first_rows", shown=len(each), count=len(names))] * (len(names) > len(each))
    canvas.footnote(each[0], notes)
    return figure
