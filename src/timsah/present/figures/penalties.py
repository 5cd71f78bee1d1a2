"""Figures of a penalised fit's path, and of errors under cross-validation."""

from collections.abc import Callable

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.arrays import Mask
from timsah.estimators.penalised.fit import Penalised
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, COLOURS, GREY, RED, Look
from timsah.present.figures.coefficients import draw_intervals, height_for
from timsah.present.wording import Words, words_in

_NAMED = 6  # lines of a path
_SHORT_NAME = 6  # characters; models named so briefly, as degrees are, lie along the x axis
_WIDE_RANGE = 20  # times, beyond which errors get a logarithmic axis


def _penalty_axis(axes: Axes, fit: Penalised) -> Mask:
    """It is logarithmic, so a penalty of 0 has no place on it."""
    axes.set_xscale("log")
    if fit.penalty:
        axes.axvline(fit.penalty, color=RED, linestyle="--", linewidth=1.2)
    return fit.path.penalties > 0


def draw_path(axes: Axes, fit: Penalised, look: Look, words: Words) -> str:
    """The largest coefficients are named. Gives the caption."""
    path, model, shown = fit.path, fit.path.model, _penalty_axis(axes, fit)
    sizes = (path.coefficients[shown] * model.gram.spreads(centred=True))[:, model.slopes]
    x, names = path.penalties[shown], list(words.terms(model).values())[-sizes.shape[1] :]
    own = (fit.coefficients.values * model.gram.spreads(centred=True))[model.slopes]
    order = np.lexsort((-np.abs(sizes).sum(axis=0), -np.abs(own)))
    axes.plot(
        x,
        sizes[:, order[_NAMED:]],
        color="#999999",
        linewidth=0.7,
        alpha=0.6,
        rasterized=len(order) > 200,
    )
    entries: list[tuple[Artist, str]] = [
        (
            axes.plot(x, sizes[:, j], color=canvas.colour_of(look, colour), linewidth=1.8)[0],
            names[j],
        )
        for j, colour in zip(order[:_NAMED], COLOURS, strict=False)
    ]
    canvas.legend(axes, entries)
    canvas.label(axes, look, xlabel=words("penalty"), ylabel=words("per_deviation"))
    return words("path_caption", count=int(np.count_nonzero(own)), total=len(own))


def draw_validation(axes: Axes, fit: Penalised, look: Look, words: Words) -> str:
    """With the choices of both rules. Gives the caption."""
    curve, penalties, shown = fit.path.known_curve, fit.path.penalties, _penalty_axis(axes, fit)
    assert curve is not None
    x, (mse, se), colour = penalties[shown], curve.values[:, shown], canvas.colour_of(look, BLUE)
    axes.plot(x, mse, color=colour, linewidth=2, marker="o" if len(x) < 30 else None)
    axes.fill_between(x, mse - se, mse + se, color=colour, alpha=0.16, linewidth=0)
    entries: list[tuple[Artist, str]] = []
    for rule, marker in (("min", "o"), ("1se", "s")):
        at = curve.choice(rule)
        [dot] = axes.plot(
            penalties[at], curve.values[0, at], marker, color=GREY, markersize=8, fillstyle="none"
        )
        entries.append((dot, words(f"chosen_{rule}")))
    canvas.legend(axes, entries)
    canvas.label(axes, look, xlabel=words("penalty"), ylabel=words("held_out_mse"))
    return words("validation_caption", folds=curve.folds)


def one_panel(
    draw: Callable[[Axes, Penalised, Look, Words], str], fit: Penalised, ax: Axes | None, look: Look
) -> Figure:
    """Either of those, as a figure."""
    figure, [axes] = canvas.panels(1, ax)
    canvas.footnote(axes, [draw(axes, fit, look, words_in())])
    return figure


def models_figure(table: pl.DataFrame, ax: Axes | None, look: Look) -> Figure:
    """The figure of `cross_validate`."""
    words, names, colour = words_in(), table["model"].to_list(), canvas.colour_of(look, BLUE)
    rmse, se = table["rmse", "rmse_se"].to_numpy().T
    scale = "log" if rmse.max() > _WIDE_RANGE * rmse.min() > 0 else "linear"
    if max(map(len, names)) <= _SHORT_NAME:
        figure, [axes] = canvas.panels(1, ax)
        axes.errorbar(range(len(names)), rmse, se, color=colour, marker="o")
        axes.axhline(rmse.min(), color=GREY, linestyle="--", linewidth=1)
        axes.set_yscale(scale)
        canvas.name_ticks(axes, names)
        canvas.label(axes, look, xlabel=words("model"), ylabel=words("held_out_rmse"))
    else:
        figure, [axes] = canvas.panels(1, ax, height=height_for(len(names)) + 1.2)
        bars = pl.DataFrame({"estimate": rmse, "conf_low": rmse - se, "conf_high": rmse + se})
        draw_intervals(axes, names, bars, colour, null=rmse.min())
        axes.set_xscale(scale)
        canvas.label(axes, look, xlabel=words("held_out_rmse"))
    canvas.footnote(axes, [words("models_caption")])
    return figure
