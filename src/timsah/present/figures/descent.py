"""Figures and animations of gradient descent."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, require_count
from timsah.base.writing import PathLike, format_of, replacing
from timsah.estimators.descent.loop import Run
from timsah.formula import syntax
from timsah.inference.effects import Effects
from timsah.present import scene
from timsah.present.captions import sample_note
from timsah.present.figures import canvas
from timsah.present.figures.canvas import COLOURS, GREY, Look
from timsah.present.figures.cost import draw_landscape, sketch_note
from timsah.present.figures.effects import on_axis
from timsah.present.wording import words_in

SHOWN_STEPS, _SHOWN_LINES, _ASPECT = 12, 40, 1.1
_PASSING = "passing"  # marks what an animation shows for one frame only
_DASHES = ("-", "--", "-.", ":")

# A panel draws its background, and returns the artists of each shown step.
Panel = Callable[[Any, Run, Integers, Floats, Look], list[list[Artist]]]


def _legs(axes: Any, points: Floats, limits: Floats) -> list[Artist]:
    """The parts of a path that lie within the limits."""
    points = np.vstack([points[:: len(points) // 200 * 2 + 1], points[-1]])
    enters, leaves, shown = scene.clipped(points, limits)
    line = np.stack([enters, leaves, enters * np.nan], axis=1)[shown].reshape(-1, len(limits))
    return list(axes.plot(*line.T, color=GREY, linewidth=0.9, zorder=4))


def _trail(axes: Any, points: Floats, rows: Integers, colours: Floats) -> list[list[Artist]]:
    """For each shown step, the path that led there, and its dot, or a cross at the edge."""
    limits = np.array(
        [axes.get_xlim(), axes.get_ylim(), *([axes.get_zlim()] if axes.name == "3d" else [])]
    )
    axes.set_autoscale_on(False)
    artists = []
    for before, row, colour in zip(np.append(0, rows), rows, colours, strict=False):
        place, outside = scene.brought_in(points[: row + 1], np.sort(limits))
        [dot] = axes.plot(
            *place[:, None],
            "X" if outside else "o",
            color=colour,
            mec="white",
            ms=8,
            zorder=5,
            clip_on=False,
        )
        dot.set_in_layout(False)
        artists.append([*_legs(axes, points[before : row + 1], np.sort(limits)), dot])
    return artists


def _drawable(values: Floats, ends: Any) -> Floats:
    """Numbers far off the axes would overflow in drawing. One factor shrinks a whole line."""
    middle, reach = np.mean(ends), 1e6 * np.ptp(ends)
    sizes = np.fmax.reduce(np.abs(values - middle), axis=-1, keepdims=True, initial=reach)
    return np.asarray(np.where(sizes > reach, middle + (values - middle) * (reach / sizes), values))


def _data_panel(effects: Effects, name: str) -> Panel:
    def draw(
        axes: Axes, run: Run, rows: Integers, colours: Floats, look: Look
    ) -> list[list[Artist]]:
        x, y = on_axis(axes, effects.numbers(name)), effects.responses
        axes.scatter(x, y, color=GREY, zorder=3, **canvas.dots(len(x)))
        grid = effects.grid(name, look.get("xlim"))
        along, heights = on_axis(axes, grid), scene.lines(effects, name, grid, run.coefs[rows])
        visible = heights[np.isin(rows, scene.in_view(run, rows))]
        axes.update_datalim([(along[0], np.nanmin(visible)), (along[-1], np.nanmax(visible))])
        axes.set_ylim(axes.get_ylim())
        canvas.label(axes, look, xlabel=name, ylabel=syntax.label(run.model.formula.response))
        drawn: list[list[Artist]] = []
        for row, line, colour in zip(
            rows, _drawable(heights, axes.get_ylim()), colours, strict=True
        ):
            others = scene.member_lines(effects, name, grid, run, row, _SHOWN_LINES)
            style = {"color": colour, "lw": 0.6, "alpha": 0.3, "visible": row == rows[0]}
            faint = [
                artist
                for other in _drawable(others, axes.get_ylim())
                for artist in axes.plot(along, other, gid=_PASSING, **style)
            ]
            drawn.append([*faint, *axes.plot(along, line, color=colour, linewidth=1.8)])
        return drawn

    return draw


def _cost_panel(
    axes: Any, run: Run, rows: Integers, colours: Floats, look: Look
) -> list[list[Artist]]:
    view, points = scene.landscape_of(run, words_in(), _ASPECT), run.positions
    draw_landscape(axes, view, look)
    if points.shape[1] == 1 or axes.name == "3d":
        points = np.column_stack([points, run.costs])
    elif run.problem.columns != "raw" and not {"xlim", "ylim"} & set(look):
        axes.set_aspect("equal")
    drawn = _trail(axes, points, rows, colours)
    for artists, row, colour in zip(drawn, rows, colours, strict=True):
        if len(places := scene.member_places(run, row, points.shape[1])):
            artists[:0] = axes.plot(*places.T, ".", color=colour, ms=5, alpha=0.8, gid=_PASSING)
    return drawn


def _history_axes(axes: Axes, runs: Sequence[Run], look: Look) -> None:
    words = words_in()
    units = {run.settings.unit for run in runs}
    unit = words(units.pop() if len(units) == 1 else "step")
    lengths = [run.steps[-1] for run in runs]
    if max(lengths) > 2000 or max(lengths) > 30 * max(1, min(lengths)):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(-0.2, 1.5 * max(lengths))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    costs = np.concatenate(
        [run.costs[scene.in_view(run, np.arange(len(run.costs)))] for run in runs]
    )
    if (costs > 0).any() and costs.min() >= 0:
        axes.set(yscale="log", ylim=(costs[costs > 0].min() / 1.6, costs.max() * 1.6))
    canvas.label(axes, look, xlabel=unit, ylabel=words("cost"))


def _history_panel(
    axes: Axes, run: Run, rows: Integers, colours: Floats, look: Look
) -> list[list[Artist]]:
    _history_axes(axes, [run], look)
    drawn: list[list[Artist]] = []
    for before, row, colour in zip(np.append(0, rows), rows, colours, strict=False):
        leg = slice(before, row + 1)
        line = axes.plot(run.steps[leg], run.costs[leg], color=GREY, linewidth=0.9)
        dot = axes.plot(
            run.steps[row], run.costs[row], "o", color=colour, mec="white", ms=8, zorder=5
        )
        drawn.append([*line, *dot])
    return drawn


def _drawn(
    run: Run, effects: Effects, rows: Integers, surface: bool, look: Look
) -> tuple[Figure, list[list[Artist]]]:
    free, words = len(run.problem.free), words_in()
    if surface and free != 2:
        raise TimsahError(f"A surface needs two free coefficients, and this descent has {free}.")
    name = scene.line_column(effects)
    chosen: list[Panel] = [_data_panel(effects, name)] if name else []
    chosen += [_cost_panel] if free <= 2 else []
    chosen += [_history_panel] if len(chosen) < 2 else []
    figure, each = canvas.panels(len(chosen), solid=chosen.index(_cost_panel) if surface else None)
    colours = matplotlib.colormaps["viridis"](np.linspace(0.88, 0, len(rows)))
    if chosen_colour := canvas.colour_of(look, None):
        shades = LinearSegmentedColormap.from_list("", ["white", chosen_colour])
        colours = shades(np.linspace(0.3, 1, len(rows)))
    looks = [canvas.label_all(each, look), Look(color=chosen_colour)]
    drawn = [
        f(axes, run, rows, colours, k) for f, axes, k in zip(chosen, each, looks, strict=False)
    ]
    edges = np.arange(len(rows) + 1) - 0.5
    scale = ScalarMappable(BoundaryNorm(edges, len(rows)), ListedColormap(colours))
    bar = figure.colorbar(scale, ax=each[-1], label=words(run.settings.unit))
    ticks = np.arange(len(rows))[:: -(len(rows) // 13 + 1)]
    bar.set_ticks(ticks.tolist(), labels=[f"{step:,}" for step in run.steps[rows][ticks]])
    bar.minorticks_off()
    notes = [sample_note(len(effects.sample.rows), run.model.stats.nobs, words) if name else None]
    if free <= 2:
        notes += [
            sketch_note(run.problem.cost, words),
            words("members_note") * run.settings.searches,
        ]
        notes += [words("cross_note") * (len(scene.in_view(run, rows)) < len(rows))]
    canvas.footnote(each[0], notes)
    return figure, [
        [artist for part in parts for artist in part] for parts in zip(*drawn, strict=True)
    ]


def descent_figure(run: Run, effects: Effects, surface: bool, look: Look) -> Figure:
    """The figure of `Descent.plot`."""
    return _drawn(run, effects, scene.spaced(run, SHOWN_STEPS), surface, look)[0]


def write_animation(run: Run, effects: Effects, path: PathLike, frames: int, look: Look) -> None:
    """The same figure as a GIF, with one more step drawn in each frame."""
    from PIL import Image

    format_of(path, ["gif"])
    require_count("frames", frames, 2)
    figure, steps = _drawn(run, effects, scene.spaced(run, min(frames, 250)), False, look)
    surface: Any = figure.canvas
    surface.draw()
    palette = Image.fromarray(np.asarray(surface.buffer_rgba())[..., :3]).quantize()
    for artist in (artist for step in steps for artist in step):
        artist.set_animated(True)
    surface.draw()
    images = []
    for step in steps:
        for artist in step:
            if artist.get_gid() != _PASSING:
                figure.draw_artist(artist)
        lasting = surface.copy_from_bbox(figure.bbox)
        for artist in step:
            artist.set_visible(True)
            figure.draw_artist(artist)
        image = Image.fromarray(np.asarray(surface.buffer_rgba())[..., :3])
        images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
        surface.restore_region(lasting)
    pauses = [max(120, min(700, 5000 // len(images)))] * (len(images) - 1) + [2000]
    with replacing(path, run.model.paths) as file:
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=pauses, loop=0
        )


def _name(run: Run) -> str:
    rate = "" if run.rate is None else f", rate {run.rate:.3g}"
    rate += "" if run.problem.cost.name == "squared" else f", {run.problem.cost.name}"
    rate += ", by update" * run.settings.every_update
    return run.settings.method + rate + (", scaled" if run.problem.columns != "raw" else "")


def comparison_figure(
    runs: Sequence[Run], labels: Sequence[str] | None, ax: Axes | None, look: Look
) -> Figure:
    """The figure of `plot_descents`."""
    figure, [axes] = canvas.panels(1, ax)
    look = look.copy()
    heading = look.pop("label", None)  # it names one run, or heads several
    labels = labels or ([heading] if heading and len(runs) == 1 else None)
    _history_axes(axes, runs, look)
    entries: list[tuple[Artist, str]] = []
    for k, (run, name) in enumerate(zip(runs, labels or map(_name, runs), strict=True)):
        colour, dashes = (
            canvas.colour_of(look, COLOURS[k % len(COLOURS)]),
            _DASHES[k % len(_DASHES)],
        )
        marker = "." if len(run.steps) < 20 else None
        [line] = axes.plot(run.steps, run.costs, color=colour, ls=dashes, lw=2, marker=marker)
        entries.append((line, name))
    canvas.legend(axes, entries, heading if len(runs) > 1 else None)
    return figure
