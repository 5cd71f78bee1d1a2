"""The cost as a curve over one coefficient, or as contours or a surface over two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.arrays import Floats
from timsah.descent.cost import Bowl, columns_named, overridden
from timsah.errors import TimsahError
from timsah.fitting.model import Model
from timsah.inference.coefficients import slopes
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, RED, Look
from timsah.present.wording import words_in


@dataclass(frozen=True, eq=False)
class Slice:
    """The cost over one or two coefficients, with the others where they are in `best`."""

    bowl: Bowl
    free: list[int]
    best: Floats
    limits: Floats  # a row of (least, most) for each free coefficient

    @classmethod
    def around(cls, bowl: Bowl, free: list[int], best: Floats, seen: Floats) -> "Slice":
        """Centred on the minimum, and wide enough for the coefficients in the rows of `seen`."""
        reach = np.abs(seen - best)[:, free].max(axis=0)
        reach = 1.1 * np.where(reach > 0, reach, np.maximum(np.abs(best[free]), 1e-3))
        return cls(bowl, free, best, best[free, None] + np.outer(reach, [-1, 1]))

    @property
    def names(self) -> list[str]:
        """Of the free coefficients."""
        return [self.bowl.model.coding.names[j] for j in self.free]

    def table(self, count: int) -> tuple[list[Floats], Floats]:
        """A grid of each free coefficient, and the cost there."""
        grids = list(np.meshgrid(*(np.linspace(low, high, count) for low, high in self.limits)))
        root = self.bowl.root
        away = root @ (self.best - self.bowl.best)
        for j, grid in zip(self.free, grids, strict=True):
            away = away + (grid - self.best[j])[..., None] * root[:, j]
        return grids, self.bowl.least + np.square(away).sum(axis=-1) / 2

    def rings(self, count: int = 9) -> list[Floats]:
        """Contours of two coefficients as exact ellipses: a grid would miss a thin valley."""
        spans = np.ptp(self.limits, axis=1)
        _, sizes, turn = np.linalg.svd(self.bowl.root[:, self.free] * spans, full_matrices=False)
        sizes = np.maximum(sizes, 1e-6 * sizes[0] + 1e-300)
        outer = np.sqrt(2 * max(self.table(2)[1].max() - self.bowl.at(self.best), 0))
        angles = np.linspace(0, 2 * np.pi, 241)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) / sizes @ turn * spans
        return [self.best[self.free] + circle * outer * 0.56**k for k in np.arange(count) + 0.3]


def draw_slice(axes: Any, view: Slice, look: Look) -> None:
    """The curve, the contours, or on axes of three dimensions the surface."""
    words, best = words_in(), view.best[view.free]
    if len(view.free) == 1:
        [x], cost = view.table(201)
        axes.plot(x, cost, color=BLUE, linewidth=2)
        line = axes.axvline(best[0], color=GREY, linestyle="--", linewidth=1.2)
        canvas.legend(axes, [(line, f"{words('minimum')}: {best[0]:.5g}")])
        canvas.label(axes, look, xlabel=view.names[0], ylabel=words("cost"))
        return
    if axes.name == "3d":
        (x, y), cost = view.table(41)
        axes.computed_zorder = False
        axes.plot_surface(x, y, cost, cmap="Blues_r", alpha=0.6, linewidth=0.2, edgecolor=BLUE)
        axes.scatter(*best, view.bowl.at(view.best), marker="*", s=120, color=RED, zorder=6)
        axes.set_zlabel(words("cost"))
        axes.set_box_aspect(None, zoom=0.88)
    else:
        for ring in view.rings():
            axes.fill(*ring.T, facecolor=(BLUE, 0.05), edgecolor=(BLUE, 0.55), linewidth=0.8)
        star = axes.scatter(*best, marker="*", s=160, color=RED, edgecolors="white", zorder=6)
        canvas.legend(axes, [(star, words("minimum"))])
        axes.set(xlim=view.limits[0], ylim=view.limits[1])
    canvas.label(axes, look, xlabel=view.names[0], ylabel=view.names[1])


def cost_figure(
    model: Model,
    names: Sequence[str],
    fixed: Mapping[str, float],
    surface: bool,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `Fit.plot_cost`."""
    bowl = Bowl(model)
    coef = overridden(model, bowl.best, fixed, "fixed")
    if not names:
        ranked = model.names if surface else model.coding.names[slopes(model)] + model.names
        names = [name for name in ranked if name not in fixed][: 1 + surface]
    free = columns_named(model, list(dict.fromkeys(names)), "plot_cost")
    if not 1 + surface <= len(free) <= 2:
        raise TimsahError("Name one coefficient for a curve, or two for contours or a surface.")
    view = Slice.around(bowl, free, bowl.lowest(coef, free), np.zeros((1, len(coef))))
    for k, ends in enumerate([look.get("xlim"), look.get("ylim")][: len(free)]):
        view.limits[k] = ends or view.limits[k]
    figure, [axes] = canvas.panels(1, ax, solid=0 if surface else None)
    draw_slice(axes, view, look)
    return figure
