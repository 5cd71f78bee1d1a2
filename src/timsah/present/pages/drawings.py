"""The player's pictures of one run, each on axes that suit that run."""

import dataclasses

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.descent.loop import Run
from timsah.formula.syntax import label
from timsah.inference.effects import Effects
from timsah.present import scene
from timsah.present.pages.panels import HEIGHT, WIDTH, Axis, Frame, Panel
from timsah.present.wording import Words
from timsah.sources.columns import Numbers, as_labels

_TRAIL_POINTS, _MEMBERS, _MEMBER_LINES, _FITTED_ROWS = 3000, 120, 25, 100


def _follow(panel: Panel, run: Run, rows: Integers, x: Floats, y: Floats) -> None:
    """A dot for each frame, and every leg that the path took to it since the frame before."""
    stride = len(x) // _TRAIL_POINTS * 2 + 1  # odd, so that a zigzag stays one
    marks = panel.marks(x, y, rows)
    for before, row, (now, outside) in zip(np.append(0, rows), rows, marks, strict=False):
        leg = np.append(np.arange(before, row, stride), row)
        panel.frames.append(Frame(panel.line(x[leg], y[leg]), now, outside))


def _line(run: Run, rows: Integers, effects: Effects, name: str) -> Panel:
    x, y, grid = effects.numbers(name), effects.responses, effects.grid(name, count=25)
    heights = scene.lines(effects, name, grid, run.coefs[rows])
    across = Axis.linear(name, x.values)
    if x.kind != "number":
        ticks = np.round(np.linspace(grid.values[0], grid.values[-1], 5)[1::2])
        days = [as_labels(Numbers(np.array(tick), x.kind)).levels[0] for tick in ticks]
        across = dataclasses.replace(across, ticks=list(zip(ticks, days, strict=True)))
    seen = np.append(y, heights[np.isin(rows, scene.in_view(run, rows))])
    panel = Panel("line", across, Axis.linear(label(run.model.formula.response), seen))
    if run.problem.best is not None:
        panel.draw("exact", grid.values, scene.lines(effects, name, grid, run.problem.best))
    panel.dot("data" if len(y) < 200 else "data many", x.values, y)
    for row, line in zip(rows, heights, strict=True):
        faint = scene.member_lines(effects, name, grid, run, row, _MEMBER_LINES)
        others = (panel.line(grid.values, each) for each in faint)
        now = panel.line(grid.values, line)
        panel.frames.append(Frame("", now, not now, "".join(others)))
    return panel


def _fitted(run: Run, rows: Integers, effects: Effects, words: Words) -> Panel:
    y, fitted = scene.observed(effects, run.coefs[rows], _FITTED_ROWS)
    seen = np.append(y, fitted[np.isin(rows, scene.in_view(run, rows))])
    across = Axis.linear(words("observed", name=label(run.model.formula.response)), y)
    panel = Panel("fitted", across, Axis.linear(words("fitted_values"), seen))
    panel.draw("exact", across.ends, across.ends)
    for each in fitted:
        now = panel.dots(y, each)
        panel.frames.append(Frame("", now, now.count("M") < len(y)))
    return panel


def _bowl(run: Run, rows: Integers, words: Words) -> Panel:
    view, x = scene.landscape_of(run, words, WIDTH / HEIGHT), run.positions[:, 0]
    axes = [Axis.linear(name, ends, 0) for name, ends in zip(view.names, view.limits, strict=True)]
    if len(axes) == 2:
        panel, y = Panel("bowl", axes[0], axes[1]), run.positions[:, 1]
        for ring in view.contours():
            panel.draw(
                "ring" if view.is_bowl else "contour", ring[:, 0], ring[:, 1], whole=view.is_bowl
            )
        if view.is_minimum:
            panel.dot("least", view.centre[:1], view.centre[1:])
    else:
        ([grid], cost), y = view.table(201), run.costs
        heights = np.append(cost[np.isfinite(cost)], y[scene.in_view(run, rows)])
        panel = Panel("curve", axes[0], Axis.linear(words("cost"), np.append(heights, 0)))
        if view.is_minimum:
            panel.draw("exact", [view.centre[0]] * 2, panel.y.ends)
        panel.draw("curve", grid, cost)
    _follow(panel, run, rows, x, y)
    for frame, row in zip(panel.frames, rows, strict=True):
        frame.members = panel.dots(*scene.member_places(run, row, 2)[:_MEMBERS].T)
    return panel


def _history(run: Run, rows: Integers, words: Words) -> Panel:
    unit, last, least = words(run.settings.unit), float(run.steps[-1]), run.problem.least
    across = Axis.linear(unit, np.array([0, max(last, 1)]), 0.03, whole=True)
    if last > 300:
        across = Axis.logarithmic(unit, -0.1, 1.3 * last, 1)
    costs = np.append(run.costs, [] if least is None else least)
    up = Axis.linear(words("cost"), costs)
    if costs.min() >= 0 and costs.max() > 3 * costs.min():
        lowest = max(costs.min(), 1e-16 * run.costs[0], 1e-300)
        up = Axis.logarithmic(words("cost"), lowest / 2, 2 * costs.max())
    panel = Panel("history", across, up)
    if least is not None:
        panel.draw("exact", across.ends, [max(least, up.ends[0])] * 2)
    _follow(panel, run, rows, run.steps.astype(float), np.maximum(run.costs, up.ends[0]))
    return panel


def panels_of(run: Run, rows: Integers, effects: Effects, words: Words) -> list[Panel]:
    """With a frame for each of these rows of its path."""
    name = scene.line_column(effects)
    data = _line(run, rows, effects, name) if name else _fitted(run, rows, effects, words)
    bowl = [_bowl(run, rows, words)] if len(run.problem.free) <= 2 else []
    return [data, *bowl, _history(run, rows, words)]
