"""The page that plays a descent, beside the same descent at other rates."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from timsah.base.arrays import Integers
from timsah.base.writing import PathLike
from timsah.estimators.descent import loop
from timsah.estimators.descent.loop import Run, Settings
from timsah.formula.syntax import label
from timsah.inference.effects import Effects
from timsah.present import scene
from timsah.present.figures.effects import sample_note
from timsah.present.pages.page import command, write_page
from timsah.present.pages.panels import HEIGHT, WIDTH, Axis, Panel
from timsah.present.wording import Words
from timsah.sources.columns import Numbers, as_labels

FRAMES, OTHER_STEPS, POINTS, LISTED = 201, 1000, 1500, 12
SHARES_OF_STABLE = {
    "rate_small": 0.02,
    "rate_good": 0.35,
    "rate_large": 0.9,
    "rate_divergent": 1.12,
}

# A panel, and what it shows of a run at some rows of its path.
Drawing = tuple[Panel, Callable[[Run, Integers], list[str]]]


def _line_drawing(own: Run, effects: Effects, name: str) -> Drawing:
    x, y, grid = effects.numbers(name), effects.points(name), effects.grid(name, count=25)
    seen = scene.lines(effects, name, grid, own.coefs[scene.in_view(own, scene.spaced(own, 30))])
    across = Axis.linear(name, x.values)
    if x.kind != "number":
        ticks = np.round(np.linspace(grid.values[0], grid.values[-1], 5)[1::2])
        days = [as_labels(Numbers(np.array(tick), x.kind)).levels[0] for tick in ticks]
        across = dataclasses.replace(across, ticks=list(zip(ticks, days, strict=True)))
    panel = Panel(
        "line", across, Axis.linear(label(own.model.formula.response), np.append(y, seen))
    )
    panel.draw("exact", grid.values, scene.lines(effects, name, grid, own.problem.best))
    panel.dot("data" if len(y) < 200 else "data many", x.values, y)

    def lines(run: Run, rows: Integers) -> list[str]:
        heights = scene.lines(effects, name, grid, run.coefs[rows])
        return [" ".join(panel.points(grid.values, line)) for line in heights]

    return panel, lines


def _bowl_drawing(own: Run, words: Words) -> Drawing:
    view = scene.cost_view(own)
    axes = [Axis.linear(name, ends, 0) for name, ends in zip(view.names, view.limits, strict=True)]
    best = view.best[view.free]
    if len(view.free) == 2:
        panel = Panel("bowl", axes[0], axes[1])
        for ring in view.rings():
            panel.draw("ring", ring[:, 0], ring[:, 1])
        panel.dot("least", best[:1], best[1:])
        return panel, lambda run, rows: panel.points(*run.coefs[rows][:, view.free].T)
    [x], cost = view.table(101)
    panel = Panel("bowl", axes[0], Axis.linear(words("cost"), np.append(cost, 0)))
    panel.draw("exact", [best[0]] * 2, panel.y.ends)
    panel.draw("curve", x, cost)
    return panel, lambda run, rows: panel.points(run.coefs[rows, view.free[0]], run.costs[rows])


def _history_drawing(own: Run, runs: list[Run], words: Words) -> Drawing:
    longest = float(max(run.steps[-1] for run in runs))
    across = Axis.linear(words("step"), np.array([0, longest]), 0.03, whole=True)
    if longest > 300:
        across = Axis.logarithmic(words("step"), -0.1, 1.3 * longest, 1)
    highest = max(own.costs[0], own.problem.least) or 1.0
    lowest = max(own.problem.least, 1e-16 * highest)
    panel = Panel("history", across, Axis.logarithmic(words("cost"), lowest / 2, 30 * highest))
    panel.draw("exact", across.ends, [lowest] * 2)
    return panel, lambda run, rows: panel.points(run.steps[rows], run.costs[rows])


def _number(value: float) -> str:
    return (
        f"{value + 0.0:.6f}" if 1e-3 <= abs(value) < 1e6 or not value else f"{value:.6e}"
    ).replace("-", "\u2212")


def _operand(value: float) -> str:
    return f"({_number(value)})" if value < 0 else _number(value)


def _update(run: Run, row: int, words: Words) -> list[tuple[str, str]]:
    """How each free coefficient came from the step before."""
    problem, names, lines = run.problem, run.model.names, []
    textbook = run.settings.method == "batch" and run.steps[row] - run.steps[row - 1] == 1
    gradient = problem.gradient(run.positions[row - 1])
    for k, j in enumerate(problem.free[:LISTED] if row else []):
        name, (old, new) = (
            names[j],
            run.positions[row - 1 : row + 1, k] if textbook else run.coefs[row - 1 : row + 1, j],
        )
        change = (
            f"\u2212 {run.rate:.5g} × {_operand(gradient[k])}"
            if textbook
            else f"+ {_operand(new - old)}"
        )
        if textbook and problem.columns != "raw":
            name = words("standardised", name=name)
        lines.append((name, f"{_number(old)} {change} = {_number(new)}"))
    return lines


def _frames(run: Run, drawings: list[Drawing], words: Words) -> dict[str, Any]:
    rows = scene.spaced(run, FRAMES)
    return {
        "rule": words("update_rule" if run.settings.method == "batch" else "update_other"),
        "unit": words("epoch" if run.settings.stochastic else "step"),
        "steps": [words.count(step) for step in run.steps[rows].tolist()],
        "values": [list(map(_number, [*run.coefs[row, :LISTED], run.costs[row]])) for row in rows],
        "updates": [_update(run, row, words) for row in rows],
        "shapes": {panel.name: shapes(run, rows) for panel, shapes in drawings},
    }


def _options(own: Run) -> dict[str, Any]:
    usual = vars(Settings())
    return {
        name: value for name, value in vars(own.settings).items() if value not in (usual[name], {})
    }


def write_player(
    own: Run,
    others: dict[str, Run],
    effects: Effects,
    path: PathLike,
    words: Words,
    title: str | None,
) -> None:
    """The page of `Descent.report`. `others` are runs at SHARES_OF_STABLE."""
    model, problem = own.model, own.problem
    runs = sorted([("rate_own", own), *others.items()], key=lambda pair: pair[1].rate or 0)
    name = scene.line_column(effects)
    drawings = [_line_drawing(own, effects, name)] if name else []
    drawings += [_bowl_drawing(own, words)] if len(problem.free) <= 2 else []
    drawings.append(_history_drawing(own, [run for _, run in runs], words))
    columns = "columns_raw" if problem.columns == "raw" else "columns_scaled"
    compared = others["rate_divergent"]
    notes = [
        sample_note(len(effects.sample.rows), model.stats.nobs, words) if name else None,
        words("first_rows", shown=LISTED, count=len(model.names))
        if len(model.names) > LISTED
        else None,
    ]
    write_page(
        "player.html",
        model,
        path,
        words,
        title=title or words("player_title", response=label(model.formula.response)),
        lead=f"{words('player_lead', method=own.settings.method)} {words(columns)}",
        choices=[
            {
                "rate": own.settings.method if run.rate is None else f"{run.rate:.3g}",
                "name": words(key)
                + (
                    ""
                    if run.settings.method == own.settings.method
                    else f" ({run.settings.method})"
                ),
                "own": run is own,
            }
            for key, run in runs
        ],
        limit=words(
            "stable_rate",
            rate=loop.rounded_down(compared.stable_rate),
            method=compared.settings.method,
        ),
        panels=[panel for panel, _ in drawings],
        width=WIDTH,
        height=HEIGHT,
        coefficients=[
            (n, _number(problem.best[j]), j not in problem.free)
            for j, n in enumerate(model.names[:LISTED])
        ],
        least=_number(problem.least),
        note=" ".join(filter(None, notes)),
        runs=[_frames(run, drawings, words) for _, run in runs],
        command=command(model, "descend", "descend", _options(own)),
    )
