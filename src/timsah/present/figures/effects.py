"""The data with the fitted line, a panel for each predictor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.design.frame import predictors
from timsah.design.schema import like_the_fit
from timsah.formula import syntax
from timsah.inference.effects import Companion, Effects
from timsah.inference.intervals import Band
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, COLOURS, GREY, MARKERS, RED, Look
from timsah.present.wording import Words, words_in
from timsah.sources.columns import SECONDS_PER_DAY, Column, Numbers, as_labels, rows_of
from timsah.sources.source import Request
from timsah.sources.tables import mapping_source

MOST_PANELS = 12
LOW_WEIGHT = 0.5


def on_axis(axes: Axes, column: Numbers) -> Any:
    """A column's values as the x axis takes them: dates are shown as dates."""
    if column.kind not in ("date", "datetime"):
        return column.values
    locator = matplotlib.dates.AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    days = column.values if column.kind == "date" else column.values / SECONDS_PER_DAY
    return days + matplotlib.dates.date2num(np.datetime64("1970-01-01"))


def sample_note(shown: int, rows: int, words: Words) -> str | None:
    """Says so when fewer rows are drawn than were fitted."""
    if shown >= rows:
        return None
    return words("sampled", shown=words.count(shown), rows=words.count(rows))


@dataclass(frozen=True, eq=False)
class Painter:
    """Draws a fit's panels. The user's `colour`, if any, replaces all the others."""

    effects: Effects
    band: Band | None
    line: bool
    words: Words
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
        self, size: int, varying: Mapping[str, Column], level_colour: Any = None
    ) -> Iterator[tuple[Floats, dict[str, Any]]]:
        """The heights and the look of each line."""
        for other in self.effects.companions:
            heights = self.effects.predict(size, varying, other.predictor).values
            yield heights, self._style(other, level_colour)
        if not self.effects.is_fan:
            colour = self._or(level_colour or RED)
            yield self.effects.predict(size, varying).values, {"color": colour, "linewidth": 2}

    def _bounds(self, size: int, varying: Mapping[str, Column]) -> tuple[Floats, Floats]:
        assert self.band is not None
        bounds = self.band.around(self.effects.predict(size, varying))
        return bounds["lwr"], bounds["upr"]

    def _points(self, axes: Axes, x: Floats, y: Floats, here: Any, **look: Any) -> Artist:
        """With the residuals of a guess, or rings on the rows that a robust fit discounts."""
        look["color"] = self._or(look.get("color") or (GREY if self.effects.is_fan else BLUE))
        points = axes.scatter(x[here], y[here], **look, **canvas.dots(len(x)))
        if self.line and self.effects.is_guess:
            ends = (y - self.effects.sample.values["resid"])[here], y[here]
            axes.vlines(x[here], *ends, self._or(RED), linewidth=0.8, alpha=0.6, zorder=0.9)
        if self.line and self.effects.weights is not None:
            low = (self.effects.weights < LOW_WEIGHT) & here
            size = 4 * canvas.dots(len(x))["s"]
            axes.scatter(x[low], y[low], size, facecolors="none", edgecolors=GREY, linewidths=0.8)
        return points

    def key(self, by_level: bool) -> list[tuple[Artist, str]]:
        """What the other lines and the rings mean."""
        entries: list[tuple[Artist, str]] = []
        others = self.effects.companions if self.line else ()
        for k in np.unique(np.linspace(0, len(others) - 1, min(len(others), 7)).round()):
            other = others[int(k)]
            name = (
                f"τ = {other.tau:.9g}"
                if other.tau
                else self.words("the_fit" if self.effects.is_guess else "least_squares")
            )
            entries.append((Line2D([], [], **self._style(other, None)), name))
        if entries and not self.effects.is_fan:
            own = Line2D([], [], color=self._or(GREY if by_level else RED), linewidth=2)
            entries.insert(0, (own, self.words("guess" if self.effects.is_guess else "robust_fit")))
        if (
            self.line
            and self.effects.weights is not None
            and min(self.effects.weights) < LOW_WEIGHT
        ):
            ring = Line2D([], [], color=GREY, marker="o", markersize=9, fillstyle="none", lw=0)
            entries.append((ring, self.words("low_weight")))
        return entries

    def _curve(
        self, axes: Axes, name: str, grid: Numbers, held: dict[str, Column], colour: str | None
    ) -> None:
        x, varying = on_axis(axes, grid), {name: grid, **held}
        for fit, style in self._lines(len(x), varying, colour):
            known = np.isfinite(fit)
            axes.plot(x[known], fit[known], zorder=3, **style)
        if self.band:
            low, high = (bound[known] for bound in self._bounds(len(x), varying))
            axes.fill_between(x[known], low, high, color=style["color"], alpha=0.16, linewidth=0)

    def numeric(self, axes: Axes, name: str, grid: Numbers, keyed: bool) -> None:
        """A line, or one for each level of a factor."""
        effects = self.effects
        x, splitter = on_axis(axes, effects.numbers(name)), effects.splitter()
        entries: list[tuple[Artist, str]] = []
        if splitter is None:
            self._points(axes, x, effects.points(name), np.ones(len(x), bool))
            if self.line:
                self._curve(axes, name, grid, {}, None)
        else:
            y, levels = effects.points(name, splitter), effects.categories(splitter)
            for k, (level, row) in enumerate(zip(levels.names, levels.examples, strict=True)):
                look: dict[str, Any] = {"color": self._or(COLOURS[k]), "marker": MARKERS[k]}
                self._points(axes, x, y, levels.codes == k, **look)
                entries.append((Line2D([], [], **look), level))
                if self.line:
                    held = {splitter: effects.level(splitter, row, len(grid.values))}
                    self._curve(axes, name, grid, held, COLOURS[k])
        if keyed and (entries := entries + self.key(bool(entries))):
            canvas.legend(axes, entries, splitter)

    def categorical(self, axes: Axes, name: str, splitter: str | None, keyed: bool) -> str:
        """A strip of points and a fitted value for each level. Returns the axis's label."""
        effects, levels = self.effects, self.effects.categories(name)
        count, places = len(levels.codes), np.arange(len(levels.names))
        varying = {name: rows_of(effects.inputs[name], levels.examples)}
        split = effects.categories(splitter) if splitter else None
        y, parts = effects.points(name, *filter(None, [splitter])), len(split.names) if split else 1
        jitter = np.random.default_rng(0).uniform(-0.16, 0.16, count) / parts
        entries: list[tuple[Artist, str]] = []
        for k in range(parts):
            here, shift = levels.codes >= 0, (k - (parts - 1) / 2) * 0.6 / parts
            if split and splitter:
                here = here & (split.codes == k)
                varying[splitter] = effects.level(splitter, split.examples[k], len(places))
            colour, half, at = COLOURS[k] if split else None, 0.26 / parts, places + shift
            x = levels.codes + jitter + shift
            points = self._points(axes, x, y, here, color=colour, marker=MARKERS[k])
            entries += [(points, split.names[k])] if split else []
            for fit, style in self._lines(len(places), varying, colour) if self.line else ():
                axes.hlines(fit, at - half, at + half, zorder=3, **style)
            if self.line and self.band:
                low, high = self._bounds(len(places), varying)
                axes.bar(at, high - low, 2 * half, low, color=style["color"], alpha=0.16)
                axes.use_sticky_edges = False
        if entries := entries + (self.key(bool(split)) if keyed else []):
            canvas.legend(axes, entries, splitter)
        slant: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if sum(map(len, levels.names)) > 30 else {}
        )
        axes.set_xticks(places, [canvas.plain(level, 20) for level in levels.names], **slant)
        return (
            name if levels.complete else self.words("common_levels", name=name, shown=len(places))
        )

    def constant(self, axes: Axes) -> None:
        """A model with no predictor: the response against the row."""
        x = self.effects.sample.rows.astype(float) + 1
        self._points(axes, x, self.effects.points(), np.ones(len(x), bool))
        for fit, style in self._lines(1, {}) if self.line else ():
            axes.axhline(fit[0], **style)
        if entries := self.key(by_level=False):
            canvas.legend(axes, entries)


def _marked(effects: Effects, at: Any, names: Sequence[str]) -> Mapping[str, Column]:
    """The row whose prediction is to be marked."""
    if not isinstance(at, Mapping):
        numeric = [name for name in names if effects.is_numeric(name)]
        if len(numeric) != 1:
            raise TimsahError("at= needs a name for each value here, as in at={'x': 4}.")
        at = {numeric[0]: at}
    fitted = Request(effects.model.schema.reading.only(effects.chosen(list(at))))
    source, request = like_the_fit(mapping_source(at), fitted)
    batch = next(source.parts(request))()
    if batch.size != 1:
        raise TimsahError("at= marks one prediction, so it takes one value for each name.")
    columns = batch.columns
    return {name: rows_of(column, np.zeros(1, int)) for name, column in columns.items()}


def _mark(axes: Axes, effects: Effects, name: str, row: Mapping[str, Column]) -> None:
    frame = predictors(effects.model.layout, effects.batch(1, row))
    y, column = effects.predictor.predict(frame).values[0], row[name]
    if effects.is_numeric(name) and isinstance(column, Numbers):
        x = on_axis(axes, column)[0]
    else:
        names, level = effects.categories(name).names, as_labels(column).levels[0]
        x = names.index(level) if level in names else np.nan
    axes.scatter([x], [y], s=70, color=RED, edgecolors="white", zorder=5)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.plot([left, x, x], [y, y, bottom], "--", color=GREY, linewidth=1.2)
    axes.annotate(f"{y:.4g}", (x, y), (-6, 6), textcoords="offset points", ha="right")
    axes.set(xlim=(left, right), ylim=(bottom, top))


def _grid(effects: Effects, name: str, look: Look, marked: Mapping[str, Column]) -> Numbers:
    if "xlim" in look and effects.numbers(name).kind == "number":
        return effects.grid(name, (min(look["xlim"]), max(look["xlim"])))
    values = effects.grid(name).values
    if isinstance(column := marked.get(name), Numbers):
        values = np.append(values, column.values)
    return effects.grid(name, (np.nanmin(values), np.nanmax(values)))


def draw_effect(
    painter: Painter, axes: Axes, name: str, look: Look, marked: Mapping[str, Column], keyed: bool
) -> None:
    """One predictor's panel."""
    effects, xlabel = painter.effects, name
    if effects.is_numeric(name):
        painter.numeric(axes, name, _grid(effects, name, look, marked), keyed)
    else:
        others = (t for t in effects.model.formula.terms if len(t) == 2 and name in t)
        crossed = [v for term in others for v in term if v != name and v == effects.splitter()]
        xlabel = painter.categorical(axes, name, crossed[0] if crossed else None, keyed)
    canvas.label(
        axes, look, RED, xlabel=xlabel, ylabel=syntax.label(effects.model.formula.response)
    )
    if name in marked:
        _mark(axes, effects, name, marked)


def default_panels(effects: Effects) -> list[str]:
    """Every predictor, but for a factor that is already shown by its lines."""
    lined = effects.splitter() if any(map(effects.is_numeric, effects.columns)) else None
    return [name for name in effects.columns if name != lined]


def effect_notes(
    painter: Painter, names: Sequence[str], most: int = MOST_PANELS
) -> list[str | None]:
    """What a reader must know about how the panels were made."""
    effects, words = painter.effects, painter.words
    others = set(effects.inputs) - {*names[:1], effects.splitter()}
    count = len(default_panels(effects))
    return [
        words("held") if others else None,
        words("first_panels", shown=len(names), count=count)
        if len(names) == most < count
        else None,
        sample_note(len(effects.sample.rows), effects.model.stats.nobs, words),
    ]


def effects_figure(
    effects: Effects,
    band: Band | None,
    columns: Sequence[str],
    at: Any,
    line: bool,
    ax: Axes | None,
    look: Look,
) -> Figure:
    """The figure of `Fit.plot`."""
    model, words = effects.model, words_in()
    names = effects.chosen(columns) or default_panels(effects)[:MOST_PANELS]
    marked = {} if at is None else _marked(effects, at, names)
    figure, each = canvas.panels(max(1, len(names)), ax)
    if look.get("label"):  # the user is choosing which fits to set side by side
        effects = replace(effects, companions=[other for other in effects.companions if other.tau])
    painter = Painter(effects, band, line, words, canvas.colour_of(look, None))
    look, first = (
        canvas.label_all(each, look),
        min(names, key=lambda n: not effects.is_numeric(n), default=None),
    )
    for axes, name in zip(each, names, strict=False):
        draw_effect(painter, axes, name, look, marked, keyed=name == first)
    if not names:
        painter.constant(each[0])
        canvas.label(
            each[0], look, RED, xlabel=words("row"), ylabel=syntax.label(model.formula.response)
        )
    shaded = words(f"{band.kind}_band", level=f"{100 * band.level:g}") if band else None
    weighed = words("typical_weight") if band and band.weights else None
    canvas.footnote(each[0], [shaded, weighed, *effect_notes(painter, names)])
    return figure
