"""What there is to show of a descent, for its figure, its animation and its page."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.descent.cost import QuadraticCost
from timsah.estimators.descent.loop import Run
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
    matrix = effects.predict(len(grid.values), {name: grid}).matrix
    with np.errstate(all="ignore"):
        heights = coefs @ matrix.toarray().T + matrix.frame.offset
    return np.where(matrix.frame.keep, heights, np.nan)


@dataclass(frozen=True, eq=False)
class Slice:
    """The cost over one or two coefficients, with the others where they are in `best`."""

    cost: QuadraticCost
    free: list[int]
    best: Floats
    limits: Floats  # a row of (least, most) for each free coefficient

    @classmethod
    def around(cls, cost: QuadraticCost, free: list[int], best: Floats, seen: Floats) -> "Slice":
        """Centred on the minimum, and wide enough for the coefficients in the rows of `seen`."""
        reach = np.abs(seen - best)[:, free].max(axis=0)
        reach = 1.1 * np.where(reach > 0, reach, np.maximum(np.abs(best[free]), 1e-3))
        return cls(cost, free, best, best[free, None] + np.outer(reach, [-1, 1]))

    @property
    def names(self) -> list[str]:
        """Of the free coefficients."""
        return [self.cost.model.coding.names[j] for j in self.free]

    def table(self, count: int) -> tuple[list[Floats], Floats]:
        """A grid of each free coefficient, and the cost there."""
        grids = list(np.meshgrid(*(np.linspace(low, high, count) for low, high in self.limits)))
        root = self.cost.root
        away = root @ (self.best - self.cost.best)
        for j, grid in zip(self.free, grids, strict=True):
            away = away + (grid - self.best[j])[..., None] * root[:, j]
        return grids, self.cost.least + np.square(away).sum(axis=-1) / 2

    def rings(self, count: int = 9) -> list[Floats]:
        """Contours of two coefficients as exact ellipses: a grid would miss a thin valley."""
        spans = np.ptp(self.limits, axis=1)
        _, sizes, turn = np.linalg.svd(self.cost.root[:, self.free] * spans, full_matrices=False)
        sizes = np.maximum(sizes, 1e-6 * sizes[0] + 1e-300)
        outer = np.sqrt(2 * max(self.table(2)[1].max() - self.cost.at(self.best), 0))
        angles = np.linspace(0, 2 * np.pi, 241)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) / sizes @ turn * spans
        return [self.best[self.free] + circle * outer * 0.56**k for k in np.arange(count) + 0.3]


def cost_view(run: Run) -> Slice:
    """The cost over a descent's one or two free coefficients, as far as its path goes."""
    problem, seen = run.problem, in_view(run, np.arange(len(run.steps)))
    return Slice.around(problem.cost, problem.free, problem.best, run.coefs[seen])
