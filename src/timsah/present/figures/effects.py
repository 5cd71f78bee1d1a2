"""The data with the fit's marginal means, a panel for each predictor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from timsah.base.arrays import Floats, Mask
from timsah.base.errors import TimsahError
from timsah.formula.syntax import label
from timsah.inference.effects import Companion, Effects
from timsah.inference.importance import strongest
from timsah.inference.intervals import Band
from timsah.inference.marginal.averages import Averages
from timsah.inference.marginal.grid import values_at
from timsah.inference.response_scale import Inverse
from timsah.inference.views import View, splitter
from timsah.present.captions import held_notes, left_out, sample_note
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, COLOURS, GREY, MARKERS, RED, Look
from timsah.present.wording import Words, bare, words_in
from timsah.sources.columns import SECONDS_PER_DAY, Column, Numbers, as_labels, rows_of, size_of

MOST_PANELS = 12
LOW_WEIGHT = 0.5
_AREAS = 0.15, 6.0  # of a weighted row's point, beside the usual one


def on_axis(axes: Axes, column: Numbers) -> Any:
    """A column's values as the x axis takes them: dates are shown as dates."""
    if column.kind not in ("date", "datetime"):
        return column.values
    locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
    locator.intervald[matplotlib.dates.DAILY] = [1, 7, 14]  # the others crowd each month's end
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    days = column.values if column.kind == "date" else column.values / SECONDS_PER_DAY
    return days + matplotlib.dates.date2num(np.datetime64("1970-01-01"))


@dataclass(frozen=True, eq=False)
class Painter:
    """Draws a fit's panels. The user's `colour`, if any, replaces all the others."""

    effects: Effects
    band: Band | None
    line: bool
    words: Words
    inverse: Inverse
    colour: Any = None

    def _or(self, colour: Any) -> Any:
        return colour if self.colour is None else self.colour

    def _style(self, other: Companion, level_colour: Any) -> dict[str, Any]:
        if other.tau is None:
            return {"color": level_colour or GREY, "linestyle": "--", "linewidth": 1.3}
        place = self.effects.companions.index(other) / max(len(self.effects.companions) - 1, 1)
        own = matplotlib.colormaps["plasma"](0.8 * (1 - place))
        width = 2.4 - 3.2 * abs(other.tau - 0.5)
        dashes = ":" if self.colour is not None and other.tau < 0.5 else "-"
        return {"color": self._or(own), "linewidth": width, "linestyle": dashes}

    def _lines(
        self, averages: Averages, colour: Any = None
    ) -> Iterator[tuple[Floats, dict[str, Any]]]:
        """The heights and the look of each line."""
        for other in self.effects.companions if self.line else ():
            yield self.inverse(averages.values(other.predictor)), self._style(other, colour)
        if self.line and not self.effects.is_fan:
            style = {"color": self._or(colour or RED), "linewidth": 2}
            yield self.inverse(averages.values(self.effects.predictor)), style

    def _bounds(self, averages: Averages, columns: Mapping[str, Column]) -> tuple[Floats, Floats]:
        assert self.band is not None
        scope = self.effects.scope(len(averages.offset), columns)
        values, errors = averages.estimates(self.effects.predictor, self.band.covariance)
        margin = self.band.margins(errors, scope)
        return self.inverse.around(values, errors, values - margin, values + margin)[2:]

    def _points(self, axes: Axes, x: Floats, view: View, here: Mask, **look: Any) -> None:
        """With the residuals of a guess, or rings on the rows that a robust fit discounts."""
        effects, y, dots = self.effects, self.inverse(view.points), canvas.dots(len(x))
        look["color"], size = (
            self._or(look.get("color") or (GREY if effects.is_fan else BLUE)),
            dots["s"],
        )
        if effects.relative_weights is not None:
            dots["s"] = size * np.clip(effects.relative_weights[here], *_AREAS)
        axes.scatter(x[here], y[here], **look, **dots)
        if self.line and effects.is_guess:
            ends = self.inverse(view.points - effects.sample.values["resid"])[here], y[here]
            axes.vlines(x[here], *ends, self._or(RED), linewidth=0.8, alpha=0.6, zorder=0.9)
        if self.line and effects.weights is not None:
            low = (effects.weights < LOW_WEIGHT) & here
            axes.scatter(
                x[low], y[low], 4 * size, facecolors="none", edgecolors=GREY, linewidths=0.8
            )

    def _look(self, view: View, group: int) -> dict[str, Any]:
        return {"color": self._or(COLOURS[group]), "marker": MARKERS[group]} if view.split else {}

    def legend(self, axes: Axes, view: View, keyed: bool) -> None:
        """The groups; and if `keyed`, what the other lines and the rings mean."""
        names = map(self.words.level, view.groups.names if view.split else ())
        entries: list[tuple[Artist, str]] = [
            (Line2D([], [], **self._look(view, k)), name) for k, name in enumerate(names)
        ]
        others = self.effects.companions if self.line and keyed else ()
        if others and not self.effects.is_fan:
            own = Line2D([], [], color=self._or(GREY if view.split else RED), linewidth=2)
            entries.append((own, self.words(self.effects.phrase)))
        for k in np.unique(np.linspace(0, len(others) - 1, min(len(others), 7)).round()):
            other = others[int(k)]
            name = self.words("the_fit" if self.effects.is_guess else "least_squares")
            name = self.words.marked(f"τ = {other.tau:.9g}") if other.tau else name
            entries.append((Line2D([], [], **self._style(other, None)), name))
        weights = self.effects.weights
        if self.line and keyed and weights is not None and min(weights) < LOW_WEIGHT:
            ring = Line2D([], [], color=GREY, marker="o", markersize=9, fillstyle="none", lw=0)
            entries.append((ring, self.words("low_weight")))
        if entries:
            canvas.legend(axes, entries, view.split)

    def numeric(self, axes: Axes, view: View, name: str, ends: Sequence[float] | None) -> None:
        """A line for each group, over its own rows' range unless the user gave the `ends`."""
        x = on_axis(axes, column := self.effects.numbers(name))
        for k in range(len(view.groups.names)):
            here, look = view.groups.codes == k, self._look(view, k)
            self._points(axes, x, view, here, **look)
            if not np.isfinite(own := column.values[here]).any():
                continue
            own = own[np.isfinite(own)] if ends is None else np.array(ends)
            grid = self.effects.grid(name, (own.min(), own.max()))
            at, group = on_axis(axes, grid), np.full(size_of(grid), k)
            averages = view.at(grid, group)
            for fit, style in self._lines(averages, look.get("color")):
                axes.plot(at[np.isfinite(fit)], fit[np.isfinite(fit)], zorder=3, **style)
            if self.line and self.band:
                bounds = self._bounds(averages, view.columns(grid, group))
                axes.fill_between(at, *bounds, color=style["color"], alpha=0.16, linewidth=0)

    def categorical(self, axes: Axes, view: View, name: str) -> None:
        """A strip of points and a mean for each level; joined, for the groups of an interaction."""
        assert view.levels is not None
        levels, parts = view.levels, len(view.groups.names)
        places, each = (
            np.arange(len(levels.names)),
            rows_of(self.effects.inputs[name], levels.examples),
        )
        jitter = np.random.default_rng(0).uniform(-0.16, 0.16, len(levels.codes)) / parts
        for k in range(parts):
            shift, half, look = (
                (k - (parts - 1) / 2) * 0.6 / parts,
                0.26 / parts,
                self._look(view, k),
            )
            here = (levels.codes >= 0) & (view.groups.codes == k)
            self._points(axes, levels.codes + jitter + shift, view, here, **look)
            at, group = places + shift, np.full(len(places), k)
            averages = view.at(each, group, places)
            for fit, style in self._lines(averages, look.get("color")):
                axes.hlines(fit, at - half, at + half, zorder=3, **style)
            if self.line and view.split:
                axes.plot(at, fit, color=style["color"], linewidth=1, alpha=0.7)
            if self.line and self.band:
                low, high = self._bounds(averages, view.columns(each, group, places))
                high = np.where(np.isfinite(high - low), high, np.nan)
                axes.bar(at, high - low, 2 * half, low, color=style["color"], alpha=0.16)
                axes.use_sticky_edges = False
        if self.line and view.split:
            overall = (
                View(self.effects, name, None).at(each, 0 * places).values(self.effects.predictor)
            )
            axes.hlines(
                self.inverse(overall), places - 0.42, places + 0.42, GREY, ":", linewidth=1.5
            )
        canvas.name_ticks(axes, [self.words.level(level) for level in levels.names])

    def constant(self, axes: Axes, view: View) -> None:
        """A model with no predictor: the response against the row."""
        x = self.effects.sample.rows.astype(float) + 1
        self._points(axes, x, view, np.ones(len(x), bool))
        for fit, style in self._lines(view.at(None, np.zeros(1, int))):
            axes.axhline(fit[0], **style)

    def draw(
        self, axes: Axes, view: View, look: Look, marked: Mapping[str, Column], keyed: bool = True
    ) -> None:
        """One panel."""
        xlabel = view.name or self.words("row")
        if view.name is None:
            self.constant(axes, view)
        elif view.levels is None:
            self.numeric(axes, view, view.name, _ends(self.effects, view.name, look, marked))
        else:
            self.categorical(axes, view, view.name)
            if not view.levels.complete:
                xlabel = self.words("common_levels", name=xlabel, shown=len(view.levels.names))
        self.legend(axes, view, keyed)
        canvas.label(axes, look, RED, xlabel=xlabel, ylabel=bare(self.inverse.node))
        if view.name in marked:
            self._mark(axes, view, marked)

    def _mark(self, axes: Axes, view: View, row: Mapping[str, Column]) -> None:
        found = self.effects.averager(list(row))(1, self.effects.keyed(row))
        [y], column = self.inverse(found.values(self.effects.predictor)), row[str(view.name)]
        if view.levels is None:
            assert isinstance(column, Numbers)
            x = on_axis(axes, column)[0]
        else:
            labels = as_labels(column)
            names, level = view.levels.names, labels.levels[int(labels.codes[0])]
            x = names.index(level) if level in names else np.nan
        axes.scatter([x], [y], s=70, color=RED, edgecolors="white", zorder=5)
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        axes.plot([left, x, x], [y, y, bottom], "--", color=GREY, linewidth=1.2)
        axes.annotate(f"{y:.4g}", (x, y), (-6, 6), textcoords="offset points", ha="right")
        axes.set(xlim=(left, right), ylim=(bottom, top))

    def notes(self, views: Sequence[View], omitted: Sequence[str]) -> list[str | None]:
        """What a reader must know about how these panels were made."""
        effects, words, band = self.effects, self.words, self.band if self.line else None
        has_dots = self.line and any(view.levels and view.split for view in views)
        return [
            words(f"{band.kind}_band", level=words.marked(f"{100 * band.level:g}"))
            if band
            else None,
            words("typical_weight") if band and band.weights else None,
            words("overall_means") if has_dots else None,
            *held_notes(views, words),
            words("undone", name=bare(effects.model.formula.response))
            if self.inverse.steps
            else None,
            None if effects.relative_weights is None else words("weighted_points"),
            left_out(omitted, words),
            sample_note(len(effects.sample.rows), effects.model.stats.nobs, words),
        ]


def _marked(effects: Effects, at: Any, names: Sequence[str]) -> Mapping[str, Column]:
    """The row whose prediction is to be marked."""
    if not isinstance(at, Mapping):
        numeric = [name for name in names if effects.is_numeric(name)]
        if len(numeric) != 1:
            raise TimsahError("at= needs a name for each value here, as in at={'x': 4}.")
        at = {numeric[0]: at}
    effects.chosen(list(at))
    row = {label(node): column for node, column in values_at(effects.model, at).items()}
    if any(size_of(column) != 1 for column in row.values()):
        raise TimsahError("at= marks one prediction, so it takes one value for each name.")
    return row


def _ends(
    effects: Effects, name: str, look: Look, marked: Mapping[str, Column]
) -> Sequence[float] | None:
    own = effects.numbers(name)
    if "xlim" in look and own.kind == "number" and None not in look["xlim"]:
        return look["xlim"]
    if isinstance(column := marked.get(name), Numbers):
        return [*effects.grid(name).values[[0, -1]], *column.values]
    return None


def default_views(effects: Effects, most: int) -> tuple[list[View], list[str]]:
    """The most important predictors, but for a factor that lines already show; and the rest."""
    splits = {name: splitter(effects, name) for name in effects.columns}
    lined = {split for name, split in splits.items() if effects.is_numeric(name)}
    names = [name for name in splits if effects.is_numeric(name) or name not in lined]
    chosen = strongest(names, [effects.importance.get(name, 0) for name in names], most)
    shown = {*chosen, *(splits[name] for name in chosen)}
    views = [View.of(effects, name, splits[name]) for name in chosen]
    return views, [name for name in splits if name not in shown]


def effects_figure(
    effects: Effects,
    band: Band | None,
    inverse: Inverse,
    columns: Sequence[str],
    at: Any,
    line: bool,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `Fit.plot`."""
    if look.get("label"):  # the user is choosing which fits to set side by side
        effects = replace(effects, companions=[other for other in effects.companions if other.tau])
    views = [
        View.of(effects, name, splitter(effects, name, columns)) for name in effects.chosen(columns)
    ]
    views, omitted = (views, []) if views else default_views(effects, MOST_PANELS)
    marked = {} if at is None else _marked(effects, at, [str(view.name) for view in views])
    views = views or [View.of(effects, None)]
    figure, each = canvas.panels(len(views), ax)
    painter = Painter(effects, band, line, words_in(), inverse, canvas.colour_of(look, None))
    look, first = canvas.label_all(each, look), min(views, key=lambda view: bool(view.levels))
    for axes, view in zip(each, views, strict=True):
        painter.draw(axes, view, look, marked, keyed=view is first)
    canvas.footnote(each[0], painter.notes(views, omitted))
    return figure
