"""The cost as a curve over one coefficient, or as contours or a surface over two."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from timsah.base.errors import TimsahError
from timsah.estimators.descent.cost import QuadraticCost, columns_named, overridden
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, RED, Look
from timsah.present.scene import Slice
from timsah.present.wording import words_in


def draw_slice(axes: Any, view: Slice, look: Look) -> None:
    """The curve, the contours, or on axes of three dimensions the surface."""
    words, best, colour = words_in(), view.best[view.free], canvas.colour_of(look, BLUE)
    if len(view.free) == 1:
        [x], cost = view.table(201)
        axes.plot(x, cost, color=colour, linewidth=2)
        line = axes.axvline(best[0], color=GREY, linestyle="--", linewidth=1.2)
        canvas.legend(axes, [(line, f"{words('minimum')}: {best[0]:.5g}")])
        canvas.label(axes, look, xlabel=view.names[0], ylabel=words("cost"))
        return
    if axes.name == "3d":
        (x, y), cost = view.table(41)
        axes.computed_zorder = False
        axes.plot_surface(x, y, cost, cmap="Blues_r", alpha=0.6, linewidth=0.2, edgecolor=colour)
        axes.scatter(*best, view.cost.at(view.best), marker="*", s=120, color=RED, zorder=6)
        axes.set_zlabel(words("cost"))
        axes.set_box_aspect(None, zoom=0.88)
    else:
        for ring in view.rings():
            axes.fill(
                *ring.T,
                facecolor=to_rgba(colour, 0.05),
                edgecolor=to_rgba(colour, 0.55),
                linewidth=0.8,
            )
        star = axes.scatter(*best, marker="*", s=160, color=RED, edgecolors="white", zorder=6)
        canvas.legend(axes, [(star, words("minimum"))])
        axes.set(xlim=view.limits[0], ylim=view.limits[1])
    canvas.label(axes, look, xlabel=view.names[0], ylabel=view.names[1])


def cost_figure(
    cost: QuadraticCost,
    names: Sequence[str],
    fixed: Mapping[str, float],
    surface: bool,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `Fit.plot_cost`."""
    model = cost.model
    coef = overridden(cost.fit, cost.best, fixed, "fixed")
    if not names:
        ranked = model.names if surface else model.coding.names[model.slopes] + model.names
        names = [name for name in ranked if name not in fixed][: 1 + surface]
    free = columns_named(model, list(dict.fromkeys(names)), "plot_cost")
    if not 1 + surface <= len(free) <= 2:
        raise TimsahError("Name one coefficient for a curve, or two for contours or a surface.")
    view = Slice.around(cost, free, cost.lowest(coef, free), np.zeros((1, len(coef))))
    for k, ends in enumerate([look.get("xlim"), look.get("ylim")][: len(free)]):
        view.limits[k] = ends or view.limits[k]
    figure, [axes] = canvas.panels(1, ax, solid=0 if surface else None)
    draw_slice(axes, view, look)
    return figure
