"""The page that plays a descent, beside the same descent at other rates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from timsah.base.arrays import Integers
from timsah.base.writing import PathLike
from timsah.estimators.descent.advice import obstacle, rounded_down
from timsah.estimators.descent.loop import Run
from timsah.estimators.descent.row_costs import Huber
from timsah.estimators.descent.settings import Settings
from timsah.formula.syntax import label
from timsah.inference.effects import Effects
from timsah.present import scene
from timsah.present.captions import sample_note
from timsah.present.figures.cost import sketch_note
from timsah.present.pages.drawings import panels_of
from timsah.present.pages.page import command, write_page
from timsah.present.pages.panels import HEIGHT, WIDTH, Panel
from timsah.present.pages.sums import LISTED, number, update_at
from timsah.present.wording import Words

FRAMES, POINTS = 201, 1500


class _Named(str):
    """A function, as a command names it."""

    def __repr__(self) -> str:
        return str(self)


def _command(run: Run) -> str:
    usual, cost = vars(Settings()), run.settings.cost
    options = {
        name: value
        for name, value in vars(run.settings).items()
        if value is not usual[name] and value not in (usual[name], {})
    }
    if callable(cost):
        name = getattr(cost, "__name__", "")
        options["cost"] = _Named(name if name.isidentifier() else "your_function")
    return command(run.model, None if callable(cost) else "descend", "descend", options)


def _outcome(run: Run, words: Words) -> str:
    """How it ended, and why."""
    said = {"unit": words(run.settings.unit), "step": words.count(int(run.steps[-1]))}
    if run.converged is None:
        return words("outcome_unknown")
    if run.diverged or run.converged:
        return words("outcome_diverged" if run.diverged else "outcome_converged", **said)
    gap = words.marked(f"{run.costs[-1] - (run.problem.least or 0):.3g}")
    text, why = words("outcome_short", gap=gap, **said), obstacle(run)
    ratio = words.count(round(run.problem.condition_number))
    return f"{text} {words(f'obstacle_{why}', ratio=ratio)}" if why else text


def _numbers(values: Sequence[float], words: Words) -> list[str]:
    return [words.marked(number(value)) for value in values]


def _rows(run: Run, steps: Integers) -> Integers:
    """Its rows at these steps, as far as it got, and its last."""
    return np.union1d(np.flatnonzero(np.isin(run.steps, steps)), len(run.steps) - 1)


def _frames(run: Run, rows: Integers, panels: Sequence[Panel], words: Words) -> dict[str, Any]:
    settings = run.settings
    rule = words(f"rule_{settings.method}")
    if settings.stochastic:
        count = words.count(settings.updates_in_epoch(run.model.stats.nobs))
        rule += " " + words("epoch_note", count=count)
        rule += "" if settings.every_update else " " + words("last_update_note")
    if run.rate_falls:
        rule += " " + words("falling_note")
    if isinstance(cost := run.problem.cost, Huber):
        rule += " " + words("corner_note", corner=words.marked(number(cost.corner)))
    return {
        "rule": rule,
        "outcome": _outcome(run, words),
        "command": _command(run),
        "steps": run.steps[rows].tolist(),
        "labels": [f"{words(settings.unit)} {words.count(s)}" for s in run.steps[rows].tolist()],
        "values": [_numbers([*run.coefs[row, :LISTED], run.costs[row]], words) for row in rows],
        "updates": [update_at(run, row, words) for row in rows],
        "shapes": {panel.name: [vars(frame) for frame in panel.frames] for panel in panels},
    }


def _choice(run: Run, behaviour: str, is_own: bool, words: Words) -> dict[str, Any]:
    names = [words("rate_own")] * is_own
    if run.settings.searches:
        return {"value": run.settings.seed, "name": "".join(names), "own": is_own}
    name = ", ".join([*names, words(f"rate_{behaviour}")])
    return {
        "value": words.marked(f"{run.rate or 0:.{3 if run.settings.rate is None else 6}g}"),
        "name": name,
        "own": is_own,
    }


def _limit(own: Run, words: Words) -> str:
    if own.rate is None:
        return ""
    if not math.isfinite(own.stable_rate):
        return words("no_stable_rate")
    key = "surely_stable_rate" if own.settings.stochastic else "stable_rate"
    return words(key, rate=words.marked(str(rounded_down(own.stable_rate))))


def write_player(
    own: Run,
    runs: Sequence[Run],
    behaviours: Sequence[str],
    effects: Effects,
    path: PathLike,
    words: Words,
    title: str | None,
) -> None:
    """The page of `Descent.report`. `runs` are its own and the alternatives."""
    model, problem, searches = own.model, own.problem, own.settings.searches
    longest = max(runs, key=lambda run: run.steps[-1])
    steps = np.union1d(longest.steps[scene.spaced(longest, FRAMES)], own.steps[-1])
    rows = [_rows(run, steps) for run in runs]
    panels = [panels_of(run, each, effects, words) for run, each in zip(runs, rows, strict=True)]
    notes = [
        sample_note(len(effects.sample.rows), model.stats.nobs, words),
        sketch_note(problem.cost, words) if len(problem.free) <= 2 else None,
        words("first_rows", shown=LISTED, count=len(model.names)) * (len(model.names) > LISTED),
    ]
    said = {
        "method": words(f"method_{own.settings.method}"),
        "cost": words(f"cost_{problem.cost.name}"),
    }
    names = words.terms(model)
    exact = [*problem.best, problem.least or 0.0] if problem.best is not None else None
    write_page(
        "player.html",
        model,
        path,
        words,
        kind=words("search_kind" if searches else "player_kind"),
        title=title
        or words(
            "search_title" if searches else "player_title", response=label(model.formula.response)
        ),
        lead=words("player_lead", **said),
        columns=words("columns_raw" if problem.columns == "raw" else "columns_scaled"),
        legend=words("seed" if searches else "rate"),
        choices=[
            _choice(run, b, run is own, words) for run, b in zip(runs, behaviours, strict=True)
        ],
        limit=_limit(own, words),
        pictures=panels,
        searches=searches,
        width=WIDTH,
        height=HEIGHT,
        coefficients=[
            (names[n], j not in problem.free) for j, n in enumerate(model.names[:LISTED])
        ],
        exact=exact and _numbers(exact, words),
        note=" ".join(filter(None, notes)),
        runs=[_frames(*each, words) for each in zip(runs, rows, panels, strict=True)],
        command=_command(own),
    )
