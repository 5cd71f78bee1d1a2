"""R's four diagnostic panels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.arrays import Floats, Integers
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.distributions import normal_quantile
from timsah.inference.sampling import TAIL_ROWS, Sample
from timsah.present.captions import sample_note
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, GREY, RED, Look
from timsah.present.figures.ticks import fitted_names
from timsah.present.wording import Words

LABELLED = 3


def lowess(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Cleveland's smoother: local lines through 2/3 of the points, with outliers played down."""
    grid = np.unique(np.quantile(x, np.linspace(0, 1, 50), method="nearest"))
    offsets = (x - grid[:, None]) / (np.ptp(x) or 1.0)
    reach = np.quantile(np.abs(offsets), 2 / 3, axis=1, keepdims=True, method="lower") + 1e-12
    nearness, trust = (1 - np.minimum(np.abs(offsets) / reach, 1) ** 3) ** 3, np.ones(len(x))
    for _ in range(4):
        weights = nearness * trust + 1e-300
        weights /= weights.sum(axis=1, keepdims=True)
        middle = (weights * offsets).sum(axis=1, keepdims=True)
        spread = (weights * (offsets - middle) ** 2).sum(axis=1, keepdims=True)
        smooth = (weights * (1 - middle * (offsets - middle) / np.maximum(spread, 1e-6))) @ y
        misses = np.abs(y - np.interp(x, grid, smooth))
        trust = (1 - np.minimum(misses / (6 * np.median(misses) + 1e-300), 1) ** 2) ** 2
    return grid, smooth


def name_rows(axes: Axes, xs: Floats, ys: Floats, names: Sequence[str]) -> None:
    """Each name goes beside its point, and moves inward if an earlier one is in the way."""
    spans = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    taken: list[tuple[float, float]] = []
    for x, y, name in zip(xs, ys, fitted_names(names, 24, 1), strict=True):
        side = -1 if x > np.mean(axes.get_xlim()) else 1
        across, up = x + side * 0.04 * spans[0], y
        while any(
            abs(across - a) < 0.3 * spans[0] and abs(up - b) < 0.055 * spans[1] for a, b in taken
        ):
            up += 0.02 * spans[1] * (-1 if y > np.mean(axes.get_ylim()) else 1)
        taken.append((across, up))
        leader = {"arrowstyle": "-", "color": GREY, "lw": 0.6, "relpos": (side < 0, 0.5)}
        leader |= {
            "patchA": None,
            "shrinkA": 0,
            "shrinkB": 0,
        }  # clipping it took a tenth of a report
        style: dict[str, Any] = {
            "ha": "right" if side < 0 else "left",
            "va": "center",
            "size": "small",
        }
        axes.annotate(canvas.plain(name), (x, y), (across, up), arrowprops=leader, **style)


@dataclass(frozen=True, eq=False)
class Diagnosed:
    """The rows to draw: a random sample, and the extreme ones, so that none of those is missed."""

    fit: LeastSquares
    sample: Sample
    extreme: Sample
    words: Words
    colour: Any = BLUE

    @property
    def note(self) -> str | None:
        """Says so when rows were sampled."""
        note = sample_note(len(self.sample.rows), self.fit.nobs, self.words)
        return note and f"{note} {self.words('with_extremes')}"

    def _worst(self, measure: str, count: int = LABELLED) -> Integers:
        sizes = np.nan_to_num(np.abs(self.extreme.values[measure]), nan=-1)
        worst = np.argsort(-sizes, kind="stable")[:count]
        return worst.compress(sizes[worst] >= 0)

    def _name_rows(self, axes: Axes, x: Floats, y: Floats, worst: Integers) -> None:
        name_rows(axes, x[worst], y[worst], self.extreme.labels(worst))

    def _scatter(
        self, axes: Axes, across: str, up: Callable[[Sample], Floats], by: str = "std_resid"
    ) -> None:
        x, y = self.sample.values[across], up(self.sample)
        known = np.isfinite(x + y)
        far_x, far_y = self.extreme.values[across], up(self.extreme)
        axes.scatter(x, y, color=self.colour, **canvas.dots(len(x)))
        if self.note is not None:
            far = np.concatenate([self._worst(m, 8) for m in ("std_resid", "cooksd", "hat")])
            axes.scatter(far_x[far], far_y[far], s=16, marker="x", color=GREY, linewidths=0.9)
        if known.sum() > 2:
            axes.plot(*lowess(x[known], y[known]), color=RED, linewidth=1.8)
        self._name_rows(axes, far_x, far_y, self._worst(by))

    def _titles(self, axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
        words = self.words
        canvas.label(axes, Look(), title=words(title), xlabel=words(xlabel), ylabel=words(ylabel))

    def against_fitted(self, axes: Axes) -> None:
        """A bend means that the model's shape is wrong."""
        self._scatter(axes, "fitted", lambda rows: rows.values["resid"], "resid")
        axes.axhline(0, color=GREY, linestyle=":", linewidth=1)
        self._titles(
            axes,
            "residuals_title",
            "fitted_values",
            "weighted_residuals" if self.fit.model.spec.weights else "residuals",
        )

    def quantiles(self, axes: Axes) -> None:
        """The tails are the true extremes at their true ranks; the sample fills in the middle."""
        middle = np.sort(self.sample.values["std_resid"])
        middle, far = middle[np.isfinite(middle)], self.extreme.values["std_resid"]
        count = len(middle) if self.note is None else self.fit.nobs
        order = np.argsort(far)[: np.isfinite(far).sum()]
        ranks, tail = np.full(len(far), np.nan), min(TAIL_ROWS, len(order))
        ranks[order[:tail]] = np.arange(tail)
        ranks[order[len(order) - tail :]] = np.arange(count - tail, count)
        inner = (np.arange(len(middle)) + 0.5) * count / max(len(middle), 1) - 0.5
        between = (inner >= tail) & (inner < count - tail)
        if self.note is not None:
            between &= (middle > far[order[tail - 1]]) & (middle < far[order[-tail]])
        shift = 3 / 8 if count <= 10 else 1 / 2
        x = normal_quantile(
            (np.append(ranks, inner[between]) + 1 - shift) / (count + 1 - 2 * shift)
        )
        axes.scatter(
            x, np.append(far, middle[between]), color=self.colour, **canvas.dots(len(middle))
        )
        ends = zip(normal_quantile([0.25, 0.75]), np.quantile(middle, [0.25, 0.75]), strict=True)
        axes.axline(*ends, color=GREY, linestyle="--", linewidth=1)
        self._name_rows(axes, x, far, self._worst("std_resid"))
        self._titles(axes, "quantiles_title", "normal_quantiles", "standardised_residuals")

    def scale_location(self, axes: Axes) -> None:
        """A slope means that the errors' spread changes with the fit."""
        self._scatter(axes, "fitted", lambda rows: np.sqrt(np.abs(rows.values["std_resid"])))
        axes.set_ylim(bottom=0)
        self._titles(axes, "scale_title", "fitted_values", "root_residuals")

    def leverage(self, axes: Axes) -> None:
        """A row beyond a dashed contour of Cook's distance moves the fit by itself."""
        self._scatter(axes, "hat", lambda rows: rows.values["std_resid"], "cooksd")
        axes.axhline(0, color=GREY, linestyle=":", linewidth=1)
        entries: list[tuple[Artist, str]] = []
        # A row of leverage 1 has no residual to standardise, but is the one that matters most.
        if len(pinned := self.extreme.labels(np.flatnonzero(self.extreme.values["hat"] == 1))):
            rows = ", ".join(map(str, pinned[:LABELLED])) + ", …" * (len(pinned) > LABELLED)
            mark = axes.scatter([1], [0], s=60, marker="D", color=RED, zorder=4)
            entries.append((mark, self.words("pinned_rows", rows=rows)))
        axes.set(xlim=(0, axes.get_xlim()[1]), ylim=axes.get_ylim())
        hat = np.linspace(0, min(axes.get_xlim()[1], 1), 200)[1:]
        for distance, dashes in ((0.5, "--"), (1, "-.")):
            height = np.sqrt(distance * self.fit.rank * (1 - hat) / hat)
            line, _ = axes.plot(hat, height, hat, -height, color=GREY, ls=dashes, linewidth=1)
            if height[-1] < max(np.abs(axes.get_ylim())):  # it is in view
                entries.append((line, self.words("cook", distance=self.words.number(distance))))
        if entries:
            canvas.legend(axes, entries)
        self._titles(axes, "leverage_title", "leverage", "standardised_residuals")

    @property
    def painters(self) -> dict[str, Callable[[Axes], None]]:
        """The four panels, by the key of their title."""
        titles = ("residuals_title", "quantiles_title", "scale_title", "leverage_title")
        drawers = (self.against_fitted, self.quantiles, self.scale_location, self.leverage)
        return dict(zip(titles, drawers, strict=True))


def diagnostics_figure(diagnosed: Diagnosed, look: Look) -> Figure:
    """The figure of `Fit.plot_diagnostics`."""
    diagnosed = replace(diagnosed, colour=canvas.colour_of(look, BLUE))
    figure, each = canvas.panels(4)
    look = canvas.label_all(each, look)
    for axes, paint in zip(each, diagnosed.painters.values(), strict=True):
        paint(axes)
    canvas.label(each[0], look)
    captions = [diagnosed.words(f"{key}_alt") for key in diagnosed.painters]
    canvas.footnote(each[0], [*captions, diagnosed.note])
    return figure
