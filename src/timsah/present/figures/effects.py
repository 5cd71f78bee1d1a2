"""The data with the fitted line, a panel for each predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.dates
import matplotlib.lines
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.design.frame import predictors
from timsah.design.schema import like_the_fit
from timsah.formula import syntax
from timsah.inference.effects import Effects
from timsah.inference.intervals import Band
from timsah.present.figures import canvas
from timsah.present.figures.canvas import BLUE, COLOURS, GREY, MARKERS, RED, Look
from timsah.present.wording import Words, words_in
from timsah.sources.columns import SECONDS_PER_DAY, Column, Numbers, as_labels, rows_of
from timsah.sources.source import Request
from timsah.sources.tables import mapping_source

MOST_PANELS = 12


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
    """Draws a fit's panels."""

    effects: Effects
    band: Band | None
    line: bool
    words: Words

    def _fit(self, size: int, varying: Mapping[str, Column]) -> tuple[Floats, Floats, Floats]:
        found = self.effects.predict(size, varying)
        bounds = self.band.around(found) if self.band else {}
        return found.values, bounds.get("lwr", found.values), bounds.get("upr", found.values)

    def _curve(
        self, axes: Axes, name: str, grid: Numbers, held: dict[str, Column], colour: str
    ) -> None:
        fit, low, high = self._fit(len(grid.values), {name: grid, **held})
        known = np.isfinite(fit)
        x = on_axis(axes, grid)[known]
        axes.plot(x, fit[known], color=colour, linewidth=2, zorder=3)
        if self.band:
            axes.fill_between(x, low[known], high[known], color=colour, alpha=0.16, linewidth=0)

    def numeric(self, axes: Axes, name: str, grid: Numbers, keyed: bool) -> None:
        """A line, or one for each level of a factor."""
        effects = self.effects
        x, splitter = on_axis(axes, effects.numbers(name)), effects.splitter()
        if splitter is None:
            axes.scatter(x, effects.points(name), color=BLUE, **canvas.dots(len(x)))
            if self.line:
                self._curve(axes, name, grid, {}, RED)
            return
        y, levels = effects.points(name, splitter), effects.categories(splitter)
        entries: list[tuple[Artist, str]] = []
        for k, (level, row) in enumerate(zip(levels.names, levels.examples, strict=True)):
            here = levels.codes == k
            look: dict[str, Any] = {"color": COLOURS[k], "marker": MARKERS[k]}
            axes.scatter(x[here], y[here], **look, **canvas.dots(len(x)))
            entries.append((matplotlib.lines.Line2D([], [], **look), level))
            if self.line:
                held = {splitter: effects.level(splitter, row, len(grid.values))}
                self._curve(axes, name, grid, held, COLOURS[k])
        if keyed:
            canvas.legend(axes, entries, splitter)

    def categorical(self, axes: Axes, name: str, splitter: str | None) -> str:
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
            x = levels.codes[here] + jitter[here] + shift
            points = axes.scatter(
                x, y[here], color=COLOURS[k], marker=MARKERS[k], **canvas.dots(count)
            )
            entries += [(points, split.names[k])] if split else []
            if self.line:
                fit, low, high = self._fit(len(places), varying)
                colour, half = COLOURS[k] if split else RED, 0.26 / parts
                axes.hlines(
                    fit, places + shift - half, places + shift + half, colour, lw=2, zorder=3
                )
                if self.band:
                    axes.bar(places + shift, high - low, 2 * half, low, color=colour, alpha=0.16)
                    axes.use_sticky_edges = False
        if entries:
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
        x = self.effects.sample.rows + 1
        axes.scatter(x, self.effects.points(), color=BLUE, **canvas.dots(len(x)))
        if self.line:
            axes.axhline(self._fit(1, {})[0][0], color=RED, linewidth=2)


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
        xlabel = painter.categorical(axes, name, crossed[0] if crossed else None)
    canvas.label(axes, look, xlabel=xlabel, ylabel=syntax.label(effects.model.formula.response))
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
    painter, look = Painter(effects, band, line, words), canvas.label_all(each, look)
    first = next((name for name in names if effects.is_numeric(name)), None)
    for axes, name in zip(each, names, strict=False):
        draw_effect(painter, axes, name, look, marked, keyed=name == first)
    if not names:
        painter.constant(each[0])
        canvas.label(
            each[0], look, xlabel=words("row"), ylabel=syntax.label(model.formula.response)
        )
    shaded = words(f"{band.kind}_band", level=f"{100 * band.level:g}") if band else None
    weighed = words("typical_weight") if band and band.weights else None
    canvas.footnote(each[0], [shaded, weighed, *effect_notes(painter, names)])
    return figure
