"""What there is to show of a descent, for its figure, its animation and its page."""

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.estimators.descent.loop import Run
from timsah.inference.effects import Effects
from timsah.present.landscape import Landscape
from timsah.present.wording import Words
from timsah.sources.columns import Numbers

_STRAYING = 200  # times the first cost
_STRAY_MEMBERS = 0.2  # the share of a first generation that may lie outside the picture


def spaced(run: Run, count: int) -> Integers:
    """Up to `count` rows of the path: the first ones, where most happens, then ever fewer."""
    total = len(run.steps)
    if total <= count:
        return np.arange(total)
    wanted = np.searchsorted(run.steps, np.geomspace(1, run.steps[-1] + 1, count) - 1.5)
    rows = np.maximum.accumulate(np.minimum(wanted, total - 1) - np.arange(count))
    return np.append(np.minimum(rows, total - count)[:-1] + np.arange(count - 1), total - 1)


def in_view(run: Run, rows: Integers) -> Integers:
    """Those of the rows that set the axes: a diverging path soon leaves any picture."""
    return rows.compress(run.costs[rows] <= run.costs[0] + _STRAYING * abs(run.costs[0]))


def line_column(effects: Effects) -> str | None:
    """The model's predictor, if it has just one and that is numeric."""
    names = list(effects.inputs)
    return names[0] if len(names) == 1 and effects.is_numeric(names[0]) else None


def lines(effects: Effects, name: str, grid: Numbers, coefs: Floats) -> Floats:
    """The line along a grid, for each row of coefficients."""
    matrix = effects.predict(len(grid.values), {name: grid}).matrix
    with np.errstate(all="ignore"):
        heights = coefs @ matrix.toarray().T + matrix.frame.offset
    return np.where(matrix.frame.keep, heights, np.nan)


def _members(run: Run, row: int) -> Floats:
    """The positions of a search's population at a row of its path; none for a descent."""
    return np.asarray(run.workings[row].get("members", run.positions[:0]))


def member_places(run: Run, row: int, dimensions: int) -> Floats:
    """Their positions, and then their costs if the picture has an axis left for those."""
    costs = run.workings[row].get("costs", np.empty(0))
    return np.column_stack([_members(run, row), costs])[:, :dimensions]


def member_lines(
    effects: Effects, name: str, grid: Numbers, run: Run, row: int, most: int
) -> Floats:
    """The lines of the first few of them."""
    if not len(some := _members(run, row)[:most]):
        return np.empty((0, len(grid.values)))
    return lines(effects, name, grid, run.problem.coef(some))


def observed(effects: Effects, coefs: Floats, most: int) -> tuple[Floats, Floats]:
    """The responses of some sampled rows, and their fitted values for each row of coefficients."""
    found = effects.predict(len(effects.sample.rows), effects.inputs)
    rows = np.unique(np.linspace(0, len(found.values) - 1, most).astype(int))
    offset = np.broadcast_to(found.matrix.frame.offset, len(found.values))[rows]
    with np.errstate(all="ignore"):
        fitted = coefs @ found.matrix.toarray(rows).T + offset
    return effects.responses[rows], fitted


def coordinate_names(run: Run, words: Words) -> list[str]:
    """Of the free coefficients, as the descent moves them."""
    terms = words.terms(run.model)
    names = [terms[run.model.names[j]] for j in run.problem.free]
    return names if run.problem.columns == "raw" else [words("standardised", name=n) for n in names]


def landscape_of(run: Run, words: Words, aspect: float) -> Landscape:
    """In the coordinates that a descent moves in, and as far as it goes.

    `aspect` is wide / high.
    """
    problem, seen = run.problem, run.positions[in_view(run, np.arange(len(run.steps)))]
    centre = run.positions[-1 if run.settings.searches else run.costs.argmin()]
    centre = centre if problem.best is None else problem.position(problem.best)
    if len(first := _members(run, 0)):
        gaps = np.abs(first - centre).max(axis=1)
        seen = np.vstack([seen, first[gaps <= np.quantile(gaps, 1 - _STRAY_MEMBERS)]])
    # Standardised coordinates share their units, so a round bowl should look round.
    shape = None if problem.columns == "raw" else np.array([aspect, 1.0])[: len(centre)]
    limits, names = Landscape.limits_around(centre, seen, shape), coordinate_names(run, words)
    known = problem.best is not None
    return Landscape(problem.cost, problem.held, problem.basis, names, centre, known, limits)


def clipped(points: Floats, limits: Floats) -> tuple[Floats, Floats, Mask]:
    """Where each leg of a path enters a box and leaves it, and whether it does (Liang and Barsky).

    `limits` has a row of (least, most) for each coordinate.
    """
    with np.errstate(all="ignore"):
        start, move = points[:-1], np.diff(points, axis=0)
        low, high = (limits[:, 0] - start) / move, (limits[:, 1] - start) / move
        enters = np.fmax.reduce(np.minimum(low, high), axis=1, initial=0)
        leaves = np.fmin.reduce(np.maximum(low, high), axis=1, initial=1)
        # From further than this, rounding hides where the leg passes.
        near = (np.abs(move) < 1e11 * np.ptp(limits, axis=1)).all(axis=1)
        return (
            start + enters[:, None] * move,
            start + leaves[:, None] * move,
            near & (enters <= leaves),
        )


def brought_in(path: Floats, limits: Floats) -> tuple[Floats, bool]:
    """A path's last point, or else where it last left the box; and whether it is outside."""
    middle = limits.mean(axis=1)
    reach = float(np.max(np.abs(path[-1] - middle) / (limits[:, 1] - middle)))
    if not reach > 1 + 1e-9:
        return path[-1], False
    _, leaves, shown = clipped(path, limits)
    return (leaves[shown][-1] if shown.any() else middle + (path[-1] - middle) / reach), True
