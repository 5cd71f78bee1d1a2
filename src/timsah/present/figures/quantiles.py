"""Each coefficient of some quantile fits against τ."""

from collections.abc import Mapping, Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.errors import TimsahError, suggest
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, Look
from timsah.present.figures.effects import MOST_PANELS
from timsah.present.wording import words_in


def draw_process(axes: Axes, tidy: pl.DataFrame, term: str, look: Look) -> None:
    """One coefficient and its band."""
    own, colour = tidy.filter(term=term).sort("tau"), canvas.colour_of(look, BLUE)
    tau, estimate, low, high = own.select("tau", "estimate", "conf_low", "conf_high").to_numpy().T
    axes.plot(tau, estimate, color=colour, linewidth=2, marker="o" if len(tau) < 20 else None)
    if len(tau) > 1:
        axes.fill_between(tau, low, high, color=colour, alpha=0.16, linewidth=0)
    else:
        axes.vlines(tau, low, high, colour, alpha=0.4, linewidth=6)
    canvas.label(axes, look, colour, xlabel="τ", ylabel=term)


def process_figure(
    tidy: pl.DataFrame,
    means: Mapping[str, float],
    terms: Sequence[str],
    level: float,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `QuantileFits.plot_coef`. `means` are least squares' coefficients."""
    words, known = words_in(), [name for name, value in means.items() if value == value]
    if unknown := [term for term in terms if term not in known]:
        advice = suggest(unknown[0], known, "estimated coefficients")
        raise TimsahError(f"The fit estimates no coefficient {unknown[0]!r}. {advice}")
    if not (shown := list(terms) or known[:MOST_PANELS]):
        raise TimsahError("The model has no coefficient to draw. Add a term.")
    figure, each = canvas.panels(len(shown), ax)
    look = canvas.label_all(each, look)
    for axes, term in zip(each, shown, strict=True):
        axes.axhline(means[term], color=canvas.colour_of(look, GREY), linestyle="--", linewidth=1.2)
        draw_process(axes, tidy, term, look)
    more = not terms and len(known) > len(shown)
    notes = [words("confidence_band", level=f"{100 * level:g}"), words("dashed_least_squares")]
    notes += [words("first_rows", shown=len(shown), count=len(known))] * more
    canvas.footnote(each[0], notes)
    return figure
