"""The cost as a curve over one coefficient, or as contours or a surface over two."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.estimators.descent.cost import columns_named
from timsah.estimators.descent.row_costs import Cost, RowCost
from timsah.matrix.model import Model
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, RED, Look
from timsah.present.landscape import Landscape
from timsah.present.wording import Words, words_in


def draw_landscape(axes: Any, view: Landscape, look: Look) -> None:
    """The curve, the contours, or on axes of three dimensions the surface."""
    words, best, colour = words_in(), view.centre, canvas.colour_of(look, BLUE)
    if len(best) == 1:
        [x], cost = view.table(401)
        axes.plot(x, cost, color=colour, linewidth=2)
        if view.is_minimum:
            line = axes.axvline(best[0], color=GREY, linestyle="--", linewidth=1.2)
            canvas.legend(axes, [(line, f"{words('minimum')}: {best[0]:.5g}")])
        canvas.label(axes, look, xlabel=view.names[0], ylabel=words("cost"))
        return
    if axes.name == "3d":
        (x, y), cost = view.table(41)
        axes.computed_zorder = False
        axes.plot_surface(x, y, cost, cmap="Blues_r", alpha=0.6, linewidth=0.2, edgecolor=colour)
        if view.is_minimum:
            axes.scatter(*best, view.heights(best), marker="*", s=120, color=RED, zorder=6)
        axes.set_zlabel(words("cost"))
        axes.set_box_aspect(None, zoom=0.88)
    else:
        for ring in view.contours():
            if view.is_bowl:
                axes.fill(*ring.T, facecolor=to_rgba(colour, 0.05), edgecolor="none")
            axes.plot(*ring.T, color=to_rgba(colour, 0.55), linewidth=0.8)
        if view.is_minimum:
            star = axes.scatter(*best, marker="*", s=160, color=RED, edgecolors="white", zorder=6)
            canvas.legend(axes, [(star, words("minimum"))])
        axes.set(xlim=view.limits[0], ylim=view.limits[1])
    canvas.label(axes, look, xlabel=view.names[0], ylabel=view.names[1])


def plotted(model: Model, names: Sequence[str], fixed: Collection[str], surface: bool) -> list[int]:
    """The columns to draw the cost over: those named, or else the first that are not fixed."""
    if not names:
        ranked = model.names if surface else model.coding.names[model.slopes] + model.names
        names = [name for name in ranked if name not in fixed][: 1 + surface]
    free = columns_named(model, list(dict.fromkeys(names)), "plot_cost")
    if not 1 + surface <= len(free) <= 2:
        raise TimsahError("Name one coefficient for a curve, or two for contours or a surface.")
    return free


def cost_figure(
    cost: Cost,
    coef: Floats,
    free: list[int],
    is_minimum: bool,
    surface: bool,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `Fit.plot_cost`, about the coefficients `coef`."""
    basis, centre = np.eye(len(coef))[:, free], coef[free]
    limits = Landscape.limits_around(centre, np.zeros((1, len(free))))
    if not is_minimum:  # its valleys may lie anywhere that the rows scatter
        gram = cost.model.gram
        spreads = gram.spreads(centred=len(free) == 2 and 0 not in free)[free]
        reach = gram.response_spread(centred=True) / np.where(spreads > 0, spreads, 1.0)
        limits = Landscape.limits_around(centre, np.vstack([0 * centre, centre + 2 * reach]))
    for k, ends in enumerate([look.get("xlim"), look.get("ylim")][: len(free)]):
        limits[k] = ends or limits[k]
    names = [cost.model.coding.names[j] for j in free]
    view = Landscape(cost, coef - basis @ centre, basis, names, centre, is_minimum, limits)
    figure, [axes] = canvas.panels(1, ax, solid=0 if surface else None)
    draw_landscape(axes, view, look)
    canvas.footnote(axes, [sketch_note(cost, words_in())])
    return figure


def sketch_note(cost: Cost, words: Words) -> str | None:
    """Says so when the cost is drawn from a sample of the rows."""
    if not isinstance(cost, RowCost) or len(cost.rows.sample) == cost.rows.count:
        return None
    return words("sketched", shown=words.count(len(cost.rows.sample)))
