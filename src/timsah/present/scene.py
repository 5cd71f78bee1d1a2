"""What there is to show of a descent, for its figure, its animation and its page."""

import numpy as np

from timsah.arrays import Floats, Integers
from timsah.descent.loop import Run
from timsah.inference.effects import Effects
from timsah.sources.columns import Numbers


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
    return rows.compress(run.costs[rows] <= 200 * run.costs[0])


def line_column(effects: Effects) -> str | None:
    """The model's predictor, if it has just one and that is numeric."""
    names = list(effects.inputs)
    return names[0] if len(names) == 1 and effects.is_numeric(names[0]) else None


def lines(effects: Effects, name: str, grid: Numbers, coefs: Floats) -> Floats:
    """The line along a grid, for each row of coefficients."""
    rows, _ = effects.predict(len(grid.values), {name: grid})
    with np.errstate(all="ignore"):
        heights = coefs @ effects.model.placer.expanded(rows) + rows.frame.offset
    return np.where(rows.frame.keep, heights, np.nan)
